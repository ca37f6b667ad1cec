"""What the evaluator asks of its workers, and what they hold for it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar

import joblib
import numpy as np

from optnet.designs.archive import design_record
from optnet.designs.design import Design
from optnet.evaluators.blocking import blocking_figures
from optnet.evaluators.goal import Constraint, Goal
from optnet.evaluators.machine_faults import stop_if_machines_fault
from optnet.evaluators.objective import Conditions
from optnet.evaluators.racing import Stage, race_seed
from optnet.evaluators.scoring import Score, attempt, score
from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError, InvalidDesign
from optnet.parameters.combinations import Combinations
from optnet.parameters.texts import filled
from optnet.routing.base import RoutingAbility
from optnet.routing.trees import pair_demand
from optnet.simulator.meter import metered

Result = TypeVar("Result")


class EvaluatedProblem(Protocol):
    """What the evaluator needs of a problem."""

    improves_in_threads: bool
    repeats_designs: bool
    combinations: Combinations | None

    def validated_genome(self, genome: Any) -> Array: ...

    def starts(self) -> list[Array]: ...

    def sample(self, rng: np.random.Generator) -> Array: ...

    def improve(self, genome: Array, rng: np.random.Generator, step: Any) -> Array: ...

    def decode(self, genome: Array) -> Design: ...

    def excess(self, design: Design) -> float: ...

    def baselines(self) -> Mapping[str, Callable[[], Design | list[Design]]]: ...


@dataclass(frozen=True)
class EvaluationSetup:
    """The problem, goals and conditions of a campaign. Every worker holds a copy."""

    problem: EvaluatedProblem
    goals: Sequence[Goal]
    conditions: Conditions
    timeout: float | None = None
    constraints: Sequence[Constraint] = ()
    problem_is_plugin: bool = False
    closing_goals: Sequence[Goal] = ()  # measured only on the designs that a search ends with
    stages: Sequence[Stage] = ()  # of a race; without any, each design is measured once

    @property
    def needs_guard(self) -> bool:
        """Whether evaluations must run in a worker, since they may crash or must be timed out."""
        has_plugin = self.problem_is_plugin or any(g.objective.is_plugin for g in self.goals)
        return has_plugin or self.timeout is not None

    @property
    def looks_for_twins(self) -> bool:
        """Whether to build each design once more, so that none is simulated under two genomes.

        A user's own costly code may depend on anything, so it is always run.
        """
        costly = [goal.objective for goal in self.goals if goal.is_costly]
        is_known = not any(one.is_plugin or one.is_program for one in costly)
        return self.problem.repeats_designs and bool(costly) and is_known

    def ask_problem(self, method: str, call: Callable[[], Result]) -> Result | Score:
        """Run `call`, which calls the problem's `method`. An error in a user's code gives a failed
        score.

        A fault in a built-in problem is a bug, and is raised.
        """
        return attempt(method, call, self.timeout) if self.problem_is_plugin else call()


def improve(setup: EvaluationSetup, genome: Array, seed: Any, step: Any) -> Array | Score:
    def improved() -> Array:
        """Call the problem, and check the genome if a user's code made it."""
        found = setup.problem.improve(genome, np.random.default_rng(seed), step)
        return setup.problem.validated_genome(found) if setup.problem_is_plugin else found

    return setup.ask_problem("improve", improved)


def decode(setup: EvaluationSetup, genome: Array) -> Design | Score:
    def decoded() -> Design | Score:
        """Call the problem. Parameters that make no design give a failed score."""
        try:
            return _as_design(setup.problem.decode(genome))
        except InvalidDesign as error:
            stop_if_machines_fault("decode", error)
            return Score("failed", str(error), is_invalid=True)

    return setup.ask_problem("decode", decoded)


def build_baseline(setup: EvaluationSetup, name: str) -> list[Design] | Score:
    """Build the designs of the problem's baseline `name`, or return a failed score."""

    def built() -> list[Design]:
        """Call the baseline's function, and check that it gave designs."""
        found = setup.problem.baselines()[name]()
        return list(map(_as_design, found if isinstance(found, list | tuple) else [found]))

    return setup.ask_problem("it cannot be built", built)


def _as_design(found: object) -> Design:
    """Return what a user's code gave, or refuse it if it is no `Design`."""
    if not isinstance(found, Design):
        raise InputError(f"it returned {found!r:.80}, not a Design")
    return found


def score_genome(setup: EvaluationSetup, genome: Array) -> tuple[Score, Array | None]:
    """Decode and score `genome`. Return the score and where its simulated packets waited.

    In a race this is the first stage, which tests no noisy limit.
    """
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


def identify(setup: EvaluationSetup, genome: Array) -> str | None:
    """Return a digest of all that the score of `genome` depends on, or None if it fails.

    That is its design, what it is simulated under, and the values of the goals that cost little.
    """
    if isinstance(design := decode(setup, genome), Score):
        return None
    cheap = [goal for goal in setup.goals if not goal.is_costly]
    found = score(design, cheap, setup.conditions, setup.timeout)
    if found.outcome != "ok":
        return None
    values = {**setup.conditions.parameters, **design.parameters}
    traffic = [repr(one.filled(values)) for goal in setup.goals for one in goal.workloads]
    jobs = [one.filled(values).allocations for goal in setup.goals for one in goal.workloads]
    settings = filled(setup.conditions.varied_settings, values)
    bare = design_record(Design(None, design.routing, design.placement, design.hardware))
    parts = tuple(bare), traffic, jobs, settings, found.values, setup.problem.excess(design)
    return f"design {joblib.hash(parts)}"


def score_sample(setup: EvaluationSetup, number: int) -> Score:
    """Score some design, only to see whether the machine can score any.

    Number 0 is the problem's start, if it has one. The others are random.
    """

    def sample() -> Array:
        starts = setup.problem.starts() if number == 0 else []
        return starts[0] if starts else setup.problem.sample(np.random.default_rng(number))

    genome = setup.ask_problem("sample", sample)
    return genome if isinstance(genome, Score) else score_genome(setup, genome)[0]


def screening_features(setup: EvaluationSetup, genome: Array) -> Array | None:
    """The features from which a driver predicts the simulation of `genome`'s design.

    They are None for a design that has no tables, or is not worth a simulation.
    """
    design = decode(setup, genome)
    first = setup.goals[0]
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
    """Measure the noisy goals of `genome` once more, for a later stage of a race."""
    if isinstance(design := decode(setup, genome), Score):
        return design
    seed = race_seed(setup.conditions.seed, seed_number)
    noisy = [goal for goal in setup.goals if goal.simulated]
    conditions = replace(setup.conditions, seed=seed, fidelity=fidelity)
    return score(design, noisy, conditions, setup.timeout)


def score_design(setup: EvaluationSetup, design: Design, labels: Sequence[str], seed: int) -> Score:
    """Measure the goals that have these `labels` on a finished design, with `seed`."""
    goals = [goal for goal in (*setup.goals, *setup.closing_goals) if goal.label in labels]
    return score(design, goals, replace(setup.conditions, seed=seed), setup.timeout)
