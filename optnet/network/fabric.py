"""Switches, hosts and the cables between them."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.sparse import csgraph, csr_array

from optnet.compiled import Array
from optnet.network.layouts import Dragonfly, Layout, TwinTorus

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
class Fabric:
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

    def __repr__(self) -> str:
        return (
            f"{self.name}: {self.switch_count:,} switches, {len(self.links):,} links, "
            f"{self.host_count:,} hosts"
        )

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
        return np.searchsorted(self.host_switch, np.arange(self.switch_count + 1)).astype(np.int32)

    @cached_property
    def homes(self) -> Array:
        """The switches that have hosts."""
        return np.unique(self.host_switch)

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
        return Channels(first, source, target, port, reverse, at, turn_base, int(onward.sum()))

    @cached_property
    def adjacency(self) -> csr_array:
        """[switch, switch] -> the number of links between them"""
        ends = self.channels.source, self.channels.target
        return csr_array((np.ones(len(ends[0])), ends), shape=(self.switch_count,) * 2)

    @cached_property
    def distances(self) -> Array:
        """[switch, switch] -> the fewest links between them"""
        hops = np.empty((self.switch_count,) * 2, np.int16)
        # SciPy answers in doubles, so ask for a few rows at a time.
        for rows in np.array_split(np.arange(self.switch_count), 1 + self.switch_count // 1024):
            hops[rows] = csgraph.dijkstra(self.adjacency, unweighted=True, indices=rows)
        return hops

    @cached_property
    def switch_groups(self) -> Array:
        """The group of each switch; a fabric that is not marked as a dragonfly has one group."""
        return np.array(
            self.layout.groups if isinstance(self.layout, Dragonfly) else [0] * self.switch_count
        )

    @cached_property
    def is_global(self) -> Array:
        """For each channel, whether it joins two groups of a dragonfly."""
        return self.switch_groups[self.channels.source] != self.switch_groups[self.channels.target]

    @cached_property
    def is_internal(self) -> Array:
        """For each channel, whether it joins the two cards of a twin-torus node."""
        same_node = self.channels.source // 2 == self.channels.target // 2
        return same_node & isinstance(self.layout, TwinTorus)

    def describe_channel(self, channel: int) -> str:
        channels = self.channels
        source, target = channels.source[channel], channels.target[channel]
        return (
            f"{self.switch_names[source]} port {channels.port[channel]} -> "
            f"{self.switch_names[target]} port {channels.port[channels.reverse[channel]]}"
        )

    def without_links(self, failed: Array) -> "Fabric":
        return replace(self, links=np.delete(self.links, failed, axis=0))

    def without_switch(self, failed: int) -> "Fabric":
        """Its links and hosts go with it."""
        links = self.links[(self.links[:, ::2] != failed).all(axis=1)]
        links[:, ::2] -= links[:, ::2] > failed
        stays = self.host_switch != failed
        return replace(
            self,
            switch_names=self.switch_names[:failed] + self.switch_names[failed + 1 :],
            host_names=tuple(compress(self.host_names, stays)),
            links=links,
            host_switch=(self.host_switch - (self.host_switch > failed))[stays],
            host_port=self.host_port[stays],
            computes=self.computes[stays],
            switch_addresses=np.delete(self.switch_addresses, failed),
            host_addresses=self.host_addresses[stays],
            layout=None,
        )
