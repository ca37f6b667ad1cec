"""What `iblinkinfo` prints: under a heading for each node, or with `-l` a whole link a line."""

import re
from collections import defaultdict
from typing import NamedTuple

from optnet.helpers.errors import InputError
from optnet.network.assembly import Address, CableEnd, ListedNode
from optnet.network.formats.description import FabricFile, FabricFormat
from optnet.network.formats.dumps import dump_reader
from optnet.network.nodes import may_compute
from optnet.network.speeds import speed_named

_GUID = "0x[0-9a-fA-F]{16}"
_HEADING = re.compile(
    rf"Switch:?\s+(?P<guid>{_GUID})\s*(?P<name>.*):|(?P<kind>CA|Router):\s*(?P<adapter>.*):"
)
_LID_AND_PORT = r"(?P<lid>\d{1,5})\s+(?P<port>\d{1,3})\[[ \d]*\]\s*"
_PORT = re.compile(
    rf'(?:(?P<guid>{_GUID})\s+(?:"(?P<name>.*)"\s+)?)?{_LID_AND_PORT}'
    r"==\((?P<state>.*?)\)==>(?P<far>.*)"
)
_FAR_END = re.compile(rf'\s*(?:(?P<guid>{_GUID})\s+)?{_LID_AND_PORT}"(?P<name>.*)"\s*\(.*\)')
_SPEED = re.compile(r"\s*(?P<width>\d+)X\s+(?P<rate>\S+)")


class _LinkEnd(NamedTuple):
    """One end of a cable, as iblinkinfo prints it."""

    guid: int  # 0 where the line does not tell
    lid: int
    port: int
    name: str


class _PortLine(NamedTuple):
    """What iblinkinfo prints of one port. `far` is None if the port has no cable."""

    place: str
    near: _LinkEnd
    far: _LinkEnd | None
    speed: str
    is_switch: bool | None  # the one-line form does not say
    is_router: bool


def _list_nodes(file: FabricFile) -> dict[str, ListedNode]:
    """Return the switches and adapters in iblinkinfo's output that have a cable, by GUID."""
    lines = _port_lines(file)
    ports: dict[int, set[int]] = defaultdict(set)
    for line in lines:
        ports[line.near.guid].add(line.near.port)
    nodes: dict[str, ListedNode] = {}
    for place, (guid, lid, _, name), _, _, is_switch, is_router in lines:
        is_switch = len(ports[guid]) > 1 if is_switch is None else is_switch
        node = ListedNode(
            place, is_switch, name, guid, Address(guid, lid), may_compute(name, is_router)
        )
        nodes.setdefault(hex(guid), node)
    # The usual form names the far end by its LID, port and name, which are checked from both ends.
    guids = defaultdict[tuple[object, ...], set[int]](set)
    for line in lines:
        if line.far:
            guids[line.near[1:], line.far[1:]].add(line.near.guid)
    for place, near, far, speed, *_ in lines:
        if far is None:
            continue
        found = {far.guid} if far.guid else guids[far[1:], near[1:]]
        if len(found) != 1:
            raise InputError(
                f"{place}: {'several lines' if found else 'no line'} may be the other end of this "
                f"cable, at '{far.name}'. Save all that `iblinkinfo -l` prints, with no filter."
            )
        cable = CableEnd(place, hex(*found), far.port, Address(near.guid, near.lid), speed)
        nodes[hex(near.guid)].plug(near.port, cable)
    return {key: one for key, one in nodes.items() if one.cables}


def _port_lines(file: FabricFile) -> list[_PortLine]:
    """Parse each line that describes a port, with the node that its heading names."""
    lines = []
    heading = None
    for place, line in file.lines():
        if "==(" not in line:
            heading = _HEADING.fullmatch(line) or heading
            continue
        near = _PORT.fullmatch(line)
        far = _FAR_END.fullmatch(near["far"]) if near else None
        if (
            not near
            or not _names_its_node(near, heading)
            or ("LinkUp" in near["state"] and not far)
        ):
            raise InputError(
                f"{place}: cannot read this port. Save the output of `iblinkinfo` again, whole and "
                "with no lines wrapped."
            )
        own = near.groupdict()
        is_switch = None
        is_router = False
        if near["name"] is None and heading:
            is_switch = bool(heading["guid"])
            is_router = heading["kind"] == "Router"
            own["guid"] = near["guid"] or heading["guid"]
            own["name"] = heading["name"] or heading["adapter"] or ""
        far_end = _end_of(far.groupdict()) if far else None
        speed = _speed_in(near["state"])
        lines.append(_PortLine(place, _end_of(own), far_end, speed, is_switch, is_router))
    return lines


def _names_its_node(port: re.Match[str], heading: re.Match[str] | None) -> bool:
    """Whether a port's line, alone or with the heading above it, says which node it belongs to."""
    if port["name"] is not None:
        return True
    # A switch's GUID stands in its heading, and an adapter's on the line of each port.
    return heading is not None and bool(heading["guid"]) != bool(port["guid"])


def _speed_in(state: str) -> str:
    """Return the name of the speed in a text such as `4X 25.78125 Gbps Active/ LinkUp`, or ""."""
    if not (speed := _SPEED.match(state)):
        return ""
    return speed_named(speed["width"], "FDR10" if "FDR10" in state else speed["rate"])


def _end_of(fields: dict[str, str]) -> _LinkEnd:
    """Build a cable's end from the groups that a regular expression has matched."""
    guid = int(fields["guid"] or "0", 16)
    return _LinkEnd(guid, int(fields["lid"]), int(fields["port"]), fields["name"].strip())


LINK_INFO = FabricFormat("iblinkinfo", dump_reader(_list_nodes, holds_lmc=False), r"\][ \t]*==\(")
