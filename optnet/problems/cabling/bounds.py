"""The Moore bound: a switch reaches no more others in each hop than the ports allow."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csgraph

from optnet.helpers.compiling.kernels import Array
from optnet.problems.cabling.rules import CablingRules


class MooreBound(NamedTuple):
    """The most switches that any cabling can bring within each number of hops of each switch."""

    within: Array  # [hops, switch] -> at most so many switches are that near, with itself

    @property
    def is_connectable(self) -> bool:
        """Whether the bound leaves room for a cabling that joins all switches."""
        return bool((self.within[-1] == self.within.shape[1]).all())

    @property
    def diameter(self) -> int:
        """A lower bound on the diameter."""
        return len(self.within) - 1

    @property
    def mean_distance(self) -> float:
        """A lower bound on the mean distance between two switches."""
        count = self.within.shape[1]
        return float((count - self.within).sum() / max(1, count * (count - 1)))


def moore_bound(rules: CablingRules) -> MooreBound:
    """Work out the Moore bound for the ports that `rules` allow.

    With a longest cable, a switch also reaches no more than it would if all in range were joined.
    """
    count = rules.count
    onward = max(0, int(rules.degrees.max()) - 1)
    fewest = None if rules.is_uniform else csgraph.dijkstra(rules.most > 0, unweighted=True)
    within = [np.ones(count, np.int64)]
    new = rules.degrees.astype(np.int64)
    while (within[-1] < count).any() and len(within) < count:
        in_range = count if fewest is None else (fewest <= len(within)).sum(axis=1)
        within.append(np.minimum(within[-1] + new, in_range))
        new = np.minimum(new * onward, count)
    return MooreBound(np.array(within))
