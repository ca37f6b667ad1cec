"""Carry a design over a failure: repair the broken routes, and leave the others as they are."""

import numpy as np

from optnet.compiling.kernels import Array, kernel
from optnet.network.fabric import Channels, Fabric
from optnet.routing.by_table import TableRouting
from optnet.routing.first_fit import UNPLACED, first_fit
from optnet.routing.paths import homes_of_rows
from optnet.routing.tables import MAX_LANES, LaneRule, delivering, lane_rule, layered
from optnet.routing.trees import ARRIVES, order_tree, senders_by_entry


def rerouted(old: TableRouting, fabric: Fabric) -> TableRouting:
    """The routing for `fabric`, which lacks some of its links.

    Repaired routes keep their lanes if that is safe, and otherwise take further ones. Those of
    several paths always keep them.
    """
    ports, broken = repair_routes(fabric, old.path_ports)
    if not (kept := TableRouting(fabric, ports, old.lane_rule, old.outer_lanes)).cycle:
        return kept
    if old.paths > 1:  # a pair's paths share its lane, so no further lane helps
        return kept
    moved = broken[0][:, fabric.host_switch]
    return TableRouting(fabric, ports[0], relayered(fabric, ports[0], old.lane_rule, moved))


def repaired_on(old: TableRouting, remains: Fabric, switches: Array) -> TableRouting:
    """On those switches of `remains`, which lacks some links. It keeps its lanes, safe or not."""
    rule, hosts = old.lane_rule, switches[remains.host_switch]
    fabric, entries = remains if switches.all() else remains.part(switches), np.ix_(hosts, switches)
    rule = rule._replace(
        source_class=rule.source_class[hosts],
        target_class=rule.target_class[hosts],
        port_kind=rule.port_kind[switches],
        hop_lanes=rule.hop_lanes[entries] if rule.hop_lanes.size else rule.hop_lanes,
    )
    ports = old.path_ports[:, hosts][..., switches]
    taken = fabric.channels.at[np.arange(fabric.switch_count), ports]
    is_used = (senders_by_entry(fabric, ports) > 0) & (taken >= 0)
    uses = np.bincount(taken[is_used], minlength=len(fabric.channels.source))
    ports, _ = repair_routes(fabric, ports, uses)
    return TableRouting(fabric, ports, rule, old.outer_lanes)


def relayered(fabric: Fabric, ports: Array, rule: LaneRule, moved: Array) -> LaneRule:
    """Find lanes for the pairs of ends in the mask `moved`, in both directions."""
    ends, levels, moved = np.arange(len(ports)), rule.pair_levels(), moved | moved.T
    if rule.hop_lanes.any():  # lanes by destination suit only the routes that they were made for
        return _layered(fabric, first_fit(fabric, ports, ends))
    if rule.is_end_to_end and np.array_equal(levels, levels.T):
        preferred = np.where(moved, UNPLACED, levels).astype(np.uint8)
        return _layered(fabric, first_fit(fabric, ports, ends, preferred))
    extra = first_fit(fabric, ports, ends, only=moved)
    return _with_extra_lanes(rule, levels, moved, extra)


def _layered(fabric: Fabric, layers: Array) -> LaneRule:
    return layered(fabric, np.arange(len(layers)), np.minimum(layers, MAX_LANES - 1))


def _with_extra_lanes(rule: LaneRule, levels: Array, moved: Array, extra: Array) -> LaneRule:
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


def repair_routes(fabric: Fabric, ports: Array, uses: Array | None = None) -> tuple[Array, Array]:
    """A complete table, and a mask of the routes in it that `ports` did not get to their ends.

    A switch that is cut off takes the shortest way to an intact route, by its old port if it can.
    So routes that were minimal stay minimal. Of equal ways it takes the channel with the fewest
    entries, counted up from `uses`.
    """
    ports = delivering(fabric, ports)
    homes = np.resize(homes_of_rows(fabric, ports.shape[-2]), ports.shape[:-1]).ravel()
    uses = np.zeros(len(fabric.channels.source), np.int64) if uses is None else uses.copy()
    broken = _repair(fabric.channels, homes, ports.reshape(len(homes), -1), uses)
    return ports, broken.reshape(ports.shape)


@kernel
def _repair(channels: Channels, homes: Array, table: Array, uses: Array) -> Array:
    count = table.shape[1]
    broken = np.zeros(table.shape, np.bool_)
    fate = np.empty(count, np.int32)
    order = np.empty(count, np.int32)
    hops = np.empty(count, np.int64)
    for host, home in enumerate(homes):
        ports = table[host]
        done = order_tree(channels, ports, home, ports[home], fate, order)
        hops.fill(count)
        hops[home] = 0
        for switch in order[1:done]:
            hops[switch] = hops[channels.target[channels.at[switch, ports[switch]]]] + 1
        for distance in range(count):
            for switch in range(count if done < count else 0):
                best = -1
                if fate[switch] == ARRIVES:
                    continue
                for channel in range(channels.first[switch], channels.first[switch + 1]):
                    if hops[channels.target[channel]] == distance:
                        if channels.port[channel] == ports[switch]:
                            best = channel
                            break
                        if best < 0 or uses[channel] < uses[best]:
                            best = channel
                if best >= 0:
                    ports[switch], hops[switch] = channels.port[best], distance + 1
                    fate[switch], broken[host, switch] = ARRIVES, True
                    uses[best] += 1
                    done += 1
    return broken
