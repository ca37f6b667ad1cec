"""What passes between the plug-in and the engine. `plugin/optnet.h` has the other side."""

import math
import os
import socket
import struct
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse import csgraph, csr_array

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.live.running import RunningTables
from optnet.network.assembly import assemble
from optnet.network.fabric import Fabric
from optnet.network.formats.ibnetdiscover import read_records
from optnet.opensm.addresses import end_addresses, list_lids, rows_of
from optnet.routing.subnet.routing import SubnetRouting
from optnet.routing.tables import NO_ROUTE, SERVICE_LEVELS

MARK = b"optnet 2"
NO_LEVEL = 255
MULTICAST_LEVEL = 0  # the SL that OpenSM gives the groups
LENGTH = struct.Struct("=Q")
REQUEST = struct.Struct("=Qd4I4096s")
HEADER = struct.Struct("=8s8IQ992s")
SWITCH = np.dtype(
    [("guid", "u8"), ("parent", "u4"), ("port_up", "u2"), ("port_down", "u2"), ("kind", "u1", 256)]
)


class Sweep(NamedTuple):
    """What OpenSM tells the engine when it asks for routes."""

    fabric: Fabric
    manager: int  # the end on which OpenSM runs
    deadline: float = math.inf  # on the monotonic clock
    running: RunningTables | None = None  # None stands for switches that hold nothing
    is_own: bool = False  # whether optnet asked for this sweep
    has_perfmgr: bool = False
    cabling: int = 0  # a hash, to give back
    root_guid_file: str = ""


class SweepRequest(NamedTuple):
    """The three messages in which the library asks for routes, as they were received."""

    header: bytes
    text: bytes  # the fabric, as `ibnetdiscover` would print it
    running: bytes  # for each switch, the flags of 256 ports and then its table

    def sweep(self, path: Path) -> Sweep:
        """Decode the request. `path` names the fabric, in messages too."""
        if len(self.header) != REQUEST.size:
            raise InputError("the library is of another release. Run optnet plugin again.")
        cabling, deadline, lid, lids, is_own, has_perfmgr, roots = REQUEST.unpack(self.header)
        fabric = assemble(str(path), read_records(path, self.text.decode()))
        by_switch = np.frombuffer(self.running, np.uint8).reshape(fabric.switch_count, 256 + lids)
        return Sweep(
            fabric,
            manager=int(np.argmax(end_addresses(fabric)["lid"] == lid)),
            deadline=deadline,
            running=RunningTables(by_switch[:, :256], by_switch[:, 256:]),
            is_own=bool(is_own),
            has_perfmgr=bool(has_perfmgr),
            cabling=cabling,
            root_guid_file=os.fsdecode(roots.partition(b"\0")[0]),
        )


def send(connection: socket.socket, message: bytes = b"") -> None:
    """Send one message. An empty one says that the engine is ready, or asks for a sweep."""
    connection.sendall(LENGTH.pack(len(message)) + message)


def receive(connection: socket.socket) -> SweepRequest:
    """Wait for the next request. It raises ConnectionError if OpenSM has closed the socket."""

    def exactly(count: int) -> bytes:
        found = connection.recv(count, socket.MSG_WAITALL) if count else b""
        if count and not found:
            raise ConnectionError
        return found if len(found) == count else found + exactly(count - len(found))

    return SweepRequest._make(
        exactly(*LENGTH.unpack(exactly(LENGTH.size))) for _ in SweepRequest._fields
    )


def refusal(reason: str) -> bytes:
    """The answer which says that the engine cannot route this sweep, and why."""
    return HEADER.pack(MARK, *[0] * 9, reason.encode())


def answer(
    subnet: SubnetRouting, message: str, cabling: int = 0, cleared: SubnetRouting | None = None
) -> bytes:
    """Encode a subnet's routing for the library, with a `message` for OpenSM's log.

    The library first empties the entries for which `cleared` has a gap.
    """
    sets_lanes = subnet.lane_count > 1
    subnet = _with_multicast_on(subnet, MULTICAST_LEVEL)
    fabric, rule, lids = subnet.fabric, subnet.lane_rule, list_lids(subnet.fabric)
    owner = np.zeros(lids.lid[-1] + 1, int)
    owner[lids.lid] = lids.owner

    def by_lid(rows: Array) -> Array:
        """Turn a subnet's table into [switch, LID]."""
        ports = np.full((fabric.switch_count, len(owner)), NO_ROUTE, np.uint8)
        ports[:, lids.lid] = rows[rows_of(fabric, lids, len(rows))].T
        return ports

    ports = by_lid(subnet.ports)
    (sources, source_class), (targets, target_class) = (
        np.unique(classes[owner], return_inverse=True)
        for classes in (rule.source_class, rule.target_class)
    )
    kinds = int(rule.port_kind.max()) + 1
    # Where a host may take any lane, it takes the one that its level starts on.
    entry_lanes = np.where(rule.entry_lanes < 0, rule.turn_lanes[:, 0, 0], rule.entry_lanes)
    arrays = [
        _switch_records(subnet),
        source_class.astype(np.uint32),
        target_class.astype(np.uint32),
        ports,
        rule.levels[np.ix_(sources, targets)],
        rule.turn_lanes[:, :kinds, :kinds],
        entry_lanes.astype(np.uint8),
    ]
    if cleared:
        arrays.append(by_lid(cleared.ports) == NO_ROUTE)
    manager_level = NO_LEVEL if subnet.manager_level is None else subnet.manager_level
    sizes = *ports.shape, len(sources), len(targets), kinds
    facts = sets_lanes, manager_level, cleared is not None, cabling
    header = HEADER.pack(MARK, *sizes, *facts, message.encode())
    return b"".join([header, *(array.tobytes() for array in arrays)])


def _with_multicast_on(subnet: SubnetRouting, level: int) -> SubnetRouting:
    """Renumber the service levels so that multicast has `level`, and give lanes to all 16.

    The level that multicast had trades places with `level`.
    """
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


def _switch_records(subnet: SubnetRouting) -> Array:
    """The answer's record for each switch: its GUID, its parent in the multicast tree, and the
    kinds of its ports.
    """
    fabric, channels = subnet.fabric, subnet.fabric.channels
    links = np.flatnonzero(subnet.tree)
    ends = channels.source[links], channels.target[links]
    graph = csr_array((np.ones(len(links)), ends), shape=(fabric.switch_count,) * 2)
    depth = csgraph.dijkstra(graph, indices=0)
    up = links[depth[ends[1]] < depth[ends[0]]]
    switches = np.zeros(fabric.switch_count, SWITCH)
    switches["guid"] = fabric.switch_addresses["node_guid"]
    switches["parent"] = range(fabric.switch_count)
    switches["parent"][channels.source[up]] = channels.target[up]
    switches["port_up"][channels.source[up]] = channels.port[up]
    switches["port_down"][channels.source[up]] = channels.port[channels.reverse[up]]
    kinds = subnet.lane_rule.port_kind
    switches["kind"][:, : kinds.shape[1]] = kinds
    return switches
