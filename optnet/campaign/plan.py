"""A campaign's settings, resolved into the parts that will run it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from optnet.campaign import goals
from optnet.campaign.settings import (
    DEFAULT_EVALUATIONS,
    CampaignSettings,
    MeasureSettings,
    ObjectiveSettings,
)
from optnet.campaign.source import CampaignSource
from optnet.errors import InputError, located
from optnet.evaluators.builtin import OBJECTIVES
from optnet.evaluators.objective import Conditions, Constraint, Objective
from optnet.evaluators.simulator.wiring import wire
from optnet.files.inputs import noting_inputs
from optnet.network.traffic.loading import load_traffic
from optnet.plugins import PluginFile, Plugins, plain_name
from optnet.problems.problem import Brief, Problem
from optnet.problems.registry import PROBLEMS, find_problem
from optnet.searches.driver import Driver
from optnet.searches.registry import DRIVERS, find_driver
from optnet.validation import validated


@dataclass(frozen=True)
class Plan:
    source: CampaignSource
    settings: CampaignSettings  # with every default filled in
    problem: Problem
    driver: type[Driver]
    objectives: list[Objective]  # in the order that ranks designs
    measured: list[Objective]  # those, and what only constraints need
    constraints: list[Constraint]
    conditions: Conditions
    plugin_files: list[PluginFile]
    inputs: Mapping[Path, str] = field(default_factory=dict)  # the digest of each file read

    @property
    def reported(self) -> list[Objective]:
        """What is measured, and then the problem's usual figures."""
        asked = {objective.name for objective in self.measured}
        return self.measured + [OBJECTIVES[n] for n in self.problem.figures if n not in asked]

    @property
    def constrained(self) -> set[str]:
        return {constraint.name for constraint in self.constraints}

    @property
    def has_foreign_problem(self) -> bool:
        return plain_name(self.settings.problem["kind"]) not in PROBLEMS.built_in

    def costs_of(self, values: Mapping[str, float]) -> list[float]:
        """A design that broke a constraint was not simulated, and ranks last on those."""
        return [o.cost(values[o.name]) if o.name in values else math.inf for o in self.objectives]


class _Goal(NamedTuple):
    place: str
    asked: MeasureSettings
    plain: Objective
    labelled: Objective


def make_plan(source: CampaignSource) -> Plan:
    """Check everything that can be checked before the search, and before any file is written."""
    with noting_inputs() as inputs:
        return replace(_plan(source), inputs=inputs)


def _plan(source: CampaignSource) -> Plan:
    settings = validated(CampaignSettings, source.tables, source.place)
    plugins = Plugins(source.folder, source.given)
    search = settings.search
    with located(source.place("problem", "kind")):
        kind = find_problem(plugins, settings.problem.get("kind"))
    options = validated(kind.Options, settings.problem, partial(source.place, "problem"))
    with located(source.place("search", "driver")):
        driver = find_driver(plugins, search.driver)
        if search.params and plain_name(search.driver) in DRIVERS.built_in:
            raise InputError("this driver takes no params. Remove them.")
    if not (search.evaluations or search.seconds or search.rounds):
        search = search.model_copy(update={"evaluations": DEFAULT_EVALUATIONS})
    asked = settings.objective or [ObjectiveSettings(name=name) for name in kind.default_objectives]
    if search.pareto and len(asked) < 2:
        raise InputError(
            f"{source.place('search', 'pareto')}: a front needs two objectives. Add one."
        )
    settings = settings.model_copy(
        update={"problem": options.model_dump(), "search": search, "objective": asked}
    )
    found, constraints = _goals(source, settings, plugins)
    brief = Brief(
        [goal.labelled for goal in found],
        len(asked),
        plain_name(search.driver),
        source.folder,
        partial(source.place, "problem"),
        goals.most_lanes(constraints),
        search.pareto,
    )
    problem = kind.create(options, brief)
    with located(brief.place("fabric")):
        problem.notes()  # a plug-in that has not loaded its fabric yet does so here
    measured = [_finished(goal, problem, settings, plugins) for goal in found]
    conditions = _conditions(source, settings, problem, found, plugins)
    ranked = measured[: len(asked)]
    return Plan(
        source, settings, problem, driver, ranked, measured, constraints, conditions, plugins.files
    )


def _goals(
    source: CampaignSource, settings: CampaignSettings, plugins: Plugins
) -> tuple[list[_Goal], list[Constraint]]:
    found: dict[str, _Goal] = {}

    def add(table: str, index: int, asked: MeasureSettings) -> str:
        with located(place := source.place(table, index, "name")):
            plain = goals.plain_objective(plugins, asked)
            if plain.only_for not in (None, plain_name(settings.problem["kind"])):
                raise InputError(f"only {plain.only_for} has this objective. Choose another.")
            goal = _Goal(place, asked, plain, goals.labelled(plain, asked))
            earlier = found.setdefault(goal.labelled.name, goal)
            if earlier is not goal and (table == "objective" or not _alike(earlier, goal)):
                raise InputError(
                    f"'{goal.labelled.name}' is listed twice. Keep one, or add a label."
                )
        return goal.labelled.name

    for index, objective in enumerate(settings.objective):
        add("objective", index, objective)
    constraints = [
        goals.constraint_of(add("constraint", index, limit), limit)
        for index, limit in enumerate(settings.constraint)
    ]
    return list(found.values()), constraints


def _alike(one: _Goal, other: _Goal) -> bool:
    keys = MeasureSettings.model_fields.keys() - {"name"}
    same_way = one.plain.direction == other.plain.direction or not one.asked.has_variants
    same_keys = all(getattr(one.asked, key) == getattr(other.asked, key) for key in keys)
    return one.plain.name == other.plain.name and same_way and same_keys


def _finished(
    goal: _Goal, problem: Problem, settings: CampaignSettings, plugins: Plugins
) -> Objective:
    if not goal.asked.has_variants:
        return goal.labelled
    with located(goal.place):
        return goals.with_variants(
            goal.plain, goal.asked, problem.fabric, settings.simulation, plugins
        )


def _conditions(
    source: CampaignSource,
    settings: CampaignSettings,
    problem: Problem,
    found: list[_Goal],
    plugins: Plugins,
) -> Conditions:
    simulation, traffic = settings.simulation, None
    if any(goals.needs_traffic(goal.plain) for goal in found) or simulation.traffic != "uniform":
        with located(source.place("simulation")):
            wire(problem.fabric, simulation, 1, 1)
        with located(source.place("simulation", "traffic")):
            traffic = load_traffic(
                problem.fabric, simulation.traffic, simulation.mapping, source.folder
            )
            for goal in found:
                if not goal.asked.traffic:
                    goals.check_traffic(goal.plain, traffic)
    paths = {
        key: goals.from_anywhere(getattr(simulation, key), plugins)
        for key in ("traffic", "mapping")
    }
    return Conditions(
        simulation.model_copy(update=paths), traffic, simulation.load, problem.demand, settings.seed
    )
