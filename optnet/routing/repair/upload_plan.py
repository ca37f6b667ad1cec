"""The one plan for changing the tables that are loaded into those that are wanted.

The plug-in carries it out, with a sweep for each step, and `route --from` stores it.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from optnet.routing.paths import on_paths, subnet_table
from optnet.routing.repair.subnet import completed_on_one_lane, is_whole
from optnet.routing.repair.transitions import is_safe_change, steps_towards, with_tree_of
from optnet.routing.subnet.routing import SubnetRouting
from optnet.routing.trees import arrivals

AT_RISK = "old and new routes may close a loop while they are uploaded"
HELD = "better tables need other SLs, which optnet does not load unasked: send OpenSM a SIGHUP"


class UploadPlan(NamedTuple):
    """The routings to upload one after another. Within a step, entries may land in any order."""

    now: SubnetRouting  # the first step
    later: Iterator[SubnetRouting] | None = None  # the further steps, all of which are safe
    goal: SubnetRouting | None = None  # the routing that is wanted, unless that is `now`
    warning: str = ""  # AT_RISK if the first step is not safe, or HELD if the goal has to wait

    def steps(self) -> Iterator[SubnetRouting]:
        """Yield all steps. This uses up `later`."""
        yield self.now
        yield from self.later or ()


def plan_upload(loaded: SubnetRouting, goal: SubnetRouting, may_wait: bool = False) -> UploadPlan:
    """Plan the change from `loaded` to `goal`, in steps that cannot deadlock if there are such.

    `loaded` has gaps after a fault. The first step mends those at once, safely or not. There are
    no safe steps from or to tables that rely on several lanes. Such a goal is loaded at once,
    unless it `may_wait` because nobody asked for it, and `loaded` still routes every pair.
    """
    paths = max(len(loaded.host_rows), len(goal.host_rows))
    loaded, goal = with_paths(loaded, paths), with_paths(goal, paths)
    if not has_safe_steps(loaded, goal):
        return _plan_on_several_lanes(loaded, goal, may_wait)
    goal = with_tree_of(loaded, goal)
    if is_safe_change(loaded, goal):
        return UploadPlan(goal)
    if is_whole(loaded):
        return UploadPlan(loaded, steps_towards(loaded, goal), goal)
    moves_intact_routes = arrivals(loaded.fabric, loaded.ports) & (loaded.ports != goal.ports)
    if not moves_intact_routes.any():
        return UploadPlan(goal, warning=AT_RISK)
    mended = completed_on_one_lane(loaded)
    warning = "" if is_safe_change(loaded, mended) else AT_RISK
    return UploadPlan(mended, steps_towards(mended, goal), goal, warning)


def has_safe_steps(loaded: SubnetRouting, goal: SubnetRouting) -> bool:
    """Whether a change can be split into safe steps. Both routings must be safe on one lane."""
    return goal.is_safe_on_any_lanes and loaded.is_safe_on_any_lanes


def _plan_on_several_lanes(
    loaded: SubnetRouting, goal: SubnetRouting, may_wait: bool
) -> UploadPlan:
    """Plan a change that has no safe steps: it is made at once, or else held back."""
    same_levels = np.array_equal(loaded.lane_rule.pair_levels(), goal.lane_rule.pair_levels())
    if same_levels and np.array_equal(loaded.ports, goal.ports):
        adds_multicast_links = (goal.tree & ~loaded.tree).any()
        return UploadPlan(goal, warning=AT_RISK if adds_multicast_links else "")
    if may_wait and is_whole(loaded):
        return UploadPlan(loaded, None, goal, HELD)
    return UploadPlan(goal, warning=AT_RISK)


def with_paths(subnet: SubnetRouting, paths: int) -> SubnetRouting:
    """Return a subnet's routing with so many paths to each host, by repeating those that it has."""
    if len(subnet.host_rows) == paths:
        return subnet
    fabric, ports = subnet.fabric, subnet.ports
    to_switches = ports[fabric.host_count : len(fabric.end_switch)]
    to_hosts = on_paths(ports[subnet.host_rows], paths)
    return replace(subnet, ports=subnet_table(to_hosts, to_switches))
