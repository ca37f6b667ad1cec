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

MOST_BUNDLES = 320  # Their policy has about half a megabyte.


class Bundles:
    """The hosts of a fabric, in bundles that are routed as one host each.

    The first host of each bundle stands for it, in a `fabric` that has no others.
    """

    def __init__(self, whole: Fabric, per_switch: int | None = None) -> None:
        """Make `per_switch` bundles on each switch. By default, each host is its own bundle."""
        self._whole = whole
        self.fabric = whole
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

    def bundled_demand(self, demand: Array) -> Array:
        """Sum the demand to the hosts of each bundle."""
        if self.fabric is self._whole:
            return demand
        summed = np.zeros((len(self._firsts), self._whole.switch_count), demand.dtype)
        np.add.at(summed, self._bundle_of, demand)
        return summed

    def bundled(self, layering: Layering) -> Layering:
        """Cut a layering of all hosts down to the first host of each bundle."""
        if self.fabric is self._whole:
            return layering
        return _routed_like(self.fabric, layering, self._firsts)

    def unbundled(self, layering: Layering) -> Layering:
        """Give every host the routes and layers that its bundle has in `layering`."""
        if self.fabric is self._whole:
            return layering
        return _routed_like(self._whole, layering, self._bundle_of)


def _routed_like(fabric: Fabric, layering: Layering, hosts: Array) -> Layering:
    """Return a layering of `fabric` whose host n is routed as `hosts[n]` is in `layering`."""
    ports, layers = layering
    layers = None if layers is None else layers[np.ix_(hosts, hosts)]
    return Layering(delivering(fabric, ports[hosts]), layers)


def coarse_to_fine(fabric: Fabric) -> Iterator[Bundles]:
    """List the ways to bundle the hosts that are worth a try, those with fewest bundles first.

    Bundles of equal size balance best. A fabric with few hosts on a switch has none to try.
    """
    counts = np.diff(fabric.first_host)[fabric.edge_switches]
    per_switch = max(1, MOST_BUNDLES // len(counts))
    usual = int(np.median(counts))
    while 2 * per_switch <= usual:
        even = [n for n in range(per_switch // 2 + 1, per_switch + 1) if usual % n == 0]
        yield Bundles(fabric, max(even, default=per_switch))
        per_switch *= 2
