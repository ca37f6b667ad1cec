"""The model of a network: switches, hosts and the cables between them."""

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
from optnet.network.speeds import GIGABITS, SPEEDS, UNKNOWN

MAX_PORT = 254  # This is InfiniBand's limit. It also lets a table entry fit a byte.
MAX_SWITCHES = 16_384
MAX_HOSTS = 49_151  # the unicast LIDs of a subnet

# `port` is the number of an adapter's own port, and 0 for a switch.
ADDRESS = np.dtype(
    [("node_guid", "u8"), ("port_guid", "u8"), ("port", "i4"), ("lid", "i4"), ("lmc", "i4")]
)


def check_size(switches: int, hosts: int, ports: int = 0) -> None:
    """Raise an InputError if there are too many switches, hosts, or ports on one switch."""
    for count, limit, what in (
        (switches, MAX_SWITCHES, "switches"),
        (hosts, MAX_HOSTS, "hosts"),
        (ports, MAX_PORT, "ports on a switch"),
    ):
        if count > limit:
            raise InputError(f"more than the limit of {limit:,} {what}. Use a smaller fabric.")


class Channels(NamedTuple):
    """The channels of a fabric, sorted by switch and port.

    A channel is one direction of a link between two switches.
    """

    first: Array  # the channels that leave switch s are first[s]:first[s + 1]
    source: Array  # [channel] -> the switch that it leaves
    target: Array  # [channel] -> the switch that it enters
    port: Array  # [channel] -> its port on the source switch
    reverse: Array  # [channel] -> the other direction of the same link
    at: Array  # [switch, port] -> channel, or -1; any byte is a valid port index
    turn_base: Array  # the turn from channel a to channel b has the number turn_base[a] + b
    turn_count: int


@dataclass(frozen=True, eq=False, repr=False)
class Fabric(Immutable):
    """A network of switches and hosts, which cannot be changed once it is built.

    A host is one port of an adapter, and hosts are sorted by switch and port. A link is a cable
    between two switches.
    """

    name: str
    switch_names: tuple[str, ...]
    host_names: tuple[str, ...]
    links: Array  # rows of switch, port, switch, port; ports count from 1
    host_switch: Array
    host_port: Array
    computes: Array  # [host] -> false if it is routed to but runs no jobs, as storage does
    switch_addresses: Array
    host_addresses: Array
    layout: Layout | None = None
    notes: tuple[str, ...] = ()  # remarks for the user on how the source was read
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
        """Raise an InputError if the arrays disagree, as with two cables in one port."""
        looped = self.links[self.links[:, 0] == self.links[:, 2], 0]
        if len(looped):
            raise InputError(f"a link joins {self.switch_names[looped[0]]} to itself. Remove it.")
        attached = self.host_switch * 256 + self.host_port
        ends = np.sort(np.append(attached, self.links[:, ::2] * 256 + self.links[:, 1::2]))
        repeated = ends[1:][np.diff(ends) == 0]
        if len(repeated):
            switch, port = divmod(repeated[0], 256)
            place = f"port {port} of {self.switch_names[switch]}"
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
        """The highest port number that has a cable on any switch."""
        return int(max(self.links[:, 1::2].max(initial=0), self.host_port.max(initial=0)))

    @cached_property
    def first_host(self) -> Array:
        """The number of each switch's first host.

        The hosts of switch s are first_host[s]:first_host[s + 1].
        """
        first = np.searchsorted(self.host_switch, np.arange(self.switch_count + 1))
        return read_only(first.astype(np.int32))

    @cached_property
    def edge_switches(self) -> Array:
        """The numbers of the switches that have at least one host, in rising order."""
        return read_only(np.unique(self.host_switch))

    @cached_property
    def end_switch(self) -> Array:
        """The switch at which each end of a route lies.

        The ends are numbered with the hosts first, and then the switches themselves.
        """
        switches = np.arange(self.switch_count, dtype=np.int32)
        return read_only(np.concatenate([self.host_switch, switches]))

    @cached_property
    def neighbours(self) -> tuple[tuple[tuple[int, int], ...], ...]:
        """For each switch, the pairs of a port that has a link and the switch at its far end."""
        ends = list(zip(self.channels.port.tolist(), self.channels.target.tolist(), strict=True))
        return tuple(tuple(ends[a:b]) for a, b in pairwise(self.channels.first.tolist()))

    @cached_property
    def coordinates(self) -> tuple[tuple[int, ...], ...]:
        """The coordinates of each switch of a torus or mesh. Other fabrics raise an InputError."""
        if not isinstance(self.layout, Grid):
            raise InputError(f"{self.name} has no coordinates. Give a torus: or mesh: spec.")
        return tuple(map(tuple, self.layout.coordinates().tolist()))

    @cached_property
    def is_cabled(self) -> Array:
        """A mask by [switch, port] of the ports that lead to another switch or to a host."""
        cabled = self.channels.at >= 0
        cabled[self.host_switch, self.host_port] = True
        return read_only(cabled)

    def hosts_of(self, switch: int) -> slice:
        """Return the range of host numbers that are attached to the switch."""
        return slice(*self.first_host[switch : switch + 2])

    @cached_property
    def channels(self) -> Channels:
        """The two directions of every link, as arrays that compiled code can read."""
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
        """For each row of `links`, the channel from its first switch to its second."""
        return self.channels.at[self.links[:, 0], self.links[:, 1]]

    @cached_property
    def adjacency(self) -> csr_array:
        """A sparse matrix with the number of links between each two switches."""
        ends = self.channels.source, self.channels.target
        return csr_array((np.ones(len(ends[0])), ends), shape=(self.switch_count,) * 2)

    @cached_property
    def distances(self) -> Array:
        """A matrix with the fewest links between each two switches."""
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
        """Each channel's own delay as a DELAY record, which is 0 where the fabric gives none."""
        if self.port_delays is None:
            return read_only(np.zeros(len(self.channels.source), DELAY))
        return read_only(self.port_delays[self.channels.source, self.channels.port])

    @cached_property
    def channel_rates(self) -> Array:
        """Each channel's data rate, relative to the commonest rate between switches.

        A link of unknown speed has the rate 1.
        """
        return self._relative_rates(self.channels.source, self.channels.port)

    @cached_property
    def host_rates(self) -> Array:
        """The data rate of each host's cable, on the same scale as `channel_rates`."""
        return self._relative_rates(self.host_switch, self.host_port)

    @property
    def usual_host_rate(self) -> float:
        """The commonest rate among computing hosts. A simulated cycle is a flit's time at it."""
        rates, counts = np.unique(self.host_rates[self.computes], return_counts=True)
        return rates[counts.argmax()]

    def _relative_rates(self, switches: Array, ports: Array) -> Array:
        """Return the data rates of these switch ports, divided by the fabric's commonest rate."""
        if self.port_speeds is None:
            return read_only(np.ones(len(switches)))
        between = self.port_speeds[self.channels.source, self.channels.port]
        known = between if between.any() else self.port_speeds
        rates, counts = np.unique(GIGABITS[known[known != UNKNOWN]], return_counts=True)
        usual = rates[counts.argmax()] if len(rates) else 1
        return read_only(np.nan_to_num(GIGABITS[self.port_speeds[switches, ports]] / usual, nan=1))

    def narrowest_channel(self) -> tuple[int, int] | None:
        """Return the fewest lanes that any link is known to have, and a channel that has so few.

        Return None if the fabric does not say how many lanes its links have.
        """
        if self.port_lanes is None:
            return None
        lanes = self.port_lanes[self.channels.source, self.channels.port]
        return min(((int(lanes[one]), int(one)) for one in np.flatnonzero(lanes)), default=None)

    def speed_of(self, switch: int, port: int) -> str:
        """Return the speed of a port's cable, such as 4xHDR, or "" if it is not known."""
        return "" if self.port_speeds is None else SPEEDS[self.port_speeds[switch, port]]

    @cached_property
    def cabling_digest(self) -> str:
        """A hash that is equal for fabrics with the same cables, whatever names and addresses."""
        channels = self.channels
        arrays = channels.first, channels.port, channels.reverse, self.host_switch, self.host_port
        return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:20]

    def describe_channel(self, channel: int) -> str:
        """Return a text that names both ends of the channel, such as `S0 port 2 -> S1 port 3`."""
        channels = self.channels
        source, target = channels.source[channel], channels.target[channel]
        return (
            f"{self.switch_names[source]} port {channels.port[channel]} -> "
            f"{self.switch_names[target]} port {channels.port[channels.reverse[channel]]}"
        )

    def to_networkx(self) -> Any:
        """Return the fabric as a networkx MultiGraph, which `load_fabric` takes back.

        The switches are the nodes s0, s1, ... and the hosts are h0, h1, ...
        """
        import networkx as nx  # It is slow to import.

        graph = nx.MultiGraph()
        for switch, name in enumerate(self.switch_names):
            attributes = _node_attributes(name, self.switch_addresses[switch])
            graph.add_node(f"s{switch}", kind="switch", **attributes)
        for host, name in enumerate(self.host_names):
            kind = "host" if self.computes[host] else "aggregation"
            attributes = _node_attributes(name, self.host_addresses[host])
            graph.add_node(f"h{host}", kind=kind, **attributes)
        for a, port_a, b, port_b in self.links.tolist():
            ports = f"s{a}:{port_a} s{b}:{port_b}"
            graph.add_edge(f"s{a}", f"s{b}", ports=ports, **self._edge_attributes(a, port_a))
        for host, (switch, port) in enumerate(zip(self.host_switch, self.host_port, strict=True)):
            ports = f"s{switch}:{port} h{host}:{self.host_addresses['port'][host]}"
            attributes = self._edge_attributes(switch, port)
            graph.add_edge(f"s{switch}", f"h{host}", ports=ports, **attributes)
        return graph

    def _edge_attributes(self, switch: int, port: int) -> dict[str, Any]:
        """Return the known speed and delay of a port's cable, as attributes of a graph's edge."""
        attributes: dict[str, Any] = {}
        if speed := self.speed_of(switch, port):
            attributes["ib_speed"] = speed
        if (channel := self.channels.at[switch, port]) >= 0:
            delay = self.channel_delays[channel]
            for unit in delay.dtype.names:
                if delay[unit]:
                    # Going through text keeps a single-precision 0.1 from gaining digits.
                    attributes[f"delay_{unit}"] = float(str(delay[unit]))
        return attributes

    def with_links(self, links: ArrayLike) -> "Fabric":
        """Return a fabric with the same switches and hosts, and these links in place of its own.

        `links` has rows of switch, port, switch, port. A link that stays as it was keeps its delay,
        and a new one has none of its own.
        """
        recabled = replace(self, links=links, port_delays=None)  # type: ignore[arg-type]
        if self.port_delays is None:
            return recabled
        delays = self.port_delays.copy()
        delays[self._far_ends != recabled._far_ends] = 0
        return replace(recabled, port_delays=delays)

    @property
    def _far_ends(self) -> Array:
        """By [switch, port], a number for the port at the other end of its link, or 0 for none."""
        far_ends = np.zeros((self.switch_count, 256), int)
        a, port_a, b, port_b = self.links.T
        far_ends[a, port_a] = 256 * b + port_b
        far_ends[b, port_b] = 256 * a + port_a
        return far_ends

    def with_delays(self, nanoseconds: ArrayLike) -> "Fabric":
        """Return the same fabric with these delays, one for each row of `links`."""
        given = numbers(nanoseconds, "the delays", (len(self.links),))
        if (given < 0).any():
            raise InputError("a link's delay or length is negative. Give 0 or more.")
        return self._with_delays_in("ns", np.maximum(given, SHORTEST_NS))

    def with_cycle_delays(self, cycles: Array) -> "Fabric":
        """Return the same fabric with these delays in cycles, one for each row of `links`."""
        return self._with_delays_in("cycles", cycles)

    def _with_delays_in(self, unit: str, link_delays: Array) -> "Fabric":
        """Return the same fabric with a delay for each link, in `unit`: "ns" or "cycles"."""
        delays = np.zeros((self.switch_count, 256), DELAY)
        a, port_a, b, port_b = self.links.T
        delays[unit][a, port_a] = delays[unit][b, port_b] = link_delays
        return replace(self, port_delays=delays)

    def with_lengths(self, metres: ArrayLike) -> "Fabric":
        """Return the same fabric with the delays of cables this long, one for each of `links`."""
        return self.with_delays(numbers(metres, "the lengths", (len(self.links),)) * NS_PER_METRE)

    def without_links(self, failed: Array) -> "Fabric":
        """Return the fabric without the rows of `links` whose numbers are in `failed`."""
        return replace(self, links=np.delete(self.links, failed, axis=0))

    def without_switch(self, failed: int) -> "Fabric":
        """Return the fabric without that switch, its hosts and its links, numbered anew."""
        return self.part(np.arange(self.switch_count) != failed)

    def part(self, switches: Array) -> "Fabric":
        """Return the fabric of the switches in that mask, with their hosts and mutual links.

        Switches and hosts are numbered anew, and the layout is dropped.
        """
        numbers = switches.cumsum() - 1
        hosts = switches[self.host_switch]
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


def _node_attributes(name: str, address: np.void) -> dict[str, Any]:
    """Return the name and address of a switch or host, as attributes of a graph's node."""
    _, guid, _, lid, lmc = address.item()
    return {"name": name, "guid": f"0x{guid:016x}", "lid": lid, "lmc": lmc}


def without_guid(name: str) -> str:
    """Return a switch's or host's name without the GUID that was added to make it distinct."""
    return re.sub(r" ?0x[0-9a-f]{16}$", "", name)


class LaneChannel(NamedTuple):
    """One virtual lane of one channel."""

    channel: int
    lane: int

    def describe(self, fabric: Fabric) -> str:
        """Return a text that names both ends of the channel, and the lane."""
        return f"{fabric.describe_channel(self.channel)}, lane {self.lane}"
