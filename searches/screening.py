"""Breed more children than can be simulated, and let a model of the scores so far choose."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from optnet.searches.space import Cost

FEWEST_EXAMPLES, MOST_EXAMPLES = 8, 200
NOISE = 0.1  # of a rank, as a share of their variance
CURIOSITY = 1.0  # standard deviations of a prediction that count in its favour
Features = NDArray[np.float64]


class Screen:
    """A Gaussian process that predicts the rank of a design's cost from its cheap features."""

    def __init__(self, examples: list[list[list[float]]]) -> None:
        """`examples` are pairs of features and cost, as plain JSON. They are added to in place."""
        self._examples = examples

    def learn(self, features: Features, cost: Cost) -> None:
        """Add an example, and forget the oldest if there are too many."""
        self._examples.append([features.tolist(), list(cost)])
        del self._examples[:-MOST_EXAMPLES]

    @property
    def is_ready(self) -> bool:
        """Whether there are enough examples to predict from."""
        return len(self._examples) >= FEWEST_EXAMPLES

    def choose(self, children: Sequence[Features], count: int) -> list[int]:
        """Return the indices of the `count` most promising children, the best first.

        Uncertainty counts in a child's favour, and each choice makes those like it less uncertain.
        """
        known, costs = zip(*self._examples, strict=True)
        everyone = np.array([*known, *children])
        everyone = (everyone - everyone.mean(axis=0)) / (everyone.std(axis=0) + 1e-9)
        ranks = np.argsort(sorted(range(len(costs)), key=costs.__getitem__))
        ranks = (ranks - ranks.mean()) / ranks.std()
        width = everyone.shape[1]
        distance = cdist(everyone, everyone, "sqeuclidean") / width
        kernel = np.exp(-distance) + everyone @ everyone.T / width
        old, new = slice(len(known)), slice(len(known), None)
        weights = np.linalg.solve(kernel[old, old] + NOISE * np.eye(len(known)), kernel[old, new])
        expected_rank = ranks @ weights
        covariance = kernel[new, new] - kernel[new, old] @ weights
        # Equal features mean an equal design, whatever the genomes say.
        is_repeat = (distance[new, old] < 1e-12).any(axis=1)
        chosen: list[int] = []
        for _ in range(min(count, len(children))):
            hopeful_rank = expected_rank - CURIOSITY * np.sqrt(covariance.diagonal().clip(0))
            hopeful_rank[is_repeat] = 1e9
            hopeful_rank[chosen] = np.inf
            best = int(hopeful_rank.argmin())
            chosen.append(best)
            is_repeat |= distance[new, new][best] < 1e-12
            shared = covariance[best]
            covariance = covariance - np.outer(shared, shared) / (shared[best] + NOISE)
        return chosen
