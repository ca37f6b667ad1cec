"""How a fabric has changed, and what is left of its routing afterwards."""

from functools import cached_property

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.routing.by_table import TableRouting
from optnet.routing.tables import NO_ROUTE, LaneRule, uniform_ports

NEW = -1  # in place of the old number of something that was not there before


class FabricChange:
    """Matches the parts of a changed fabric with those that it had before.

    Switches are matched by GUID. Hosts are matched by their switch and port, so that a
    replacement inherits the routes and service levels of the host that it replaces.
    """

    def __init__(self, before: Fabric, after: Fabric) -> None:
        self.before, self.after = before, after

    @cached_property
    def old_switch(self) -> Array:
        """[switch] -> its number in the old fabric, or NEW"""
        return _old_numbers(
            self.before.switch_addresses["node_guid"], self.after.switch_addresses["node_guid"]
        )

    @cached_property
    def old_host(self) -> Array:
        """[host] -> the number of the host that was on the same switch port, or NEW"""
        before, after = self.before, self.after
        host_at = np.full((before.switch_count + 1, 256), NEW)  # a new switch finds the last row
        host_at[before.host_switch, before.host_port] = np.arange(before.host_count)
        return host_at[self.old_switch[after.host_switch], after.host_port]

    @cached_property
    def old_channel(self) -> Array:
        """[channel] -> the old one that left by the same port for the same switch, or NEW"""
        before, after = self.before.channels, self.after.channels
        found = before.at[self.old_switch[after.source], after.port]
        known = (self.old_switch[after.source] != NEW) & (found != NEW)
        known[known] = before.target[found[known]] == self.old_switch[after.target[known]]
        return np.where(known, found, NEW)

    @cached_property
    def added_channels(self) -> Array:
        """The numbers of the new fabric's channels that the old one lacked."""
        return np.flatnonzero(self.old_channel == NEW)

    @property
    def dead_channels(self) -> Array:
        """The old fabric's channels that are gone, those of lost switches among them."""
        return np.setdiff1d(np.arange(len(self.before.channels.source)), self.old_channel)

    @property
    def is_switch_lost(self) -> Array:
        """[old switch] -> whether it is gone"""
        return ~np.isin(np.arange(self.before.switch_count), self.old_switch)

    @property
    def is_only_loss(self) -> bool:
        """Whether no switch, host or link has been added."""
        matches = self.old_switch, self.old_host, self.old_channel
        return not any((old == NEW).any() for old in matches)

    def without_stale_entries(self, ports: Array) -> Array:
        """Clear the entries of new switches, and those whose port now leads somewhere else.

        The last axis of `ports` is the new fabric's switches. It is changed in place.
        """
        if len(self.added_channels):
            channel = self.after.channels.at[np.arange(self.after.switch_count), ports]
            ports[np.append(self.old_channel == NEW, False)[channel]] = NO_ROUTE
        ports[..., self.old_switch == NEW] = NO_ROUTE
        return ports

    def renumbered_ports(self, path_ports: Array) -> Array:
        """The old tables [path, host, switch] in the new numbering, with gaps for what is new."""
        ports = path_ports[:, self._model_host].take(self.old_switch, axis=2)
        ports[:, self._model_host == NEW] = NO_ROUTE
        return self.without_stale_entries(np.ascontiguousarray(ports))

    def renumbered_rule(self, rule: LaneRule, models: Array | None = None) -> LaneRule:
        """The old lane rule in the new numbering.

        Each end gets the service levels of the old end that `models` names for it. By default a
        host keeps its own, and a new host gets those of its switch's first.
        """
        models = self._model_host if models is None else models
        old, new = self.before.channels, self.after.channels
        known = np.flatnonzero(self.old_channel != NEW)
        was = self.old_channel[known]
        kinds = uniform_ports(self.after)
        kinds[new.source[known], new.port[known]] = rule.port_kind[old.source[was], old.port[was]]
        if rule.hop_lanes.size:
            rule = rule._replace(hop_lanes=rule.hop_lanes[np.ix_(models, self.old_switch)])
        return rule._replace(
            source_class=rule.source_class[models],
            target_class=rule.target_class[models],
            port_kind=kinds,
        )

    def with_old_lanes(self, old: TableRouting, ports: Array) -> TableRouting:
        """A routing of the new fabric by these tables, on the lanes that `old` gave each pair."""
        return TableRouting(self.after, ports, self.renumbered_rule(old.lane_rule), old.outer_lanes)

    @cached_property
    def _model_host(self) -> Array:
        """[host] -> the old host whose routes it inherits: itself, its switch's first, or NEW"""
        first = self.before.first_host
        first_of_switch = np.append(np.where(np.diff(first) > 0, first[:-1], NEW), NEW)
        neighbour = first_of_switch[self.old_switch[self.after.host_switch]]
        return np.where(self.old_host == NEW, neighbour, self.old_host)


def _old_numbers(old_guids: Array, new_guids: Array) -> Array:
    """The place of each new GUID among the old ones, or NEW."""
    numbers = {guid: number for number, guid in enumerate(old_guids.tolist())}
    return np.array([numbers.get(guid, NEW) for guid in new_guids.tolist()])
