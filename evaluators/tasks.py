"""What the evaluator asks of its workers, and what they hold for it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar

import numpy as np

from optnet.designs.design import Design
from optnet.evaluators.blocking import blocking_figures
from optnet.evaluators.goal import Constraint, Goal
from optnet.evaluators.machine_faults import stop_if_machines_fault
from optnet.evaluators.objective import Conditions
from optnet.evaluators.racing import Stage, race_seed
from optnet.evaluators.scoring import Score, attempt, score
from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError, InvalidDesign
from optnet.routing.base import RoutingAbility
from optnet.routing.trees import pair_demand
from optnet.simulator.meter import metered

Result = TypeVar("Result")


class Decoder(Protocol):
    """What the evaluator needs of a problem."""

    improves_in_threads: bool

    def validated_genome(self, genome: Any) -> Array: ...

    def starts(self) -> list[Array]: ...

    def sample(self, rng: np.random.Generator) -> Array: ...

    def improve(self, genome: Array, rng: np.random.Generator, step: Any) -> Array: ...

    def decode(self, genome: Array) -> Design: ...

    def parameters_of(self, genome: Array) -> dict[str, Any]: ...

    def excess(self, design: Design) -> float: ...

    def baselines(self) -> Mapping[str, Callable[[], Design | list[Design]]]: ...


@dataclass(frozen=True)
class EvaluationSetup:
    """What every worker holds."""

    problem: Decoder
    goals: Sequence[Goal]
    conditions: Conditions
    timeout: float | None = None
    constraints: Sequence[Constraint] = ()
    problem_is_plugin: bool = False
    closing_goals: Sequence[Goal] = ()  # measured only on the designs that a search ends with
    stages: Sequence[Stage] = ()  # of a race; without any, each design is measured once

    @property
    def needs_guard(self) -> bool:
        has_plugin = self.problem_is_plugin or any(g.objective.is_plugin for g in self.goals)
        return has_plugin or self.timeout is not None

    def ask_problem(self, method: str, call: Callable[[], Result]) -> Result | Score:
        """A fault in a built-in problem is a bug, and is not passed off as a failed evaluation."""
        return attempt(method, call, self.timeout) if self.problem_is_plugin else call()


def improve(setup: EvaluationSetup, genome: Array, seed: Any, step: Any) -> Array | Score:
    def improved() -> Array:
        found = setup.problem.improve(genome, np.random.default_rng(seed), step)
        return setup.problem.validated_genome(found) if setup.problem_is_plugin else found

    return setup.ask_problem("improve", improved)


def decode(setup: EvaluationSetup, genome: Array) -> Design | Score:
    def decoded() -> Design | Score:
        try:
            return _as_design(setup.problem.decode(genome))
        except InvalidDesign as error:
            stop_if_machines_fault("decode", error)
            return Score("failed", str(error), is_invalid=True)

    return setup.ask_problem("decode", decoded)


def build_baseline(setup: EvaluationSetup, name: str) -> list[Design] | Score:
    def built() -> list[Design]:
        found = setup.problem.baselines()[name]()
        return list(map(_as_design, found if isinstance(found, list | tuple) else [found]))

    return setup.ask_problem("it cannot be built", built)


def _as_design(found: object) -> Design:
    if not isinstance(found, Design):
        raise InputError(f"it returned {found!r:.80}, not a Design")
    return found


def score_genome(setup: EvaluationSetup, genome: Array) -> tuple[Score, Array | None]:
    """With where packets waited. In a race this is the first stage, which tests no noisy limit."""
    if isinstance(design := decode(setup, genome), Score):
        return design, None
    conditions, limits = setup.conditions, setup.constraints
    if setup.stages:
        conditions = replace(conditions, fidelity=setup.stages[0].fidelity)
        limits = [rule for rule in limits if not rule.goal.simulated]
    with metered() as meter:
        result = score(design, setup.goals, conditions, setup.timeout, limits)
    if result.outcome == "ok":
        excess = setup.ask_problem("excess", lambda: float(setup.problem.excess(design)))
        if isinstance(excess, Score):
            return excess, None
        result.excess += excess
    return result, meter.waits


def score_sample(setup: EvaluationSetup, number: int) -> Score:
    """Of some design, which shows whether the machine can score any. The first is the start."""

    def sample() -> Array:
        starts = setup.problem.starts() if number == 0 else []
        return starts[0] if starts else setup.problem.sample(np.random.default_rng(number))

    genome = setup.ask_problem("sample", sample)
    return genome if isinstance(genome, Score) else score_genome(setup, genome)[0]


def describe(setup: EvaluationSetup, genome: Array) -> Array | None:
    """None for a design that is not worth a simulation."""
    design, first = decode(setup, genome), setup.goals[0]
    if isinstance(design, Score) or not design.routing.can(RoutingAbility.TABLES):
        return None
    excess = setup.ask_problem("excess", lambda: setup.problem.excess(design))
    if excess or design.routing.incompleteness():
        return None
    conditions = setup.conditions
    # Traffic that each seed draws anew is even in the mean.
    fixed = [one for one in first.workloads if not (conditions.redraws and one.is_random)]
    demands = [design.placing(workload).demand_on(design.fabric) for workload in fixed]
    demands += [pair_demand(design.fabric)] * (len(first.workloads) - len(fixed))
    has_voq = design.hardware.get("switch", conditions.settings.switch) == "voq"
    return np.mean([blocking_figures(design.tables, one, has_voq) for one in demands], axis=0)


def score_run(setup: EvaluationSetup, genome: Array, fidelity: float, seed_number: int) -> Score:
    if isinstance(design := decode(setup, genome), Score):
        return design
    seed = race_seed(setup.conditions.seed, seed_number)
    noisy = [goal for goal in setup.goals if goal.simulated]
    conditions = replace(setup.conditions, seed=seed, fidelity=fidelity)
    return score(design, noisy, conditions, setup.timeout)


def score_design(setup: EvaluationSetup, design: Design, labels: Sequence[str], seed: int) -> Score:
    goals = [goal for goal in (*setup.goals, *setup.closing_goals) if goal.label in labels]
    return score(design, goals, replace(setup.conditions, seed=seed), setup.timeout)
