"""Linear forwarding tables, as OpenSM, `ibroute` and `dump_fts` print them."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np

from optnet.compiled import Array
from optnet.errors import InputError
from optnet.files.text import read_text
from optnet.infiniband.addresses import BLOCK_LIDS, Lids, list_lids
from optnet.network.fabric import Fabric
from optnet.routing.minhop import first_offered_ports, nearer
from optnet.routing.routed import RoutedFabric
from optnet.routing.tables import NO_ROUTE

_HEADER = re.compile(r"^[ \t]*Unicast lids\b.*", re.M | re.I)
_SWITCH_GUID = re.compile(r"\bguid\s+0x([0-9a-f]{1,16})\b", re.I)
_ENTRY = re.compile(r"^[ \t]*0[xX]([0-9a-fA-F]{1,4})[ \t]+([0-9]{1,3})\b", re.M)
_ENTRY_START = re.compile(r"^[ \t]*0[xX].*", re.M)
_OWNER = re.compile(r"^[ \t]*0x([0-9a-f]{1,4})[ \t].*?portguid\s+0x([0-9a-f]{16})\b", re.M | re.I)


def tables_by_switch(design: RoutedFabric, lids: Lids) -> Iterator[Array]:
    """For each switch, the port for each of `lids`."""
    ports = np.concatenate([design.routing.ports, _routes_to_switches(design)])
    return (ports[lids.owner, switch] for switch in range(design.fabric.switch_count))


def _routes_to_switches(design: RoutedFabric) -> Array:
    """A switch is reached the way its first host is, or else on a shortest route."""
    fabric = design.fabric
    ports = np.zeros((fabric.switch_count,) * 2, np.uint8)
    for switch in range(fabric.switch_count):
        first, last = fabric.first_host[switch : switch + 2]
        if first < last:
            ports[switch] = design.routing.ports[first]
        else:
            others, lowest = first_offered_ports(fabric, nearer(fabric, switch))
            ports[switch, others] = lowest
    np.fill_diagonal(ports, 0)
    return ports


class PortLines:
    """Lines of equal length that differ from switch to switch only in a port, marked `...`.

    Filling those in as bytes is what lets a table of ten million entries be written in seconds.
    """

    _DIGITS = np.array([list(f"{port:03d}".encode()) for port in range(256)], np.uint8)

    def __init__(self, lines: list[str]) -> None:
        self.text = np.frombuffer(bytearray("".join(lines).encode()), np.uint8).reshape(
            len(lines), -1
        )
        self.column = lines[0].index("...")

    def filled(self, ports: Array) -> bytes:
        self.text[:, self.column : self.column + 3] = self._DIGITS[ports]
        return self.text.tobytes()


def write_lfts(design: RoutedFabric, file: IO[bytes]) -> None:
    lids = list_lids(design.fabric)
    entries = zip(lids.lid.tolist(), lids.port_guid.tolist(), strict=True)
    lines = PortLines([f"0x{lid:04x} ... # portguid 0x{guid:016x}\n" for lid, guid in entries])
    for address, ports in zip(
        design.fabric.switch_addresses, tables_by_switch(design, lids), strict=True
    ):
        file.write(
            f"Unicast lids [0-{lids.lid[-1]}] of switch Lid {address['lid']} "
            f"guid 0x{address['node_guid']:016x} :\n".encode()
        )
        file.write(lines.filled(ports))


def read_lfts(path: Path, fabric: Fabric) -> tuple[list[Array], list[str]]:
    """A table [host, switch] for each LID of the hosts' ranges, and notes on the file."""
    text, lids = read_text(path), list_lids(fabric)
    headers = list(_HEADER.finditer(text))
    if not headers:
        raise InputError(
            f"{path}: no table starts with 'Unicast lids'. Give OpenSM's opensm-lfts.dump, or the "
            "output of ibroute or dump_fts."
        )
    number = {int(guid): s for s, guid in enumerate(fabric.switch_addresses["node_guid"])}
    ends = [header.start() for header in headers[1:]] + [len(text)]
    by_lid = np.full((fabric.switch_count, lids.lid[-1] + 1), NO_ROUTE, np.uint8)
    renumbered = _renumbering(text[: ends[0]], fabric)
    found, strangers = set(), 0
    for header, end in zip(headers, ends, strict=True):
        guid = _SWITCH_GUID.search(header[0])
        if guid is None:
            raise InputError(
                f"{_place(path, text, header.start())}: no switch GUID. Dump the tables again."
            )
        switch = number.get(int(guid[1], 16))
        if switch is None:
            strangers += 1
            continue
        lid, port = _entries(path, text, header.end(), end)
        lid = renumbered[lid]
        by_lid[switch] = NO_ROUTE  # as in OpenSM, a switch's last table counts
        by_lid[switch, lid[lid <= lids.lid[-1]]] = port[lid <= lids.lid[-1]]
        found.add(switch)
    if not found:
        raise InputError(
            f"{path}: none of its switches is in {fabric.name}. Give the tables of that fabric."
        )
    notes = []
    if strangers:
        notes.append(f"Tables of switches that the fabric lacks are ignored ({strangers} found).")
    if missing := sorted(set(range(fabric.switch_count)) - found):
        notes.append(
            f"{len(missing)} switches have no table, such as {fabric.switch_names[missing[0]]}."
        )
    if gone := np.count_nonzero(renumbered[1:] == 0):
        notes.append(f"Entries for port GUIDs that the fabric lacks are ignored ({gone} found).")
    if (top := lids.lid[-1]) % BLOCK_LIDS == 0 and (by_lid[:, top] == NO_ROUTE).all():
        notes.append(
            f"No table has the highest LID, {top}. ibroute and dump_fts can leave it out when it "
            f"is a multiple of {BLOCK_LIDS}; check OpenSM's opensm-lfts.dump instead."
        )
    base, counts = fabric.host_addresses["lid"], 1 << fabric.host_addresses["lmc"]
    return [by_lid[:, base + offset % counts].T.copy() for offset in range(counts.max())], notes


def _entries(path: Path, text: str, start: int, end: int) -> tuple[Array, Array]:
    entries = _ENTRY.findall(text, start, end)
    lid = np.array([int(entry[0], 16) for entry in entries], int)
    port = np.array([int(entry[1]) for entry in entries], int)
    if len(entries) < len(_ENTRY_START.findall(text, start, end)) or port.max(initial=0) > NO_ROUTE:
        for line in _ENTRY_START.finditer(text, start, end):
            if not (entry := _ENTRY.match(line[0])) or int(entry[2]) > NO_ROUTE:
                raise InputError(
                    f"{_place(path, text, line.start())}: cannot read this entry. It needs a hex "
                    "LID and a decimal port, like 0x006b 001."
                )
    return lid, port


def _renumbering(first_table: str, fabric: Fabric) -> Array:
    """[LID in the file] -> LID now. Like OpenSM, trust port GUIDs where the file has them."""
    addresses = np.concatenate([fabric.host_addresses, fabric.switch_addresses])
    current = {guid: (lid, 1 << lmc) for _, guid, _, lid, lmc in addresses.tolist()}
    renumbered = np.arange(1 << 16)
    for old, guid in _OWNER.findall(first_table):
        lid = int(old, 16)
        base, count = current.get(int(guid, 16), (0, 1))  # a port that has gone: the unused LID 0
        renumbered[lid] = lid if base <= lid < base + count else base + lid % count
    return renumbered


def _place(path: Path, text: str, offset: int) -> str:
    line = text.count("\n", 0, offset) + 1
    return f"{path}, line {line}"
