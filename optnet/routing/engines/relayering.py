"""Find safe lanes for routes that have moved."""

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.routing.engines.first_fit import UNPLACED, first_fit
from optnet.routing.tables import MAX_LANES, LaneRule, lane_rule, layered


def relayered(fabric: Fabric, ports: Array, rule: LaneRule, moved: Array) -> LaneRule:
    """Return a lane rule for `ports` in which the pairs of ends in the mask `moved` have new lanes,
    in both directions. Other pairs keep theirs where the old rule allows that."""
    ends = np.arange(len(ports))
    levels = rule.pair_levels()
    moved = moved | moved.T
    if rule.hop_lanes.any():  # lanes by destination suit only the routes that they were made for
        return _layered(fabric, first_fit(fabric, ports, ends))
    if rule.is_end_to_end and np.array_equal(levels, levels.T):
        preferred = np.where(moved, UNPLACED, levels).astype(np.uint8)
        return _layered(fabric, first_fit(fabric, ports, ends, preferred))
    extra = first_fit(fabric, ports, ends, only=moved)
    return _with_extra_lanes(rule, levels, moved, extra)


def _layered(fabric: Fabric, layers: Array) -> LaneRule:
    """Return the end-to-end lane rule of these layers, with unplaced pairs in the last lane."""
    return layered(fabric, np.arange(len(layers)), np.minimum(layers, MAX_LANES - 1))


def _with_extra_lanes(rule: LaneRule, levels: Array, moved: Array, extra: Array) -> LaneRule:
    """Return the rule with the `moved` pairs on new levels and lanes above all its own, by their
    layers in `extra`."""
    extra = np.minimum(extra, MAX_LANES - 1 - rule.lane_count)
    lanes = rule.lane_count + np.arange(int(extra.max()) + 1)
    turns = np.broadcast_to(lanes[:, None, None], (len(lanes), *rule.turn_lanes.shape[1:]))
    return lane_rule(
        np.arange(len(levels)),
        np.where(moved, len(rule.turn_lanes) + extra, levels),
        rule.port_kind,
        np.concatenate([rule.turn_lanes, turns]),
        np.concatenate([rule.entry_lanes, lanes]),
    )
