"""What passes between the plug-in and the engine. `plugin/optnet.h` has the other side."""

import re
import struct
from dataclasses import replace
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from scipy.sparse import csgraph, csr_array

from optnet.compiling.kernels import Array
from optnet.infiniband.addresses import end_addresses, list_lids, rows_of
from optnet.infiniband.records import read_records
from optnet.network.assembly import assemble
from optnet.network.fabric import Fabric
from optnet.routing.subnet import SubnetRouting
from optnet.routing.tables import NO_ROUTE, SERVICE_LEVELS

MARK = b"optnet 1"
NO_LEVEL = 255
LENGTH = struct.Struct("=Q")
HEADER = struct.Struct("=8s7I1004s")
SWITCH = np.dtype(
    [("guid", "u8"), ("parent", "u4"), ("port_up", "u2"), ("port_down", "u2"), ("kind", "u1", 256)]
)


class Sweep(NamedTuple):
    fabric: Fabric
    manager: int  # the end on which OpenSM runs


def read_request(socket: IO[bytes]) -> str | None:
    """The fabric, as `ibnetdiscover` would print it. None once OpenSM has ended."""
    length = socket.read(LENGTH.size)
    return socket.read(*LENGTH.unpack(length)).decode() if length else None


def parse_request(path: Path, text: str) -> Sweep:
    fabric = assemble(str(path), read_records(path, text))
    manager = int(re.findall(r"\d+", text.partition("\n")[0])[-1])
    return Sweep(fabric, int(np.argmax(end_addresses(fabric)["lid"] == manager)))


def refusal(reason: str) -> bytes:
    return HEADER.pack(MARK, *[0] * 7, reason.encode())


def answer(subnet: SubnetRouting, multicast_level: int, message: str) -> bytes:
    """`multicast_level` is the SL that OpenSM gives the groups."""
    sets_lanes = subnet.lane_count > 1
    subnet = _with_multicast_on(subnet, multicast_level)
    fabric, rule, lids = subnet.fabric, subnet.lane_rule, list_lids(subnet.fabric)
    owner = np.zeros(lids.lid[-1] + 1, int)
    owner[lids.lid] = lids.owner
    ports = np.full((fabric.switch_count, len(owner)), NO_ROUTE, np.uint8)
    ports[:, lids.lid] = subnet.ports[rows_of(fabric, lids, len(subnet.ports))].T
    (sources, source_class), (targets, target_class) = (
        np.unique(classes[owner], return_inverse=True)
        for classes in (rule.source_class, rule.target_class)
    )
    kinds = int(rule.port_kind.max()) + 1
    # Where a host may take any lane, it takes the one that its level starts on.
    entry_lanes = np.where(rule.entry_lanes < 0, rule.turn_lanes[:, 0, 0], rule.entry_lanes)
    arrays = (
        _switches(subnet),
        source_class.astype(np.uint32),
        target_class.astype(np.uint32),
        ports,
        rule.levels[np.ix_(sources, targets)],
        rule.turn_lanes[:, :kinds, :kinds],
        entry_lanes.astype(np.uint8),
    )
    manager_level = NO_LEVEL if subnet.manager_level is None else subnet.manager_level
    sizes = *ports.shape, len(sources), len(targets), kinds
    header = HEADER.pack(MARK, *sizes, sets_lanes, manager_level, message.encode())
    return b"".join([header, *(array.tobytes() for array in arrays)])


def _with_multicast_on(subnet: SubnetRouting, level: int) -> SubnetRouting:
    """All 16 levels get lanes, and multicast's changes names with `level`."""
    rule, (own,) = subnet.lane_rule, subnet.multicast_levels
    swap = np.arange(SERVICE_LEVELS)
    swap[[own, level]] = level, own
    like = swap % len(rule.turn_lanes)
    rule = rule._replace(
        levels=swap[rule.levels],
        turn_lanes=rule.turn_lanes[like],
        entry_lanes=rule.entry_lanes[like],
    )
    manager = subnet.manager_level
    return replace(
        subnet,
        lane_rule=rule,
        multicast_levels=(level,),
        manager_level=None if manager is None else int(swap[manager]),
    )


def _switches(subnet: SubnetRouting) -> Array:
    fabric, channels = subnet.fabric, subnet.fabric.channels
    links = np.flatnonzero(subnet.tree)
    ends = channels.source[links], channels.target[links]
    graph = csr_array((np.ones(len(links)), ends), shape=(fabric.switch_count,) * 2)
    up = links[csgraph.breadth_first_order(graph, 0)[1][ends[0]] == ends[1]]
    switches = np.zeros(fabric.switch_count, SWITCH)
    switches["guid"] = fabric.switch_addresses["node_guid"]
    switches["parent"][channels.source[up]] = channels.target[up]
    switches["port_up"][channels.source[up]] = channels.port[up]
    switches["port_down"][channels.source[up]] = channels.port[channels.reverse[up]]
    kinds = subnet.lane_rule.port_kind
    switches["kind"][:, : kinds.shape[1]] = kinds
    return switches
