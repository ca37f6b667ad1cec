"""Where ranks can go, and which ranks talk, as the compiled search reads them."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from optnet.helpers.compiling.kernels import Array
from optnet.traffic.model import Matrix

MOST_NEAR = 32


class Partners(NamedTuple):
    """The ranks that each rank talks to, with the traffic in both directions as their weight.

    Those of rank r are at first[r]:first[r + 1].
    """

    first: Array
    rank: Array
    weight: Array


class Sites(NamedTuple):
    """The places where ranks can go, and the distances between them.

    A slot takes one rank. A site is a run of slots that are all alike: a switch, or a host.
    """

    first_slot: Array  # [site]
    of_slot: Array
    near: Array  # [site] -> others to try a rank on
    near_count: Array
    distance: Array  # [site, site], there and back; if it is empty, all are 1 apart
    stays_near: bool  # whether ranks only ever move to sites near their own


def partners_of(matrix: Matrix, ranks: int) -> Partners:
    """List the ranks that each rank sends to or receives from."""
    apart = matrix.source != matrix.destination
    ends = matrix.source[apart], matrix.destination[apart]
    one_way = csr_array((matrix.weight[apart], ends), shape=(ranks, ranks))
    both = csr_array(one_way + one_way.T)
    return Partners(both.indptr.astype(np.int64), both.indices.astype(np.int32), both.data)


def switch_sites(lengths: Array, host_switches: Array, hosts: Array, per_host: int) -> Sites:
    """Make a site of each switch that has some of `hosts`, which are in order.

    Routes to a switch's first host stand for those to the others.
    """
    switches, firsts, counts = np.unique(host_switches, return_index=True, return_counts=True)
    lengths = lengths[np.ix_(hosts[firsts], switches)]
    return sites_at(counts * per_host, lengths + lengths.T)


def sites_at(slots: Array, distance: Array) -> Sites:
    """Make sites with so many `slots` each, at these distances, and find each one's nearest."""
    distance = distance.astype(np.uint8 if distance.max() < 256 else np.uint16)
    near = np.zeros((len(slots), MOST_NEAR), np.int32)
    near_count = np.ones_like(slots)
    for site, row in enumerate(distance if len(slots) > 1 else ()):
        nearest = np.flatnonzero(row == row[row > 0].min())
        nearest = np.roll(nearest, -np.searchsorted(nearest, site))[:MOST_NEAR]
        near[site, : len(nearest)] = nearest
        near_count[site] = len(nearest)
    return sites_of(slots, near, near_count, distance, stays_near=False)


def host_sites(host_switches: Array, per_host: int) -> Sites:
    """Make a site of each host, for moves that stay among the hosts of one switch."""
    _, firsts, counts = np.unique(host_switches, return_index=True, return_counts=True)
    near = firsts.repeat(counts)[:, None] + np.arange(counts.max())
    slots = np.full(len(host_switches), per_host)
    no_distances = np.empty((0, 0), np.uint8)
    return sites_of(slots, near, counts.repeat(counts), no_distances, stays_near=True)


def sites_of(
    slots: Array, near: Array, near_count: Array, distance: Array, stays_near: bool
) -> Sites:
    """Assemble `Sites` with so many `slots` each, in the types that compiled code expects."""
    indices = np.append(0, slots.cumsum()), np.arange(len(slots)).repeat(slots), near, near_count
    return Sites._make([*(one.astype(np.int32) for one in indices), distance, stays_near])


def hop_bound(partners: Partners, sites: Sites, shortest: Array) -> float:
    """A lower bound on the hop-bytes of any placement.

    No rank does better than with its heaviest partners on the nearest slots of the best site.
    `shortest` is [site, site], in hops. This is the bound of Gilmore and Lawler, without their
    assignment of ranks to sites.
    """
    degrees = np.diff(partners.first)
    nearest = np.full(degrees.max() + 1, np.iinfo(np.int16).max)
    for row in shortest:
        within = np.bincount(row, np.diff(sites.first_slot)).cumsum()
        nearest = np.minimum(nearest, np.searchsorted(within, np.arange(len(nearest)), "right"))
    owner = np.arange(len(degrees)).repeat(degrees)
    heaviest_first = partners.weight[np.lexsort((-partners.weight, owner))]
    return float(heaviest_first @ nearest[1 + np.arange(len(owner)) - partners.first[owner]]) / 2
