"""Spread a routing by table over more lanes than it needs. A route keeps to the blocks of the
lanes that it had, so no cycle comes of it."""

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric
from optnet.routing.tables import LaneRule, first_of_block
from optnet.routing.trees import senders_by_entry
from optnet.simulator.state import ANY_LANE


def spread_over(
    fabric: Fabric, ports: Array, rule: LaneRule, outer_lanes: int | None, lanes: int
) -> LaneRule:
    """Return a lane rule that uses `lanes` lanes. Each lane of `rule` becomes a block, and the
    destinations are shared out over the lanes of each block."""
    own = rule.lane_count
    turns = -(-lanes // (outer_lanes or own))
    turn = _turns_of_destinations(fabric, ports, turns)

    def in_block(lane: Array, own: Array | int, turn: Array) -> Array:
        """Return the lane at place `turn` in the block that stands for `lane`, which is one of
        `own` lanes. ANY_LANE stays as it is."""
        first, end = (first_of_block(lane.astype(int) + step, own, lanes) for step in (0, 1))
        return np.where(lane == ANY_LANE, ANY_LANE, first + turn % np.maximum(1, end - first))

    if rule.hop_lanes.any():
        if rule.turn_lanes.any():
            raise InputError("lanes by both pair and hop cannot be spread. Leave out the lanes.")
        is_internal = fabric.is_internal[fabric.channels.at[np.arange(fabric.switch_count), ports]]
        owns = np.where(is_internal, own, outer_lanes or own)
        return rule._replace(hop_lanes=in_block(rule.hop_lanes, owns, turn[:, None]))
    by_level = np.column_stack(
        [rule.turn_lanes.reshape(len(rule.turn_lanes), -1), rule.entry_lanes]
    )
    by_turn = in_block(by_level[:, None], own, np.arange(turns)[:, None])
    # Sorted and without repeats, the levels of an end-to-end rule are its lanes.
    rows, level = np.unique(by_turn.reshape(-1, by_level.shape[1]), axis=0, return_inverse=True)
    return rule._replace(
        target_class=rule.target_class * turns + turn,
        levels=level.reshape(-1, turns)[rule.levels].reshape(len(rule.levels), -1),
        turn_lanes=rows[:, :-1].reshape(-1, *rule.turn_lanes.shape[1:]),
        entry_lanes=rows[:, -1],
    )


def _turns_of_destinations(fabric: Fabric, ports: Array, turns: int) -> Array:
    """Give each destination one of `turns` places in a block of lanes: the one that is least used
    on the links of its routes.

    A plain rotation would follow that of the tables, and leave each link with one lane.
    """
    used = np.zeros((len(fabric.channels.source) + 1, turns))
    switches = range(fabric.switch_count)
    chosen = np.empty(len(ports), np.int32)
    for host, senders in enumerate(senders_by_entry(fabric, ports)):
        links = fabric.channels.at[switches, ports[host]]
        chosen[host] = np.lexsort((used[-1], senders @ used[links]))[0]
        used[links, chosen[host]] += senders
        used[-1, chosen[host]] += 1  # the last row counts the hosts, to break ties
    return chosen
