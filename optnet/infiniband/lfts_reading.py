"""Read linear forwarding tables, as OpenSM, ibdiagnet, `ibroute` and `dump_fts` print them."""

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from optnet.compiling.kernels import Array
from optnet.errors import InputError
from optnet.files.text import place_in, read_text
from optnet.infiniband.addresses import BLOCK_LIDS, end_addresses, list_lids
from optnet.network.fabric import Fabric
from optnet.quantities import counted
from optnet.routing.by_table import TableRouting
from optnet.routing.tables import NO_ROUTE

_HEADER = re.compile(r"^[ \t]*(?:Unicast\slids\b|\w*dump_ucast_routes:).*", re.M | re.I)
_SWITCH_GUID = re.compile(r"(?:\bguid|routes: Switch)\s+0x([0-9a-f]{1,16})\b", re.I)
_ENTRY = re.compile(
    r"^[ \t]*0x([0-9a-f]{1,4})[ \t:]+([0-9]{1,3})\b(?:.*?portguid[ \t]+0x([0-9a-f]{1,16})\b)?",
    re.M | re.I,
)
_ENTRY_START = re.compile(r"^[ \t]*0[xX](?!.*UNREACHABLE).*", re.M)
_UNUSED_LID = 0


class Tables(NamedTuple):
    ports: list[Array]  # a table [end, switch] for each offset in the ports' ranges of LIDs
    notes: list[str]
    faults: list[str]


def read_lfts(path: Path, fabric: Fabric) -> Tables:
    text, lids = read_text(path), list_lids(fabric)
    headers = list(_HEADER.finditer(text))
    if not headers:
        raise InputError(
            f"{path}: no table starts with 'Unicast lids'. Give OpenSM's opensm-lfts.dump, a .fdbs "
            "file, or the output of ibroute or dump_fts."
        )
    number = {int(guid): s for s, guid in enumerate(fabric.switch_addresses["node_guid"])}
    ends, top = [header.start() for header in headers[1:]] + [len(text)], lids.lid[-1]
    by_lid = np.full((fabric.switch_count, top + 1), NO_ROUTE, np.uint8)
    owners, found, strangers, closed = _Owners(fabric), set(), 0, {}
    repeated: tuple[str, int, int] | None = None
    for header, end in zip(headers, ends, strict=True):
        guid = _SWITCH_GUID.search(header[0])
        if guid is None:
            place = place_in(path, text, header.start())
            raise InputError(f"{place}: no switch GUID. Dump the tables again.")
        switch = number.get(int(guid[1], 16))
        if switch is None:
            strangers += 1
            continue
        named, port = _entries(path, text, header.end(), end)
        lid = owners.current_lids(named, switch)
        written = Counter(int(entry[0], 16) for entry in named)
        if len(written) < len(named) and max(written) >= owners.offsets:
            repeated = fabric.switch_names[switch], *written.most_common(1)[0]
        by_lid[switch] = NO_ROUTE  # as in OpenSM, a switch's last table counts
        by_lid[switch, lid[lid <= top]] = port[lid <= top]
        closed[switch] = np.intersect1d(lid[port == NO_ROUTE], lids.lid)
        found.add(switch)
    if not found:
        raise InputError(
            f"{path}: none of its switches is in {fabric.name}. Give the tables of that fabric."
        )
    notes = []
    if repeated:
        notes.append(
            "The table of {} lists LID {} {} times. As in OpenSM, the last counts.".format(
                *repeated
            )
        )
    if strangers:
        notes.append(f"Tables of switches that the fabric lacks are ignored ({strangers} found).")
    if missing := sorted(set(range(fabric.switch_count)) - found):
        notes.append(
            f"There is no table for {counted(len(missing), 'switch')}, such as "
            f"{fabric.switch_names[missing[0]]}."
        )
    if gone := len(owners.gone):
        notes.append(f"Entries for port GUIDs that the fabric lacks are ignored ({gone} found).")
    if top % BLOCK_LIDS == 0 and (by_lid[:, top] == NO_ROUTE).all():
        notes.append(
            f"No table has the highest LID, {top}. ibroute and dump_fts can leave it out when it "
            f"is a multiple of {BLOCK_LIDS}; check OpenSM's opensm-lfts.dump instead."
        )
    faults = [
        f"{fabric.switch_names[switch]} routes LID {lid[0]}, which is {owners.name_of[lid[0]]}'s, "
        "to port 255. That is no route, and OpenSM refuses to load a file with it."
        for switch, lid in closed.items()
        if len(lid)
    ]
    addresses = end_addresses(fabric)
    base, counts = addresses["lid"], 1 << addresses["lmc"]
    ports = [by_lid[:, base + offset % counts].T.copy() for offset in range(counts.max())]
    return Tables(ports, notes, faults[:1] + list(owners.faults.values()))


def routing_between_hosts(fabric: Fabric, tables: Tables) -> TableRouting:
    """With the fewest paths that give all its routes."""
    ports = np.stack([table[: fabric.host_count] for table in tables.ports])
    while len(ports) > 1 and (ports[: len(ports) // 2] == ports[len(ports) // 2 :]).all():
        ports = ports[: len(ports) // 2]
    return TableRouting(fabric, ports)


def _entries(path: Path, text: str, start: int, end: int) -> tuple[list[tuple[str, str]], Array]:
    """Each entry's LID and port GUID as they are written, and its port."""
    entries = _ENTRY.findall(text, start, end)
    port = np.array([int(entry[1]) for entry in entries], int)
    if len(entries) < len(_ENTRY_START.findall(text, start, end)) or port.max(initial=0) > NO_ROUTE:
        for line in _ENTRY_START.finditer(text, start, end):
            if not (entry := _ENTRY.match(line[0])) or int(entry[2]) > NO_ROUTE:
                raise InputError(
                    f"{place_in(path, text, line.start())}: cannot read this entry. It needs a hex "
                    "LID and a decimal port, like 0x006b 001."
                )
    return [entry[::2] for entry in entries], port


class _Owners:
    """Like OpenSM, trusts port GUIDs where the file has them, and notices where they disagree."""

    def __init__(self, fabric: Fabric) -> None:
        addresses, lids = end_addresses(fabric), list_lids(fabric)
        names = fabric.host_names + fabric.switch_names
        self.switch_names, self.offsets = fabric.switch_names, 1 << int(addresses["lmc"].max())
        self.name_of = {
            lid: names[end] for lid, end in zip(lids.lid.tolist(), lids.owner, strict=True)
        }
        self.range_of = {guid: (lid, 1 << lmc) for _, guid, _, lid, lmc in addresses.tolist()}
        self.seen: dict[tuple[str, str], int] = {}
        self.first_claim: dict[int, tuple[int, int]] = {}  # LID -> GUID and switch
        self.gone: set[int] = set()
        self.faults: dict[str, str] = {}  # an example of each kind

    def current_lids(self, entries: list[tuple[str, str]], switch: int) -> Array:
        if new := [entry for entry in entries if entry not in self.seen]:
            gives_offsets = max(int(lid, 16) for lid, _ in entries) < self.offsets
            for entry in new:
                lid, guid = int(entry[0], 16), int(entry[1] or "0", 16)
                if guid and not gives_offsets:
                    self._check(lid, guid, switch)
                self.seen[entry] = self._current(lid, guid)
        return np.array([self.seen[entry] for entry in entries], int)

    def _current(self, lid: int, guid: int) -> int:
        if not guid:
            return lid
        if guid not in self.range_of:
            self.gone.add(guid)
            return _UNUSED_LID
        base, count = self.range_of[guid]
        return lid if base <= lid < base + count else base + lid % count

    def _check(self, lid: int, guid: int, switch: int) -> None:
        said = f"The table of {self.switch_names[switch]} gives LID {lid} to port GUID {guid:#x}"
        other, there = self.first_claim.setdefault(lid, (guid, switch))
        if other != guid and there == switch:
            self.faults.setdefault(
                "tables", f"{said}, and lists it again for {other:#x}. Keep one entry."
            )
        elif other != guid:
            self.faults.setdefault(
                "tables",
                f"{said}, and that of {self.switch_names[there]} to {other:#x}. Dump the tables "
                "again, while the subnet is quiet.",
            )
        elif guid not in self.range_of and lid in self.name_of:
            self.faults.setdefault(
                "fabric",
                f"{said}, which the fabric lacks: that LID is {self.name_of[lid]}'s. Dump the "
                "fabric and the tables at the same time.",
            )
