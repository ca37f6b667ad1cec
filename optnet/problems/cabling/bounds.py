"""The Moore bound: a switch reaches no more others in each hop than the ports allow."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csgraph

from optnet.helpers.compiling.kernels import Array
from optnet.problems.cabling.rules import Rules


class MooreBound(NamedTuple):
    within: Array  # [hops, switch] -> at most so many switches are that near, with itself

    @property
    def is_connectable(self) -> bool:
        return bool((self.within[-1] == self.within.shape[1]).all())

    @property
    def diameter(self) -> int:
        return len(self.within) - 1

    @property
    def mean_distance(self) -> float:
        count = self.within.shape[1]
        return float((count - self.within).sum() / max(1, count * (count - 1)))


def moore_bound(rules: Rules) -> MooreBound:
    """With a longest cable, nor does it reach more than it would if all in range were joined."""
    count, onward = rules.count, max(0, int(rules.degrees.max()) - 1)
    fewest = None if rules.is_even else csgraph.dijkstra(rules.most > 0, unweighted=True)
    within, new = [np.ones(count, np.int64)], rules.degrees.astype(np.int64)
    while (within[-1] < count).any() and len(within) < count:
        in_range = count if fewest is None else (fewest <= len(within)).sum(axis=1)
        within.append(np.minimum(within[-1] + new, in_range))
        new = np.minimum(new * onward, count)
    return MooreBound(np.array(within))
