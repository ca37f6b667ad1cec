"""Recursive bisection, the method of Scotch and of MPI libraries' reordering, as a baseline."""

import numpy as np
from scipy.sparse import csgraph, csr_array

from optnet.helpers.compiling.kernels import Array
from optnet.traffic.matrix import Matrix

SMOOTHINGS = 30  # towards the Fiedler vector


def bisected(matrix: Matrix, hosts: Array, homes: Array) -> Array:
    """[rank] -> one of `hosts`, whose neighbours in that order are near each other."""
    graph = csr_array((matrix.weight, (matrix.source, matrix.destination)), (len(hosts),) * 2)
    placed, parts = np.empty_like(hosts), [(graph + graph.T, np.arange(len(hosts)), hosts)]
    while parts:
        graph, ranks, offered = parts.pop()
        borders = np.flatnonzero(np.diff(homes[offered])) + 1
        borders = borders if len(borders) else np.flatnonzero(np.diff(offered)) + 1
        if not len(borders):
            placed[ranks] = offered
            continue
        cut = [borders[np.abs(borders - len(offered) / 2).argmin()]]
        halves = zip(np.split(_along_its_length(graph), cut), np.split(offered, cut), strict=True)
        parts += [(graph[half][:, half], ranks[half], its) for half, its in halves]
    return placed


def _along_its_length(graph: csr_array) -> Array:
    order = csgraph.reverse_cuthill_mckee(graph, symmetric_mode=True)
    place, degree = np.argsort(order).astype(float), graph.sum(axis=1).clip(1e-300)
    for _ in range(SMOOTHINGS):
        place = (place + graph @ place / degree) / 2
    return np.argsort(place, kind="stable")
