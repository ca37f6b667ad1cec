"""The port lines that `ibnetdiscover -p` prints."""

import re
from pathlib import Path

from optnet.helpers.errors import InputError
from optnet.network.assembly import Address, Cable, Node
from optnet.network.nodes import may_compute

LINE_START = re.compile(r"^[ \t]*(?:SW|CA|RT)[ \t]+\d+[ \t]+\d+[ \t]+0x", re.M)
_END = r"(SW|CA|RT)\s+(\d{1,5})\s+(\d{1,3})\s+0x([0-9a-fA-F]{1,16})"
_CABLED = re.compile(rf"{_END}\s+([^'(-]*?)\s*-\s+{_END}\s+\(\s*'(.*?)'\s+-\s+'.*'\s*\)")
_UNPLUGGED = re.compile(rf"{_END}\s[^'(-]*'.*'")


def read_port_lines(path: Path, text: str) -> dict[str, Node]:
    nodes: dict[str, Node] = {}
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        place = f"{path}, line {number}"
        if not LINE_START.match(line) or _UNPLUGGED.fullmatch(line):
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
        node = Node(place, kind == "SW", description, address.port_guid, address, computes)
        cable = Cable(
            place, hex(int(peer_guid, 16)), int(peer_port), address, "".join(speed.split())
        )
        nodes.setdefault(hex(address.port_guid), node).plug(int(port), cable)
    return nodes
