"""A campaign's objectives and constraints, from their tables."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from optnet.campaign.settings import ConstraintSettings, MeasureSettings, ObjectiveSettings
from optnet.errors import InputError
from optnet.evaluators.builtin import OBJECTIVES
from optnet.evaluators.objective import Constraint, Objective
from optnet.evaluators.plugins import find_objective
from optnet.evaluators.simulator.settings import SimulationSettings
from optnet.evaluators.variants import Variants, Workload
from optnet.network.fabric import Fabric
from optnet.network.failures import links_to_fail
from optnet.network.traffic.loading import load_traffic
from optnet.network.traffic.model import Trace, Traffic, demand_of
from optnet.plugins import Plugins


def plain_objective(plugins: Plugins, asked: MeasureSettings) -> Objective:
    """As it is without its traffic patterns and failures, which need the problem's fabric."""
    direction = asked.direction if isinstance(asked, ObjectiveSettings) else None
    if isinstance(asked, ConstraintSettings) and asked.has_variants:
        direction = "min" if asked.at_least is None else "max"  # which way the worst lies
    return find_objective(plugins, asked.name, direction, asked.params)


def labelled(objective: Objective, asked: MeasureSettings) -> Objective:
    """Problems know objectives by name, so one that measures something else takes another."""
    usual = f"{asked.combine} {objective.name}" if asked.has_variants else objective.name
    label = asked.label or usual
    if label in OBJECTIVES and (label != objective.name or asked.has_variants or objective.foreign):
        raise InputError(
            f"'{label}' is the name of a built-in objective. Give yours another label."
        )
    return replace(objective, name=label, simulated=objective.simulated or asked.failures > 0)


def with_variants(
    objective: Objective,
    asked: MeasureSettings,
    fabric: Fabric,
    settings: SimulationSettings,
    plugins: Plugins,
) -> Objective:
    workloads = []
    for name in asked.traffic:
        traffic = load_traffic(fabric, name, settings.mapping, plugins.folder)
        check_traffic(objective, traffic)
        demand = demand_of(traffic, fabric) if objective.name == "max-load" else None
        workloads.append(Workload(from_anywhere(name, plugins), traffic, demand))
    if asked.failures:
        links_to_fail(fabric, asked.failed_links, np.random.default_rng(0))  # or else it refuses
    worst = asked.combine == "worst"
    variants = Variants(objective, workloads, asked.failures, asked.failed_links, worst)
    return replace(labelled(objective, asked), measure=variants)


def from_anywhere(name: str, plugins: Plugins) -> str:
    """A plug-in hands its settings to `simulate`, which knows nothing of the campaign's folder."""
    path = plugins.folder / name
    return str(path.resolve()) if path.is_file() else name


def needs_traffic(objective: Objective) -> bool:
    return objective.simulated and not objective.foreign


def check_traffic(objective: Objective, traffic: Traffic) -> None:
    timed = objective.name == "completion-time"
    if needs_traffic(objective) and timed != isinstance(traffic, Trace):
        raise InputError(
            f"{objective.name} cannot be measured under this traffic. Use completion-time with a "
            "trace or a collective, and throughput or latency with a pattern or matrix."
        )


def constraint_of(name: str, asked: ConstraintSettings) -> Constraint:
    least = -math.inf if asked.at_least is None else asked.at_least
    return Constraint(name, least, math.inf if asked.at_most is None else asked.at_most)


def most_lanes(constraints: Sequence[Constraint]) -> int | None:
    limits = [c.at_most for c in constraints if c.name == "lanes" and 1 <= c.at_most < math.inf]
    return int(min(limits)) if limits else None
