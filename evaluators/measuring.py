"""One figure of one design, measured as a campaign's evaluator does."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from optnet.designs.design import Design
from optnet.designs.simulating import checked_settings
from optnet.evaluators.goal import Goal
from optnet.evaluators.objective import Conditions, TrafficUse, Unmeasurable
from optnet.evaluators.plugins import find_objective
from optnet.helpers.arrays import whole_number
from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.helpers.user_code.registry import Plugins
from optnet.simulator.settings import SimulationSettings
from optnet.traffic.workload import Workload


def measure(
    design: Design,
    objective: str | Callable[..., Any],
    *,
    traffic: str | Path | Array | None = None,
    mapping: str | Path | Array | None = None,
    settings: SimulationSettings | None = None,
    load: float = 0.1,
    seed: int = 1,
    field: str | None = None,
) -> float:
    """Measure a built-in objective, or a function, on a design that cannot deadlock.

    `traffic` and `mapping` go before those of `settings`. `load` is that of `latency`. A simulated
    figure is that of the one `seed`. `field` picks an entry of a function's dictionary.
    """
    if not isinstance(design, Design):
        raise InputError(
            f"{design!r:.80} is no Design. Route it, with route_with or search_routes."
        )
    if not (isinstance(objective, str) or callable(objective)):
        raise InputError(f"objective: cannot use {objective!r:.80}. Give one name or one function.")
    name = objective if isinstance(objective, str) else "the function"
    found = find_objective(
        Plugins(given={name: objective} if callable(objective) else {}), name, {}, field
    )
    settings, design = checked_settings(settings, design)
    has_traffic = traffic is not None or "traffic" in settings.model_fields_set
    named = SimulationSettings.naming(
        settings.traffic if traffic is None else traffic,
        settings.mapping if mapping is None else mapping,
    )
    workloads = []
    if found.traffic is TrafficUse.PHASES and not has_traffic:
        workloads = [Workload("shift", named.mapping)]
    elif found.traffic is not TrafficUse.NONE and (has_traffic or not found.is_counted):
        workloads = [Workload(named.traffic, named.mapping)]
    for workload in workloads:
        found.check_traffic(design.placing(workload), design.fabric, settings.units)
    if not (isinstance(load, int | float) and 0 < load <= 1):
        raise InputError(f"load: cannot use {load!r}. Give a number above 0 and at most 1.")
    if fault := design.fault():
        raise InputError(f"this design cannot be measured: {fault}")
    conditions = Conditions(settings, load=load, seed=whole_number(seed, "seed"), redraws=True)
    goal = Goal(found.name, found, found.direction, tuple(workloads))
    try:
        return goal.value_of(design, conditions.for_design(design))
    except Unmeasurable as error:
        raise InputError(f"{found.name} cannot be measured here: {error}.") from None
