"""Carry a routing over to a fabric that has changed. Switches and hosts are matched by GUID."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.routing.by_table import TableRouting
from optnet.routing.engines.first_fit import UNPLACED
from optnet.routing.paths import on_paths
from optnet.routing.search.task import TablesInUse
from optnet.routing.tables import NO_ROUTE

NEW = -1


@dataclass(frozen=True, eq=False)
class PreviousRouting:
    """All arrays are numbered as `fabric` is."""

    old: TableRouting
    fabric: Fabric
    paths: int = 1  # of `path_ports`

    @cached_property
    def old_switch(self) -> Array:
        """[switch] -> its number in the old fabric, or NEW"""
        return _match(*(f.switch_addresses["node_guid"] for f in (self.old.fabric, self.fabric)))

    @cached_property
    def old_host(self) -> Array:
        """A host that has moved to another port counts as removed and added."""
        before, after = self.old.fabric, self.fabric
        found = _match(before.host_addresses["port_guid"], after.host_addresses["port_guid"])
        stays = before.host_switch[found] == self.old_switch[after.host_switch]
        return np.where(stays & (before.host_port[found] == after.host_port), found, NEW)

    @cached_property
    def old_channel(self) -> Array:
        before, after = self.old.fabric.channels, self.fabric.channels
        found = before.at[self.old_switch[after.source], after.port]
        known = (self.old_switch[after.source] != NEW) & (found != NEW)
        known[known] = before.target[found[known]] == self.old_switch[after.target[known]]
        return np.where(known, found, NEW)

    @cached_property
    def loaded_ports(self) -> Array:
        """[path, host, switch]: what the switches hold, whatever has become of those ports."""
        ports = on_paths(self.old.path_ports, self.paths)[:, self.old_host][..., self.old_switch]
        ports[:, self.old_host == NEW] = ports[..., self.old_switch == NEW] = NO_ROUTE
        return ports

    @cached_property
    def misleading(self) -> Array:
        """A mask of the entries whose port now leads to another switch."""
        channel = self.fabric.channels.at[np.arange(self.fabric.switch_count), self.loaded_ports]
        return np.append(self.old_channel == NEW, False)[channel]

    @cached_property
    def path_ports(self) -> Array:
        return np.where(self.misleading, NO_ROUTE, self.loaded_ports).astype(np.uint8, order="C")

    @property
    def ports(self) -> Array:
        return self.path_ports[0]

    @cached_property
    def levels(self) -> Array:
        """[host, host]; UNPLACED for the pairs of a new host."""
        levels = self.old.lane_rule.pair_levels()[np.ix_(self.old_host, self.old_host)]
        levels[self.old_host == NEW] = levels[:, self.old_host == NEW] = UNPLACED
        return levels

    def tables_in_use(self) -> TablesInUse:
        """Return the old tables and levels as a search of routes takes them, to stay close to."""
        ports = replace(self, paths=self.old.paths).path_ports
        return TablesInUse(ports, self.levels, self.old.stretch() == 1)

    def differences(self) -> dict[str, list[str]]:
        """The names of what has gone and come, under headings such as `links lost`."""
        before, after, found = self.old.fabric, self.fabric, {}
        for noun, names, matches in (
            ("switches", "switch_names", self.old_switch),
            ("hosts", "host_names", self.old_host),
        ):
            old_names, new_names = getattr(before, names), getattr(after, names)
            found[f"{noun} lost"] = [old_names[n] for n in _unmatched(len(old_names), matches)]
            found[f"{noun} added"] = [new_names[n] for n in np.flatnonzero(matches == NEW)]
        lost = _unmatched(len(before.channels.source), self.old_channel)
        found["links lost"] = _link_names(before, lost)
        found["links added"] = _link_names(after, np.flatnonzero(self.old_channel == NEW))
        return found


def _match(old: Array, new: Array) -> Array:
    numbers = {guid: number for number, guid in enumerate(old.tolist())}
    return np.array([numbers.get(guid, NEW) for guid in new.tolist()])


def _unmatched(count: int, matches: Array) -> Array:
    return np.setdiff1d(np.arange(count), matches)


def _link_names(fabric: Fabric, channels: Array) -> list[str]:
    one_way = channels[channels < fabric.channels.reverse[channels]]
    return [fabric.describe_channel(channel) for channel in one_way]
