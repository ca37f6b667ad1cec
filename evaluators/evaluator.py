"""The one evaluator: it improves, decodes and scores genomes, for every driver and problem."""

import hashlib
from collections.abc import Callable, Collection, Container, Generator, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from optnet.designs.design import Design
from optnet.evaluators import tasks
from optnet.evaluators.goal import Goal
from optnet.evaluators.racing import Race, Run, Standings
from optnet.evaluators.score_cache import ScoreCache
from optnet.evaluators.scoring import DoubtfulFailure, Score, too_late
from optnet.evaluators.tasks import EvaluationSetup
from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError, MachineFault
from optnet.helpers.parallel.pool import Pool, Resources
from optnet.helpers.parallel.workers import Calls, WorkerDeath
from optnet.helpers.user_code.files import PluginFile

Result = TypeVar("Result")
DECODE_TRIES = 5
CONTROL_SAMPLES = 8  # random designs that may show a sound machine, before any has been scored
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
        self,
        setup: EvaluationSetup,
        resources: Resources,
        files: Sequence[PluginFile] = (),
        inputs: Collection[Path] = (),
    ) -> None:
        self._setup, self._inputs = setup, inputs
        self._control: Array | None = None  # a genome on which every goal has been measured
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
        return list(self._map(tasks.improve, calls, "improve", threads=threads, guarded=guarded))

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
        for key, score in known.items():  # a resumed run has scored none itself
            if score and self._is_complete(score):
                self._control = by_key[key]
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

    def features_of(self, genomes: Sequence[Array]) -> list[Array | None]:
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
        results = self._map(tasks.score_genome, calls, "it", guarded=self._setup.needs_guard)
        for key, found in zip(genomes, results, strict=True):
            score, self._waits[key] = (found, None) if isinstance(found, Score) else found
            if self._is_complete(score):
                self._control = genomes[key]
            yield score

    def _race(self, entrants: Mapping[str, Array], standings: Standings) -> list[Score]:
        genomes, guarded = list(entrants.values()), self._setup.needs_guard

        def measure(wanted: Sequence[Run], later: Sequence[Run]) -> Iterator[tuple[Run, Score]]:
            # Workers that would be idle take runs that a later stage may ask for.
            idle = max(0, self._pool.slots - len(wanted))
            runs = [*wanted, *later[:idle]] if wanted else []
            calls = [(genomes[run.entrant], run.fidelity, run.seed_number) for run in runs]
            return zip(runs, self._map(tasks.score_run, calls, "it", guarded=guarded), strict=True)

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
        return list(self._map(tasks.score_design, calls, "it", costly=True, guarded=guarded))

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
        (result,) = self._map(task, [(argument,)], what, guarded=self._setup.needs_guard)
        return result

    def _map(
        self, task: Callable[..., Result], calls: Calls, what: str, **how: bool
    ) -> Iterator[Result | Score]:
        """As the pool's, but a failure is handed on only if the machine is not to blame for it."""
        for call, first in zip(calls, self._pool.map(task, calls, **how), strict=True):
            result = self._survived(first, what)
            if failure := _failure_in(result):
                self._check_inputs()
            if isinstance(failure, DoubtfulFailure):
                self._check_machine(failure)
                (again,) = self._pool.map(task, [call], **how)  # the shortage may have passed
                result = self._survived(again, what)
            yield result

    def _check_inputs(self) -> None:
        for path in self._inputs:
            if not path.exists():
                raise MachineFault(f"{path}: has gone since the run began. Put it back.")

    def _check_machine(self, failure: DoubtfulFailure) -> None:
        """The machine is sound if another design can be scored on it now."""
        if self._control is not None:
            is_sound = self._is_complete(self._trial(tasks.score_genome, self._control))
        else:
            samples = (self._trial(tasks.score_sample, n) for n in range(CONTROL_SAMPLES))
            is_sound = any(self._is_complete(one) or _is_codes_own_fault(one) for one in samples)
        if is_sound:
            return
        reason = " ".join(failure.reason.split()).rstrip(": .")
        raise MachineFault(
            f"{reason}. Other designs fail too, so the machine seems to lack memory, processes, "
            "room or a file. Provide that, or give fewer --jobs."
        )

    def _trial(self, task: Callable[..., Any], argument: Any) -> Score:
        (result,) = self._pool.map(task, [(argument,)], guarded=self._setup.needs_guard)
        score = _score_in(self._survived(result, "it"))
        assert score is not None
        return score

    def _is_complete(self, score: Score) -> bool:
        return score.outcome == "ok" and len(score.values) == len(self._setup.goals)

    def _survived(self, result: Result | WorkerDeath, what: str) -> Result | Score:
        if not isinstance(result, WorkerDeath):
            return result
        died = f"{what} ended its worker process twice: {result.exit}"
        reason = too_late(self._setup.timeout) if result.timed_out else died
        # The kernel sends the first for want of memory, and the second if a mapped file lacks room.
        kind = DoubtfulFailure if result.exit.startswith(("SIGKILL", "SIGBUS")) else Score
        return kind("failed", reason, traceback=result.traceback, timed_out=result.timed_out)


def _is_codes_own_fault(score: Score) -> bool:
    """The user's code ran, and failed with no sign of a shortage."""
    is_unclear = isinstance(score, DoubtfulFailure) or score.timed_out or score.is_invalid
    return score.outcome == "failed" and not is_unclear


def _score_in(result: object) -> Score | None:
    """A task gives a score, a score with more beside it, or something else."""
    first = result[0] if isinstance(result, tuple) else result
    return first if isinstance(first, Score) else None


def _failure_in(result: object) -> Score | None:
    score = _score_in(result)
    return score if score and score.outcome == "failed" else None


def genome_key(genome: Array) -> str:
    return hashlib.sha256(np.ascontiguousarray(genome).data).hexdigest()[:20]
