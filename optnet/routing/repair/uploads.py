"""Plan the change from one routing to another under traffic, in waves.

Within a wave each entry and each SL may be old or new, for any packet at any hop. A wave takes a
change only if all those mixtures together have no forwarding loop and no dependency cycle, so its
uploads may land in any order, with packets in flight. The next wave waits for those packets.
"""

from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array, inlined, kernel, wide
from optnet.helpers.compiling.references import by_reference
from optnet.network.fabric import Channels, Fabric
from optnet.routing.by_table import TableRouting
from optnet.routing.deadlock.acyclic import ABSENT, PRESENT, Layers, empty_layers, make_room
from optnet.routing.engines.first_fit import UNPLACED
from optnet.routing.paths import on_paths
from optnet.routing.repair.previous import PreviousRouting
from optnet.routing.trees import ARRIVES, order_tree

SILENT = UNPLACED  # the level of a pair that does not send
FIRST_PAUSE = 1 / 32  # the share of the blocked changes whose traffic is paused; then it doubles
BEFORE, AFTER = 0, 1  # of a wave


class Wave(NamedTuple):
    entries: Array  # rows of path x hosts + destination, switch: they take their final port
    pairs: Array  # rows of host, host: both directions take their final SL, and may send
    paused: Array  # rows of host, host: both directions stop


class _Mixture(NamedTuple):
    channels: Channels
    homes: Array
    host_ports: Array
    ports: Array  # [BEFORE or AFTER, path x hosts + destination, switch]
    levels: Array  # [BEFORE or AFTER, host, host]
    seen: Array  # [channel] scratch: a mask of lanes
    stack: Array  # scratch
    fate: Array  # [switch] scratch
    order: Array  # [switch] scratch


def plan_uploads(previous: PreviousRouting, final: TableRouting) -> list[Wave]:
    """Both routings must keep a pair on one lane, the same in both directions."""
    fabric = final.fabric
    ports = on_paths(final.path_ports, previous.paths).reshape(-1, fabric.switch_count)
    levels = final.lane_rule.pair_levels()
    mixture = _mixture(fabric, previous.path_ports.reshape(ports.shape), previous.levels)
    same_switch = fabric.host_switch[:, None] == fabric.host_switch  # their SL holds no link
    mixture.levels[:, same_switch] = levels[same_switch]
    lanes = max(design.lane_rule.lane_count for design in (previous.old, final))
    waves = [_pause(mixture, _crossing(mixture, previous.misleading.reshape(ports.shape)))]
    share = FIRST_PAUSE
    while True:
        outdated = mixture.ports[BEFORE] != ports
        entries = _places(outdated)
        stale = np.triu(mixture.levels[BEFORE] != levels)
        if not len(entries) and not stale.any():
            return [wave for wave in waves if any(map(len, wave))]
        silent = mixture.levels[BEFORE] == SILENT
        pairs = _places(stale & ~(silent & _crossing(mixture, outdated)))
        layers = empty_layers(fabric.channels, lanes, 2 * lanes * fabric.channels.turn_count)
        took_pairs, took_entries = _fill_wave(mixture, layers, ports, levels, pairs, entries)
        if took_pairs.any() or took_entries.any():
            mixture.ports[BEFORE] = mixture.ports[AFTER]
            mixture.levels[BEFORE] = mixture.levels[AFTER]
            waves.append(Wave(entries[took_entries], pairs[took_pairs], pairs[:0]))
            continue
        # Paused pairs come back only on their final routes, so this ends once all others are out.
        stopping = _crossing(mixture, _some(entries, share, ports.shape))
        waves.append(
            _pause(mixture, stopping | _some(np.argwhere(stale & ~silent), share, levels.shape))
        )
        share = min(1, 2 * share)


def _mixture(fabric: Fabric, ports: Array, levels: Array) -> _Mixture:
    channels = len(fabric.channels.source)
    switches = fabric.switch_count
    return _Mixture(
        fabric.channels,
        fabric.host_switch,
        fabric.host_port,
        np.stack([ports, ports]),
        np.stack([levels, levels]),
        np.zeros(channels, np.int64),
        np.empty(32 * channels + switches, np.int64),
        np.empty(switches, np.int32),
        np.empty(switches, np.int32),
    )


def _places(mask: Array) -> Array:
    """The layout of `argwhere` depends on its length, and each layout would be compiled anew."""
    return np.ascontiguousarray(np.argwhere(mask))


def _some(places: Array, share: float, shape: tuple[int, ...]) -> Array:
    mask = np.zeros(shape, bool)
    mask[tuple(places[: int(np.ceil(share * len(places)))].T)] = True
    return mask


def _pause(mixture: _Mixture, pairs: Array) -> Wave:
    pairs = (pairs | pairs.T) & (mixture.levels[BEFORE] != SILENT)
    mixture.levels[:, pairs] = SILENT
    stopped = np.argwhere(np.triu(pairs))
    return Wave(stopped[:0], stopped[:0], stopped)


def _crossing(mixture: _Mixture, entries: Array) -> Array:
    """[host, host] -> whether a route between the two, either way, uses one of the entries."""
    meets = _meets(mixture.channels, mixture.ports[BEFORE], entries)
    crosses = meets[:, mixture.homes].reshape(-1, *mixture.levels.shape[1:]).any(axis=0)
    return (crosses | crosses.T) & (mixture.homes[:, None] != mixture.homes)


@kernel
def _meets(channels: Channels, ports: Array, entries: Array) -> Array:
    meets = entries.copy()
    for destination in range(len(ports)):
        for start in range(ports.shape[1] * entries[destination].any()):
            switch = start
            while switch >= 0 and not meets[destination, switch]:
                channel = channels.at[switch, ports[destination, switch]]
                switch = channels.target[channel] if channel >= 0 else -1
            meets[destination, start] = switch >= 0
    return meets


@kernel
def _fill_wave(
    mixture: _Mixture, layers: Layers, ports: Array, levels: Array, pairs: Array, entries: Array
) -> tuple[Array, Array]:
    """Masks of the changes that the wave takes."""
    mixture, layers = by_reference(mixture), by_reference(layers)
    took_pairs, took_entries = np.zeros(len(pairs), np.bool_), np.zeros(len(entries), np.bool_)
    for destination in range(len(mixture.homes)):
        _admit(mixture, layers, destination, destination)
    for index in range(len(pairs)):
        a, b = pairs[index, 0], pairs[index, 1]
        mixture.levels[AFTER, a, b] = mixture.levels[AFTER, b, a] = levels[a, b]
        took_pairs[index] = _admit(mixture, layers, a, b)
        if not took_pairs[index]:
            mixture.levels[AFTER, a, b] = mixture.levels[AFTER, b, a] = mixture.levels[BEFORE, a, b]
    for index in range(len(entries)):
        row, switch = entries[index, 0], entries[index, 1]
        if _leads_on(mixture, row, switch, ports[row, switch]):
            mixture.ports[AFTER, row, switch] = ports[row, switch]
            host = row % len(mixture.homes)
            took_entries[index] = _admit(mixture, layers, host, host)
            if not took_entries[index]:
                mixture.ports[AFTER, row, switch] = mixture.ports[BEFORE, row, switch]
    return took_pairs, took_entries


@inlined
def _leads_on(mixture: _Mixture, row: int, start: int, port: int) -> bool:
    """Whether no mixture leads from the port back to its switch, or loses what arrives today."""
    host = row % len(mixture.homes)
    channels, fate, home = mixture.channels, mixture.fate, mixture.homes[host]
    if start == home:
        return True
    order_tree(
        channels, mixture.ports[BEFORE, row], home, mixture.host_ports[host], fate, mixture.order
    )
    visited, depth = mixture.order, 1
    for switch in range(len(visited)):
        visited[switch] = False
    mixture.stack[0] = channels.target[channels.at[start, port]]
    while depth:
        depth -= 1
        switch = mixture.stack[depth]
        if switch == start or (fate[start] == ARRIVES and fate[switch] != ARRIVES):
            return False
        for version in range(2):
            channel = channels.at[switch, mixture.ports[version, row, switch]]
            if channel >= 0 and not visited[channels.target[channel]]:
                visited[channels.target[channel]] = True
                mixture.stack[depth] = channels.target[channel]
                depth += 1
    return True


@inlined
def _admit(mixture: _Mixture, layers: Layers, first: int, second: int) -> bool:
    """Add the turns of all traffic to one or two hosts, or none if they close a cycle."""
    fits, added = True, 0
    for path_start in range(0, mixture.ports.shape[1], len(mixture.homes)):
        if fits:
            fits, added = _add_turns(mixture, layers, path_start + first, added)
        if fits and second != first:
            fits, added = _add_turns(mixture, layers, path_start + second, added)
    for index in range(0 if fits else added):
        layers.turns[layers.added[index] & 31, layers.added[index] >> 5] = ABSENT
    return fits


@inlined
def _add_turns(mixture: _Mixture, layers: Layers, row: int, added: int) -> tuple[bool, int]:
    channels, depth, host = mixture.channels, 0, row % len(mixture.homes)
    for channel in range(len(mixture.seen)):
        mixture.seen[channel] = 0
    for source in range(len(mixture.homes)):
        for versions in range(4):
            lane = wide(mixture.levels[versions & 1, host, source])
            home = mixture.homes[source]
            if lane != SILENT:
                first = channels.at[home, mixture.ports[versions >> 1, row, home]]
                depth = _visit(mixture, first, lane, depth)
    while depth:
        depth -= 1
        held, lane = mixture.stack[depth] >> 5, mixture.stack[depth] & 31
        switch = channels.target[held]
        for version in range(2):
            wanted = channels.at[switch, mixture.ports[version, row, switch]]
            turn = wide(channels.turn_base[held]) + wanted
            if wanted >= 0 and layers.turns[lane, turn] == ABSENT:
                if not make_room(channels, layers, lane, held, wanted):
                    return False, added
                layers.turns[lane, turn], layers.added[added] = PRESENT, turn << 5 | lane
                added += 1
            depth = _visit(mixture, wanted, lane, depth)
    return True, added


@inlined
def _visit(mixture: _Mixture, channel: int, lane: int, depth: int) -> int:
    if channel < 0 or mixture.seen[channel] >> lane & 1:
        return depth
    mixture.seen[channel] |= 1 << lane
    mixture.stack[depth] = wide(channel) << 5 | lane
    return depth + 1
