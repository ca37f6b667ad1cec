"""Recursive bisection, the method of Scotch and of MPI libraries' reordering, as a baseline."""

import numpy as np
from scipy.sparse import csgraph, csr_array

from optnet.helpers.compiling.kernels import Array
from optnet.traffic.model import Matrix

SMOOTHINGS = 30  # towards the Fiedler vector


def bisected(matrix: Matrix, hosts: Array, host_switches: Array) -> Array:
    """Give each rank one of `hosts`, by halving the ranks and the hosts again and again.

    Hosts that are neighbours in that list should be near each other. It is cut between switches
    where it can be.
    """
    graph = csr_array((matrix.weight, (matrix.source, matrix.destination)), (len(hosts),) * 2)
    placed = np.empty_like(hosts)
    parts = [(graph + graph.T, np.arange(len(hosts)), hosts)]
    while parts:
        graph, ranks, offered = parts.pop()
        borders = np.flatnonzero(np.diff(host_switches[offered])) + 1
        if not len(borders):
            borders = np.flatnonzero(np.diff(offered)) + 1
        if not len(borders):
            placed[ranks] = offered
            continue
        cut = [borders[np.abs(borders - len(offered) / 2).argmin()]]
        halves = zip(np.split(_spectral_order(graph), cut), np.split(offered, cut), strict=True)
        parts += [(graph[half][:, half], ranks[half], its) for half, its in halves]
    return placed


def _spectral_order(graph: csr_array) -> Array:
    """Order the ranks along the graph's longest extent, so that a cut in it crosses little
    traffic."""
    order = csgraph.reverse_cuthill_mckee(graph, symmetric_mode=True)
    place = np.argsort(order).astype(float)
    degree = graph.sum(axis=1).clip(1e-300)
    for _ in range(SMOOTHINGS):
        place = (place + graph @ place / degree) / 2
    return np.argsort(place, kind="stable")
