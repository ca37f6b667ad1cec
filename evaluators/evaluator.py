"""The one evaluator: it improves, decodes and scores genomes, for every driver and problem."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from optnet.compiled import Array
from optnet.evaluators.memo import Memo
from optnet.evaluators.objective import Conditions, Constraint, Objective
from optnet.evaluators.pool import Machines, Pool
from optnet.evaluators.scoring import Score, failure, score, too_late
from optnet.evaluators.workers import Lost
from optnet.plugins import PluginFile
from optnet.routing.design import Design


class Decoder(Protocol):
    """What the evaluator needs of a problem."""

    improves_in_threads: bool

    def decode(self, genome: Array) -> Design: ...

    def improve(self, genome: Array, rng: np.random.Generator, step: Any) -> Array: ...

    def excess(self, design: Design) -> float: ...


class Evaluation(NamedTuple):
    genome: Array
    key: str
    score: Score
    is_new: bool


@dataclass(frozen=True)
class Bench:
    """What every worker holds."""

    problem: Decoder
    objectives: Sequence[Objective]
    conditions: Conditions
    timeout: float | None = None
    constraints: Sequence[Constraint] = ()
    foreign_problem: bool = False

    @property
    def needs_guard(self) -> bool:
        foreign = any(objective.foreign for objective in self.objectives)
        return foreign or self.foreign_problem or self.timeout is not None


class Evaluator:
    """All candidates meet the same simulation seed, so that only their designs differ."""

    def __init__(self, bench: Bench, machines: Machines, files: Sequence[PluginFile] = ()) -> None:
        self._bench = bench
        self._pool = Pool(bench, machines, files)
        self.memo = Memo()

    def close(self) -> None:
        self._pool.close()
        self.memo.close()

    def improve(self, genomes: Sequence[Array], seeds: Sequence[Any], step: Any) -> list[Array]:
        """A genome whose improving kills a worker stays as it is."""
        calls = [(genome, seed, step) for genome, seed in zip(genomes, seeds, strict=True)]
        results = self._pool.map(_improve, calls, threads=self._bench.problem.improves_in_threads)
        return [
            old if isinstance(new, Lost) else new for old, new in zip(genomes, results, strict=True)
        ]

    def evaluate(self, genomes: Sequence[Array]) -> Iterator[Evaluation]:
        """One Evaluation for each genome, in order. None is scored twice."""
        keys = [genome_key(genome) for genome in genomes]
        known = {key: self.memo.get(key) for key in keys}
        new = {key: (genome,) for key, genome in zip(keys, genomes, strict=True) if not known[key]}
        scores = self._pool.map(_score_genome, list(new.values()), guarded=self._bench.needs_guard)
        for key, genome in zip(keys, genomes, strict=True):
            found = known[key]
            is_new = found is None
            if found is None:
                found = known[key] = self._as_score(next(scores))
                self.memo.put(key, found)
            yield Evaluation(genome, key, found, is_new)

    def measure(
        self, tasks: Sequence[tuple[Design, Sequence[Objective], int]], guarded: bool = False
    ) -> list[Score]:
        """Score each design on some of the bench's objectives, with its seed."""
        guarded |= self._bench.needs_guard
        calls = [(design, [one.name for one in chosen], seed) for design, chosen, seed in tasks]
        results = self._pool.map(_score_design, calls, costly=True, guarded=guarded)
        return list(map(self._as_score, results))

    def _as_score(self, result: Score | Lost) -> Score:
        if isinstance(result, Score):
            return result
        died = f"it ended its worker process twice: {result.exit}"
        reason = too_late(self._bench.timeout) if result.timed_out else died
        return Score("failed", reason, traceback=result.traceback)


def genome_key(genome: Array) -> str:
    return hashlib.sha256(np.ascontiguousarray(genome).data).hexdigest()[:20]


def _improve(bench: Bench, genome: Array, seed: Any, step: Any) -> Array:
    return bench.problem.improve(genome, np.random.default_rng(seed), step)


def _score_genome(bench: Bench, genome: Array) -> Score:
    try:
        design = bench.problem.decode(genome)
        result = score(design, bench.objectives, bench.conditions, bench.timeout, bench.constraints)
        if result.outcome == "ok":
            result.excess += float(bench.problem.excess(design))
    except Exception as error:
        if not bench.foreign_problem:
            raise
        return failure(f"the problem: {type(error).__name__}: {error}", error)
    return result


def _score_design(bench: Bench, design: Design, names: Sequence[str], seed: int) -> Score:
    objectives = [objective for objective in bench.objectives if objective.name in names]
    return score(design, objectives, replace(bench.conditions, seed=seed), bench.timeout)
