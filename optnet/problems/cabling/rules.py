"""What a cabling must keep to. A cabling is the sorted pairs of switches of its movable links."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.sparse import coo_array, csgraph

from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.network.speeds import GIGABITS
from optnet.problems.cabling.floor import with_cable_lengths


def sorted_pairs(pairs: Array) -> Array:
    """Put a cabling in its one order: each pair of switches rising, and the pairs sorted."""
    pairs = np.sort(np.reshape(pairs, (-1, 2)), axis=1).astype(np.int32)
    return pairs[np.lexsort(pairs.T[::-1])]


class CablingRules:
    """The ports, fixed links and cable lengths that limit a cabling, and the moves within them."""

    def __init__(
        self,
        fabric: Fabric,
        is_open: Array,
        fixed: Array,
        in_reach: Array,
        metres: Array | None = None,
    ) -> None:
        """`is_open` marks the [switch, port] that links may take, and `fixed` holds links that
        stay.

        `in_reach` is [switch, switch], and so is `metres`, the cables' lengths.
        """
        self._metres = metres
        self.fabric = fabric
        self.fixed = fixed
        self.count = fabric.switch_count
        self._is_open = is_open.copy()
        self._is_open[fixed[:, ::2], fixed[:, 1::2]] = False
        self.free = self._is_open.sum(axis=1)  # ports of each switch
        self.degrees = is_open.sum(axis=1)
        needed = -(-self.degrees.max() // max(1, self.count - 1))
        parallel = max(1, needed, int(fabric.adjacency.max()))
        # [switch, switch] -> the links that may join them, with the fixed ones
        self.most = np.maximum(np.where(in_reach, parallel, 0), self.counts(fixed[:, ::2])).astype(
            np.uint8
        )
        np.fill_diagonal(self.most, 0)
        # Whether no link is fixed and all are in reach, so that switches can trade places
        self.is_uniform = not len(fixed) and bool(in_reach.all())

    def counts(self, pairs: Array) -> Array:
        """[switch, switch] -> how many of the links `pairs` join them."""
        counts = np.zeros((self.count,) * 2, np.int16)
        np.add.at(counts, (pairs, pairs[:, ::-1]), 1)
        return counts

    def room(self, pairs: Array) -> tuple[Array, Array]:
        """Return the links that each two switches could still get, and each switch's ports left."""
        taken = self.counts(np.vstack([self.fixed[:, ::2], pairs]))
        return self.most - taken, self.free - np.bincount(pairs.ravel(), minlength=self.count)

    def allows(self, pairs: Array) -> bool:
        """Whether the cabling `pairs` stays within the ports and the links that are allowed."""
        return all((one >= 0).all() for one in self.room(pairs))

    def is_connected(self, pairs: Array) -> bool:
        """Whether `pairs` and the fixed links join all switches."""
        ends = np.vstack([self.fixed[:, ::2], pairs]).T
        joined = coo_array((np.ones(ends.shape[1]), tuple(ends)), (self.count,) * 2)
        return csgraph.connected_components(joined, directed=False, return_labels=False) == 1

    def fitting(self, wished: Array) -> Array:
        """The cabling of as many `wished` links as the rules allow, the earlier ones first."""
        room, left = self.room(wished[:0])
        ports = left.tolist()
        kept = []
        for a, b in np.sort(wished, axis=1).tolist():
            if ports[a] and ports[b] and room[a, b] > 0:
                ports[a] -= 1
                ports[b] -= 1
                room[a, b] -= 1
                kept.append((a, b))
        return sorted_pairs(np.array(kept))

    def completed(self, pairs: Array, rng: np.random.Generator, may_cut: bool = True) -> Array:
        """Return `pairs` with random links added among the free ports.

        If it `may_cut`, two ports that cannot be joined take the ends of another link instead.
        """
        room, left = self.room(pairs)
        links = pairs.tolist()

        def change(a: int, b: int, by: int) -> None:
            """Add a link between two switches if `by` is 1, or remove one if it is -1."""
            room[a, b] = room[b, a] = room[a, b] - by
            left[[a, b]] -= by
            if by > 0:
                links.append([a, b])
            else:
                links.remove([a, b])

        for a in rng.permutation(np.repeat(np.arange(self.count), left)).tolist():
            if left[a] and len(others := np.flatnonzero((left > 0) & (room[a] > 0))):
                change(a, int(rng.choice(others)), 1)
        if not may_cut:
            return sorted_pairs(np.array(links))
        spare = rng.permutation(np.repeat(np.arange(self.count), left)).tolist()
        for a, b in zip(spare[::2], spare[1::2], strict=False):
            c, d = np.reshape(links, (-1, 2)).astype(int).T
            if len(cuts := np.flatnonzero((room[a, c] > 0) & (room[b, d] > 0) & (c != b))):
                near, far = links[rng.choice(cuts)]
                change(near, far, -1)
                change(a, near, 1)
                change(b, far, 1)
        return sorted_pairs(np.array(links))

    def swapped(self, pairs: Array, rng: np.random.Generator) -> Array:
        """Draw a neighbour of `pairs`: a link trades one end with another link, or with a free
        port."""
        if not len(pairs):
            return pairs
        first = rng.integers(len(pairs))
        a, b = rng.permutation(pairs[first])
        room, left = self.room(pairs)
        ends = np.vstack([pairs, pairs[:, ::-1], np.flatnonzero(left)[:, None].repeat(2, axis=1)])
        c, d = ends.T  # A free port counts as a link from a switch to itself.
        usable = np.flatnonzero((room[a, c] > 0) & ((room[b, d] > 0) | (c == d)) & (c != b))
        if not len(usable):
            return pairs
        other = rng.choice(usable)
        gone = [first]
        new = [(a, c[other])]
        if other < 2 * len(pairs):  # It is a link, and not a free port.
            gone.append(other % len(pairs))
            new.append((b, d[other]))
        return self.completed(self.fitting(np.vstack([np.delete(pairs, gone, axis=0), new])), rng)

    def every_cabling(self) -> Iterator[Array]:
        """Yield every cabling that is connected, and to which no link can be added."""
        room, left = self.room(np.zeros((0, 2), int))

        def completions(a: int, pairs: list[tuple[int, int]], left: Array) -> Iterator[Array]:
            """Yield every way to add to `pairs` the links from switch `a` on, with the ports
            `left`."""
            if a == self.count:
                yield sorted_pairs(np.array(pairs))
                return
            later = np.repeat(np.arange(self.count), np.minimum(room[a], left))
            for size in range(left[a], -1, -1):
                for chosen in dict.fromkeys(combinations(later[later > a].tolist(), size)):
                    new = [(a, b) for b in chosen]
                    rest = left - np.bincount([*chosen, *[a] * size], minlength=self.count)
                    is_joined = (pairs.count((b, a)) == room[b, a] for b in range(a) if rest[b])
                    if not rest[a] or all(is_joined):
                        yield from completions(a + 1, pairs + new, rest)

        return filter(self.is_connected, completions(0, [], left))

    def pairs_in(self, fabric: Fabric) -> Array | None:
        """The cabling of `fabric`, which is its movable links, or None if it lacks a fixed one."""
        counts = self.counts(fabric.links[:, ::2]) - self.counts(self.fixed[:, ::2])
        pairs = np.argwhere(np.triu(counts) > 0)
        if (counts < 0).any():
            return None
        return sorted_pairs(pairs.repeat(counts[tuple(pairs.T)], 0))

    def fabric_of(self, pairs: Array) -> Fabric:
        """Build the fabric of the cabling `pairs`.

        A link that the given fabric has keeps its ports.
        """
        is_open = self._is_open.copy()
        given = defaultdict(list)
        for link in self.fabric.links.tolist():
            if is_open[link[::2], link[1::2]].all():
                given[min(link[::2]), max(link[::2])].append(link)
        links = self.fixed.tolist()
        new = []
        for a, b in pairs.tolist():
            if given[a, b]:
                links.append(given[a, b].pop())
            else:
                new.append([a, b])
        for a, port_a, b, port_b in links:
            is_open[a, port_a] = is_open[b, port_b] = False
        ports = [np.flatnonzero(row)[::-1].tolist() for row in is_open]
        links += [[a, ports[a].pop(), b, ports[b].pop()] for a, b in new]
        recabled = self.fabric.with_links(np.reshape(sorted(links), (-1, 4)))
        return _at_speed_of_slower_end(self._with_delays(recabled))

    def _with_delays(self, recabled: Fabric) -> Fabric:
        """Give the links of `recabled` their delays, from their lengths if those are known.

        A new cable of unknown length gets the longest delay of the given ones. With the default
        delay, a design could gain just by replacing a cable.
        """
        given = self.fabric.channel_delays
        sizes = given["ns"] + given["cycles"]
        if self._metres is not None or recabled.port_delays is None or not sizes.all():
            return with_cable_lengths(recabled, self._metres)
        own, channels = recabled.channel_delays, recabled.channels
        is_new = own["ns"] + own["cycles"] == 0
        delays = recabled.port_delays.copy()
        delays[channels.source[is_new], channels.port[is_new]] = given[sizes.argmax()]
        return replace(recabled, port_delays=delays)


def _at_speed_of_slower_end(fabric: Fabric) -> Fabric:
    """Set both ports of each link to the speed of the slower one."""
    if fabric.port_speeds is None:
        return fabric
    speeds = fabric.port_speeds.copy()
    ends = fabric.links[:, ::2], fabric.links[:, 1::2]
    slower = np.nan_to_num(GIGABITS[speeds[ends]], nan=np.inf).argmin(axis=1)
    speeds[ends] = np.take_along_axis(speeds[ends], slower[:, None], axis=1)
    return replace(fabric, port_speeds=speeds)
