"""The named synthetic patterns. They are defined on ranks, and then laid on hosts."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.network.dimensions import grid_of
from optnet.network.fabric import Fabric
from optnet.network.groups import as_dragonfly
from optnet.network.layouts import Grid, TwinTorus
from optnet.network.spec_grammar import Family, Spec
from optnet.traffic.model import Pattern, pattern_of_rows


class Destinations(NamedTuple):
    """The ranks that each rank may send to. Many ranks can share one row of them."""

    row: Array  # [rank] -> its row
    rows: Array  # [row, entry] -> a rank
    weights: Array | None = None  # [row, entry] -> how often it is drawn, if not all are equal


@dataclass(frozen=True, kw_only=True)
class PatternKind(Family):
    """A named pattern: the options of its spec, and the function that gives its destinations.

    One that has the option `seed` counts as random, and a campaign draws it anew for each seed.
    """

    destinations: Callable[[Spec, Fabric, int], Destinations]  # for that many ranks
    option_after_plus: str = ""  # the option that the short form NAME+N sets
    follows_cables: bool = False  # whether it must be made again when only the links change


def pattern_on_hosts(kind: PatternKind, spec: Spec, fabric: Fabric, hosts: Array) -> Pattern:
    """Build a named pattern in which rank n runs on the nth of `hosts`. Other hosts are silent."""
    row, rows, weights = kind.destinations(spec, fabric, len(hosts))
    rate = np.zeros(fabric.host_count)
    rate[hosts] = 1
    host_row = np.zeros(fabric.host_count, int)
    host_row[hosts] = row
    skips_self = spec.choice("self", ("yes", "no")) == "no"
    if skips_self and len(hosts) < 2:
        raise InputError("a single host can only send to itself. Leave out self=no.")
    return pattern_of_rows(rate, host_row, hosts[rows], weights)._replace(skips_self=skips_self)


def to_partners(partners: Array) -> Destinations:
    """Return the destinations of a pattern in which rank n sends only to the nth of `partners`."""
    return Destinations(np.arange(len(partners)), partners[:, None])


def rank_grid(fabric: Fabric, count: int) -> tuple[Grid, int] | None:
    """Return the fabric's own grid and the number of ranks at each point of it.

    Return None if the fabric is no torus or mesh, or if `count` ranks do not fill its hosts.
    """
    grid = fabric.layout.grid if isinstance(fabric.layout, TwinTorus) else grid_of(fabric)
    if grid and count == fabric.host_count:
        return grid, count // math.prod(grid.radices)
    return None


def ranks_further_on(grid: Grid, per_point: int, step: Array | int) -> Array:
    """Return for each rank its counterpart `step` further on, in a grid that wraps round.

    Each point of the grid holds `per_point` ranks in a row.
    """
    points = grid.switch_at(grid.coordinates() + step).repeat(per_point)
    return points * per_point + np.arange(len(points)) % per_point


def _grid_or_ring(fabric: Fabric, count: int) -> tuple[Grid, int]:
    """Return the fabric's own grid with the ranks at each point, or else one ring of all ranks."""
    return rank_grid(fabric, count) or (Grid((count,), wraps=True), 1)


def _generator(spec: Spec) -> np.random.Generator:
    """Return a random generator that is seeded by the spec's option `seed`."""
    return np.random.default_rng(spec.integer("seed", 1, least=0))


def _uniform(spec: Spec, fabric: Fabric, count: int) -> Destinations:
    """Let each of `count` ranks send to all ranks equally."""
    return Destinations(np.zeros(count, int), np.arange(count)[None, :])


def _tornado(spec: Spec, fabric: Fabric, count: int) -> Destinations:
    """Let each rank send to the one that is just short of half way round, in every dimension."""
    grid, per_point = _grid_or_ring(fabric, count)
    return to_partners(ranks_further_on(grid, per_point, (np.array(grid.radices) + 1) // 2 - 1))


def _neighbour(spec: Spec, fabric: Fabric, count: int) -> Destinations:
    """Let each rank send to the one that is a step further on in every dimension."""
    grid, per_point = _grid_or_ring(fabric, count)
    return to_partners(ranks_further_on(grid, per_point, 1))


def _transpose(spec: Spec, fabric: Fabric, count: int) -> Destinations:
    """Lay the ranks out in a square, and let the one at (x, y) send to the one at (y, x)."""
    side = math.isqrt(count)
    if side * side != count:
        raise InputError(f"it needs a square number of hosts, not {count}. Use another pattern.")
    ranks = np.arange(count)
    return to_partners(ranks % side * side + ranks // side)


def _bit_reversal(spec: Spec, fabric: Fabric, count: int) -> Destinations:
    """Let each rank send to the one whose number has the same bits in reverse order."""
    if count & (count - 1):
        raise InputError(f"it needs a power of two of hosts, not {count}. Use another pattern.")
    return to_partners(np.arange(count).reshape((2,) * (count.bit_length() - 1)).T.ravel())


def _permutation(spec: Spec, fabric: Fabric, count: int) -> Destinations:
    """Let each rank send to one partner, by a random permutation."""
    return to_partners(_generator(spec).permutation(count))


def _hotspot(spec: Spec, fabric: Fabric, count: int) -> Destinations:
    """Let each rank send `percent` of its traffic to a few random ranks, and the rest uniformly."""
    share = spec.integer("percent", 10) / 100
    hot = spec.integer("hosts", math.ceil(count / 32))
    if share > 1 or hot > count:
        raise InputError(f"percent can be at most 100, and hosts at most {count}. {spec.remedy}")
    weights = np.full(count, (1 - share) / count)
    weights[_generator(spec).choice(count, hot, replace=False)] += share / hot
    return _uniform(spec, fabric, count)._replace(weights=weights[None, :])


def _incast(spec: Spec, fabric: Fabric, count: int) -> Destinations:
    """Let `percent` of the ranks send only to a few random hot ranks, and the rest uniformly.

    The hot ranks are never among those that send only to them.
    """
    percent = spec.integer("percent", 25)
    hot = spec.integer("hosts", 1)
    if percent > 100 or hot >= count:
        raise InputError(
            f"percent can be at most 100, and hosts at most {count - 1}. {spec.remedy}"
        )
    hot_ranks, others = np.split(_generator(spec).permutation(count), [hot])
    # Row 0 is uniform, and row 1 has weights only for the hot ranks.
    row = np.zeros(count, int)
    row[others[: max(1, round(count * percent / 100))]] = 1
    weights = np.ones((2, count))
    weights[1] = np.isin(np.arange(count), hot_ranks)
    return Destinations(row, np.tile(np.arange(count), (2, 1)), weights)


def _adversarial(spec: Spec, fabric: Fabric, count: int) -> Destinations:
    """Let each rank send to all ranks of the dragonfly group that is `shift` groups further on."""
    shift = spec.integer("shift")
    groups = as_dragonfly(fabric).switch_groups[fabric.host_switch[fabric.computes]]
    sizes = np.bincount(groups)
    if count != len(groups) or np.ptp(sizes):
        raise InputError("it needs a rank on every host, and as many in each group. Use a matrix.")
    rows = np.argsort(groups, kind="stable").reshape(len(sizes), -1)
    return Destinations((groups + shift % len(sizes)) % len(sizes), rows)


_HOT_OPTIONS = ("percent", "hosts", "seed")
UNIFORM = PatternKind("uniform:self=no", ("self",), destinations=_uniform)
TORNADO = PatternKind("tornado", destinations=_tornado)
TRANSPOSE = PatternKind("transpose", destinations=_transpose)
BIT_REVERSAL = PatternKind("bit-reversal", destinations=_bit_reversal)
NEIGHBOUR = PatternKind("neighbour", destinations=_neighbour)
PERMUTATION = PatternKind("permutation:seed=1", ("seed",), destinations=_permutation)
HOTSPOT = PatternKind("hotspot:percent=10,hosts=4,seed=1", _HOT_OPTIONS, destinations=_hotspot)
INCAST = PatternKind("incast:percent=25,hosts=1,seed=1", _HOT_OPTIONS, destinations=_incast)
ADVERSARIAL = PatternKind(
    "adv+1", ("shift",), destinations=_adversarial, option_after_plus="shift", follows_cables=True
)
