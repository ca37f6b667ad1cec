"""Take switches and cables out of use, so that they can be unplugged.

A drained fabric has the same switches and hosts as the whole one, in the same numbering, but not
the drained links. A drained switch keeps one link, so that its own LID can still be reached. Such
a dead end carries no route between hosts and no multicast, and closes no credit loop.
"""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csgraph

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.helpers.quantities import counted, some_of
from optnet.network.drained_fabric import with_drained_links
from optnet.network.drained_file import DrainedPart, read_drained
from optnet.network.fabric import Fabric
from optnet.network.naming import find_switch, hosts_named, switches_named
from optnet.network.nodes import is_aggregation

__all__ = ["Drain", "DrainedPart", "FoundPart", "drain", "read_drained"]

_NO_CHANNELS = np.zeros(0, np.int32)


class FoundPart(NamedTuple):
    """What a listed part is in one fabric, and whether it is drained there."""

    part: DrainedPart
    name: str  # for people, such as "port 3 of spine2"
    switch: int | None = None
    port: int | None = None  # None for a whole switch, also one whose name ends in a number
    channels: Array = _NO_CHANNELS  # the whole fabric's, in both directions; none if it is refused
    refusal: str = ""
    is_absent: bool = False  # the fabric has no such switch or cable, as after it is pulled

    @property
    def is_drained(self) -> bool:
        """Whether the part is in the fabric, and has been taken out of use."""
        return not (self.refusal or self.is_absent)


@dataclass(frozen=True, eq=False)
class Drain:
    """A fabric with some of its parts out of use."""

    whole: Fabric
    fabric: Fabric  # the same object as `whole` if no link is taken out
    parts: tuple[FoundPart, ...]
    is_dead_end: Array  # [switch] -> whether it is drained, or only drained parts lead to it

    def check(self) -> None:
        """Raise the first refusal as an InputError."""
        for found in self.parts:
            if found.refusal:
                raise InputError(found.refusal)


def drain(fabric: Fabric, parts: Iterable[DrainedPart]) -> Drain:
    """Return the fabric with these parts out of use. This never raises an error.

    Parts are accepted in their order. One that is ambiguous, or would cut hosts off, is refused,
    and the others still hold.
    """
    is_drained = np.zeros(len(fabric.channels.source), bool)  # by channel
    is_listed_cable = is_drained.copy()
    hosts = np.flatnonzero(~is_aggregation(fabric))
    found_parts = []
    for part in parts:
        found = _find(fabric, part)
        if found.is_drained and (refusal := _refusal(fabric, found, hosts, is_drained)):
            found = found._replace(refusal=f"{part.place}: {refusal}", channels=_NO_CHANNELS)
        is_drained[found.channels] = True
        if found.port is not None:
            is_listed_cable[found.channels] = True
        found_parts.append(found)

    if not is_drained.any():
        return Drain(fabric, fabric, tuple(found_parts), np.zeros(fabric.switch_count, bool))
    piece = _pieces(fabric, is_drained)
    is_dead_end = ~np.isin(piece, piece[fabric.host_switch[hosts]])
    is_kept = ~is_drained & ~is_dead_end[fabric.channels.source]
    last_links = _links_to_dead_ends(fabric, is_dead_end, is_listed_cable)
    is_kept[last_links] = is_kept[fabric.channels.reverse[last_links]] = True
    dropped = np.flatnonzero(~is_kept[fabric.link_channels])
    return Drain(fabric, with_drained_links(fabric, dropped), tuple(found_parts), is_dead_end)


def _find(fabric: Fabric, part: DrainedPart) -> FoundPart:
    """Return the switch or cable that a part names, with its channels."""
    text, port = part.switch, part.port
    name = text if port is None else f"port {port} of {text}"
    if part.whole_name and switches_named(fabric, part.whole_name):
        if port is not None and switches_named(fabric, text):
            refusal = (
                f"{part.place}: '{part.whole_name}' is the name of a switch, and also {name}. "
                "Put the switch's name in quotes."
            )
            return FoundPart(part, part.whole_name, refusal=refusal)
        text, port = part.whole_name, None

    if not switches_named(fabric, text):
        if hosts := hosts_named(fabric, part.whole_name or text) or hosts_named(fabric, text):
            refusal = (
                f"{part.place}: '{fabric.host_names[hosts[0]]}' is a host, and only switches and "
                "the cables between them can be drained. Take the line out."
            )
            return FoundPart(part, name, refusal=refusal)
        return FoundPart(part, part.whole_name or name, port=port, is_absent=True)
    try:
        switch = find_switch(fabric, text)
    except InputError as ambiguity:
        return FoundPart(part, name, refusal=f"{part.place}: {ambiguity}")

    channels = fabric.channels
    name = fabric.switch_names[switch]
    leaving = np.arange(channels.first[switch], channels.first[switch + 1], dtype=np.int32)
    if port is not None:
        name = f"port {port} of {name}"
        leaving = leaving[channels.port[leaving] == port]
    is_absent = port is not None and not fabric.is_cabled[switch, port]
    both_ways = np.concatenate([leaving, channels.reverse[leaving]])
    return FoundPart(part, name, switch, port, both_ways, is_absent=is_absent)


def _refusal(fabric: Fabric, found: FoundPart, hosts: Array, is_drained: Array) -> str:
    """Say why a part cannot be drained beside the channels that are, or return "" if it can.

    `hosts` are those that must stay in reach of each other.
    """
    if found.port is None:
        own = hosts[fabric.host_switch[hosts] == found.switch]
        mend = "Take the line out, or first shut those hosts down."
    else:
        own = np.flatnonzero(
            (fabric.host_switch == found.switch) & (fabric.host_port == found.port)
        )
        mend = "Take the line out: only cables between switches can be drained."
    if len(own):
        return f"draining {found.name} would cut off {_listed(fabric, own)}. {mend}"

    with_part = is_drained.copy()
    with_part[found.channels] = True
    host_switches = fabric.host_switch[hosts]
    before = _pieces(fabric, is_drained)[host_switches]
    after = _pieces(fabric, with_part)[host_switches]
    if len(np.unique(after)) == len(np.unique(before)):
        return ""
    cut_off = hosts[after != np.bincount(after).argmax()]
    mend = "Take the line out, or first add another cable."
    if is_drained.any():
        mend = "Take the line out, or first put another drained part back in use."
    return (
        f"draining {found.name} would cut off {_listed(fabric, cut_off)}, since it is the last "
        f"way to them. {mend}"
    )


def _listed(fabric: Fabric, hosts: Array) -> str:
    """Count these hosts, and name the first few."""
    names = [fabric.host_names[host] for host in hosts]
    return f"{counted(len(names), 'host')} ({some_of(names)})"


def _pieces(fabric: Fabric, is_drained: Array) -> Array:
    """Return for each switch the number of its connected piece, without the drained channels."""
    source, target = fabric.channels.source[~is_drained], fabric.channels.target[~is_drained]
    graph = coo_array((np.ones(len(source)), (source, target)), shape=(fabric.switch_count,) * 2)
    return csgraph.connected_components(graph, directed=False)[1]


def _links_to_dead_ends(fabric: Fabric, is_dead_end: Array, is_listed_cable: Array) -> list[int]:
    """Return for each dead end the one channel by which it hangs on the rest.

    A cable that is not itself listed comes first, then the shortest chain, and then the lowest
    GUID and port. So the choice does not depend on the order in which switches were discovered.
    """
    channels = fabric.channels
    guids = fabric.switch_addresses["node_guid"].tolist()
    is_reached = ~is_dead_end

    def offer(channel: int, depth: int) -> tuple[bool, int, int, int, int]:
        guid = guids[channels.source[channel]]
        return bool(is_listed_cable[channel]), depth, guid, int(channels.port[channel]), channel

    into_dead_ends = np.flatnonzero(is_reached[channels.source] & is_dead_end[channels.target])
    offers = sorted(offer(channel, 1) for channel in into_dead_ends.tolist())
    chosen = []
    while offers:
        _, depth, _, _, channel = heapq.heappop(offers)
        switch = channels.target[channel]
        if not is_reached[switch]:
            is_reached[switch] = True
            chosen.append(channel)
            for onward in range(channels.first[switch], channels.first[switch + 1]):
                heapq.heappush(offers, offer(onward, depth + 1))
    return chosen
