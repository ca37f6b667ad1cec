"""The node records that `ibnetdiscover` prints, and ibsim's net files, which share their form."""

import re
from itertools import count
from pathlib import Path

from optnet.helpers.errors import InputError
from optnet.network.assembly import Address, Cable, Node
from optnet.network.cabling import FIRST_HOST_GUID, FIRST_SWITCH_GUID
from optnet.network.nodes import may_compute

LANES_BY_CODE = (0, 1, 2, 4, 8, 15)  # VLCap, which `ibnetdiscover -f` prints as v=
NO_JOBS = "runs no jobs"  # our own remark on an adapter, for which the format has no field

NODE_START = re.compile(r'^[ \t]*(?:Switch|Ca|Hca|Rt)[ \t]*\d+[ \t]*"', re.M | re.I)
_NODE = re.compile(r'([A-Za-z]+)\s*(\d{1,3})\s*"([^"]+)"\s*(?:#\s*(?:"(.*)")?(.*))?')
_PORT_START = re.compile(r"\[\d+\]")
_PORT = re.compile(
    r"\[(?P<port>\d{1,9})\](?:\[ext \d+\])?(?:\((?P<guid>[0-9a-f]{1,16})\))?\s*"
    r'"(?P<peer>[^"]+)"\s*(?:\[(?P<peer_port>\d{1,9})\])?[^#]*(?:#(?P<comment>.*))?',
    re.I,
)
_GUID_NAME = re.compile(r"[SHR]-([0-9a-f]{16})", re.I)
_GUID_LINE = re.compile(r"(switch|ca|hca|rt)guids?\s*=\s*0x([0-9a-f]{1,15}|[0-9a-f]{16})\b", re.I)
_LID = re.compile(r"\blid\s+(\d{1,5})\b(?:\s+lmc\s+([0-7])\b)?")
_SPEED = re.compile(r"(?<!\S)(?:[1-9]\d*|\?+)[xX](?: ?[A-Z?]\S*|\S*)|(?<!\S)[\d.]+Gbps\b")
_LANE_CAP = re.compile(r"(?<!\S)v=([1-5])(?!\S)")


def read_records(path: Path, text: str) -> dict[str, Node]:
    """Other lines, such as progress, errors, prompts and headings, are passed over."""
    nodes: dict[str, Node] = {}
    node = None
    # A net file need not give GUIDs. ibsim then counts them up, and so do we.
    next_guid = {True: FIRST_SWITCH_GUID, False: FIRST_HOST_GUID}
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        place = f"{path}, line {number}"
        if assignment := _GUID_LINE.match(line):
            next_guid[assignment[1].lower() == "switch"] = int(assignment[2], 16)
        elif NODE_START.match(line):
            key, node = _read_node(line, place, next_guid)
            if key in nodes:
                raise InputError(
                    f"{place}: '{key}' is described twice ({nodes[key].place}). "
                    "Keep one dump in the file."
                )
            nodes[key] = node
        elif _PORT_START.match(line):
            _read_port(line, place, node)
    if not any(_GUID_NAME.fullmatch(key) for key in nodes):
        _fill_in_lids(nodes)
    return nodes


def _read_node(line: str, place: str, next_guid: dict[bool, int]) -> tuple[str, Node]:
    match = _NODE.match(line)
    if match is None:
        raise InputError(f'{place}: cannot read this node. Write it like: Switch 8 "name"')
    kind, ports, key, description, remarks = match.groups()
    is_switch = kind.lower() == "switch"
    # The chips of a chassis may repeat `switchguid=`, but the quoted name holds each one's own.
    named = _GUID_NAME.fullmatch(key)
    guid = int(named[1], 16) if named else next_guid[is_switch]
    next_guid[is_switch] = guid + (1 if is_switch else int(ports) + 1)
    description = key if description is None else description
    is_marked = NO_JOBS in (remarks or "")
    computes = may_compute(description, is_router=kind.lower() == "rt") and not is_marked
    return key, Node(place, is_switch, description, guid, _address(guid, remarks or ""), computes)


def _read_port(line: str, place: str, node: Node | None) -> None:
    match = _PORT.match(line)
    if node is None:
        raise InputError(
            f"{place}: a port comes before any Switch or Ca line. "
            "The file seems cut off: save the whole of it again."
        )
    if match is None:
        raise InputError(
            f'{place}: cannot read this port. Write it like [1] "peer"[3], or, if the file is '
            "cut off, save the whole of it again."
        )
    port = int(match["port"])
    comment = match["comment"] or ""
    guid = int(match["guid"], 16) if match["guid"] else (node.guid + port) % 2**64
    # The peer's description stands in quotes, and may hold anything.
    before = comment.partition('"')[0]
    after = comment.rpartition('"')[2]
    speed, lane_cap = _SPEED.search(after), _LANE_CAP.search(after)
    peer_port = int(match["peer_port"] or 1)
    node.plug(
        port,
        Cable(
            place,
            match["peer"],
            peer_port,
            _address(guid, before),
            speed[0].replace(" ", "") if speed else "",
            LANES_BY_CODE[int(lane_cap[1])] if lane_cap else 0,
        ),
    )


def _address(port_guid: int, remarks: str) -> Address:
    match = _LID.search(remarks)
    return Address(port_guid, int(match[1]), int(match[2] or 0)) if match else Address(port_guid)


def _fill_in_lids(nodes: dict[str, Node]) -> None:
    """Give a hand-written net LIDs. OpenSM maps them to its own through the port GUIDs."""
    taken = [node.address for node in nodes.values()]
    taken += [cable.address for node in nodes.values() for cable in node.cables.values()]
    free = count(max(address.lid + 2**address.lmc for address in taken))
    for node in nodes.values():
        if node.is_switch:
            node.address = node.address._replace(lid=node.address.lid or next(free))
            continue
        for port, cable in node.cables.items():
            address = cable.address._replace(lid=cable.address.lid or next(free))
            node.cables[port] = cable._replace(address=address)
