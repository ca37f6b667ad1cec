"""A campaign's settings, resolved into the parts that will run it."""

from dataclasses import dataclass
from functools import partial

from optnet.campaign.settings import DEFAULT_EVALUATIONS, CampaignSettings, ObjectiveSettings
from optnet.campaign.source import CampaignSource, validated
from optnet.errors import InputError, located
from optnet.evaluators.builtin import OBJECTIVES
from optnet.evaluators.objective import Conditions, Objective
from optnet.evaluators.plugins import find_objective
from optnet.evaluators.simulator.wiring import wire
from optnet.network.traffic.loading import load_traffic
from optnet.network.traffic.model import Trace
from optnet.problems.problem import Brief, Problem
from optnet.problems.registry import find_problem
from optnet.searches.driver import Driver
from optnet.searches.registry import find_driver


@dataclass(frozen=True)
class Plan:
    source: CampaignSource
    settings: CampaignSettings  # with every default filled in
    problem: Problem
    driver: type[Driver]
    objectives: list[Objective]  # in the order that ranks designs
    conditions: Conditions

    @property
    def reported(self) -> list[Objective]:
        """The objectives, and then the problem's usual figures."""
        asked = {objective.name for objective in self.objectives}
        return self.objectives + [OBJECTIVES[n] for n in self.problem.figures if n not in asked]


def make_plan(source: CampaignSource) -> Plan:
    """Check everything that can be checked before the search, and before any file is written."""
    settings = validated(CampaignSettings, source.tables, source.place)
    with located(source.place("problem", "kind")):
        kind = find_problem(settings.problem.get("kind"))
    options = validated(kind.Options, settings.problem, partial(source.place, "problem"))
    with located(source.place("search", "driver")):
        driver = find_driver(settings.search.driver)
    asked = settings.objective or [ObjectiveSettings(name=name) for name in kind.default_objectives]
    objectives: list[Objective] = []
    for index, wanted in enumerate(asked):
        with located(source.place("objective", index, "name")):
            objective = find_objective(wanted.name, wanted.direction, source.folder)
            if objective.only_for and find_problem(objective.only_for) is not kind:
                raise InputError(f"only {objective.only_for} has this objective. Choose another.")
            if any(objective.name == earlier.name for earlier in objectives):
                raise InputError(f"'{wanted.name}' is listed twice. Keep one.")
        objectives.append(objective)
    search = settings.search
    brief = Brief(
        objectives, search.driver.lower(), source.folder, partial(source.place, "problem")
    )
    problem = kind.create(options, brief)
    if not (search.evaluations or search.seconds or search.rounds):
        search = search.model_copy(update={"evaluations": DEFAULT_EVALUATIONS})
    filled = {"problem": options.model_dump(), "search": search, "objective": asked}
    conditions = _conditions(source, settings, problem, objectives)
    return Plan(source, settings.model_copy(update=filled), problem, driver, objectives, conditions)


def _conditions(
    source: CampaignSource,
    settings: CampaignSettings,
    problem: Problem,
    objectives: list[Objective],
) -> Conditions:
    simulation, traffic = settings.simulation, None
    simulated = [objective.name for objective in objectives if objective.simulated]
    if simulated:
        with located(source.place("simulation")):
            wire(problem.fabric, simulation, 1, 1)
        with located(source.place("simulation", "traffic")):
            traffic = load_traffic(
                problem.fabric, simulation.traffic, simulation.mapping, source.folder
            )
            for name in simulated:
                if (name == "completion-time") != isinstance(traffic, Trace):
                    raise InputError(
                        f"{name} cannot be measured under this traffic. Use completion-time with a "
                        "trace or a collective, and throughput or latency with a pattern or matrix."
                    )
    return Conditions(simulation, traffic, simulation.load, problem.demand, settings.seed)
