"""The one evaluator: it improves, decodes and scores genomes, for every driver and problem."""

import hashlib
from collections.abc import Callable, Container, Generator, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from optnet.compiling.kernels import Array
from optnet.designs.design import Design
from optnet.errors import InputError
from optnet.evaluators import tasks
from optnet.evaluators.goal import Goal
from optnet.evaluators.racing import Race, Run, Standings
from optnet.evaluators.score_cache import ScoreCache
from optnet.evaluators.scoring import Score, too_late
from optnet.evaluators.tasks import EvaluationSetup
from optnet.parallel.pool import Pool, Resources
from optnet.parallel.workers import WorkerDeath
from optnet.plugins.files import PluginFile

Result = TypeVar("Result")
DECODE_TRIES = 5
WAITS_KEPT, FIGURES_KEPT = 256, 10_000


class Evaluation(NamedTuple):
    genome: Array
    key: str
    score: Score
    is_new: bool


class _Latest(dict[str, Array | None]):
    """It forgets the entry that was set the longest ago."""

    def __init__(self, most: int) -> None:
        self._most = most

    def __setitem__(self, key: str, value: Array | None) -> None:
        super().__setitem__(key, value)
        if len(self) > self._most:
            del self[next(iter(self))]


class Evaluator:
    """All candidates meet the same seeds, so that only their designs differ."""

    def __init__(
        self, setup: EvaluationSetup, resources: Resources, files: Sequence[PluginFile] = ()
    ) -> None:
        self._setup = setup
        self._pool = Pool(setup, resources, files)
        self.scores = ScoreCache()
        self._waits, self._figures = _Latest(WAITS_KEPT), _Latest(FIGURES_KEPT)

    def close(self) -> None:
        self._pool.close()
        self.scores.close()

    def improve(
        self, genomes: Sequence[Array], seeds: Sequence[Any], step: Any
    ) -> list[Array | Score]:
        calls = [(genome, seed, step) for genome, seed in zip(genomes, seeds, strict=True)]
        threads, guarded = self._setup.problem.improves_in_threads, self._setup.problem_is_plugin
        results = self._pool.map(tasks.improve, calls, threads=threads, guarded=guarded)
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
                found.parameters = self._setup.problem.parameters_of(genome)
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
        """Cheap figures of each design that go with its simulation."""
        keys = [genome_key(genome) for genome in genomes]
        found = {key: self._figures[key] for key in keys if key in self._figures}
        new = {key: (one,) for key, one in zip(keys, genomes, strict=True) if key not in found}
        results = self._pool.map(
            tasks.describe, [*new.values()], guarded=self._setup.problem_is_plugin
        )
        for key, result in zip(new, results, strict=True):
            found[key] = self._figures[key] = None if isinstance(result, WorkerDeath) else result
        return [found[key] for key in keys]

    def _first_scores(self, genomes: Mapping[str, Array]) -> Generator[Score, None, None]:
        calls = [(genome,) for genome in genomes.values()]
        results = self._pool.map(tasks.score_genome, calls, guarded=self._setup.needs_guard)
        for key, result in zip(genomes, results, strict=True):
            found = self._survived(result, "it")
            score, self._waits[key] = (found, None) if isinstance(found, Score) else found
            yield score

    def _race(self, entrants: Mapping[str, Array], standings: Standings) -> list[Score]:
        genomes, guarded = list(entrants.values()), self._setup.needs_guard

        def measure(wanted: Sequence[Run], later: Sequence[Run]) -> Iterator[tuple[Run, Score]]:
            # Workers that would be idle take runs that a later stage may ask for.
            idle = max(0, self._pool.slots - len(wanted))
            runs = [*wanted, *later[:idle]] if wanted else []
            calls = [(genomes[run.entrant], run.fidelity, run.seed_number) for run in runs]
            results = self._pool.map(tasks.score_run, calls, guarded=guarded)
            return zip(runs, (self._survived(result, "it") for result in results), strict=True)

        return Race(standings, list(self._first_scores(entrants)), measure).run()

    def failed(self, place: str, failure: Score) -> Evaluation:
        """An evaluation that got no genome. It is known by its place in the search."""
        key = genome_key(np.frombuffer(place.encode(), np.uint8))
        known = self.scores.get(key)
        self.scores.put(key, known or failure)
        return Evaluation(np.empty(0, int), key, known or failure, known is None)

    def measure(
        self, asked: Sequence[tuple[Design, Sequence[Goal], int]], guarded: bool = False
    ) -> list[Score]:
        """Score each design on some of the goals, with its seed."""
        has_plugin = any(goal.objective.is_plugin for _, chosen, _ in asked for goal in chosen)
        guarded |= self._setup.needs_guard or has_plugin
        calls = [(design, [one.label for one in chosen], seed) for design, chosen, seed in asked]
        results = self._pool.map(tasks.score_design, calls, costly=True, guarded=guarded)
        return [self._survived(result, "it") for result in results]

    def decode(self, genome: Array) -> Design | Score:
        return self._with_problem(tasks.decode, genome, "decode")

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
        return self._with_problem(tasks.build_baseline, name, "it")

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
        return Score("failed", reason, traceback=result.traceback, timed_out=result.timed_out)


def genome_key(genome: Array) -> str:
    return hashlib.sha256(np.ascontiguousarray(genome).data).hexdigest()[:20]
