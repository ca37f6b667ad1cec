"""The one evaluator: it improves, decodes and scores genomes, for every driver and problem."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from optnet.compiled import Array
from optnet.evaluators.objective import Conditions, Objective
from optnet.evaluators.pool import Pool
from optnet.evaluators.scoring import Score, score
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
class _Bench:
    problem: Decoder
    objectives: Sequence[Objective]
    conditions: Conditions
    timeout: float | None


class Evaluator:
    """All candidates meet the same simulation seed, so that only their designs differ."""

    def __init__(
        self,
        problem: Decoder,
        objectives: Sequence[Objective],
        conditions: Conditions,
        jobs: int = 1,
        timeout: float | None = None,
    ) -> None:
        self._pool = Pool(_Bench(problem, objectives, conditions, timeout), jobs)
        self.scores: dict[str, Score] = {}

    def improve(self, genomes: Sequence[Array], seeds: Sequence[Any], step: Any) -> Iterator[Array]:
        calls = [(genome, seed, step) for genome, seed in zip(genomes, seeds, strict=True)]
        return self._pool.map(_improve, calls, self._pool.shared.problem.improves_in_threads)

    def evaluate(self, genomes: Sequence[Array]) -> Iterator[Evaluation]:
        """One Evaluation for each genome, in order. None is scored twice."""
        keys = [genome_key(genome) for genome in genomes]
        new = {
            key: (genome,)
            for key, genome in zip(keys, genomes, strict=True)
            if key not in self.scores
        }
        scores = self._pool.map(_score_genome, list(new.values()))
        for key, genome in zip(keys, genomes, strict=True):
            is_new = key not in self.scores
            if is_new:
                self.scores[key] = next(scores)
            yield Evaluation(genome, key, self.scores[key], is_new)
        next(scores, None)  # let joblib finish its call

    def measure(self, tasks: Sequence[tuple[Design, Sequence[Objective], int]]) -> list[Score]:
        """Score each design on its objectives, with its seed."""
        return list(self._pool.map(_score_design, tasks, costly=True))


def genome_key(genome: Array) -> str:
    return hashlib.sha256(np.ascontiguousarray(genome).data).hexdigest()[:20]


def _improve(bench: _Bench, genome: Array, seed: Any, step: Any) -> Array:
    return bench.problem.improve(genome, np.random.default_rng(seed), step)


def _score_genome(bench: _Bench, genome: Array) -> Score:
    design = bench.problem.decode(genome)
    result = score(design, bench.objectives, bench.conditions, bench.timeout)
    if result.outcome == "ok":
        result.excess = bench.problem.excess(design)
    return result


def _score_design(
    bench: _Bench, design: Design, objectives: Sequence[Objective], seed: int
) -> Score:
    return score(design, objectives, replace(bench.conditions, seed=seed), bench.timeout)
