"""Parse linear forwarding tables, as OpenSM, ibdiagnet, ibroute and dump_fts print them."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.helpers.files.text import place_in, read_text
from optnet.network.fabric import Fabric
from optnet.routing.tables import NO_ROUTE

_HEADER = re.compile(r"^[ \t]*(?:Unicast\slids\b|\w*dump_ucast_routes:).*", re.M | re.I)
_SWITCH_GUID = re.compile(r"(?:\bguid|routes: Switch)\s+0x([0-9a-f]{1,16})\b", re.I)
_ENTRY = re.compile(
    r"^[ \t]*0x([0-9a-f]{1,4})[ \t:]+([0-9]{1,3})\b(?:.*?portguid[ \t]+0x([0-9a-f]{1,16})\b)?",
    re.M | re.I,
)
_ENTRY_START = re.compile(r"^[ \t]*0[xX](?!.*UNREACHABLE).*", re.M)


class EntryTarget(NamedTuple):
    """What an entry routes to, as it is written."""

    lid: int
    guid: int  # 0 if the entry names no port
    first_switch: int  # the first whose table has such an entry


class SwitchTable(NamedTuple):
    """The entries of one switch, in the order of the file."""

    targets: Array  # [entry] -> a place in the file's targets
    ports: Array  # [entry]


class TablesFile(NamedTuple):
    """A file of tables as it is written, before its LIDs are matched to ports."""

    targets: list[EntryTarget]
    tables: dict[int, SwitchTable]  # by switch
    unknown_switches: int  # the number of tables of switches that the fabric lacks


def parse_lfts(path: Path, fabric: Fabric) -> TablesFile:
    """Split a file of tables into the entries of each of the fabric's switches."""
    text = read_text(path)
    headers = list(_HEADER.finditer(text))
    if not headers:
        raise InputError(
            f"{path}: no table starts with 'Unicast lids'. Give OpenSM's opensm-lfts.dump, a .fdbs "
            "file, or the output of ibroute or dump_fts."
        )
    switches = {int(guid): s for s, guid in enumerate(fabric.switch_addresses["node_guid"])}
    ends = [header.start() for header in headers[1:]] + [len(text)]
    spans = {}
    unknown_switches = 0
    for header, end in zip(headers, ends, strict=True):
        guid = _SWITCH_GUID.search(header[0])
        if guid is None:
            place = place_in(path, text, header.start())
            raise InputError(f"{place}: no switch GUID. Dump the tables again.")
        if int(guid[1], 16) in switches:
            # As in OpenSM, a switch's last table counts.
            spans[switches[int(guid[1], 16)]] = header.end(), end
        else:
            unknown_switches += 1
    if not spans:
        raise InputError(
            f"{path}: none of its switches is in {fabric.name}. Give the tables of that fabric."
        )
    targets: list[EntryTarget] = []
    places: dict[tuple[str, str], int] = {}  # from a LID and GUID as written, into `targets`
    tables = {}
    for switch, (start, end) in spans.items():
        written, ports = _entries_between(path, text, start, end)
        for lid, port_guid in written:
            if (lid, port_guid) not in places:
                places[lid, port_guid] = len(targets)
                targets.append(EntryTarget(int(lid, 16), int(port_guid or "0", 16), switch))
        tables[switch] = SwitchTable(np.array([places[one] for one in written], np.int32), ports)
    return TablesFile(targets, tables, unknown_switches)


def _entries_between(
    path: Path, text: str, start: int, end: int
) -> tuple[list[tuple[str, str]], Array]:
    """Read the entries of one switch, which lie from `start` to `end` of the text.

    Return each entry's LID and port GUID as they are written, and the entries' ports.
    """
    entries = _ENTRY.findall(text, start, end)
    port = np.array([int(entry[1]) for entry in entries], int)
    if len(entries) < len(_ENTRY_START.findall(text, start, end)) or port.max(initial=0) > NO_ROUTE:
        for line in _ENTRY_START.finditer(text, start, end):
            if not (entry := _ENTRY.match(line[0])) or int(entry[2]) > NO_ROUTE:
                raise InputError(
                    f"{place_in(path, text, line.start())}: cannot read this entry. It needs a hex "
                    "LID and a decimal port, like 0x006b 001."
                )
    return [entry[::2] for entry in entries], port.astype(np.uint8)
