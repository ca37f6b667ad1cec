"""Keep a cluster's tables from falling behind `ftree`, with as few changes as will do."""

import math
import time
from collections.abc import Callable, Iterator

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.live.quality import TOLERANCE, Quality
from optnet.routing.by_table import TableRouting
from optnet.routing.engines.ftree import ftree
from optnet.routing.levels import is_cluster
from optnet.routing.paths import on_paths
from optnet.routing.repair.subnet import usual_turns
from optnet.routing.repair.tuning import LEAST_GAIN, is_enough_for, tuned
from optnet.routing.search.routes import search_routes

# On a worn tree, OpenSM's ftree can be ahead of optnet's by about this share.
CLEAR_LEAD = 0.15
NEAR_BOUND = 0.025  # Within this share of a bound, no engine is far enough ahead to change for.
CHEAP_CHANGES = 0.02  # the price of a changed entry in the last try before a search afresh
# A sweep that comes during a tuning has to wait for it, so that is kept within these.
MOST_ENTRIES_TUNED, LONGEST_TUNING = 1_000_000, 2.0  # seconds


def improved(
    in_use: TableRouting,
    quality: Quality,
    effort: float,
    is_thorough: bool,
    must_stop: Callable[[], bool] = lambda: False,
    beside_tree: Callable[[TableRouting], TableRouting] = lambda tables: tables,
) -> TableRouting | None:
    """Return tables that `ftree` beats in no figure: `in_use` itself, if it will do.

    On a worn tree OpenSM's `ftree` can be ahead of optnet's, though not of a short search. So if
    the look `is_thorough`, each figure must be clearly ahead, or about as good as a search makes
    it. `must_stop` is asked between searches, and if it says so the result is None. Each
    candidate is judged as it is `beside_tree`, where it has made room for multicast.
    """
    rival = _ftree_like(in_use)
    of_rival = _with_base_figures(quality, rival)
    # To go over to ftree changes a good part of all entries, which large tables feel most.
    limits = of_rival * (1 + (TOLERANCE if is_enough_for(effort, in_use) else LEAST_GAIN))
    near_bounds = np.array([quality.bounds(paths) for paths in (in_use.paths, 1)[: len(limits)]])
    near_bounds *= 1 + NEAR_BOUND
    limits = np.maximum(limits, near_bounds)
    aims = np.full(len(quality.traffic.patterns), math.inf)
    if is_thorough:
        aims = np.maximum(of_rival[0] * (1 - CLEAR_LEAD), near_bounds[0] / (1 + LEAST_GAIN))
    best, best_shortfall, least_gain = rival, math.inf, LEAST_GAIN
    for tables in map(beside_tree, _from_near_to_far(in_use, rival, quality, effort)):
        figures = _with_base_figures(quality, tables)
        shortfall = (figures[0] / aims - 1).clip(0).sum()
        if (figures <= limits).all() and shortfall < best_shortfall - least_gain:
            best, best_shortfall = tables, shortfall
            # Where tables are only level with optnet's ftree, OpenSM's is likely to be ahead.
            level = np.maximum(of_rival[0] * (1 - LEAST_GAIN), near_bounds[0])
            least_gain = TOLERANCE if (figures[0] > level).any() else LEAST_GAIN
        if best_shortfall <= LEAST_GAIN:
            break
        if must_stop():
            return None
    if is_thorough and best.paths > 1:
        return _with_improved_base(best, quality, aims, effort, must_stop)
    return best


def goes_up_then_down(routing: TableRouting) -> bool:
    """Whether a cluster's routes never turn from down to up. Such routes fit any multicast tree,
    since a cycle would have to keep to the tree's links."""
    return any(not (routing.dependencies.turns & ~up).any() for up in usual_turns(routing.fabric))


def can_match_ftree(routing: TableRouting, quality: Quality) -> bool:
    """Whether a cluster is sure of tables as good as `ftree`'s with the multicast tree that runs:
    these, which fit that tree, or those of `ftree` itself."""
    if not is_cluster(routing.fabric):
        return False
    rival = _ftree_like(routing)
    if goes_up_then_down(rival):
        return True
    ours, its = (_with_base_figures(quality, one) for one in (routing, rival))
    return bool((ours <= its * (1 + TOLERANCE)).all())


def _with_base_figures(quality: Quality, routing: TableRouting) -> Array:
    """The figures over all paths, and with several paths a second row for the base LIDs alone."""
    routings = [routing] if routing.paths == 1 else [routing, routing.on_base_lids()]
    return np.array([quality.figures(one) for one in routings])


def _with_improved_base(
    routing: TableRouting,
    quality: Quality,
    aims: Array,
    effort: float,
    must_stop: Callable[[], bool],
) -> TableRouting | None:
    """Improve the routes to the base LIDs on their own, since much software takes no others.

    A search for several paths lets those fall behind what one path can reach. The change is not
    made if traffic over all paths would then miss its `aims`, and be slower than on one.
    """
    base = TableRouting(routing.fabric, routing.ports, routing.lane_rule)
    found = improved(base, quality, effort, True, must_stop)
    if found is None or found is base:
        return None if found is None else routing
    ports = np.concatenate([found.path_ports, routing.path_ports[1:]])
    joined = TableRouting(routing.fabric, ports, routing.lane_rule)
    over_all_paths, on_base_lids = _with_base_figures(quality, joined)
    allowed = np.maximum(on_base_lids * (1 + LEAST_GAIN), aims)
    return routing if joined.cycle or (over_all_paths > allowed).any() else joined


def _from_near_to_far(
    in_use: TableRouting, rival: TableRouting, quality: Quality, effort: float
) -> Iterator[TableRouting]:
    """Yield the tables in use, two tunings of them, a search afresh, and the rival."""
    yield in_use
    if in_use.path_ports.size <= MOST_ENTRIES_TUNED:
        # Large tables need more work, and otherwise most of their entries would change.
        enough = effort if is_enough_for(effort, in_use) else 2 * effort
        yield tuned(in_use, enough, time.time() + LONGEST_TUNING, quality.traffic)
    if is_enough_for(effort, in_use):
        yield tuned(in_use, effort, math.inf, quality.traffic, CHEAP_CHANGES)
        fabric = in_use.fabric
        fresh = search_routes(fabric, traffic=quality.traffic, paths=in_use.paths, effort=effort)
        if not fresh.cycle:
            yield TableRouting(fabric, fresh.path_ports, in_use.lane_rule)
    yield rival


def _ftree_like(routing: TableRouting) -> TableRouting:
    """The tables of `ftree` for a routing's fabric, on as many paths and the same SLs."""
    ports = on_paths(ftree(routing.fabric).ports, routing.paths)
    return TableRouting(routing.fabric, ports, routing.lane_rule)
