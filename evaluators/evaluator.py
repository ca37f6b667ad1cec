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
from optnet.evaluators.scoring import DoubtfulFailure, Score, timeout_reason
from optnet.evaluators.tasks import EvaluationSetup
from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError, MachineFault
from optnet.helpers.parallel.pool import Pool, Resources
from optnet.helpers.parallel.workers import Calls, WorkerDeath
from optnet.helpers.user_code.files import PluginFile

Result = TypeVar("Result")
DECODE_TRIES = 5
CONTROL_SAMPLES = 8  # random designs that may show a sound machine, before any has been scored
WAITS_KEPT = 256
FEATURES_KEPT = 10_000


class Evaluation(NamedTuple):
    """A genome, its key in the journal, and its score."""

    genome: Array
    key: str
    score: Score
    is_new: bool  # If this is false, the score was known already.
    is_twin: bool = False  # It is another genome's design, with that one's score.


class _BoundedCache(dict[str, Array | None]):
    """A dictionary of limited size, which forgets the entry that was added the longest ago."""

    def __init__(self, most: int) -> None:
        self._most = most

    def __setitem__(self, key: str, value: Array | None) -> None:
        super().__setitem__(key, value)
        if len(self) > self._most:
            del self[next(iter(self))]


class Evaluator:
    """Improves, decodes and scores genomes, in workers where that pays, and remembers the scores.

    All candidates meet the same seeds, so that only their designs differ.
    """

    def __init__(
        self,
        setup: EvaluationSetup,
        resources: Resources,
        files: Sequence[PluginFile] = (),
        inputs: Collection[Path] = (),
    ) -> None:
        self._setup = setup
        self._inputs = inputs
        self._control_genome: Array | None = None  # a genome on which every goal has been measured
        self._pool = Pool(setup, resources, files)
        self.scores = ScoreCache()
        self._waits = _BoundedCache(WAITS_KEPT)
        self._features = _BoundedCache(FEATURES_KEPT)

    def close(self) -> None:
        self._pool.close()
        self.scores.close()

    def improve(
        self, genomes: Sequence[Array], seeds: Sequence[Any], step: Any
    ) -> list[Array | Score]:
        """Run the problem's `improve` on each genome.

        A failed `Score` stands for one that failed.
        """
        calls = [(genome, seed, step) for genome, seed in zip(genomes, seeds, strict=True)]
        threads, guarded = self._setup.problem.improves_in_threads, self._setup.problem_is_plugin
        return list(self._map(tasks.improve, calls, "improve", threads=threads, guarded=guarded))

    def evaluate(
        self,
        genomes: Sequence[Array],
        standings: Standings | None = None,
        interrupted: Container[str] = (),
    ) -> Iterator[Evaluation]:
        """Yield an `Evaluation` for each genome, in order. No genome is scored twice.

        With `standings` the new genomes race. So do those of an `interrupted` race, since the
        outcome of each depends on the others.
        """
        keys = [genome_key(genome) for genome in genomes]
        known = {key: self.scores.get(key) for key in keys}
        by_key = dict(zip(keys, genomes, strict=True))
        new = {key: genome for key, genome in by_key.items() if not known[key]}
        for key, score in known.items():  # A resumed run has scored none itself.
            if score and self._is_complete(score):
                self._control_genome = by_key[key]
        identities = self._identities(new)
        twins = self._twins_among(identities)
        new = {key: genome for key, genome in new.items() if key not in twins}
        if new and standings and self._setup.stages:
            entrants = {key: one for key, one in by_key.items() if key in new or key in interrupted}
            raced = zip(entrants, self._race(entrants, standings), strict=True)
            scores = (score for key, score in raced if key in new)
        else:
            scores = self._first_scores(new)
        for key, genome in zip(keys, genomes, strict=True):
            if key in twins:
                original = self.scores.get(identities[key])
                assert original is not None
                yield Evaluation(genome, key, original, is_new=False, is_twin=True)
                continue
            found = known[key]
            is_new = found is None
            if found is None:
                found = known[key] = next(scores)
                if combinations := self._setup.problem.combinations:
                    found.parameters = combinations.values(genome)
                found.identity = identities.get(key, "")
                self.scores.put(key, found)
            yield Evaluation(genome, key, found, is_new)

    def _identities(self, genomes: Mapping[str, Array]) -> dict[str, str]:
        """By key, a digest of all that each genome's score depends on, where that is worth it."""
        if not self._setup.looks_for_twins:
            return {}
        calls = [(genome,) for genome in genomes.values()]
        found = self._pool.map(tasks.identify, calls, guarded=self._setup.needs_guard)
        return {key: one for key, one in zip(genomes, found, strict=True) if isinstance(one, str)}

    def _twins_among(self, identities: Mapping[str, str]) -> set[str]:
        """The keys of the genomes whose design has been scored, or comes earlier in the list."""
        first_with = {identity: key for key, identity in reversed(list(identities.items()))}
        return {
            key
            for key, identity in identities.items()
            if first_with[identity] != key or self.scores.get(identity)
        }

    def waits(self, genome: Array) -> Array | None:
        """[channel, lane] -> how long packets waited for it in the design's first simulation."""
        key = genome_key(genome)
        if key not in self._waits and any(goal.simulated for goal in self._setup.goals):
            next(self._first_scores({key: genome}))  # This gives the same waits as before.
        self._waits[key] = self._waits.pop(key, None)
        return self._waits[key]

    def features_of(self, genomes: Sequence[Array]) -> list[Array | None]:
        """The cheap features of each genome's design, which predict its simulation.

        They are None for a design that is not worth simulating.
        """
        keys = [genome_key(genome) for genome in genomes]
        found = {key: self._features[key] for key in keys if key in self._features}
        new = {key: (one,) for key, one in zip(keys, genomes, strict=True) if key not in found}
        results = self._pool.map(
            tasks.screening_features, [*new.values()], guarded=self._setup.problem_is_plugin
        )
        for key, result in zip(new, results, strict=True):
            found[key] = self._features[key] = None if isinstance(result, WorkerDeath) else result
        return [found[key] for key in keys]

    def _first_scores(self, genomes: Mapping[str, Array]) -> Generator[Score, None, None]:
        """Score each genome once, which is the first stage if there is a race, and keep its
        waits."""
        calls = [(genome,) for genome in genomes.values()]
        results = self._map(tasks.score_genome, calls, "it", guarded=self._setup.needs_guard)
        for key, found in zip(genomes, results, strict=True):
            score, waits = (found, None) if isinstance(found, Score) else found
            self._waits[key] = waits
            if self._is_complete(score):
                self._control_genome = genomes[key]
            yield score

    def _race(self, entrants: Mapping[str, Array], standings: Standings) -> list[Score]:
        """Race the entrants against each other and the leaders, and return their scores in
        order."""
        genomes, guarded = list(entrants.values()), self._setup.needs_guard

        def measure(wanted: Sequence[Run], later: Sequence[Run]) -> Iterator[tuple[Run, Score]]:
            """Simulate the `wanted` runs, and as many `later` ones as idle workers can take."""
            # Workers that would be idle take runs that a later stage may ask for.
            idle = max(0, self._pool.slots - len(wanted))
            runs = [*wanted, *later[:idle]] if wanted else []
            calls = [(genomes[run.entrant], run.fidelity, run.seed_number) for run in runs]
            return zip(runs, self._map(tasks.score_run, calls, "it", guarded=guarded), strict=True)

        return Race(standings, list(self._first_scores(entrants)), measure).run()

    def failed(self, place: str, failure: Score) -> Evaluation:
        """Record the failure of a proposal that made no genome, keyed by its `place` in the
        search."""
        key = genome_key(np.frombuffer(place.encode(), np.uint8))
        known = self.scores.get(key)
        self.scores.put(key, known or failure)
        return Evaluation(np.empty(0, int), key, known or failure, known is None)

    def measure(
        self, asked: Sequence[tuple[Design, Sequence[Goal], int]], guarded: bool = False
    ) -> list[Score]:
        """Score each design on its own goals and seed. If `guarded`, always do so in a worker."""
        has_plugin = any(goal.objective.is_plugin for _, chosen, _ in asked for goal in chosen)
        guarded |= self._setup.needs_guard or has_plugin
        calls = [(design, [one.label for one in chosen], seed) for design, chosen, seed in asked]
        return list(self._map(tasks.score_design, calls, "it", costly=True, guarded=guarded))

    def decode(self, genome: Array) -> Design | Score:
        """Build the design of `genome`, or return the failed `Score` that says why there is
        none."""
        return self._run_problem_task(tasks.decode, genome, "decode")

    def decode_again(self, genome: Array) -> Design:
        """Build the design of a genome that has been scored.

        It decoded before, so a failure can only be by chance, and it is tried a few times.
        """
        for _ in range(DECODE_TRIES):
            if not isinstance(design := self.decode(genome), Score):
                return design
            reason = design.reason
        raise InputError(
            f"the problem no longer decodes a genome that it did ({reason}). "
            "Let decode depend on the genome alone."
        )

    def baseline(self, name: str) -> list[Design] | Score:
        """Build the designs of the problem's baseline `name`, or return a failed `Score`."""
        return self._run_problem_task(tasks.build_baseline, name, "it")

    def _run_problem_task(
        self, task: Callable[..., Result], argument: Any, what: str
    ) -> Result | Score:
        """Run a task that calls the problem: here if that is built in, and else in a worker."""
        if not self._setup.problem_is_plugin:
            return task(self._setup, argument)
        (result,) = self._map(task, [(argument,)], what, guarded=self._setup.needs_guard)
        return result

    def _map(
        self, task: Callable[..., Result], calls: Calls, what: str, **how: bool
    ) -> Iterator[Result | Score]:
        """Run `task` for each call in the pool, and yield its result or a failed `Score`.

        A failure is handed on only if the machine is not to blame for it. `what` names the work in
        messages.
        """
        for call, first in zip(calls, self._pool.map(task, calls, **how), strict=True):
            result = self._result_or_failure(first, what)
            if failure := _failure_in(result):
                self._check_inputs()
            if isinstance(failure, DoubtfulFailure):
                self._check_machine(failure)
                (again,) = self._pool.map(task, [call], **how)  # The shortage may have passed.
                result = self._result_or_failure(again, what)
            yield result

    def _check_inputs(self) -> None:
        """Stop the run with a `MachineFault` if one of the campaign's input files has gone."""
        for path in self._inputs:
            if not path.exists():
                raise MachineFault(f"{path}: has gone since the run began. Put it back.")

    def _check_machine(self, failure: DoubtfulFailure) -> None:
        """Stop the run with a `MachineFault`, unless another design can be scored now."""
        if self._control_genome is not None:
            is_sound = self._is_complete(
                self._score_control(tasks.score_genome, self._control_genome)
            )
        else:
            samples = (self._score_control(tasks.score_sample, n) for n in range(CONTROL_SAMPLES))
            is_sound = any(self._is_complete(one) or _is_codes_own_fault(one) for one in samples)
        if is_sound:
            return
        reason = " ".join(failure.reason.split()).rstrip(": .")
        raise MachineFault(
            f"{reason}. Other designs fail too, so the machine seems to lack memory, processes, "
            "room or a file. Provide that, or give fewer --jobs."
        )

    def _score_control(self, task: Callable[..., Any], argument: Any) -> Score:
        """Run one scoring task only to see whether the machine works, and return its score."""
        (result,) = self._pool.map(task, [(argument,)], guarded=self._setup.needs_guard)
        score = _score_in(self._result_or_failure(result, "it"))
        assert score is not None
        return score

    def _is_complete(self, score: Score) -> bool:
        """Whether `score` is a success with a value for every goal."""
        return score.outcome == "ok" and len(score.values) == len(self._setup.goals)

    def _result_or_failure(self, result: Result | WorkerDeath, what: str) -> Result | Score:
        """Return a worker's result as it is, or a failed `Score` if the worker died."""
        if not isinstance(result, WorkerDeath):
            return result
        died = f"{what} ended its worker process twice: {result.exit}"
        reason = timeout_reason(self._setup.timeout) if result.timed_out else died
        # The kernel sends the first for want of memory, and the second if a mapped file lacks room.
        kind = DoubtfulFailure if result.exit.startswith(("SIGKILL", "SIGBUS")) else Score
        return kind("failed", reason, traceback=result.traceback, timed_out=result.timed_out)


def _is_codes_own_fault(score: Score) -> bool:
    """Whether the user's code ran, and failed with no sign of a shortage."""
    is_unclear = isinstance(score, DoubtfulFailure) or score.timed_out or score.is_invalid
    return score.outcome == "failed" and not is_unclear


def _score_in(result: object) -> Score | None:
    """The score in a task's result, which may be alone or first in a tuple. None if it has none."""
    first = result[0] if isinstance(result, tuple) else result
    return first if isinstance(first, Score) else None


def _failure_in(result: object) -> Score | None:
    """The failed score in a task's result, or None if the task did not fail."""
    score = _score_in(result)
    return score if score and score.outcome == "failed" else None


def genome_key(genome: Array) -> str:
    """The short digest by which the journal and the cache know a genome."""
    return hashlib.sha256(np.ascontiguousarray(genome).data).hexdigest()[:20]
