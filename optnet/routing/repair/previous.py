"""A routing that is in use, seen from a fabric that has changed since it was made."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.routing.by_table import TableRouting
from optnet.routing.engines.first_fit import UNPLACED
from optnet.routing.paths import on_paths
from optnet.routing.repair.change import NEW, FabricChange
from optnet.routing.search.task import TablesInUse
from optnet.routing.tables import NO_ROUTE


@dataclass(frozen=True, eq=False)
class PreviousRouting:
    """What the switches and hosts hold of an old routing, for comparing a new one with it.

    All arrays are numbered as `fabric` is. Unlike in a repair, a host that has been replaced counts
    as a new one.
    """

    old: TableRouting
    fabric: Fabric
    paths: int = 1  # of `loaded_ports`
    is_dump: bool = False  # whether `old` was read from a file of tables, and not from a run

    @cached_property
    def _change(self) -> FabricChange:
        return FabricChange(self.old.fabric, self.fabric)

    @property
    def old_switch(self) -> Array:
        """[switch] -> its number in the old fabric, or NEW"""
        return self._change.old_switch

    @property
    def old_channel(self) -> Array:
        """[channel] -> its number in the old fabric, or NEW"""
        return self._change.old_channel

    @cached_property
    def old_host(self) -> Array:
        """[host] -> its old number, or NEW if it has been added, replaced or moved"""
        on_same_port = self._change.old_host
        old_guids = self.old.fabric.host_addresses["port_guid"][on_same_port]
        return np.where(old_guids == self.fabric.host_addresses["port_guid"], on_same_port, NEW)

    @cached_property
    def loaded_ports(self) -> Array:
        """[path, host, switch] -> the port that the switch holds, whatever has become of it"""
        ports = on_paths(self.old.path_ports, self.paths)[:, self.old_host][..., self.old_switch]
        ports[:, self.old_host == NEW] = ports[..., self.old_switch == NEW] = NO_ROUTE
        return ports

    @cached_property
    def misleading(self) -> Array:
        """A mask of the entries whose port now leads to another switch."""
        channel = self.fabric.channels.at[np.arange(self.fabric.switch_count), self.loaded_ports]
        return np.append(self.old_channel == NEW, False)[channel]

    @cached_property
    def levels(self) -> Array:
        """[host, host] -> the old service level, or UNPLACED for the pairs of a new host"""
        levels = self.old.lane_rule.pair_levels()[np.ix_(self.old_host, self.old_host)]
        levels[self.old_host == NEW] = levels[:, self.old_host == NEW] = UNPLACED
        return levels

    def tables_in_use(self) -> TablesInUse:
        """Return the old tables and levels as a search of routes takes them, to stay close to."""
        on_old_paths = replace(self, paths=self.old.paths)
        ports = np.where(on_old_paths.misleading, NO_ROUTE, on_old_paths.loaded_ports)
        ports = ports.astype(np.uint8, order="C")
        return TablesInUse(ports, self.levels, self.old.stretch() == 1)

    def differences(self) -> dict[str, list[str]]:
        """The names of what has gone and come, under headings such as `links lost`."""
        before, after = self.old.fabric, self.fabric
        found = {}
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


def _unmatched(count: int, matches: Array) -> Array:
    """The numbers below `count` that are not among `matches`."""
    return np.setdiff1d(np.arange(count), matches)


def _link_names(fabric: Fabric, channels: Array) -> list[str]:
    """The names of the links of these channels, each once."""
    one_way = channels[channels < fabric.channels.reverse[channels]]
    return [fabric.describe_channel(channel) for channel in one_way]
