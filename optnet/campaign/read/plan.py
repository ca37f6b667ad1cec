"""A campaign's settings, resolved into the parts that will run it."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from optnet.campaign.read.goals import CampaignGoals
from optnet.campaign.read.parameters import (
    first_tries,
    read_combinations,
    variants_of,
    varied_settings,
)
from optnet.campaign.read.settings import REMOVED_KEYS, CampaignSettings
from optnet.campaign.read.source import CampaignSource
from optnet.campaign.read.traffic import GoalTraffic, read_default_traffic
from optnet.designs.design import Design
from optnet.designs.earlier_run import EarlierRun
from optnet.designs.routings import Source, design_for, parsed
from optnet.evaluators.evaluator import Evaluator
from optnet.evaluators.goal import Goal, costs_of
from optnet.evaluators.objective import Conditions
from optnet.evaluators.racing import Rules, Standings, stages_for
from optnet.evaluators.tasks import EvaluationSetup
from optnet.helpers.errors import InputError, describe, located
from optnet.helpers.files.inputs import noting_inputs
from optnet.helpers.parallel.pool import Resources
from optnet.helpers.user_code.files import PluginFile
from optnet.helpers.user_code.registry import Plugins
from optnet.helpers.validation import plain_key, validated
from optnet.network.fabric import Fabric
from optnet.parameters.combinations import Combinations
from optnet.parameters.texts import described, filled
from optnet.problems.campaign_problem import CampaignProblem, PlacesRanks, ProblemKind
from optnet.problems.context import ProblemContext
from optnet.problems.problem import ProblemOptions
from optnet.problems.registry import PROBLEMS, find_problem
from optnet.searches.driver import Driver
from optnet.searches.registry import DRIVERS, check_abilities, find_driver
from optnet.searches.space import Genome


@dataclass(frozen=True)
class Plan:
    """A checked campaign, with the problem, driver and goals that its tables name."""

    source: CampaignSource
    settings: CampaignSettings  # with every default filled in
    problem: CampaignProblem
    driver: type[Driver]
    goals: list[Goal]  # in the order that ranks designs
    reported: list[Goal]  # those, what only constraints need, and all other figures
    finalists_goal: Goal | None  # which chooses among the search's best designs
    traffic: Mapping[str, GoalTraffic]  # of each of those goals, by its label
    rivals: Mapping[str, Design]  # the baselines that the campaign adds
    in_use: Collection[str]  # those of them that are files or folders
    evaluation: EvaluationSetup
    plugin_files: list[PluginFile]
    inputs: Mapping[Path, str]  # the digest of each file read

    @property
    def simulates_only_at_the_end(self) -> bool:
        """Whether the winner is simulated although no candidate of the search is."""
        late = any(goal.simulated for goal in filter(None, [*self.reported, self.finalists_goal]))
        return late and not any(goal.simulated for goal in self.evaluation.goals)

    @property
    def cabling_digest(self) -> str | None:
        """The digest of the cabling of the problem's fabric, or None if that was not built."""
        fabric = self.problem.built_fabric
        return fabric.cabling_digest if fabric else None

    def tables(self, exclude: Any = None) -> dict[str, Any]:
        """Return the settings as plain JSON, with the texts that name parameters left unfilled."""
        tables = self.settings.model_dump(mode="json", exclude=exclude)
        if varied := self.evaluation.conditions.varied_settings:
            tables["simulation"] |= varied
        return tables

    def evaluator(self, resources: Resources) -> Evaluator:
        return Evaluator(self.evaluation, resources, self.plugin_files, self.inputs)

    def costs_of(self, values: Mapping[str, float]) -> list[float]:
        """Turn values by label into one cost for each ranked goal. Lower costs are better."""
        return costs_of(self.goals, values)

    def standings(self) -> Standings:
        """Return empty standings for the race among this campaign's candidates."""
        setup = self.evaluation
        return Standings(
            Rules(setup.stages, self.goals, setup.constraints, self.settings.search.pareto)
        )


class _UsualCombination(NamedTuple):
    """The combination of parameters at which a campaign is checked. It is empty without any."""

    combinations: Combinations | None = None
    row: Genome | None = None
    values: Mapping[str, Any] = {}
    variants: Sequence[Mapping[str, Any]] = ()  # the combinations that differ in one parameter
    varied_settings: Mapping[str, str] = {}  # the keys of [simulation] that name parameters


def make_plan(source: CampaignSource) -> Plan:
    """Check everything that can be checked before the search, and before any file is written."""
    if "sweep" in source.tables:
        raise InputError(
            f"{source.place('sweep')}: a sweep is many runs. Use optnet run, or run_sweep."
        )
    for key, step in REMOVED_KEYS.items():
        if key in source.tables:
            raise InputError(f"{source.place(key)}: this key no longer exists. {step}")
    if has_parameters(source):
        return _plan_with_parameters(source)
    return _plan_at(source, _UsualCombination())


def has_parameters(source: CampaignSource) -> bool:
    """Whether the campaign's problem is one whose texts may name parameters."""
    kind = str(source.table("problem").get("kind"))
    return PROBLEMS.is_built_in(kind) and find_problem(Plugins(), kind).has_parameters


def _plan_with_parameters(source: CampaignSource) -> Plan:
    """Return the plan at the first combination that makes a design, out of a few tries."""
    combinations = read_combinations(source)
    errors = []
    for row in first_tries(source, combinations):
        values = combinations.values(row)
        try:
            variants = variants_of(combinations, row)
            usual = _UsualCombination(combinations, row, values, variants, varied_settings(source))
            return _plan_at(source, usual)
        except InputError as error:
            errors.append((error, described(values)))
    # A combination that has made its fabric shows what is wrong with the rest of the campaign.
    of_the_fabric = source.place("problem", "design"), source.place("problem", "fabric")
    if later := [one for one in errors if not str(one[0]).startswith(of_the_fabric)]:
        errors = later
    first, first_values = errors[0]
    if len({str(error) for error, _ in errors}) == 1:
        raise first
    raise InputError(
        f"{first} That is with {first_values}, and {len(errors) - 1} other combinations make no "
        "design either. If some do, give one as start under [problem]."
    )


def _plan_at(source: CampaignSource, usual: _UsualCombination) -> Plan:
    """Resolve the campaign's tables, with any parameters at their `usual` values."""
    settings = _read_settings(source, usual)
    plugins = Plugins(source.folder, source.given)
    with noting_inputs() as inputs:
        with located(source.place("problem", "kind")):
            kind = find_problem(plugins, settings.problem.get("kind"))
        options = _read_options(source, kind)
        default = read_default_traffic(source, options, settings.simulation)
        options = default.written_into_options(options)
        settings = settings.with_defaults(kind.default_objectives).model_copy(
            update={
                "problem": options.model_dump(by_alias=True),
                "simulation": settings.simulation.model_copy(update=default.simulation_keys),
            }
        )
        goals = CampaignGoals(source, settings, default, plugins, usual.values, usual.variants)
        is_simulated = goals.ranked[0].objective.simulated
        settings = settings.with_default_driver(
            kind.simulated_driver if is_simulated else kind.counted_driver
        )
        driver = _find_driver(source, settings, plugins)
        problem = _create_problem(
            kind, options, _context(source, settings, options, goals, usual, plugins)
        )
        goals.check_against(problem)
        with located(source.place("search", "driver")):
            check_abilities(driver, problem)
        rivals = _route_rivals(source, settings, problem, plugins, usual)
    _check_budget(source, settings, goals.measured)
    reported = goals.measured + goals.figures + goals.add_figures_of(problem)
    return Plan(
        source=source,
        settings=settings,
        problem=problem,
        driver=driver,
        goals=goals.ranked,
        reported=reported,
        finalists_goal=goals.finalists,
        traffic=goals.traffic_as_applied([*reported, *filter(None, [goals.finalists])], problem),
        rivals=rivals,
        in_use=[name for name in rivals if parsed(name, source.folder).source is Source.FILES],
        evaluation=_evaluation_setup(settings, problem, goals, usual),
        plugin_files=plugins.files,
        inputs=inputs,
    )


def _read_settings(source: CampaignSource, usual: _UsualCombination) -> CampaignSettings:
    """Validate the tables, with the usual values filled into [simulation]."""
    tables = dict(source.tables)
    if usual.varied_settings:
        filled_in = filled(usual.varied_settings, usual.values)
        tables["simulation"] = source.table("simulation") | filled_in
    return validated(CampaignSettings, tables, source.place)


def _read_options(source: CampaignSource, kind: ProblemKind) -> ProblemOptions:
    """Validate [problem]. A key may be typed with capitals or hyphens, and values are kept."""
    spellings = [field.alias or name for name, field in kind.Options.model_fields.items()]
    by_plain_key = {plain_key(key): key for key in spellings}
    table = {
        key if key in spellings else by_plain_key.get(plain_key(str(key)), str(key)): value
        for key, value in source.table("problem").items()
    }
    return validated(kind.Options, table, partial(source.place, "problem"), folds_keys=False)


def _context(
    source: CampaignSource,
    settings: CampaignSettings,
    options: ProblemOptions,
    goals: CampaignGoals,
    usual: _UsualCombination,
    plugins: Plugins,
) -> ProblemContext:
    """Gather what the problem is told about its campaign."""
    # The keys of a user's problem mean whatever the user likes.
    keys = options.model_dump() if PROBLEMS.is_built_in(options.kind) else {}
    earlier = EarlierRun.among(
        source.folder, options.fabric, keys.get("routing"), keys.get("previous")
    )
    return ProblemContext(
        goals=goals.ranked,
        constraints=goals.constraints,
        default_workload=goals.default_workload,
        pareto=settings.search.pareto,
        folder=source.folder,
        place=partial(source.place, "problem"),
        read_fabric=partial(
            earlier.load_fabric, folder=source.folder, compute_nodes=options.compute_nodes
        ),
        earlier_run=earlier,
        given=source.given,
        plugins=plugins,
        settings=settings.simulation,
        redraws=settings.evaluator.redraw,
        combinations=usual.combinations,
        usual_row=usual.row,
        varied_settings=usual.varied_settings,
    )


def _create_problem(
    kind: ProblemKind, options: ProblemOptions, context: ProblemContext
) -> CampaignProblem:
    """Build the problem and load its fabric, so that a bad one is refused with its place."""
    place = context.place("fabric")
    if PROBLEMS.is_built_in(options.kind):
        problem = kind.create(options, context)
        with located(place):
            _ = problem.built_fabric  # A problem that has not loaded its fabric yet does so here.
        return problem
    # A user's constructor may be the first to ask for the fabric, and it names no place.
    context = replace(context, read_fabric=partial(_read_fabric_at, place, context.read_fabric))
    with blaming_plugin(True):
        problem = kind.create(options, context)
        _ = problem.built_fabric
    return problem


def _read_fabric_at(place: str, read_fabric: Callable[[str], Fabric], text: str) -> Fabric:
    """Read a fabric, and begin any message about it with `place`."""
    with located(place):
        return read_fabric(text)


@contextmanager
def blaming_plugin(is_plugin: bool) -> Iterator[None]:
    """Report an exception in a user's problem as bad input, if `is_plugin` says that it is one.

    This is for code that belongs to no single evaluation, such as the problem's constructor.
    """
    try:
        yield
    except Exception as error:
        if not is_plugin or isinstance(error, InputError):
            raise
        raise InputError(f"the problem fails ({describe(error)}). Correct that first.") from error


def _find_driver(
    source: CampaignSource, settings: CampaignSettings, plugins: Plugins
) -> type[Driver]:
    """Return the driver that [search] names, and refuse keys that do not go together."""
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


def _route_rivals(
    source: CampaignSource,
    settings: CampaignSettings,
    problem: CampaignProblem,
    plugins: Plugins,
    usual: _UsualCombination,
) -> dict[str, Design]:
    """Build the baselines that `against` names.

    An earlier run meets this one on the hardware that this campaign holds fixed.
    """
    varied = set(usual.varied_settings)
    fixed = settings.simulation.model_dump(exclude_defaults=True, exclude=varied)
    with located(source.place("evaluator", "against")):
        return {
            name: design_for(problem.fabric, name, plugins).yielding_to(fixed)
            for name in settings.evaluator.against
        }


def _check_budget(source: CampaignSource, settings: CampaignSettings, goals: list[Goal]) -> None:
    """Refuse a budget in simulated cycles that no goal would ever use up."""
    counts_cycles = any(goal.simulated and not goal.objective.is_program for goal in goals)
    if settings.search.simulated_cycles and not counts_cycles:
        place = source.place("search", "simulated_cycles")
        raise InputError(
            f"{place}: this campaign simulates nothing in optnet. Give evaluations or seconds."
        )


def _evaluation_setup(
    settings: CampaignSettings,
    problem: CampaignProblem,
    goals: CampaignGoals,
    usual: _UsualCombination,
) -> EvaluationSetup:
    """Gather all that a worker needs to score a design."""
    conditions = Conditions(
        settings=settings.simulation,
        load=settings.simulation.load,
        seed=settings.seed,
        redraws=settings.evaluator.redraw,
        tolerates_loop=isinstance(problem, PlacesRanks) and problem.tolerates_loop,
        parameters=usual.values,
        varied_settings=usual.varied_settings,
    )
    closing_goals = [*goals.figures, goals.finalists] if goals.finalists else goals.figures
    return EvaluationSetup(
        problem,
        goals.measured,
        conditions,
        settings.evaluator.timeout,
        goals.constraints,
        problem.runs_users_code,
        closing_goals,
        stages_for(goals.measured, goals.constraints) if settings.evaluator.race else (),
    )
