"""The one evaluator: it improves, decodes and scores genomes, for every driver and problem."""

import hashlib
from collections.abc import Callable, Container, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from optnet.compiled import Array
from optnet.designs.design import Design
from optnet.errors import InputError
from optnet.evaluators.goal import Constraint, Goal
from optnet.evaluators.objective import Conditions
from optnet.evaluators.pool import Pool, Resources
from optnet.evaluators.racing import Race, Run, Stage, Standings
from optnet.evaluators.score_cache import ScoreCache
from optnet.evaluators.scoring import Score, attempt, score, too_late
from optnet.evaluators.workers import WorkerDeath
from optnet.plugin_files import PluginFile
from optnet.simulator.blocking import blocking_figures
from optnet.simulator.meter import metered

Result = TypeVar("Result")
DECODE_TRIES = 5
WAITS_KEPT = 256
_RACE_STREAM = 2  # fresh seeds come from stream 1


class Decoder(Protocol):
    """What the evaluator needs of a problem."""

    improves_in_threads: bool

    def validated_genome(self, genome: Any) -> Array: ...

    def improve(self, genome: Array, rng: np.random.Generator, step: Any) -> Array: ...

    def decode(self, genome: Array) -> Design: ...

    def excess(self, design: Design) -> float: ...

    def baselines(self) -> Mapping[str, Callable[[], Design | list[Design]]]: ...


class Evaluation(NamedTuple):
    genome: Array
    key: str
    score: Score
    is_new: bool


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


class Evaluator:
    """All candidates meet the same seeds, so that only their designs differ."""

    def __init__(
        self, setup: EvaluationSetup, resources: Resources, files: Sequence[PluginFile] = ()
    ) -> None:
        self._setup = setup
        self._pool = Pool(setup, resources, files)
        self.scores = ScoreCache()
        self._waits: dict[str, Array | None] = {}  # of the latest designs, oldest first

    def close(self) -> None:
        self._pool.close()
        self.scores.close()

    def improve(
        self, genomes: Sequence[Array], seeds: Sequence[Any], step: Any
    ) -> list[Array | Score]:
        calls = [(genome, seed, step) for genome, seed in zip(genomes, seeds, strict=True)]
        threads, guarded = self._setup.problem.improves_in_threads, self._setup.problem_is_plugin
        results = self._pool.map(_improve, calls, threads=threads, guarded=guarded)
        return [self._survived(result, "improve") for result in results]

    def evaluate(
        self,
        genomes: Sequence[Array],
        standings: Standings | None = None,
        interrupted: Container[str] = (),
    ) -> Iterator[Evaluation]:
        """One Evaluation for each genome, in order. None is scored twice.

        With `standings` the new ones race. So do those of an `interrupted` race, since the
        outcome of each depends on the others.
        """
        keys = [genome_key(genome) for genome in genomes]
        known = {key: self.scores.get(key) for key in keys}
        by_key = dict(zip(keys, genomes, strict=True))
        new = {key: genome for key, genome in by_key.items() if not known[key]}
        if new and standings and self._setup.stages:
            entrants = {key: one for key, one in by_key.items() if key in new or key in interrupted}
            raced = zip(entrants, self._race(entrants, standings), strict=True)
            scores = (score for key, score in raced if key in new)
        else:
            scores = self._first_scores(new)
        for key, genome in zip(keys, genomes, strict=True):
            found = known[key]
            is_new = found is None
            if found is None:
                found = known[key] = next(scores)
                self.scores.put(key, found)
            yield Evaluation(genome, key, found, is_new)

    def waits(self, genome: Array) -> Array | None:
        """[channel, lane] -> how long packets waited for it in the design's first simulation."""
        key = genome_key(genome)
        if key not in self._waits and any(goal.simulated for goal in self._setup.goals):
            next(self._first_scores({key: genome}))  # as after a resume; it gives the same again
        self._waits[key] = self._waits.pop(key, None)
        return self._waits[key]

    def describe(self, genomes: Sequence[Array]) -> list[Array | None]:
        calls, guarded = [(genome,) for genome in genomes], self._setup.problem_is_plugin
        results = self._pool.map(_describe, calls, guarded=guarded)
        return [None if isinstance(one, WorkerDeath) else one for one in results]

    def _first_scores(self, genomes: Mapping[str, Array]) -> Generator[Score, None, None]:
        calls = [(genome,) for genome in genomes.values()]
        results = self._pool.map(_score_genome, calls, guarded=self._setup.needs_guard)
        for key, result in zip(genomes, results, strict=True):
            found = self._survived(result, "it")
            score, self._waits[key] = (found, None) if isinstance(found, Score) else found
            if len(self._waits) > WAITS_KEPT:
                del self._waits[next(iter(self._waits))]
            yield score

    def _race(self, entrants: Mapping[str, Array], standings: Standings) -> list[Score]:
        genomes, guarded = list(entrants.values()), self._setup.needs_guard

        def measure(wanted: Sequence[Run], later: Sequence[Run]) -> Iterator[tuple[Run, Score]]:
            # Workers that would be idle take runs that a later stage may ask for.
            idle = max(0, self._pool.slots - len(wanted))
            runs = [*wanted, *later[:idle]] if wanted else []
            calls = [(genomes[run.entrant], run.fidelity, run.seed_number) for run in runs]
            results = self._pool.map(_score_run, calls, guarded=guarded)
            return zip(runs, (self._survived(result, "it") for result in results), strict=True)

        return Race(standings, list(self._first_scores(entrants)), measure).run()

    def failed(self, place: str, failure: Score) -> Evaluation:
        """An evaluation that got no genome. It is known by its place in the search."""
        key = genome_key(np.frombuffer(place.encode(), np.uint8))
        known = self.scores.get(key)
        self.scores.put(key, known or failure)
        return Evaluation(np.empty(0, int), key, known or failure, known is None)

    def measure(
        self, tasks: Sequence[tuple[Design, Sequence[Goal], int]], guarded: bool = False
    ) -> list[Score]:
        """Score each design on some of the goals, with its seed."""
        has_plugin = any(goal.objective.is_plugin for _, chosen, _ in tasks for goal in chosen)
        guarded |= self._setup.needs_guard or has_plugin
        calls = [(design, [one.label for one in chosen], seed) for design, chosen, seed in tasks]
        results = self._pool.map(_score_design, calls, costly=True, guarded=guarded)
        return [self._survived(result, "it") for result in results]

    def decode(self, genome: Array) -> Design | Score:
        return self._with_problem(_decode, genome, "decode")

    def decode_again(self, genome: Array) -> Design:
        """For a genome that has a score, so that a failure now can only be by chance."""
        for _ in range(DECODE_TRIES):
            if not isinstance(design := self.decode(genome), Score):
                return design
            reason = design.reason
        raise InputError(
            f"the problem no longer decodes a genome that it did ({reason}). "
            "Let decode depend on the genome alone."
        )

    def baseline(self, name: str) -> list[Design] | Score:
        return self._with_problem(_build_baseline, name, "it")

    def _with_problem(
        self, task: Callable[..., Result], argument: Any, what: str
    ) -> Result | Score:
        if not self._setup.problem_is_plugin:
            return task(self._setup, argument)
        (result,) = self._pool.map(task, [(argument,)], guarded=self._setup.needs_guard)
        return self._survived(result, what)

    def _survived(self, result: Result | WorkerDeath, what: str) -> Result | Score:
        if not isinstance(result, WorkerDeath):
            return result
        died = f"{what} ended its worker process twice: {result.exit}"
        reason = too_late(self._setup.timeout) if result.timed_out else died
        return Score("failed", reason, traceback=result.traceback)


def genome_key(genome: Array) -> str:
    return hashlib.sha256(np.ascontiguousarray(genome).data).hexdigest()[:20]


def _improve(setup: EvaluationSetup, genome: Array, seed: Any, step: Any) -> Array | Score:
    def improved() -> Array:
        found = setup.problem.improve(genome, np.random.default_rng(seed), step)
        return setup.problem.validated_genome(found) if setup.problem_is_plugin else found

    return setup.ask_problem("improve", improved)


def _decode(setup: EvaluationSetup, genome: Array) -> Design | Score:
    return setup.ask_problem("decode", lambda: _as_design(setup.problem.decode(genome)))


def _build_baseline(setup: EvaluationSetup, name: str) -> list[Design] | Score:
    def built() -> list[Design]:
        found = setup.problem.baselines()[name]()
        return list(map(_as_design, found if isinstance(found, list | tuple) else [found]))

    return setup.ask_problem("it cannot be built", built)


def _as_design(found: object) -> Design:
    if not isinstance(found, Design):
        raise InputError(f"it returned {found!r:.80}, not a Design")
    return found


def _score_genome(setup: EvaluationSetup, genome: Array) -> tuple[Score, Array | None]:
    """With where packets waited. In a race this is the first stage, which judges no noisy limit."""
    if isinstance(design := _decode(setup, genome), Score):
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


def _describe(setup: EvaluationSetup, genome: Array) -> Array | None:
    """None for a design that is not worth a simulation."""
    design, first = _decode(setup, genome), setup.goals[0]
    if isinstance(design, Score) or design.adapts or design.fault():
        return None
    if setup.ask_problem("excess", lambda: setup.problem.excess(design)):
        return None
    demands = [workload.demand_on(design.fabric) for workload in first.workloads]
    return np.mean([blocking_figures(design, demand) for demand in demands], axis=0)


def _score_run(setup: EvaluationSetup, genome: Array, fidelity: float, seed_number: int) -> Score:
    if isinstance(design := _decode(setup, genome), Score):
        return design
    seed = setup.conditions.seed
    if seed_number:
        stream = np.random.SeedSequence(seed, spawn_key=[_RACE_STREAM, seed_number])
        seed = int(stream.generate_state(1)[0])
    noisy = [goal for goal in setup.goals if goal.simulated]
    conditions = replace(setup.conditions, seed=seed, fidelity=fidelity)
    return score(design, noisy, conditions, setup.timeout)


def _score_design(
    setup: EvaluationSetup, design: Design, labels: Sequence[str], seed: int
) -> Score:
    goals = [goal for goal in (*setup.goals, *setup.closing_goals) if goal.label in labels]
    return score(design, goals, replace(setup.conditions, seed=seed), setup.timeout)
