"""The `.lst` files of OpenSM and ibdiagnet: both ends of a link on each line."""

import re
from pathlib import Path

from optnet.helpers.errors import InputError
from optnet.network.assembly import Address, Cable, Node
from optnet.network.nodes import may_compute
from optnet.network.speeds import speed_named

_END = (
    r"\{\s*(SW|CA|RT)(?:-SM)?\s+Ports:\w+\s+SystemGUID:\w+\s+NodeGUID:([0-9a-f]{1,16})\s+"
    r"PortGUID:([0-9a-f]{1,16})\s+VenID:\w+\s+DevID:\w+\s+Rev:\w+\s+(?:\{(.*?)\}\s*)?"
    r"LID:([0-9a-f]{1,4})\s+PN:([0-9a-f]{1,2})\s*\}"
)
_LINK = re.compile(rf"{_END}\s*{_END}\s*PHY=(\S+)\s+LOG=(\w+)(?:\s+SPD=(\S+))?.*", re.I)


def read_subnet_list(path: Path, text: str) -> dict[str, Node]:
    """A link may be listed once, or from each end."""
    nodes: dict[str, Node] = {}
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        place = f"{path}, line {number}"
        if not line.startswith("{"):
            continue
        if not (link := _LINK.fullmatch(line)):
            raise InputError(
                f"{place}: cannot read this link. Give the file as OpenSM or ibdiagnet wrote it."
            )
        ends, (width, state, rate) = (link.groups()[:6], link.groups()[6:12]), link.groups()[12:]
        # Lists without speeds are from the time when SDR was the only one.
        speed = speed_named(width.lower().removesuffix("x"), rate or "SDR")
        for near, far in (ends, ends[::-1]) if state.upper() != "DWN" else ():
            kind, guid, port_guid, name, lid, port = (field or "" for field in near)
            address, key = Address(int(port_guid, 16), int(lid, 16)), hex(int(guid, 16))
            node = Node(
                place,
                kind.upper() == "SW",
                name,
                int(guid, 16),
                address,
                may_compute(name, is_router=kind.upper() == "RT"),
            )
            cable = Cable(place, hex(int(far[1], 16)), int(far[5], 16), address, speed)
            nodes.setdefault(key, node).plug(int(port, 16), cable)
    return nodes
