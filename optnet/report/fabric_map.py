"""A fabric drawn with its links coloured by load."""

from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import eigh
from scipy.spatial.distance import cdist

from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.network.layouts import Dragonfly, Grid
from optnet.report.plot_files import WIDTH, drawing, short_names
from optnet.routing.levels import switch_levels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_NAMED = 40
MOST_VECTOR_LINKS = 3000
RELAXATIONS = 60
LETTERS_ACROSS = 62
TREE_LINKS = 0.75  # the least share of links between levels, in a fabric that is drawn by level


def draw_fabric(
    fabric: Fabric, loads: Array, unit: str, path: Path, ringed: ArrayLike = ()
) -> None:
    """Draw the switches, and the links coloured by the `loads` of their channels.

    A link takes the load of its busier direction. The hottest lie on top, and one of them is
    marked. The switches in `ringed` get a ring.
    """
    from matplotlib.collections import LineCollection  # slow to import

    channels = fabric.channels
    places = switch_places(fabric)
    links = np.flatnonzero(np.arange(len(loads)) < channels.reverse)
    heat = np.maximum(loads, loads[channels.reverse])
    links = links[np.argsort(heat[links], kind="stable")]
    scale = np.clip(14 / np.sqrt(len(links)), 0.35, 2.2)
    lines = LineCollection(
        link_curves(fabric, places, links),
        array=heat[links],
        cmap="plasma_r",
        clim=(0, heat.max()),
        linewidths=scale * (0.5 + 1.3 * (heat[links] / (heat.max() or 1)) ** 2),
        rasterized=len(links) > MOST_VECTOR_LINKS,
    )
    with drawing(path, (WIDTH, 5.6)) as figure:
        axes = figure.subplots()
        axes.add_collection(lines)
        hottest = link_curves(fabric, places, np.array([loads.argmax()]))
        mark = LineCollection(hottest, colors="#00b050", linewidths=7, alpha=0.6, gid="hottest")
        axes.add_collection(mark)
        axes.plot(*places.T, "o", ms=3 * scale, mew=0, c="0.15", zorder=3)
        rings = places[np.unique(ringed).astype(int)]
        axes.plot(*rings.T, "o", ms=6 * scale, mew=0.6 * scale, mfc="none", c="C0", zorder=3)
        if len(places) <= MOST_NAMED:
            _name_switches(axes, fabric, places)
        axes.axis("off")
        figure.colorbar(
            lines, location="bottom", shrink=0.7, aspect=35, pad=0.02, label=fill(unit, 50)
        )


def switch_labels(fabric: Fabric) -> list[str]:
    """The switches' names as a drawing shows them: shortened, or their numbers where there are too
    many to name."""
    if fabric.switch_count <= MOST_NAMED:
        return short_names(fabric.switch_names)
    return list(map(str, range(fabric.switch_count)))


def _name_switches(axes: "Axes", fabric: Fabric, places: Array) -> None:
    """Write each switch's name beside it. Names stand upright where a row is too crowded for
    them."""
    names = switch_labels(fabric)
    for name, place in zip(names, places, strict=True):
        row = (places[:, 1] == place[1]).sum()
        is_crowded = row * (max(map(len, names)) + 1) > LETTERS_ACROSS
        is_below = place[1] == places[:, 1].min()
        label = axes.annotate(
            name,
            place,
            (0, -6 if is_below else 6),
            textcoords="offset points",
            ha="center",
            va="top" if is_below else "bottom",
            rotation=90 if is_crowded else 0,
            fontsize=9,
        )
        label.set_bbox({"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.5})


def link_curves(fabric: Fabric, places: Array, channels: Array) -> list[Array]:
    """The points of a line for each of `channels`, between switches at `places`.

    Lines are bowed, or broken at the edge of a torus, so that a long link does not hide the short
    ones that it would pass.
    """
    start, end = places[fabric.channels.source[channels]], places[fabric.channels.target[channels]]
    along = np.linspace(0, 1, 9)[:, None, None]
    bow = 0.3 * along * (1 - along) * (end - start)[:, ::-1] * [1, -1]
    if _is_flat_grid(fabric):
        # A link round a torus leaves by one edge, and comes back by the other.
        way = np.sign(end - start) / 2 * (np.abs(end - start).max(axis=1, keepdims=True) > 1)
        gap = np.where(way.any(axis=1, keepdims=True), np.nan, start)
        return list(np.stack([start, start - way, gap, end + way, end], axis=1))
    return list((start + along * (end - start) + bow).swapaxes(0, 1))


def _is_flat_grid(fabric: Fabric) -> bool:
    """Whether the fabric is a mesh or torus of two dimensions, and is still cabled as one."""
    if not isinstance(grid := fabric.layout, Grid) or len(grid.radices) != 2:
        return False
    apart = np.ptp(grid.coordinates()[fabric.links[:, ::2]], axis=1)
    return bool((np.minimum(apart, grid.radices - apart).sum(axis=1) == 1).all())


def switch_places(fabric: Fabric) -> Array:
    """Where to draw each switch: on its grid, on a circle by group, in rows by level, or else by
    the distances between switches."""
    layout = fabric.layout
    count = fabric.switch_count
    if isinstance(layout, Grid) and _is_flat_grid(fabric):
        return layout.coordinates().astype(float)
    if isinstance(layout, Dragonfly):
        groups = fabric.switch_groups
        turn = np.argsort(np.argsort(groups, kind="stable")) + 1.5 * groups
        angle = 2 * np.pi * turn / (turn.max() + 2.5)
        return np.column_stack([np.sin(angle), np.cos(angle)])
    tier = switch_levels(fabric)
    if (tier[fabric.channels.source] != tier[fabric.channels.target]).mean() >= TREE_LINKS:
        rank = np.empty(count)
        for members in (np.flatnonzero(tier == level) for level in np.unique(tier)):
            rank[members] = (np.arange(len(members)) + 0.5) / len(members)
        return np.column_stack([rank, tier / tier.max()])
    return _places_by_distance(fabric.distances.astype(np.float32))


def _places_by_distance(hops: Array) -> Array:
    """Place switches in the plane so that their distances come near to `hops`.

    This is classical scaling, and then stress majorisation (Gansner, Koren and North, 2004).
    """
    squared = hops**2 - (hops**2).mean(axis=0)
    _, axes = eigh(squared - squared.mean(axis=1, keepdims=True), subset_by_index=(0, 1))
    places = axes * hops.max() / np.ptp(axes) + np.random.default_rng(0).normal(0, 0.1, axes.shape)
    weight = (hops > 0) / np.maximum(hops, 1) ** 2
    weighted_hops = weight * hops
    total_weight = weight.sum(axis=1, keepdims=True)
    push = np.empty(hops.shape)  # The matrices are large, so one array serves every step.
    for _ in range(RELAXATIONS):
        cdist(places, places, out=push)
        push += 1e-9
        np.divide(weighted_hops, push, out=push)
        pull = weight @ places.astype(weight.dtype)
        places = (pull - push @ places + push.sum(axis=1, keepdims=True) * places) / total_weight
    return places
