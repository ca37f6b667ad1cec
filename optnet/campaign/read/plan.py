"""A campaign's settings, resolved into the parts that will run it."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from optnet.campaign.read.goals import GoalResolver
from optnet.campaign.read.parameters import (
    first_tries,
    read_combinations,
    variants_of,
    varied_settings,
)
from optnet.campaign.read.settings import REMOVED_KEYS, CampaignSettings
from optnet.campaign.read.source import CampaignSource
from optnet.designs.design import Design
from optnet.designs.routings import Source, design_for, parsed
from optnet.evaluators.builtin import OBJECTIVES
from optnet.evaluators.evaluator import Evaluator
from optnet.evaluators.goal import Goal, costs_of
from optnet.evaluators.objective import Conditions, TrafficUse
from optnet.evaluators.racing import Rules, Standings, stages_for
from optnet.evaluators.tasks import EvaluationSetup
from optnet.helpers.errors import InputError, describe, located
from optnet.helpers.files.inputs import noting_inputs
from optnet.helpers.parallel.pool import Resources
from optnet.helpers.user_code.files import PluginFile
from optnet.helpers.user_code.registry import Plugins
from optnet.helpers.validation import validated
from optnet.loading import load_fabric
from optnet.parameters.combinations import Combinations
from optnet.parameters.texts import described, filled
from optnet.problems.campaign_problem import CampaignProblem
from optnet.problems.context import ProblemContext
from optnet.problems.registry import PROBLEMS, find_problem
from optnet.searches.driver import Driver
from optnet.searches.registry import DRIVERS, check_abilities, find_driver
from optnet.searches.space import Genome
from optnet.traffic.workload import Workload


@dataclass(frozen=True)
class Plan:
    source: CampaignSource
    settings: CampaignSettings  # with every default filled in
    problem: CampaignProblem
    driver: type[Driver]
    goals: list[Goal]  # in the order that ranks designs
    reported: list[Goal]  # those, what only constraints need, and all other figures
    finalists_goal: Goal | None  # which chooses among them
    rivals: Mapping[str, Design]  # the baselines that the campaign adds
    in_use: Collection[str]  # those of them that are files or folders
    evaluation: EvaluationSetup
    plugin_files: list[PluginFile]
    inputs: Mapping[Path, str]  # the digest of each file read

    @property
    def simulates_only_at_the_end(self) -> bool:
        late = any(goal.simulated for goal in filter(None, [*self.reported, self.finalists_goal]))
        return late and not any(goal.simulated for goal in self.evaluation.goals)

    def tables(self, exclude: Any = None) -> dict[str, Any]:
        """The settings as plain JSON, with the texts that name parameters."""
        tables = self.settings.model_dump(mode="json", exclude=exclude)
        if varied := self.evaluation.conditions.varied_settings:
            tables["simulation"] |= varied
        return tables

    def evaluator(self, resources: Resources) -> Evaluator:
        return Evaluator(self.evaluation, resources, self.plugin_files, self.inputs)

    def costs_of(self, values: Mapping[str, float]) -> list[float]:
        return costs_of(self.goals, values)

    def standings(self) -> Standings:
        setup = self.evaluation
        return Standings(
            Rules(setup.stages, self.goals, setup.constraints, self.settings.search.pareto)
        )


def make_plan(source: CampaignSource) -> Plan:
    """Check everything that can be checked before the search, and before any file is written."""
    if "sweep" in source.tables:
        raise InputError(
            f"{source.place('sweep')}: a sweep is many runs. Use optnet run, or run_sweep."
        )
    for key, step in REMOVED_KEYS.items():
        if key in source.tables:
            raise InputError(f"{source.place(key)}: this key no longer exists. {step}")
    kind = source.table("problem").get("kind")
    if not (PROBLEMS.is_built_in(str(kind)) and find_problem(Plugins(), kind).has_parameters):
        return _plan(source)
    combinations, errors = read_combinations(source), []
    for row in first_tries(source, combinations):
        try:
            return _plan(source, combinations, row)
        except InputError as error:
            errors.append((error, described(combinations.values(row))))
    first, values = errors[0]
    if len({str(error) for error, _ in errors}) == 1:
        raise first
    raise InputError(
        f"{first} That is with {values}, and {len(errors) - 1} other combinations make no design "
        "either. If some do, give one as start under [problem]."
    )


def _plan(
    source: CampaignSource, combinations: Combinations | None = None, row: Genome | None = None
) -> Plan:
    """A campaign with parameters is checked at one `row` of them."""
    parameters = combinations.values(row) if combinations and row is not None else {}
    variants = variants_of(combinations, row) if combinations and row is not None else []
    varied = varied_settings(source) if combinations else {}
    usual = {"simulation": source.table("simulation") | filled(varied, parameters)}
    settings = validated(
        CampaignSettings, {**source.tables, **(usual if varied else {})}, source.place
    )
    plugins, in_problem = Plugins(source.folder, source.given), partial(source.place, "problem")
    with noting_inputs() as inputs:
        with located(in_problem("kind")):
            kind = find_problem(plugins, settings.problem.get("kind"))
        options = validated(kind.Options, settings.problem, in_problem)
        settings = settings.with_defaults(kind.default_objectives)
        resolver = GoalResolver(source, settings, options, plugins, parameters, variants)
        is_simulated = resolver.goals[0].objective.simulated
        default_driver = kind.simulated_driver if is_simulated else kind.counted_driver
        settings = settings.with_default_driver(default_driver)
        driver = _driver(source, settings, plugins)
        context = ProblemContext(
            resolver.goals,
            resolver.constraints,
            resolver.workload,
            settings.search.pareto,
            source.folder,
            in_problem,
            partial(
                load_fabric,
                folder=source.folder,
                compute_nodes=options.compute_nodes,
                site=getattr(options, "site", None) if PROBLEMS.is_built_in(options.kind) else None,
            ),
            source.given,
            resolver.simulation,
            settings.evaluator.redraw,
            combinations,
            row,
            varied,
        )
        is_plugin = not PROBLEMS.is_built_in(options.kind)
        with blaming_plugin(is_plugin):
            problem = kind.create(resolver.options, context)
            with located(in_problem("fabric")):
                problem.notes()  # A problem that has not loaded its fabric yet does so here.
        resolver.check_against(problem)
        with located(source.place("search", "driver")):
            check_abilities(driver, problem)
        with located(source.place("evaluator", "against")):
            against = settings.evaluator.against
            # An earlier run meets this one on the hardware that this campaign holds fixed.
            fixed = settings.simulation.model_dump(exclude_defaults=True, exclude=set(varied))
            rivals = {
                name: design_for(problem.fabric, name, plugins).yielding_to(fixed)
                for name in against
            }
    simulation, measured = resolver.simulation, resolver.measured
    settings = settings.model_copy(
        update={"problem": resolver.options.model_dump(), "simulation": simulation}
    )
    counts_cycles = any(goal.simulated and not goal.objective.is_program for goal in measured)
    if settings.search.simulated_cycles and not counts_cycles:
        place = source.place("search", "simulated_cycles")
        raise InputError(
            f"{place}: this campaign simulates nothing in optnet. Give evaluations or seconds."
        )
    conditions = Conditions(simulation, None, simulation.load, settings.seed)
    conditions = replace(
        conditions, redraws=settings.evaluator.redraw, tolerates_loop=problem.tolerates_loop
    )
    conditions = replace(conditions, parameters=parameters, varied_settings=varied)
    evaluation = EvaluationSetup(
        problem,
        measured,
        conditions,
        settings.evaluator.timeout,
        resolver.constraints,
        problem.runs_users_code,
        [*resolver.figures, *filter(None, [resolver.finalists_goal])],
        stages_for(measured, resolver.constraints) if settings.evaluator.race else (),
    )
    asked = measured + resolver.figures
    reported = asked + _figures(problem, asked, resolver.workload)
    return Plan(
        source,
        settings,
        problem,
        driver,
        resolver.goals,
        reported,
        resolver.finalists_goal,
        rivals,
        [name for name in rivals if parsed(name, source.folder).source is Source.FILES],
        evaluation,
        plugins.files,
        inputs,
    )


@contextmanager
def blaming_plugin(is_plugin: bool) -> Iterator[None]:
    """For a problem's code that belongs to no single evaluation, such as its constructor."""
    try:
        yield
    except Exception as error:
        if not is_plugin or isinstance(error, InputError):
            raise
        raise InputError(f"the problem fails ({describe(error)}). Correct that first.") from error


def _driver(source: CampaignSource, settings: CampaignSettings, plugins: Plugins) -> type[Driver]:
    search = settings.search
    if search.pareto and len(settings.objective) < 2:
        place = source.place("search", "pareto")
        raise InputError(f"{place}: a front needs two objectives. Add one.")
    if search.pareto and settings.finalists:
        raise InputError(f"{source.place('finalists')}: a front has no finalists. Remove them.")
    with located(source.place("search", "driver")):
        if search.params and DRIVERS.is_built_in(search.driver):
            raise InputError("this driver takes no params. Remove them.")
        return find_driver(plugins, search.driver)


def _figures(
    problem: CampaignProblem, measured: list[Goal], workload: Workload | None
) -> list[Goal]:
    taken, routing = {goal.label for goal in measured}, problem.example_routing
    weights = (workload,) if workload else ()
    return [
        Goal(one.name, one, one.direction, weights if one.traffic is TrafficUse.WEIGHTS else ())
        for one in (OBJECTIVES[name] for name in problem.figures if name not in taken)
        if not (routing and one.needs) or routing.can(one.needs)
    ]
