"""From the tables that are loaded to those that are wanted, over as many sweeps as is safe."""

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


class Change(NamedTuple):
    now: SubnetRouting  # for this sweep
    later: Iterator[SubnetRouting] | None = None  # for those that follow
    goal: SubnetRouting | None = None  # the last of them
    warning: str = ""


def staged(loaded: SubnetRouting, goal: SubnetRouting, is_own: bool) -> Change:
    """`loaded` has gaps after a fault. Those are mended at once, safely or not."""
    paths = max(len(one.host_rows) for one in (loaded, goal))
    loaded, goal = _on_paths(loaded, paths), _on_paths(goal, paths)
    if not (goal.is_safe_on_any_lanes and loaded.is_safe_on_any_lanes):
        before, after = (one.lane_rule.pair_levels() for one in (loaded, goal))
        if np.array_equal(loaded.ports, goal.ports) and np.array_equal(before, after):
            return Change(goal)
        is_held = is_own and is_whole(loaded)
        return Change(loaded, None, goal, HELD) if is_held else Change(goal, warning=AT_RISK)
    goal = with_tree_of(loaded, goal)
    if is_safe_change(loaded, goal):
        return Change(goal)
    if is_whole(loaded):
        return Change(loaded, steps_towards(loaded, goal), goal)
    moves_others = (arrivals(loaded.fabric, loaded.ports) & (loaded.ports != goal.ports)).any()
    if not moves_others:
        return Change(goal, warning=AT_RISK)
    mended = completed_on_one_lane(loaded)
    warning = "" if is_safe_change(loaded, mended) else AT_RISK
    return Change(mended, steps_towards(mended, goal), goal, warning)


def _on_paths(subnet: SubnetRouting, paths: int) -> SubnetRouting:
    if len(subnet.host_rows) == paths:
        return subnet
    fabric, ports = subnet.fabric, subnet.ports
    to_switches = ports[fabric.host_count : len(fabric.end_switch)]
    return replace(
        subnet, ports=subnet_table(on_paths(ports[subnet.host_rows], paths), to_switches)
    )
