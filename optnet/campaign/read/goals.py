"""A campaign's objectives and constraints as goals. This is the one place that resolves traffic."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from optnet.campaign.read.settings import CampaignSettings, MeasureSettings
from optnet.campaign.read.source import CampaignSource
from optnet.evaluators.commands import command_objective
from optnet.evaluators.formulas import formula_objective
from optnet.evaluators.goal import Constraint, Goal
from optnet.evaluators.objective import Objective, TrafficUse
from optnet.evaluators.plugins import find_objective
from optnet.evaluators.varied_traffic import VariedWorkload
from optnet.helpers.errors import InputError, located
from optnet.helpers.user_code.registry import Plugins
from optnet.loading import load_fabric
from optnet.network.failures import links_to_fail
from optnet.parameters.texts import filled_text, names_in
from optnet.problems.campaign_problem import CampaignProblem, TrafficOptions
from optnet.problems.problem import ProblemOptions
from optnet.routing.base import NO_CONFIGURATION, RoutingAbility
from optnet.simulator.link_model import link_model
from optnet.simulator.wiring import wire
from optnet.traffic.forms import sets_its_pace
from optnet.traffic.model import Trace, Units
from optnet.traffic.workload import Workload

SIMULATES = (TrafficUse.PATTERN, TrafficUse.TRACE)
USUAL_COLLECTIVE = "shift"


class _Asked(NamedTuple):
    place: str
    table: MeasureSettings
    objective: Objective


class GoalResolver:
    """A goal takes its own `traffic`. Without one, loads take that of [problem], and simulations
    that of [simulation]. Where only one of the two tables names traffic, it serves both."""

    def __init__(
        self,
        source: CampaignSource,
        settings: CampaignSettings,
        options: ProblemOptions,
        plugins: Plugins,
        parameters: Mapping[str, Any],
        variants: Sequence[Mapping[str, Any]] = (),
    ) -> None:
        """`parameters` are the values of the campaign's usual combination, and `variants` those
        of its neighbours."""
        self._parameters, self._variants = parameters, variants
        self._source, self._share = source, settings.share_traffic
        self.options, self.simulation = options, settings.simulation
        self._workload = cache(self._new_workload)
        self._places: dict[Workload, str] = {}  # where each was named, for messages
        self._asked: list[_Asked] = []

        tables = [
            (table, (heading, index))
            for heading in ("objective", "constraint", "figure")
            for index, table in enumerate(getattr(settings, heading))
        ]
        tables += [(settings.finalists, ("finalists",))] if settings.finalists else []  # type: ignore[list-item]
        for table, keys in tables:
            key = "command" if table.command else "formula" if table.formula else "name"
            with located(place := source.place(*keys, key)):
                objective = self._objective(table, [one for one, _ in tables], plugins)
            self._asked.append(_Asked(place, table, objective))
        self._weights, self._simulated = self._table_traffic()
        self._listed: dict[str, tuple[Goal, str]] = {}
        ranked, limited = len(settings.objective), len(settings.objective + settings.constraint)
        self.goals = [self._add(asked, may_repeat=False) for asked in self._asked[:ranked]]
        self.constraints = [
            Constraint(
                self._add(asked, may_repeat=True),
                -math.inf if limits.at_least is None else limits.at_least,
                math.inf if limits.at_most is None else limits.at_most,
            )
            for asked, limits in zip(self._asked[ranked:limited], settings.constraint, strict=True)
        ]
        self.measured = [goal for goal, _ in self._listed.values()]  # for every candidate
        self.figures = [self._add(asked, may_repeat=False) for asked in self._asked[limited:]]
        self.finalists_goal = self.figures.pop() if settings.finalists else None

    def _objective(
        self, table: MeasureSettings, everyone: list[MeasureSettings], plugins: Plugins
    ) -> Objective:
        if table.formula is not None:
            return formula_objective(table.formula, self._parameters)
        if table.command is None:
            return find_objective(plugins, table.name, table.params, table.field)
        fields = {one.field or one.name for one in everyone if one.command == table.command}
        wanted, folder = table.field or table.name, self._source.folder
        return command_objective(
            table.command, wanted, len(fields) > 1, folder, self._parameters, self._variants
        )

    def _new_workload(self, name: str, mapping: str, allocations: str) -> Workload:
        texts, folder = (name, mapping, allocations), self._source.folder
        if self._parameters and names_in(texts):
            return VariedWorkload(texts, folder, self._parameters)
        return Workload(name, mapping, folder, allocations)

    @property
    def workload(self) -> Workload | None:
        """What weights the problem's own figures and limits: the tables' traffic, or else the
        one that the first objective names, unless another goal counts plain pairs."""
        counts = [goal for goal in self.measured if goal.objective.traffic is TrafficUse.WEIGHTS]
        if self._weights or not self._share or not all(goal.workloads for goal in counts):
            return self._weights
        first = self.goals[0]
        is_named = len(self._asked[0].table.traffic) == 1 and not _is_default(first.workloads[0])
        is_phased = first.objective.traffic is TrafficUse.PHASES
        return first.workloads[0] if is_named and not is_phased else None

    def _table_traffic(self) -> tuple[Workload | None, Workload]:
        """For loads, and for simulations. What is shared is written into both tables."""
        options, simulation = self.options, self.simulation
        stated = options.model_fields_set if isinstance(options, TrafficOptions) else set()
        name = options.traffic if isinstance(options, TrafficOptions) else None
        mapping = options.mapping if isinstance(options, TrafficOptions) else simulation.mapping
        shares = self._share and (name is None or "traffic" not in simulation.model_fields_set)
        if shares and "mapping" not in stated:
            mapping = simulation.mapping
        if shares and "mapping" not in simulation.model_fields_set:
            simulation = simulation.model_copy(update={"mapping": mapping})
        weights = None if name is None else self._named(name, mapping, "problem", "traffic")
        if shares and weights and self._suits_the_simulations(weights):
            simulation = simulation.model_copy(update={"traffic": weights.template})
        simulated = self._named(simulation.traffic, simulation.mapping, "simulation", "traffic")
        if shares and not weights and not _is_default(simulated):
            weights = simulated
        if isinstance(options, TrafficOptions):
            self.options = options.model_copy(update={"mapping": mapping})
        self.simulation = simulation
        return weights, simulated

    def _suits_the_simulations(self, workload: Workload) -> bool:
        """A trace can weight a load, but cannot stand in for a pattern."""
        uses = {asked.objective.traffic for asked in self._asked if not asked.table.traffic}
        if self._places_ranks:
            return True
        if uses.isdisjoint({*SIMULATES, TrafficUse.SETTINGS}):
            return False
        with located(self._source.place("problem", "fabric")):
            text = self.options.fabric
            text = filled_text(text, self._parameters) if self._parameters else text
            fabric = load_fabric(text, self._source.folder)
        with located(self._places[workload]):
            wants_trace = TrafficUse.TRACE in uses
            return sets_its_pace(workload.as_given(fabric), not wants_trace) == wants_trace

    def _named(self, name: str, mapping: str, *keys: str) -> Workload:
        workload = self._workload(name, mapping, allocations="")
        self._places.setdefault(workload, self._source.place(*keys))
        return workload

    def _add(self, asked: _Asked, may_repeat: bool) -> Goal:
        place, table, objective = asked
        is_phased, jobs = objective.traffic is TrafficUse.PHASES, table.allocations or ""
        is_closed = objective.traffic in (TrafficUse.WEIGHTS, TrafficUse.TRACE)
        if jobs and not (is_phased or is_closed):
            raise InputError(f"{place}: {objective.name} takes no allocations. Remove them.")
        own = self._weights.name if self._weights and self._places_ranks else None
        names = table.traffic or ([own or USUAL_COLLECTIVE] if is_phased or jobs else [])
        mapping = self.simulation.mapping
        workloads = tuple(self._workload(name, mapping, allocations=jobs) for name in names)
        if not is_phased:
            self._places = dict.fromkeys(workloads, place) | self._places
        if not workloads and objective.traffic is not TrafficUse.NONE:
            usual = self._weights if objective.traffic is TrafficUse.WEIGHTS else self._simulated
            workloads = (usual,) if usual else ()
        goal = Goal(
            table.label_for(objective.name),
            objective,
            table.direction_of(objective.direction),
            workloads,
            table.failures,
            table.failed_links,
            worst=table.combine == "worst" and table.has_variants,
            stripe=table.stripe,
        )
        earlier, _ = self._listed.setdefault(goal.label, (goal, place))
        if earlier is not goal and not (may_repeat and goal.has_the_value_of(earlier)):
            raise InputError(f"{place}: '{goal.label}' is listed twice. Keep one, or add a label.")
        return earlier

    @property
    def _places_ranks(self) -> bool:
        return isinstance(self.options, TrafficOptions) and self.options.places_ranks

    def check_against(self, problem: CampaignProblem) -> None:
        """Lay all traffic on the problem's fabric, so that bad input shows before the search."""
        uses = {goal.objective.traffic for goal, _ in self._listed.values()}
        if not uses.isdisjoint(SIMULATES):
            with located(self._source.place("simulation")):
                links = link_model(problem.fabric, self.simulation, 1, 1)
                wire(problem.fabric, self.simulation, links, 1, 1)
        for workload, place in self._places.items():
            if workload.name != "uniform" or workload is self._weights:
                with located(place):
                    problem.placing(workload).as_given(problem.fabric)
        for goal, place in self._listed.values():
            with located(place):
                _check_abilities(goal, problem)
                for workload in (
                    goal.workloads if goal.objective.traffic is TrafficUse.PHASES else ()
                ):
                    problem.placing(workload).phases_on(problem.fabric)
                if goal.failures:
                    links_to_fail(problem.fabric, goal.failed_links, np.random.default_rng(0))
            for workload in goal.workloads if goal.objective.traffic in SIMULATES else ():
                with located(self._places[workload]):
                    _check_kind(
                        goal.objective, problem.placing(workload), problem, self.simulation.units
                    )


def _check_abilities(goal: Goal, problem: CampaignProblem) -> None:
    if problem.example_routing:
        reason = goal.why_not_of(problem.example_routing)
    else:
        reason = NO_CONFIGURATION if goal.objective.needs is RoutingAbility.CROSSINGS else None
    if reason:
        raise InputError(f"{goal.label} cannot be measured here: {reason}. Choose another.")


def _is_default(workload: Workload) -> bool:
    return workload.template.strip().lower() == "uniform"


def _check_kind(
    objective: Objective, workload: Workload, problem: CampaignProblem, units: Units
) -> None:
    wants_trace = objective.traffic is TrafficUse.TRACE
    if (
        isinstance(workload.traffic_on(problem.fabric, units, not wants_trace), Trace)
        != wants_trace
    ):
        raise InputError(
            f"{objective.name} cannot be measured under this traffic. Use completion-time with a "
            "trace or a collective, and throughput or latency with a pattern or matrix."
        )
