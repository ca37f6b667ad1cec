"""What `iblinkinfo` prints: under a heading for each node, or with `-l` a whole link a line."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from optnet.helpers.errors import InputError
from optnet.network.assembly import Address, Cable, Node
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


class _End(NamedTuple):
    guid: int  # 0 where the line does not tell
    lid: int
    port: int
    name: str


class _Line(NamedTuple):
    place: str
    near: _End
    far: _End | None
    speed: str
    is_switch: bool | None  # the one-line form does not say
    is_router: bool


def read_link_info(path: Path, text: str) -> dict[str, Node]:
    lines, ports = _lines_of(path, text), defaultdict[int, set[int]](set)
    for line in lines:
        ports[line.near.guid].add(line.near.port)
    nodes: dict[str, Node] = {}
    for place, (guid, lid, _, name), _, _, is_switch, is_router in lines:
        is_switch = len(ports[guid]) > 1 if is_switch is None else is_switch
        node = Node(place, is_switch, name, guid, Address(guid, lid), may_compute(name, is_router))
        nodes.setdefault(hex(guid), node)
    # The usual form names the far end by its LID, port and name, which are checked from both ends.
    guids = defaultdict[tuple[object, ...], set[int]](set)
    for line in lines:
        guids[line.near[1:], line.far and line.far[1:]].add(line.near.guid)
    for place, near, far, speed, *_ in lines:
        if far is None:
            continue
        found = {far.guid} if far.guid else guids[far[1:], near[1:]]
        if len(found) != 1:
            raise InputError(
                f"{place}: {'several lines' if found else 'no line'} may be the other end of this "
                f"cable, at '{far.name}'. Save all that `iblinkinfo -l` prints, with no filter."
            )
        cable = Cable(place, hex(*found), far.port, Address(near.guid, near.lid), speed)
        nodes[hex(near.guid)].plug(near.port, cable)
    return {key: one for key, one in nodes.items() if one.cables}


def _lines_of(path: Path, text: str) -> list[_Line]:
    lines, heading = [], None
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        place = f"{path}, line {number}"
        if "==(" not in line:
            heading = _HEADING.fullmatch(line) or heading
            continue
        near = _PORT.fullmatch(line)
        far = near and _FAR_END.fullmatch(near["far"])
        is_whole = near and (
            near["name"] is not None or (heading and bool(heading["guid"]) != bool(near["guid"]))
        )
        if not (near and is_whole and (far or "LinkUp" not in near["state"])):
            raise InputError(
                f"{place}: cannot read this port. Save the output of `iblinkinfo` again, whole and "
                "with no lines wrapped."
            )
        own, is_switch, is_router = near.groupdict(), None, False
        if near["name"] is None and heading:
            is_switch, is_router = bool(heading["guid"]), heading["kind"] == "Router"
            own |= {
                "guid": near["guid"] or heading["guid"],
                "name": heading["name"] or heading["adapter"] or "",
            }
        far_end = _end_of(far.groupdict()) if far else None
        speed = _speed_in(near["state"])
        lines.append(_Line(place, _end_of(own), far_end, speed, is_switch, is_router))
    return lines


def _speed_in(state: str) -> str:
    """From a text such as `4X 25.78125 Gbps Active/ LinkUp`."""
    if not (speed := _SPEED.match(state)):
        return ""
    return speed_named(speed["width"], "FDR10" if "FDR10" in state else speed["rate"])


def _end_of(fields: dict[str, str]) -> _End:
    guid = int(fields["guid"] or "0", 16)
    return _End(guid, int(fields["lid"]), int(fields["port"]), fields["name"].strip())
