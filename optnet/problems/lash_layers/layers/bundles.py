"""Hosts of one switch that share their routes and layers, which keeps a QoS policy small.

A policy grows with the square of the groups of hosts that are treated alike.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from optnet.helpers.arrays import occurrence
from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.routing.layering import Layering
from optnet.routing.tables import delivering

MOST_BUNDLES = 320  # their policy has about half a megabyte


class Bundles:
    """The first host of each bundle stands for it, in a `fabric` that has no others."""

    def __init__(self, whole: Fabric, demand: Array, per_switch: int | None = None) -> None:
        self._whole, self.fabric, self.demand = whole, whole, demand
        if per_switch is None:
            return
        place = occurrence(whole.host_switch)
        self._firsts = firsts = np.flatnonzero(place < per_switch)
        first_of = whole.first_host[whole.host_switch] + place % per_switch
        self._bundle_of = np.searchsorted(firsts, first_of)
        self.fabric = replace(
            whole,
            host_names=tuple(whole.host_names[host] for host in firsts),
            host_switch=whole.host_switch[firsts],
            host_port=whole.host_port[firsts],
            computes=np.ones(len(firsts), bool),
            host_addresses=whole.host_addresses[firsts],
        )
        self.demand = np.zeros((len(firsts), whole.switch_count), demand.dtype)
        np.add.at(self.demand, self._bundle_of, demand)

    def of_firsts(self, layering: Layering) -> Layering:
        if self.fabric is self._whole:
            return layering
        return _picked(self.fabric, layering, self._firsts)

    def for_all(self, layering: Layering) -> Layering:
        if self.fabric is self._whole:
            return layering
        return _picked(self._whole, layering, self._bundle_of)


def _picked(fabric: Fabric, layering: Layering, hosts: Array) -> Layering:
    ports, layers = layering
    layers = None if layers is None else layers[np.ix_(hosts, hosts)]
    return Layering(delivering(fabric, ports[hosts]), layers)


def coarse_to_fine(fabric: Fabric, demand: Array) -> Iterator[Bundles]:
    """The ways to bundle that are worth a try. Bundles of equal size balance best."""
    counts = np.diff(fabric.first_host)[fabric.edge_switches]
    per_switch, usual = max(1, MOST_BUNDLES // len(counts)), int(np.median(counts))
    while 2 * per_switch <= usual:
        even = [n for n in range(per_switch // 2 + 1, per_switch + 1) if usual % n == 0]
        yield Bundles(fabric, demand, max(even, default=per_switch))
        per_switch *= 2
