"""Turn a campaign's objectives, constraints and figures into goals, each with its traffic."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from optnet.campaign.read.settings import CampaignSettings, ConstraintSettings, MeasureSettings
from optnet.campaign.read.source import CampaignSource
from optnet.campaign.read.traffic import DefaultTraffic, GoalTraffic
from optnet.evaluators.builtin import FLOW_BOUND, THROUGHPUT, metres_of_cable
from optnet.evaluators.commands import command_objective
from optnet.evaluators.formulas import formula_objective
from optnet.evaluators.goal import Constraint, Goal
from optnet.evaluators.objective import SIMULATES, Objective, TrafficUse, Unmeasurable
from optnet.evaluators.plugins import find_objective
from optnet.evaluators.registry import OBJECTIVES
from optnet.evaluators.varied_traffic import VariedWorkload
from optnet.helpers.errors import InputError, located
from optnet.helpers.user_code.registry import Plugins
from optnet.network.connectivity import links_to_fail
from optnet.parameters.texts import names_in
from optnet.problems.campaign_problem import CampaignProblem, PlacesRanks
from optnet.routing.base import NO_CONFIGURATION, RoutingAbility
from optnet.simulator.link_model import link_model
from optnet.simulator.wiring import wire
from optnet.traffic.model import Units
from optnet.traffic.workload import Workload

TAKES_ALLOCATIONS = (TrafficUse.PHASES, TrafficUse.WEIGHTS, TrafficUse.TRACE)


class _ListedGoal(NamedTuple):
    """A goal, with the places in the campaign that messages about it point to."""

    goal: Goal
    place: str
    traffic_place: str


class CampaignGoals:
    """The goals that a campaign's tables ask for."""

    def __init__(
        self,
        source: CampaignSource,
        settings: CampaignSettings,
        default: DefaultTraffic,
        plugins: Plugins,
        parameters: Mapping[str, Any],
        variants: Sequence[Mapping[str, Any]],
    ) -> None:
        """Find each table's objective and traffic, and refuse a label that is used twice.

        `parameters` are the values of the campaign's usual combination, and `variants` those of
        its neighbours. Both are empty in a campaign without parameters.
        """
        self._source = source
        self._settings = settings
        self._default = default
        self._plugins = plugins
        self._parameters = parameters
        self._variants = variants
        self._workloads: dict[tuple[str, str, str], Workload] = {}
        self._listed: dict[str, _ListedGoal] = {}

        self._traffic: dict[str, GoalTraffic] = {}  # by label
        self.ranked = [
            self._add(table, "objective", index) for index, table in enumerate(settings.objective)
        ]
        self.constraints = [
            self._add_constraint(table, index) for index, table in enumerate(settings.constraint)
        ]
        self.measured = [one.goal for one in self._listed.values()]  # for every candidate
        self.figures = [
            self._add(table, "figure", index) for index, table in enumerate(settings.figure)
        ]
        self.figures += self._flow_bounds([*self.measured, *self.figures])
        self.finalists: Goal | None = None
        if settings.finalists:
            self.finalists = self._add(settings.finalists, "finalists")

    def _flow_bounds(self, goals: Sequence[Goal]) -> list[Goal]:
        """Return a figure for the flow bound beside each `throughput` among `goals`."""
        bounds = []
        for goal in (one for one in goals if one.measures(THROUGHPUT)):
            label = "flow bound" if goal.label == THROUGHPUT.name else f"flow bound of {goal.label}"
            is_listed = any(
                other.measures(FLOW_BOUND) and other.workloads == goal.workloads for other in goals
            )
            if not (is_listed or label in self._listed):
                # Traffic that each seed draws anew has its own bound on each.
                objective = replace(FLOW_BOUND, simulated=goal.is_redrawn)
                bounds.append(replace(goal, label=label, objective=objective))
                self._traffic[label] = self._traffic[goal.label]
        return bounds

    @property
    def default_workload(self) -> Workload | None:
        """The campaign's default traffic, or None if it names none."""
        if self._default.name is None:
            return None
        return self._workload(self._default.name, self._default.mapping, "")

    def add_figures_of(self, problem: CampaignProblem) -> list[Goal]:
        """Return goals for the figures that `problem` always shows, unless they are asked for.

        Each is measured as a [[figure]] of that name would be.
        """
        asked = {goal.label for goal in self.measured + self.figures}
        routing = problem.example_routing
        goals = []
        for objective in (OBJECTIVES[name] for name in problem.figures if name not in asked):
            if routing and objective.needs and not routing.can(objective.needs):
                continue
            table = MeasureSettings(name=objective.name)
            traffic = self._default.for_goal(table, objective)
            self._traffic[objective.name] = traffic
            goals.append(self._goal(table, objective, traffic))
        return goals

    def traffic_as_applied(
        self, goals: Sequence[Goal], problem: CampaignProblem
    ) -> dict[str, GoalTraffic]:
        """Return the traffic of each of `goals` by its label, as it is laid on `problem`."""
        return {
            goal.label: self._default.as_applied(self._traffic[goal.label], goal, problem)
            for goal in goals
        }

    def check_against(self, problem: CampaignProblem) -> None:
        """Refuse, before the search, any goal or traffic that does not fit the problem."""
        simulation = self._settings.simulation
        if any(one.goal.objective.traffic in SIMULATES for one in self._listed.values()):
            with located(self._source.place("simulation")):
                links = link_model(problem.fabric, simulation, 1, 1)
                wire(problem.fabric, simulation, links, 1, 1)
        if self.default_workload:
            with located(self._default.place):
                _placed(self.default_workload, problem).as_given(problem.fabric)
        for goal, place, traffic_place in self._listed.values():
            with located(traffic_place):
                for workload in goal.workloads:
                    _check_traffic(goal.objective, workload, problem, simulation.units)
            with located(place):
                _check_abilities(goal, problem)
                if goal.failures:
                    links_to_fail(problem.fabric, goal.failed_links, np.random.default_rng(0))

    def _add_constraint(self, table: ConstraintSettings, index: int) -> Constraint:
        at_least = -math.inf if table.at_least is None else table.at_least
        at_most = math.inf if table.at_most is None else table.at_most
        return Constraint(self._add(table, "constraint", index), at_least, at_most)

    def _add(self, table: MeasureSettings, *keys: str | int) -> Goal:
        """List the goal of the table that stands at `keys` in the campaign, and return it.

        A constraint on a goal that is listed already shares that goal.
        """
        place = self._source.place(*keys, table.defining_key)
        with located(place):
            objective = self._objective(table)
            if table.allocations and objective.traffic not in TAKES_ALLOCATIONS:
                raise InputError(f"{objective.name} takes no allocations. Remove them.")
        traffic = self._default.for_goal(table, objective)
        goal = self._goal(table, objective, traffic)
        if earlier := self._listed.get(goal.label):
            if isinstance(table, ConstraintSettings) and goal.has_the_value_of(earlier.goal):
                return earlier.goal
            raise InputError(f"{place}: '{goal.label}' is listed twice. Keep one, or add a label.")
        takes_default = not (table.traffic or table.mapping or table.allocations)
        if takes_default and objective.traffic is not TrafficUse.PHASES:
            self._listed[goal.label] = _ListedGoal(goal, place, self._default.place)
        else:
            self._listed[goal.label] = _ListedGoal(goal, place, place)
        self._traffic[goal.label] = traffic
        return goal

    def _objective(self, table: MeasureSettings) -> Objective:
        """Find the formula, program, function or built-in objective that a table names."""
        if table.formula is not None:
            return formula_objective(table.formula, self._parameters)
        if table.command is None:
            return find_objective(self._plugins, table.name, table.params, table.field)
        sharing = (one for one in self._settings.measures if one.command == table.command)
        has_several_fields = len({one.field or one.name for one in sharing}) > 1
        return command_objective(
            table.command,
            table.field or table.name,
            has_several_fields,
            self._source.folder,
            self._parameters,
            self._variants,
        )

    def _goal(self, table: MeasureSettings, objective: Objective, traffic: GoalTraffic) -> Goal:
        workloads = (
            self._workload(name, traffic.mapping, traffic.allocations) for name in traffic.names
        )
        return Goal(
            table.label_for(objective.name),
            objective,
            table.direction_of(objective.direction),
            tuple(workloads),
            table.failures,
            table.failed_links,
            worst=table.combine == "worst" and table.has_variants,
            stripe=table.stripe,
            repair_effort=table.repair_effort,
        )

    def _workload(self, name: str, mapping: str, allocations: str) -> Workload:
        """Return the one workload for these texts, so that goals share what it reads."""
        texts = name, mapping, allocations
        folder = self._source.folder
        if texts not in self._workloads:
            if self._parameters and names_in(texts):
                self._workloads[texts] = VariedWorkload(texts, folder, self._parameters)
            else:
                self._workloads[texts] = Workload(name, mapping, folder, allocations)
        return self._workloads[texts]


def _check_abilities(goal: Goal, problem: CampaignProblem) -> None:
    """Refuse a goal that cannot be measured on the problem's fabric, or on its kind of routing."""
    if not (problem.has_network or goal.objective.is_plugin or goal.objective.formula):
        raise InputError(
            f"{goal.label} is measured on a network. Give a fabric or a design under [problem]."
        )
    if goal.objective.needs_lengths:
        if problem.adds_cables_without_lengths:
            raise InputError(
                f"{goal.label} cannot be measured here: some cables have no length, since they are "
                "new. Count cables instead."
            )
        try:
            metres_of_cable(problem.fabric)
        except Unmeasurable as error:
            raise InputError(f"{goal.label} cannot be measured here: {error}.") from None
    reason = None
    if problem.example_routing:
        reason = goal.why_not_of(problem.example_routing)
    elif goal.objective.needs is RoutingAbility.CROSSINGS:
        reason = NO_CONFIGURATION
    if reason:
        raise InputError(f"{goal.label} cannot be measured here: {reason}. Choose another.")


def _placed(workload: Workload, problem: CampaignProblem) -> Workload:
    """Return `workload` with its ranks on the hosts that a design of `problem` would give them."""
    return problem.placing(workload) if isinstance(problem, PlacesRanks) else workload


def _check_traffic(
    objective: Objective, workload: Workload, problem: CampaignProblem, units: Units
) -> None:
    """Refuse traffic that does not fit the problem's fabric, or is of the wrong kind."""
    # Uniform traffic fits any fabric, and asking for a huge twin torus would build it.
    if workload.name != "uniform" or objective.traffic in (TrafficUse.PHASES, *SIMULATES):
        objective.check_traffic(_placed(workload, problem), problem.fabric, units)
