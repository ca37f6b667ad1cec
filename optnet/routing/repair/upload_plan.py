"""The one plan for changing the tables that are loaded into those that are wanted.

The plug-in carries it out, with a sweep for each step, and `route --from` stores it.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.routing.paths import on_paths, subnet_table
from optnet.routing.repair.multicast_tree import with_tree_kept
from optnet.routing.repair.subnet import (
    completed_on_one_lane,
    completions_around,
    filled_from,
    is_whole,
    moves_working_routes,
    spans,
    working_entries,
)
from optnet.routing.repair.transitions import is_safe_change, steps_towards
from optnet.routing.subnet.routing import SubnetRouting
from optnet.routing.tables import NO_ROUTE
from optnet.routing.trees import arrivals

AT_RISK = "old and new routes may close a loop while they are uploaded"
HELD = "better tables need other SLs, which optnet does not load unasked: send OpenSM a SIGHUP"


class UploadPlan(NamedTuple):
    """The routings to upload one after another. Within a step, entries may land in any order."""

    now: SubnetRouting  # the first step
    later: Iterator[SubnetRouting] | None = None  # the further steps, all of which are safe
    goal: SubnetRouting | None = None  # the routing that is wanted, unless that is `now`
    warning: str = ""  # AT_RISK if the first step is not safe, or HELD if the goal has to wait
    cleared: SubnetRouting | None = None  # goes up just before `now`; see `_cleared`
    is_at_once: bool = False  # whether the tables need their lanes, so that there are no safe steps

    def steps(self) -> Iterator[SubnetRouting]:
        """Yield all steps. This uses up `later`."""
        if self.cleared:
            yield self.cleared
        yield self.now
        yield from self.later or ()

    def advanced(self) -> "UploadPlan":
        """Return the plan from its next sweep on. This takes that sweep's steps out of `later`.

        A step that is not whole shares a sweep with the one that follows it.
        """
        assert self.later is not None
        step, cleared = next(self.later), None
        if not is_whole(step):
            step, cleared = next(self.later), step
        if step is self.goal:
            return UploadPlan(step, cleared=cleared)
        return UploadPlan(step, self.later, self.goal, cleared=cleared)


def plan_upload(
    loaded: SubnetRouting,
    goal: SubnetRouting,
    may_wait: bool = False,
    inactive: Array | None = None,
) -> UploadPlan:
    """Plan the change from `loaded` to `goal`, in steps that cannot deadlock if there are such.

    `loaded` has gaps after a fault, and the first step mends those at once. That is safe unless it
    has to move routes that work. No other step lets a pair lose its route, so the first moves none
    onto the channels of the mask `inactive`, which carry packets only after it.

    Routes that rely on several lanes cannot be moved in safe steps. Such a goal is loaded at once,
    unless it `may_wait` because nobody asked for it, and `loaded` still routes every pair.
    """
    paths = max(len(loaded.host_rows), len(goal.host_rows))
    loaded, goal = with_paths(loaded, paths), with_paths(goal, paths)
    if _only_fills_gaps(loaded, goal):
        return UploadPlan(goal)
    if not _has_safe_steps(loaded, goal):
        return _plan_on_several_lanes(loaded, goal, may_wait)
    if _keeps_pairs_routed(loaded, goal, inactive) and is_safe_change(loaded, goal):
        return UploadPlan(goal)
    if is_whole(loaded) and loaded.is_safe_on_any_lanes:
        return UploadPlan(loaded, _steps(loaded, goal), goal)
    if not moves_working_routes(loaded, goal) and not spans(loaded):
        return _mending(loaded, goal)
    mended = _mended_towards(loaded, goal)
    plan = _mending(loaded, mended)
    if _is_same(mended, goal):
        return plan._replace(now=goal)
    return plan._replace(later=_steps(mended, goal), goal=goal)


def _steps(old: SubnetRouting, goal: SubnetRouting) -> Iterator[SubnetRouting]:
    """Yield safe steps between two whole routings. A step with gaps only clears entries.

    In a tree only the switches' own traffic turns from down to up, and that is what keeps old and
    new tables from being mixed. So the routes between hosts move in a step of their own, and need
    no detours. The entries that no such route takes change before and after it.
    """
    if is_safe_change(old, goal):
        yield goal
        return
    for before, after in _around_working_routes(old, goal):
        if is_safe_change(before, after):
            stages = pairwise([old, before, after, goal])
            distinct = [one for one, following in stages if not _is_same(one, following)]
            for here, step in pairwise([*distinct, goal]):
                if not is_safe_change(here, step):
                    yield _cleared(here, step)
                yield step
            return
    yield from steps_towards(old, goal)


def _around_working_routes(
    old: SubnetRouting, goal: SubnetRouting
) -> Iterator[tuple[SubnetRouting, SubnetRouting]]:
    """Yield two ways to move the routes between hosts, each as the routings before and after.

    Before, those routes are the old ones, and after, they are the goal's. The two routings share
    all other entries and the multicast tree: first the goal's, and then the old ones.
    """
    was_working, will_work = working_entries(old), working_entries(goal)
    for rest in (goal, old):
        before = np.where(was_working, old.ports, np.where(will_work, goal.ports, rest.ports))
        after = np.where(will_work, goal.ports, before)
        yield replace(rest, ports=before), replace(rest, ports=after)


def _is_same(one: SubnetRouting, other: SubnetRouting) -> bool:
    return np.array_equal(one.ports, other.ports) and np.array_equal(one.tree, other.tree)


def _only_fills_gaps(loaded: SubnetRouting, goal: SubnetRouting) -> bool:
    """Whether the goal keeps all entries, SLs and multicast links, and so holds any mixture."""
    keeps_entries = ((loaded.ports == goal.ports) | (loaded.ports == NO_ROUTE)).all()
    keeps_tree = not (loaded.tree & ~goal.tree).any()
    if not (keeps_entries and keeps_tree):
        return False
    return _has_same_lanes(loaded, goal) or not working_entries(loaded).any()


def _has_same_lanes(loaded: SubnetRouting, goal: SubnetRouting) -> bool:
    """Whether each pair of hosts keeps its SL, and each SL its lanes."""
    if loaded.lane_count == goal.lane_count == 1:
        return True
    old, new = (subnet.between_hosts().lane_rule for subnet in (loaded, goal))
    levels = min(len(old.turn_lanes), len(new.turn_lanes))
    return (
        loaded.multicast_levels == goal.multicast_levels
        and np.array_equal(old.turn_lanes[:levels], new.turn_lanes[:levels])
        and np.array_equal(old.pair_levels(), new.pair_levels())
    )


def _has_safe_steps(loaded: SubnetRouting, goal: SubnetRouting) -> bool:
    """Whether a change can be split into safe steps, for which one lane must do for both routings.

    Of `loaded` only the routes between hosts must be safe, since the first step mends the rest.
    """
    if not goal.is_safe_on_any_lanes:
        return False
    return loaded.is_safe_on_any_lanes or not loaded.between_hosts().on_one_lane().cycle


def _keeps_pairs_routed(loaded: SubnetRouting, goal: SubnetRouting, inactive: Array | None) -> bool:
    """Whether each route to a host that arrives does so under every mixture with the goal."""
    fabric = loaded.fabric
    old, new = (subnet.ports[subnet.host_rows] for subnet in (loaded, goal))
    arrives = arrivals(fabric, old)
    path, host, switch = np.nonzero(arrives & (old != new))
    hops = fabric.channels.at[switch, new[path, host, switch]]
    if inactive is not None and inactive[hops].any():
        return False
    return bool(arrives[path, host, fabric.channels.target[hops]].all())


def _mended_towards(loaded: SubnetRouting, goal: SubnetRouting) -> SubnetRouting:
    """Mend `loaded` with the goal's entries, and keep its working routes where that is safe."""
    tree = loaded.tree if spans(loaded) else goal.tree
    if not moves_working_routes(loaded, goal):
        mended = replace(goal, tree=tree, managers=())
    else:
        mended = replace(goal, ports=filled_from(loaded, goal).ports, tree=tree, managers=())
    if mended.is_safe_on_any_lanes:
        return mended
    broken = replace(mended, ports=loaded.ports)
    mended = completed_on_one_lane(broken)
    if moves_working_routes(loaded, mended):
        # To move working routes at once is a greater harm than to change the multicast tree.
        others = completions_around(broken, np.zeros_like(tree))
        mended = next((one for one in others if not moves_working_routes(loaded, one)), mended)
    return with_tree_kept(mended, loaded.tree)


def _mending(loaded: SubnetRouting, mended: SubnetRouting) -> UploadPlan:
    """Plan the step that mends the gaps of `loaded`, with its stale entries cleared if need be."""
    if is_safe_change(loaded, mended):
        return UploadPlan(mended)
    if is_safe_change(cleared := _cleared(loaded, mended), mended):
        return UploadPlan(mended, cleared=cleared)
    return UploadPlan(mended, warning=AT_RISK)


def _cleared(loaded: SubnetRouting, new: SubnetRouting) -> SubnetRouting:
    """Return `loaded` without its stale entries, and without the multicast links that `new` drops.

    An entry is stale if `new` changes it and no working route between hosts takes it. Packets that
    follow it still hold buffers, so beside the new entries it could close a loop.
    """
    is_stale = (loaded.ports != new.ports) & ~working_entries(loaded)
    ports = np.where(is_stale, np.uint8(NO_ROUTE), loaded.ports)
    return replace(loaded, ports=ports, tree=loaded.tree & new.tree)


def _plan_on_several_lanes(
    loaded: SubnetRouting, goal: SubnetRouting, may_wait: bool
) -> UploadPlan:
    """Plan a change that has no safe steps: it is made at once, or else held back.

    It is safe all the same if it moves no working route, and no pair to another SL.
    """
    has_no_routes = not working_entries(loaded).any()
    if has_no_routes or (_has_same_lanes(loaded, goal) and not moves_working_routes(loaded, goal)):
        return UploadPlan(goal, cleared=_cleared(loaded, goal))
    if may_wait and is_whole(loaded):
        return UploadPlan(loaded, None, goal, HELD)
    return UploadPlan(goal, warning=AT_RISK, is_at_once=True)


def with_paths(subnet: SubnetRouting, paths: int) -> SubnetRouting:
    """Return a subnet's routing with so many paths to each host, by repeating those that it has."""
    if len(subnet.host_rows) == paths:
        return subnet
    fabric, ports = subnet.fabric, subnet.ports
    to_switches = ports[fabric.host_count : len(fabric.end_switch)]
    to_hosts = on_paths(ports[subnet.host_rows], paths)
    return replace(subnet, ports=subnet_table(to_hosts, to_switches))
