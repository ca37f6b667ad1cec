"""The port lines that `ibnetdiscover -p` prints."""

import re

from optnet.helpers.errors import InputError
from optnet.network.assembly import Address, CableEnd, ListedNode
from optnet.network.formats.description import FabricFile, FabricFormat
from optnet.network.formats.dumps import dump_reader
from optnet.network.nodes import may_compute

_LINE_START = re.compile(r"(?m)^[ \t]*(?:SW|CA|RT)[ \t]+\d+[ \t]+\d+[ \t]+0x")
_END = r"(SW|CA|RT)\s+(\d{1,5})\s+(\d{1,3})\s+0x([0-9a-fA-F]{1,16})"
_CABLED = re.compile(rf"{_END}\s+([^'(-]*?)\s*-\s+{_END}\s+\(\s*'(.*?)'\s+-\s+'.*'\s*\)")
_UNPLUGGED = re.compile(rf"{_END}\s[^'(-]*'.*'")


def _list_nodes(file: FabricFile) -> dict[str, ListedNode]:
    """Return the switches and adapter ports in the output of `ibnetdiscover -p`, by GUID."""
    nodes: dict[str, ListedNode] = {}
    for place, line in file.lines():
        if not _LINE_START.match(line) or _UNPLUGGED.fullmatch(line):
            continue
        match = _CABLED.fullmatch(line)
        if match is None:
            raise InputError(
                f"{place}: cannot read this port line. Save the output of `ibnetdiscover -p` "
                "again, whole and with no lines wrapped."
            )
        kind, lid, port, guid, speed, _, _, peer_port, peer_guid, description = match.groups()
        address = Address(int(guid, 16), int(lid))
        computes = may_compute(description, is_router=kind == "RT")
        node = ListedNode(place, kind == "SW", description, address.port_guid, address, computes)
        cable = CableEnd(
            place, hex(int(peer_guid, 16)), int(peer_port), address, "".join(speed.split())
        )
        nodes.setdefault(hex(address.port_guid), node).plug(int(port), cable)
    return nodes


PORT_LINES = FabricFormat(
    "ibnetdiscover -p", dump_reader(_list_nodes, holds_lmc=False), _LINE_START.pattern
)
