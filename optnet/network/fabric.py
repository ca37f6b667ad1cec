"""Switches, hosts and the cables between them."""

import hashlib
import re
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csgraph, csr_array

from optnet.helpers.arrays import Immutable, numbers, read_only, whole_numbers
from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.helpers.quantities import counted
from optnet.network.delays import DELAY, NS_PER_METRE, SHORTEST_NS
from optnet.network.layouts import Dragonfly, Grid, Layout, TwinTorus
from optnet.network.limits import MAX_PORT, check_size
from optnet.network.speeds import GIGABITS, SPEEDS, UNKNOWN

# `port` is the number of an adapter's own port, and 0 for a switch.
ADDRESS = np.dtype(
    [("node_guid", "u8"), ("port_guid", "u8"), ("port", "i4"), ("lid", "i4"), ("lmc", "i4")]
)


class Channels(NamedTuple):
    """The two directions of every switch-to-switch link, sorted by switch and port."""

    first: Array  # the channels that leave switch s are first[s]:first[s + 1]
    source: Array
    target: Array
    port: Array  # on the source switch
    reverse: Array
    at: Array  # [switch, port] -> channel, or -1; any byte is a valid port index
    turn_base: Array  # the turn from channel a to channel b has the number turn_base[a] + b
    turn_count: int


@dataclass(frozen=True, eq=False, repr=False)
class Fabric(Immutable):
    """A network. A host is one adapter port; hosts are sorted by switch and port."""

    name: str
    switch_names: tuple[str, ...]
    host_names: tuple[str, ...]
    links: Array  # rows of switch, port, switch, port; ports count from 1
    host_switch: Array
    host_port: Array
    computes: Array  # false for aggregation nodes, which are routed to but carry no traffic
    switch_addresses: Array
    host_addresses: Array
    layout: Layout | None = None
    notes: tuple[str, ...] = ()  # what the source held that this model leaves out
    port_speeds: Array | None = None  # [switch, port] -> a place in SPEEDS; any byte is a port
    port_lanes: Array | None = None  # [switch, port] -> the data lanes of its cable, or 0
    port_delays: Array | None = None  # [switch, port] -> the DELAY of its link to another switch

    def __post_init__(self) -> None:
        hosts, switches = self.host_count, self.switch_count
        check_size(switches, hosts)
        links = whole_numbers(self.links, "links", (None, 4), np.int32, max(switches, MAX_PORT))
        whole_numbers(links[:, ::2], "the switches of links", (None, 2), np.int32, switches - 1)
        whole_numbers(links[:, 1::2], "the ports of links", (None, 2), np.int32, MAX_PORT, 1)
        vars(self).update(
            links=links,
            host_switch=whole_numbers(
                self.host_switch, "host_switch", (hosts,), np.int32, switches - 1
            ),
            host_port=whole_numbers(self.host_port, "host_port", (hosts,), np.int32, MAX_PORT, 1),
            computes=whole_numbers(self.computes, "computes", (hosts,), bool, 1),
        )
        if self.port_speeds is not None:
            speeds = self.port_speeds, "port_speeds", (switches, 256), np.uint8, len(SPEEDS) - 1
            vars(self).update(port_speeds=whole_numbers(*speeds))
        if self.port_lanes is not None:
            lanes = self.port_lanes, "port_lanes", (switches, 256), np.uint8, 15
            vars(self).update(port_lanes=whole_numbers(*lanes))
        delays = self.port_delays
        if delays is not None and (delays.dtype, delays.shape) != (DELAY, (switches, 256)):
            raise InputError("port_delays are another fabric's. Use with_delays or with_lengths.")
        super().__post_init__()
        self._check_consistent()

    def _check_consistent(self) -> None:
        for a, _, _, _ in self.links[self.links[:, 0] == self.links[:, 2]]:
            raise InputError(f"a link joins {self.switch_names[a]} to itself. Remove it.")
        attached = self.host_switch * 256 + self.host_port
        ends = np.sort(np.append(attached, self.links[:, ::2] * 256 + self.links[:, 1::2]))
        for end in ends[1:][np.diff(ends) == 0]:
            place = f"port {end % 256} of {self.switch_names[end // 256]}"
            raise InputError(f"{place} has two cables. Move one to a free port.")
        if (np.diff(attached) < 0).any():
            raise InputError("the hosts are out of order. Sort them by switch and port.")
        addressed = len(self.switch_addresses), len(self.host_addresses)
        laid_out = self.layout.switch_count if self.layout else self.switch_count
        if (*addressed, laid_out) != (self.switch_count, self.host_count, self.switch_count):
            raise InputError("the addresses or the layout are another fabric's. Use load_fabric.")

    def __repr__(self) -> str:
        counts = self.switch_count, len(self.links), self.host_count
        return f"{self.name}: {', '.join(map(counted, counts, ('switch', 'link', 'host')))}"

    @property
    def switch_count(self) -> int:
        return len(self.switch_names)

    @property
    def host_count(self) -> int:
        return len(self.host_names)

    @cached_property
    def highest_port(self) -> int:
        return int(max(self.links[:, 1::2].max(initial=0), self.host_port.max(initial=0)))

    @cached_property
    def first_host(self) -> Array:
        """The hosts of switch s are first_host[s]:first_host[s + 1]."""
        first = np.searchsorted(self.host_switch, np.arange(self.switch_count + 1))
        return read_only(first.astype(np.int32))

    @cached_property
    def edge_switches(self) -> Array:
        """The switches that have hosts."""
        return read_only(np.unique(self.host_switch))

    @cached_property
    def end_switch(self) -> Array:
        """[end] -> its switch. The ends of routes are the hosts, and then the switches."""
        switches = np.arange(self.switch_count, dtype=np.int32)
        return read_only(np.concatenate([self.host_switch, switches]))

    @cached_property
    def neighbours(self) -> tuple[tuple[tuple[int, int], ...], ...]:
        """[switch] -> each port that has a link, with the switch at its far end"""
        ends = list(zip(self.channels.port.tolist(), self.channels.target.tolist(), strict=True))
        return tuple(tuple(ends[a:b]) for a, b in pairwise(self.channels.first.tolist()))

    @cached_property
    def coordinates(self) -> tuple[tuple[int, ...], ...]:
        """[switch, dimension]"""
        if not isinstance(self.layout, Grid):
            raise InputError(f"{self.name} has no coordinates. Give a torus: or mesh: spec.")
        return tuple(map(tuple, self.layout.coordinates().tolist()))

    @cached_property
    def is_cabled(self) -> Array:
        """[switch, port] -> whether a link or a host is there"""
        cabled = self.channels.at >= 0
        cabled[self.host_switch, self.host_port] = True
        return read_only(cabled)

    def hosts_of(self, switch: int) -> slice:
        return slice(*self.first_host[switch : switch + 2])

    @cached_property
    def channels(self) -> Channels:
        ends = np.concatenate([self.links, self.links[:, [2, 3, 0, 1]]]).astype(np.int32)
        source, port, target, far_port = ends[np.lexsort((ends[:, 1], ends[:, 0]))].T.copy()
        first = np.searchsorted(source, np.arange(self.switch_count + 1)).astype(np.int32)
        at = np.full((self.switch_count, 256), -1, np.int32)
        at[source, port] = np.arange(len(source))
        onward = np.diff(first)[target]
        turn_base = (np.cumsum(onward) - onward - first[target]).astype(np.int32)
        reverse = at[target, far_port]
        turn_count = int(onward.sum())
        if turn_count >= 2**31:
            raise InputError("its switches have too many pairs of links. Use a smaller fabric.")
        return read_only(Channels(first, source, target, port, reverse, at, turn_base, turn_count))

    @property
    def link_channels(self) -> Array:
        """[row of `links`] -> the channel from its first switch to its second"""
        return self.channels.at[self.links[:, 0], self.links[:, 1]]

    @cached_property
    def adjacency(self) -> csr_array:
        """[switch, switch] -> the number of links between them"""
        ends = self.channels.source, self.channels.target
        return csr_array((np.ones(len(ends[0])), ends), shape=(self.switch_count,) * 2)

    @cached_property
    def distances(self) -> Array:
        """[switch, switch] -> the fewest links between them"""
        if csgraph.connected_components(self.adjacency, return_labels=False) > 1:
            raise InputError(f"{self.name}: the fabric is disconnected. Add the missing link.")
        hops = np.empty((self.switch_count,) * 2, np.int16)
        # SciPy answers in doubles, so ask for a few rows at a time.
        for rows in np.array_split(np.arange(self.switch_count), 1 + self.switch_count // 1024):
            hops[rows] = csgraph.dijkstra(self.adjacency, unweighted=True, indices=rows)
        return read_only(hops)

    @cached_property
    def switch_groups(self) -> Array:
        """The group of each switch; a fabric that is not marked as a dragonfly has one group."""
        groups = self.layout.groups if isinstance(self.layout, Dragonfly) else None
        return read_only(np.array(groups or [0] * self.switch_count))

    @cached_property
    def is_global(self) -> Array:
        """For each channel, whether it joins two groups of a dragonfly."""
        groups = self.switch_groups
        return read_only(groups[self.channels.source] != groups[self.channels.target])

    @cached_property
    def is_internal(self) -> Array:
        """For each channel, whether it joins the two cards of a twin-torus node."""
        same_node = self.channels.source // 2 == self.channels.target // 2
        return read_only(same_node & isinstance(self.layout, TwinTorus))

    @cached_property
    def channel_delays(self) -> Array:
        """[channel] -> its own DELAY, which is 0 where the fabric has none"""
        if self.port_delays is None:
            return read_only(np.zeros(len(self.channels.source), DELAY))
        return read_only(self.port_delays[self.channels.source, self.channels.port])

    @cached_property
    def channel_rates(self) -> Array:
        """Relative to the commonest rate between switches, which links of no known speed have."""
        return self._rates(self.channels.source, self.channels.port)

    @cached_property
    def host_rates(self) -> Array:
        """On the scale of `channel_rates`."""
        return self._rates(self.host_switch, self.host_port)

    @property
    def usual_host_rate(self) -> float:
        """A simulated cycle is the time of a flit at this rate."""
        rates, counts = np.unique(self.host_rates[self.computes], return_counts=True)
        return rates[counts.argmax()]

    def _rates(self, switches: Array, ports: Array) -> Array:
        if self.port_speeds is None:
            return read_only(np.ones(len(switches)))
        between = self.port_speeds[self.channels.source, self.channels.port]
        known = between if between.any() else self.port_speeds
        rates, counts = np.unique(GIGABITS[known[known != UNKNOWN]], return_counts=True)
        usual = rates[counts.argmax()] if len(rates) else 1
        return read_only(np.nan_to_num(GIGABITS[self.port_speeds[switches, ports]] / usual, nan=1))

    def narrowest_channel(self) -> tuple[int, int] | None:
        """The fewest lanes that a link between switches is known to have, and such a channel."""
        if self.port_lanes is None:
            return None
        lanes = self.port_lanes[self.channels.source, self.channels.port]
        return min(((int(lanes[one]), int(one)) for one in np.flatnonzero(lanes)), default=None)

    def speed_of(self, switch: int, port: int) -> str:
        """Such as 4xHDR, or empty if it is not known."""
        return "" if self.port_speeds is None else SPEEDS[self.port_speeds[switch, port]]

    @cached_property
    def cabling_digest(self) -> str:
        """Equal for fabrics with the same cables, whatever their names and addresses."""
        channels = self.channels
        arrays = channels.first, channels.port, channels.reverse, self.host_switch, self.host_port
        return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:20]

    def describe_channel(self, channel: int) -> str:
        channels = self.channels
        source, target = channels.source[channel], channels.target[channel]
        return (
            f"{self.switch_names[source]} port {channels.port[channel]} -> "
            f"{self.switch_names[target]} port {channels.port[channels.reverse[channel]]}"
        )

    def to_networkx(self) -> Any:
        """A MultiGraph of switches and hosts, which `load_fabric` takes back."""
        from optnet.network.to_graph import to_networkx  # networkx is slow to import

        return to_networkx(self)

    def with_links(self, links: ArrayLike) -> "Fabric":
        """The same switches and hosts, cabled anew: rows of switch, port, switch, port.

        A link that stays as it was keeps its delay, and a new one has none of its own.
        """
        recabled = replace(self, links=links, port_delays=None)  # type: ignore[arg-type]
        if self.port_delays is None:
            return recabled
        delays = self.port_delays.copy()
        delays[self._far_ends != recabled._far_ends] = 0
        return replace(recabled, port_delays=delays)

    @property
    def _far_ends(self) -> Array:
        """[switch, port] -> a number for the port at the other end of its link, or 0"""
        far_ends, (a, port_a, b, port_b) = np.zeros((self.switch_count, 256), int), self.links.T
        far_ends[a, port_a], far_ends[b, port_b] = 256 * b + port_b, 256 * a + port_a
        return far_ends

    def with_delays(self, nanoseconds: ArrayLike) -> "Fabric":
        """The same fabric, with a delay for each row of `links`."""
        given = numbers(nanoseconds, "the delays", (len(self.links),))
        if (given < 0).any():
            raise InputError("a link's delay or length is negative. Give 0 or more.")
        delays, (a, port_a, b, port_b) = np.zeros((self.switch_count, 256), DELAY), self.links.T
        delays["ns"][a, port_a] = delays["ns"][b, port_b] = np.maximum(given, SHORTEST_NS)
        return replace(self, port_delays=delays)

    def with_lengths(self, metres: ArrayLike) -> "Fabric":
        """The same fabric, with the delay of a cable of that length for each row of `links`."""
        return self.with_delays(numbers(metres, "the lengths", (len(self.links),)) * NS_PER_METRE)

    def without_links(self, failed: Array) -> "Fabric":
        return replace(self, links=np.delete(self.links, failed, axis=0))

    def without_switch(self, failed: int) -> "Fabric":
        return self.part(np.arange(self.switch_count) != failed)

    def part(self, switches: Array) -> "Fabric":
        """The switches of that mask, with their hosts and the links among them."""
        numbers, hosts = switches.cumsum() - 1, switches[self.host_switch]
        links = self.links[switches[self.links[:, ::2]].all(axis=1)]
        links[:, ::2] = numbers[links[:, ::2]]
        speeds, lanes, delays = self.port_speeds, self.port_lanes, self.port_delays
        return replace(
            self,
            switch_names=tuple(compress(self.switch_names, switches)),
            host_names=tuple(compress(self.host_names, hosts)),
            links=links,
            host_switch=numbers[self.host_switch[hosts]],
            host_port=self.host_port[hosts],
            computes=self.computes[hosts],
            switch_addresses=self.switch_addresses[switches],
            host_addresses=self.host_addresses[hosts],
            layout=None,
            port_speeds=None if speeds is None else speeds[switches],
            port_lanes=None if lanes is None else lanes[switches],
            port_delays=None if delays is None else delays[switches],
        )


def described(name: str) -> str:
    """A node's own description, without the GUID that made its name distinct."""
    return re.sub(r" ?0x[0-9a-f]{16}$", "", name)


class LaneChannel(NamedTuple):
    channel: int
    lane: int

    def describe(self, fabric: Fabric) -> str:
        return f"{fabric.describe_channel(self.channel)}, lane {self.lane}"
