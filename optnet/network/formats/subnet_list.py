"""The `.lst` files of OpenSM and ibdiagnet: both ends of a link on each line."""

import re

from optnet.helpers.errors import InputError
from optnet.network.assembly import Address, CableEnd, ListedNode
from optnet.network.formats.description import FabricFile, FabricFormat
from optnet.network.formats.dumps import dump_reader
from optnet.network.nodes import may_compute
from optnet.network.speeds import speed_named

_END = (
    r"\{\s*(SW|CA|RT)(?:-SM)?\s+Ports:\w+\s+SystemGUID:\w+\s+NodeGUID:([0-9a-f]{1,16})\s+"
    r"PortGUID:([0-9a-f]{1,16})\s+VenID:\w+\s+DevID:\w+\s+Rev:\w+\s+(?:\{(.*?)\}\s*)?"
    r"LID:([0-9a-f]{1,4})\s+PN:([0-9a-f]{1,2})\s*\}"
)
_LINK = re.compile(rf"{_END}\s*{_END}\s*PHY=(\S+)\s+LOG=(\w+)(?:\s+SPD=(\S+))?.*", re.I)


def _list_nodes(file: FabricFile) -> dict[str, ListedNode]:
    """Return the switches and adapters in a subnet list, by GUID.

    A link may be listed once, or from each end. One that is down is left out.
    """
    nodes: dict[str, ListedNode] = {}
    for place, line in file.lines():
        if not line.startswith("{"):
            continue
        if not (link := _LINK.fullmatch(line)):
            raise InputError(
                f"{place}: cannot read this link. Give the file as OpenSM or ibdiagnet wrote it."
            )
        fields = link.groups("")
        first, second = fields[:6], fields[6:12]
        width, state, rate = fields[12:]
        if state.upper() == "DWN":
            continue
        # Lists without speeds are from the time when SDR was the only one.
        speed = speed_named(width.lower().removesuffix("x"), rate or "SDR")
        for near, far in ((first, second), (second, first)):
            kind, guid, port_guid, name, lid, port = near
            _, far_guid, _, _, _, far_port = far
            address = Address(int(port_guid, 16), int(lid, 16))
            computes = may_compute(name, is_router=kind.upper() == "RT")
            node = ListedNode(place, kind.upper() == "SW", name, int(guid, 16), address, computes)
            cable = CableEnd(place, hex(int(far_guid, 16)), int(far_port, 16), address, speed)
            nodes.setdefault(hex(node.guid), node).plug(int(port, 16), cable)
    return nodes


SUBNET_LIST = FabricFormat(
    "a subnet list",
    dump_reader(_list_nodes, holds_lmc=False),
    sign=r"(?im)^[ \t]*\{ (?:SW|CA|RT)\S* Ports:",
)
