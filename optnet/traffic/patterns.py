"""The named synthetic patterns. They are defined on ranks; `hosts` places the ranks."""

import math

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.network.dimensions import grid_of
from optnet.network.fabric import Fabric
from optnet.network.groups import as_dragonfly
from optnet.network.layouts import Grid, TwinTorus
from optnet.network.spec_grammar import Family, Spec
from optnet.traffic.model import Pattern, pattern_of_rows

PATTERNS = {
    "uniform": Family("uniform:self=no", ("self",)),
    "tornado": Family("tornado"),
    "transpose": Family("transpose"),
    "bit-reversal": Family("bit-reversal"),
    "neighbour": Family("neighbour"),
    "permutation": Family("permutation:seed=1", ("seed",)),
    "hotspot": Family("hotspot:percent=10,hosts=4,seed=1", ("percent", "hosts", "seed")),
    "incast": Family("incast:percent=25,hosts=1,seed=1", ("percent", "hosts", "seed")),
    "adv": Family("adv+1", ("shift",)),
}


def named_pattern(spec: Spec, fabric: Fabric, hosts: Array) -> Pattern:
    count, weights = len(hosts), None
    rng = np.random.default_rng(spec.integer("seed", 1, least=0))
    row = np.zeros(count, int)
    rows = np.arange(count)[None, :]
    if spec.family == "hotspot":
        weights = _hotspot_weights(spec, count, rng)[None, :]
    elif spec.family == "incast":
        row, weights = _incast(spec, count, rng)
        rows = rows.repeat(2, axis=0)
    elif spec.family == "adv":
        row, rows = _next_groups(fabric, count, spec.integer("shift"))
    elif spec.family != "uniform":
        row = np.arange(count)
        rows = _partners(spec.family, fabric, count, rng)[:, None]
    rate, host_row = np.zeros(fabric.host_count), np.zeros(fabric.host_count, int)
    rate[hosts], host_row[hosts] = 1, row
    skips_self = spec.choice("self", ("yes", "no")) == "no"
    if skips_self and count < 2:
        raise InputError("a single host can only send to itself. Leave out self=no.")
    return pattern_of_rows(rate, host_row, hosts[rows], weights)._replace(skips_self=skips_self)


def rank_grid(fabric: Fabric, count: int) -> tuple[Grid, int] | None:
    """The fabric's own grid and the ranks at each point of it, if the ranks fill one."""
    grid = fabric.layout.grid if isinstance(fabric.layout, TwinTorus) else grid_of(fabric)
    if grid and count == fabric.host_count:
        return grid, count // math.prod(grid.radices)
    return None


def _partners(name: str, fabric: Fabric, count: int, rng: np.random.Generator) -> Array:
    ranks = np.arange(count)
    if name == "permutation":
        return rng.permutation(count)
    if name == "transpose":
        side = math.isqrt(count)
        if side * side != count:
            raise InputError(
                f"it needs a square number of hosts, not {count}. Use another pattern."
            )
        return ranks % side * side + ranks // side
    if name == "bit-reversal":
        if count & (count - 1):
            raise InputError(f"it needs a power of two of hosts, not {count}. Use another pattern.")
        return ranks.reshape((2,) * (count.bit_length() - 1)).T.ravel()
    grid, per_point = rank_grid(fabric, count) or (Grid((count,), wraps=True), 1)
    step = 1 if name == "neighbour" else (np.array(grid.radices) + 1) // 2 - 1
    return (
        grid.switch_at(grid.coordinates() + step).repeat(per_point) * per_point + ranks % per_point
    )


def _hotspot_weights(spec: Spec, count: int, rng: np.random.Generator) -> Array:
    share = spec.integer("percent", 10) / 100
    hot = spec.integer("hosts", math.ceil(count / 32))
    if share > 1 or hot > count:
        raise InputError(f"percent can be at most 100, and hosts at most {count}. {spec.remedy}")
    weights = np.full(count, (1 - share) / count)
    weights[rng.choice(count, hot, replace=False)] += share / hot
    return weights


def _incast(spec: Spec, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Row 1 is that of the ranks that send only to the hot ones, which are not among them."""
    percent, hot = spec.integer("percent", 25), spec.integer("hosts", 1)
    if percent > 100 or hot >= count:
        raise InputError(
            f"percent can be at most 100, and hosts at most {count - 1}. {spec.remedy}"
        )
    hot_ranks, others = np.split(rng.permutation(count), [hot])
    row, weights = np.zeros(count, int), np.ones((2, count))
    row[others[: max(1, round(count * percent / 100))]] = 1
    weights[1] = np.isin(np.arange(count), hot_ranks)
    return row, weights


def _next_groups(fabric: Fabric, count: int, shift: int) -> tuple[Array, Array]:
    groups = as_dragonfly(fabric).switch_groups[fabric.host_switch[fabric.computes]]
    sizes = np.bincount(groups)
    if count != len(groups) or np.ptp(sizes):
        raise InputError("it needs a rank on every host, and as many in each group. Use a matrix.")
    rows = np.argsort(groups, kind="stable").reshape(len(sizes), -1)
    return (groups + shift % len(sizes)) % len(sizes), rows
