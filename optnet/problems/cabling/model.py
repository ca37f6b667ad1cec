"""CP-SAT models of a cabling: the whole of a small one, or some links of any."""

from collections import defaultdict
from collections.abc import Callable
from itertools import combinations, pairwise

import numpy as np
from ortools.sat.python import cp_model
from scipy.sparse import csgraph

from optnet.helpers.compiling.kernels import Array
from optnet.problems.cabling.bounds import MooreBound
from optnet.problems.cabling.rules import CablingRules, sorted_pairs
from optnet.searches.space import Genome, Model

FREED_LINKS = (2, 6)  # the fewest and the most, in a neighbourhood
Encode = Callable[[Array], Genome]


class _LinkVariables:
    """A CP-SAT model with a Boolean for each link that could be added to the `kept` ones."""

    def __init__(self, rules: CablingRules, kept: Array) -> None:
        self.cp = cp_model.CpModel()
        self._kept = kept
        room, self.left = rules.room(kept)
        self.by_pair = {
            (a, b): [self.cp.new_bool_var("") for _ in range(room[a, b])]
            for a, b in combinations(np.flatnonzero(self.left).tolist(), 2)
            if room[a, b]
        }
        at: dict[int, list[cp_model.IntVar]] = defaultdict(list)
        for (a, b), links in self.by_pair.items():
            at[a] += links
            at[b] += links
            for earlier, later in pairwise(links):
                self.cp.add_implication(later, earlier)
        for switch, links in at.items():
            self.cp.add(sum(links) <= int(self.left[switch]))
        self.decisions = [link for links in self.by_pair.values() for link in links]

    def pairs(self, solver: cp_model.CpSolver) -> Array:
        """The cabling of the solver's solution: the kept links and the chosen ones."""
        new = [pair for pair, links in self.by_pair.items() for one in links if solver.value(one)]
        return sorted_pairs(np.vstack([self._kept, np.reshape(new, (-1, 2))]))


def whole_model(
    rules: CablingRules,
    bound: MooreBound,
    hops: int,
    encode: Encode,
    by_diameter: bool,
    proves: str | None,
) -> Model:
    """Build the model of all cablings, which lowers the mean distance or else the diameter.

    It tells distances apart up to `hops`, and takes longer ones as one more. So its optimum is a
    lower bound.
    """
    links = _LinkVariables(rules, np.zeros((0, 2), int))
    cp = links.cp
    count = rules.count
    pairs = list(combinations(range(count), 2))
    joined = {pair: some[0] for pair, some in links.by_pair.items()}
    joined |= {(a, b): cp.new_constant(1) for a, b in sorted_pairs(rules.fixed[:, ::2]).tolist()}
    # Each level tells which pairs of switches are within one more hop of each other.
    levels = [{pair: joined.get(pair, cp.new_constant(0)) for pair in pairs}]
    while len(levels) < hops:
        before = levels[-1]
        within = {pair: cp.new_bool_var("") for pair in pairs}
        for a, b in pairs:
            ways = [before[a, b]]
            for via in (via for via in range(count) if via != a and _pair(via, b) in joined):
                ways.append(cp.new_bool_var(""))
                cp.add_bool_and(before[_pair(a, via)], joined[_pair(via, b)]).only_enforce_if(
                    ways[-1]
                )
            cp.add_bool_or(ways).only_enforce_if(within[a, b])
        levels.append(within)
    for level, most in zip(levels, bound.within[1:].tolist(), strict=False):
        for switch in range(count):
            cp.add(sum(level[pair] for pair in pairs if switch in pair) < most[switch])
    if by_diameter:
        are_all_within = [cp.new_bool_var("") for _ in levels]
        for level, all_within in zip(levels, are_all_within, strict=True):
            cp.add_bool_and(level.values()).only_enforce_if(all_within)
        cp.minimize(hops + 1 - sum(are_all_within))
    else:
        cp.minimize((hops + 1) * len(pairs) - sum(sum(level.values()) for level in levels))
    unit = 1 if by_diameter else 1 / len(pairs)
    return Model(cp, links.decisions, lambda solver: encode(links.pairs(solver)), proves, unit)


def _pair(a: int, b: int) -> tuple[int, int]:
    """Two switches in rising order."""
    return min(a, b), max(a, b)


def model_around(
    rules: CablingRules, pairs: Array, encode: Encode, rng: np.random.Generator
) -> Model:
    """Build a model that removes a few links of the cabling `pairs`, and joins their ports anew.

    It maximises what each new link would save in distances by itself.
    """
    freed = rng.permutation(len(pairs))[: rng.integers(FREED_LINKS[0], FREED_LINKS[1] + 1)]
    kept = np.delete(pairs, freed, axis=0)
    links = _LinkVariables(rules, kept)
    ends = np.flatnonzero(links.left).tolist()
    graph = rules.counts(np.vstack([rules.fixed[:, ::2], kept]))
    rows = csgraph.dijkstra(graph, unweighted=True, indices=ends).clip(max=rules.count)
    apart = dict(zip(ends, rows, strict=True))
    savings = (
        (1 + int((np.abs(apart[a] - apart[b]) - 1).clip(0).sum())) * some[0]
        for (a, b), some in links.by_pair.items()
    )
    links.cp.maximize(sum(savings))
    old = (links.by_pair[a, b][0] for a, b in pairs[freed].tolist())
    links.cp.add_bool_or([~link for link in old])
    return Model(links.cp, links.decisions, lambda solver: encode(links.pairs(solver)))
