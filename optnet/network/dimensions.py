"""Find the dimensions of a torus, a mesh or a HyperX from its cabling alone.

Each of these is the Cartesian product of its dimensions. Two links of a switch lie in different
dimensions exactly if they are two sides of a square, and that gives a guess which is then checked
against all links.
"""

import math
from enum import Enum, auto
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.sparse import csgraph

from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.network.layouts import Grid


class Shape(Enum):
    """How the switches that differ in only one coordinate are joined."""

    LINE = auto()
    RING = auto()
    COMPLETE = auto()


class Dimension(NamedTuple):
    """One dimension of a grid: how it is cabled, its size, and each switch's place along it."""

    shape: Shape
    radix: int
    places: Array  # [switch] -> its coordinate


def dimensions_of(fabric: Fabric) -> list[Dimension] | None:
    """Return the dimensions of a torus, mesh or HyperX, or None for any other fabric.

    A grid that comes from a spec has those of the spec, even if links have failed. Otherwise they
    are found from the cabling.
    """
    if isinstance(grid := fabric.layout, Grid):
        shape = Shape.RING if grid.wraps else Shape.LINE
        places = grid.coordinates().T
        return [Dimension(shape, *pair) for pair in zip(grid.radices, places, strict=True)]
    peers = [{peer for _, peer in ends} for ends in fabric.neighbours]
    found = {}
    for first_steps in _first_steps_by_dimension(peers):
        dimension = _dimension_along(fabric, peers, first_steps)
        if dimension is None:
            return None
        found[min(first_steps)] = dimension
    if not found or not _is_product(fabric, list(found.values())):
        return None
    return _with_rings_of_four(found)


def grid_of(fabric: Fabric) -> Grid | None:
    """Return the fabric's layout as a torus or mesh, or None if it is neither.

    A fabric that comes from no such spec must show the grid in its cabling, with the switches
    numbered in the grid's order and equally many hosts on each.
    """
    if isinstance(fabric.layout, Grid):
        return fabric.layout
    dimensions = dimensions_of(fabric)
    if dimensions is None or np.ptp(np.diff(fabric.first_host)):
        return None
    # Up to three switches that are all joined are a line or a ring too.
    if any(shape is Shape.COMPLETE and radix > 3 for shape, radix, _ in dimensions):
        return None
    wraps = all(dimension.shape is not Shape.LINE for dimension in dimensions)
    grid = Grid(tuple(dimension.radix for dimension in dimensions), wraps)
    places = np.stack([dimension.places for dimension in dimensions], axis=1)
    return grid if np.array_equal(places, grid.coordinates()) else None


def _with_rings_of_four(by_first_step: dict[int, Dimension]) -> list[Dimension]:
    """Return the dimensions in order, with pairs of size two merged where they are a ring of four.

    A ring of four is cabled like two dimensions of two, and only the switches' order tells them
    apart: in such a ring, switch 0 has neighbours one stride and three strides on. The keys of
    `by_first_step` are switch 0's lowest neighbour in each dimension.
    """
    dimensions = []
    left = dict(by_first_step)
    while left:
        stride = min(left)
        dimension = left.pop(stride)
        if dimension.radix == 2 and 3 * stride in left and left[3 * stride].radix == 2:
            places = np.array([[0, 3], [1, 2]])[dimension.places, left.pop(3 * stride).places]
            dimension = Dimension(Shape.RING, 4, places)
        dimensions.append(dimension)
    return dimensions


def _first_steps_by_dimension(peers: list[set[int]]) -> list[list[int]]:
    """Return the neighbours of switch 0, in one group for each dimension that they lie in."""
    steps = sorted(peers[0])
    if not steps:
        return []
    same_dimension = np.zeros((len(steps), len(steps)), bool)
    for (i, a), (j, b) in combinations(enumerate(steps), 2):
        same_dimension[i, j] = b in peers[a] or len(peers[a] & peers[b]) != 2
    count, labels = csgraph.connected_components(same_dimension, directed=False)
    return [np.array(steps)[labels == label].tolist() for label in range(count)]


def _dimension_along(
    fabric: Fabric, peers: list[set[int]], first_steps: list[int]
) -> Dimension | None:
    """Return the dimension in which switch 0 has the neighbours `first_steps`, or None.

    Its axis holds the switches to which every shortest path from switch 0 starts with one of those.
    Any other switch has the coordinate of the nearest one on the axis. The result is None if the
    axis is no line, ring or complete graph.
    """
    from_origin = csgraph.dijkstra(fabric.adjacency, unweighted=True, indices=0)
    is_on_axis = np.isfinite(from_origin)
    if others := sorted(peers[0].difference(first_steps)):
        from_others = csgraph.dijkstra(
            fabric.adjacency, unweighted=True, indices=others, min_only=True
        )
        is_on_axis &= from_others > from_origin
    axis = set(np.flatnonzero(is_on_axis).tolist())
    ordered = _axis_in_order({switch: peers[switch] & axis for switch in sorted(axis)})
    if ordered is None:
        return None
    shape, switches = ordered
    *_, nearest = csgraph.dijkstra(
        fabric.adjacency, unweighted=True, indices=switches, min_only=True, return_predecessors=True
    )
    if (nearest < 0).any():
        return None
    place_on_axis = np.zeros(fabric.switch_count, int)
    place_on_axis[switches] = range(len(switches))
    return Dimension(shape, len(switches), place_on_axis[nearest])


def _axis_in_order(axis: dict[int, set[int]]) -> tuple[Shape, list[int]] | None:
    """Return the shape of an axis and its switches from end to end, or None if it has no shape.

    `axis` gives each switch's neighbours on the axis.
    """
    if all(len(peers) == len(axis) - 1 for peers in axis.values()):
        return Shape.COMPLETE, list(axis)
    if any(len(peers) > 2 for peers in axis.values()):
        return None
    ends = [switch for switch, peers in axis.items() if len(peers) == 1]
    switches = [min(ends or axis)]
    while len(switches) < len(axis):
        onward = axis[switches[-1]].difference(switches[-2:])
        if not onward:
            return None
        switches.append(min(onward))
    return (Shape.LINE if ends else Shape.RING), switches


def _is_product(fabric: Fabric, dimensions: list[Dimension]) -> bool:
    """Whether the fabric has every link that these dimensions call for, and no other."""
    count = fabric.switch_count
    places = np.stack([dimension.places for dimension in dimensions], axis=1)
    if math.prod(dimension.radix for dimension in dimensions) != count:
        return False
    source, target = fabric.adjacency.nonzero()
    apart = abs(places[source] - places[target])
    if len(np.unique(places, axis=0)) < count or (np.count_nonzero(apart, axis=1) != 1).any():
        return False
    for (shape, radix, _), distances in zip(dimensions, apart.T, strict=True):
        allowed, links = {
            Shape.LINE: ([1], radix - 1),
            Shape.RING: ([1, radix - 1], radix),
            Shape.COMPLETE: (list(range(radix)), math.comb(radix, 2)),
        }[shape]
        along = distances[distances > 0]
        if not np.isin(along, allowed).all() or len(along) != 2 * links * count // radix:
            return False
    return True
