"""Breed more children than can be simulated, and let a model of the scores so far choose."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from optnet.searches.space import Cost

FEWEST_EXAMPLES, MOST_EXAMPLES = 8, 200
NOISE = 0.1  # of a rank, as a share of their variance
CURIOSITY = 1.0  # standard deviations of a prediction that count in its favour
Figures = NDArray[np.float64]


class Screen:
    """A Gaussian process from designs' cheap figures to the ranks of their costs."""

    def __init__(self, examples: list[list[list[float]]]) -> None:
        """`examples` are pairs of figures and cost, as plain JSON. They are added to in place."""
        self._examples = examples

    def learn(self, figures: Figures, cost: Cost) -> None:
        self._examples.append([figures.tolist(), list(cost)])
        del self._examples[:-MOST_EXAMPLES]

    @property
    def is_ready(self) -> bool:
        return len(self._examples) >= FEWEST_EXAMPLES

    def choose(self, children: Sequence[Figures], count: int) -> list[int]:
        """The most promising first. Each choice makes those like it less of a novelty."""
        known, costs = zip(*self._examples, strict=True)
        everyone = np.array([*known, *children])
        everyone = (everyone - everyone.mean(axis=0)) / (everyone.std(axis=0) + 1e-9)
        ranks = np.argsort(sorted(range(len(costs)), key=costs.__getitem__))
        ranks = (ranks - ranks.mean()) / ranks.std()
        width = everyone.shape[1]
        apart = cdist(everyone, everyone, "sqeuclidean") / width
        kernel = np.exp(-apart) + everyone @ everyone.T / width
        old, new = slice(len(known)), slice(len(known), None)
        weights = np.linalg.solve(kernel[old, old] + NOISE * np.eye(len(known)), kernel[old, new])
        expected, covariance = ranks @ weights, kernel[new, new] - kernel[new, old] @ weights
        # Equal figures mean an equal design, whatever the genomes say.
        is_repeat, chosen = (apart[new, old] < 1e-12).any(axis=1), list[int]()
        for _ in range(min(count, len(children))):
            promise = expected - CURIOSITY * np.sqrt(covariance.diagonal().clip(0))
            promise[is_repeat], promise[chosen] = 1e9, np.inf
            chosen.append(best := int(promise.argmin()))
            is_repeat |= apart[new, new][best] < 1e-12
            covariance = covariance - np.outer(*[covariance[best]] * 2) / (
                covariance[best, best] + NOISE
            )
        return chosen
