"""Build a Fabric from the nodes and cables that a file lists, checking that they agree."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError, located
from optnet.network.connectivity import check_usable
from optnet.network.delays import DELAY, UNKNOWN_DELAY, Delay
from optnet.network.fabric import ADDRESS, MAX_PORT, Fabric, check_size
from optnet.network.speeds import GIGABITS, speed_code


class Address(NamedTuple):
    """The InfiniBand address of one port. A field is 0 where the file does not give it."""

    port_guid: int = 0
    lid: int = 0
    lmc: int = 0


class CableEnd(NamedTuple):
    """One end of a cable, as a file lists it."""

    place: str  # the file and line, for messages
    peer: str  # the key of the node at the other end
    peer_port: int
    address: Address = Address()  # of this end, if it is an adapter's port
    speed: str = ""
    lanes: int = 0  # that this end has, if known
    delay: Delay = UNKNOWN_DELAY  # the same at both ends


@dataclass
class ListedNode:
    """A switch or an adapter as a file lists it, with its cables by port."""

    place: str
    is_switch: bool
    description: str
    guid: int
    address: Address = field(default_factory=Address)  # of a switch's port 0
    computes: bool = True
    cables: dict[int, CableEnd] = field(default_factory=dict)

    def plug(self, port: int, cable: CableEnd) -> None:
        """Record the cable at a port, unless the port is out of range or has another cable."""
        if not 1 <= port <= MAX_PORT:
            raise InputError(f"{cable.place}: port {port} cannot be. Number ports 1 to {MAX_PORT}.")
        earlier = self.cables.setdefault(port, cable)
        if (earlier.peer, earlier.peer_port) != (cable.peer, cable.peer_port):
            raise InputError(
                f"{cable.place}: port {port} already has another cable ({earlier.place}). Keep one."
            )


def assemble(name: str, nodes: dict[str, ListedNode]) -> Fabric:
    """Build a Fabric from a file's switches and adapters, and refuse one that cannot be routed.

    Switches are sorted by GUID, so that the order of the file's lines does not matter.
    """
    _check_guids(nodes)
    _check_cables(nodes)
    keys = sorted((key for key in nodes if nodes[key].is_switch), key=lambda key: nodes[key].guid)
    number = {key: index for index, key in enumerate(keys)}
    switches = [nodes[key] for key in keys]
    links, attachments, host_nodes, host_addresses = [], [], [], []
    for switch, node in enumerate(switches):
        for port, cable in sorted(node.cables.items()):
            peer = nodes[cable.peer]
            if not peer.is_switch:
                guid, lid, lmc = peer.cables[cable.peer_port].address
                attachments.append((switch, port))
                host_nodes.append(peer)
                host_addresses.append((peer.guid, guid, cable.peer_port, lid, lmc))
            elif switch < number[cable.peer]:
                links.append((switch, port, number[cable.peer], cable.peer_port))
    with located(name):
        check_size(len(switches), len(host_nodes))
    host_switch, host_port = np.array(attachments, np.int32).reshape(-1, 2).T.copy()
    fabric = Fabric(
        name=name,
        switch_names=_distinct_names(switches, [node.guid for node in switches]),
        host_names=_distinct_names(host_nodes, [address[1] for address in host_addresses]),
        links=np.array(links, np.int32).reshape(-1, 4),
        host_switch=host_switch,
        host_port=host_port,
        computes=np.array([node.computes for node in host_nodes], bool),
        switch_addresses=np.array(
            [(n.guid, n.address.port_guid or n.guid, 0, *n.address[1:]) for n in switches], ADDRESS
        ),
        host_addresses=np.array(host_addresses, ADDRESS),
        notes=_notes(nodes),
        port_speeds=_port_speeds(switches, nodes),
        port_lanes=_port_lanes(switches, nodes),
        port_delays=_port_delays(switches, nodes),
    )
    return check_usable(fabric, [node.place for node in switches])


def _check_guids(nodes: dict[str, ListedNode]) -> None:
    """Raise an InputError if two switches or adapter ports have the same GUID."""
    seen: dict[int, str] = {}
    for node in nodes.values():
        ports = [(cable.address.port_guid, cable.place) for cable in node.cables.values()]
        for guid, place in [(node.guid, node.place)] if node.is_switch else ports:
            if guid in seen:
                raise InputError(
                    f"{place}: the GUID {guid:#018x} is also that of another port or switch "
                    f"({seen[guid]}). Correct one, or give the dump with its GUIDs unmasked."
                )
            seen[guid] = place


def _check_cables(nodes: dict[str, ListedNode]) -> None:
    """Raise an InputError unless each cable is listed at both ends and touches a switch.

    An adapter without any cable is refused too.
    """
    for key, node in nodes.items():
        if not node.is_switch and not node.cables:
            raise InputError(
                f"{node.place}: the fabric is disconnected: adapter '{node.description or key}' "
                "has no cable. If the file is cut off, save it again; else remove the adapter."
            )
        for port, cable in node.cables.items():
            peer = nodes.get(cable.peer)
            if peer is None:
                raise InputError(
                    f"{cable.place}: a cable leads to '{cable.peer}', which the file never "
                    "describes. The file seems cut off: save the whole of it again."
                )
            back = peer.cables.get(cable.peer_port)
            if back is None or (back.peer, back.peer_port) != (key, port):
                raise InputError(
                    f"{cable.place}: port {cable.peer_port} of '{cable.peer}' ({peer.place}) does "
                    "not lead back here. List the cable at both ends, or save the whole file again."
                )
            if not (node.is_switch or peer.is_switch):
                raise InputError(
                    f"{cable.place}: this cable joins two adapters. Attach hosts to switches."
                )


def _distinct_names(nodes: list[ListedNode], guids: list[int]) -> tuple[str, ...]:
    """Return a distinct name for each node: its description, with its GUID if need be.

    In real fabrics descriptions repeat or are empty.
    """
    printable = ["".join(filter(str.isprintable, node.description)).strip() for node in nodes]
    uses = Counter(printable)
    return tuple(
        text if text and uses[text] == 1 else f"{text} 0x{guid:016x}".lstrip()
        for text, guid in zip(printable, guids, strict=True)
    )


def _port_speeds(switches: list[ListedNode], nodes: dict[str, ListedNode]) -> Array | None:
    """Return the speed code of each cable by [switch, port], or None if no speed is known.

    A cable's speed may be given at either end. If the two differ, the slower one counts.
    """
    codes = np.zeros((len(switches), 256), np.uint8)
    for switch, node in enumerate(switches):
        for port, cable in node.cables.items():
            ends = cable, nodes[cable.peer].cables[cable.peer_port]
            here, there = (speed_code(end.speed, end.place) for end in ends)
            codes[switch, port] = here if GIGABITS[here] < GIGABITS[there] or not there else there
    return codes if codes.any() else None


def _port_lanes(switches: list[ListedNode], nodes: dict[str, ListedNode]) -> Array | None:
    """Return the data lanes of each cable by [switch, port], or None if none are known.

    Of a cable's two ends, the one with fewer lanes counts.
    """
    lanes = np.zeros((len(switches), 256), np.uint8)
    for switch, node in enumerate(switches):
        for port, cable in node.cables.items():
            ends = cable.lanes, nodes[cable.peer].cables[cable.peer_port].lanes
            lanes[switch, port] = min(filter(None, ends), default=0)
    return lanes if lanes.any() else None


def _port_delays(switches: list[ListedNode], nodes: dict[str, ListedNode]) -> Array | None:
    """Return the delay of each link by [switch, port], or None if no link has one."""
    known = [
        (switch, port, cable.delay)
        for switch, node in enumerate(switches)
        for port, cable in node.cables.items()
        if any(cable.delay) and nodes[cable.peer].is_switch
    ]
    if not known:
        return None
    delays = np.zeros((len(switches), 256), DELAY)
    for switch, port, delay in known:
        delays[switch, port] = delay
    return delays


def _notes(nodes: dict[str, ListedNode]) -> tuple[str, ...]:
    """Return remarks for the user on mixed speeds, cables from a switch to itself, and delays."""
    ends = [(key, cable) for key, node in nodes.items() for cable in node.cables.values()]
    speeds = Counter(cable.speed for _, cable in ends if cable.speed)
    notes = []
    if len(speeds) > 1:
        counts = ", ".join(
            f"{(count + 1) // 2} of {speed}" for speed, count in speeds.most_common()
        )
        notes.append(f"The links have mixed speeds ({counts}); each counts by its rate.")
    if loops := sum(key == cable.peer for key, cable in ends) // 2:
        notes.append(f"Cables from a switch to itself carry no routes ({loops} found).")
    return (*notes, *_notes_on_delays(nodes))


def _notes_on_delays(nodes: dict[str, ListedNode]) -> Iterator[str]:
    """Yield a remark if only some links have a delay, and one if hosts' cables have any."""
    switches = (node for node in nodes.values() if node.is_switch)
    cables = [cable for node in switches for cable in node.cables.values()]
    links = [cable for cable in cables if nodes[cable.peer].is_switch]
    known = sum(any(cable.delay) for cable in links)
    if 0 < known < len(links):
        yield (
            f"{known // 2:,} of {len(links) // 2:,} links have a delay of their own. The others "
            "are simulated with the usual link delay."
        )
    if any(any(cable.delay) for cable in cables if not nodes[cable.peer].is_switch):
        yield "The delays of the hosts' links are not simulated: each takes one cycle."
