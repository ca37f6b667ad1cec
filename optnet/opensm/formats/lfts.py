"""Read a file of linear forwarding tables, and match its entries to a fabric's ports and paths."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError, located
from optnet.helpers.quantities import counted
from optnet.network.fabric import Fabric
from optnet.opensm.addresses import (
    BLOCK_LIDS,
    end_addresses,
    lids_by_offset,
    list_lids,
    with_lids_for,
)
from optnet.opensm.formats.lfts_syntax import TablesFile, parse_lfts
from optnet.opensm.formats.lid_ranges import owners_of_bare_lids, ranges_of
from optnet.routing.by_table import TableRouting
from optnet.routing.paths import MOST_PATHS
from optnet.routing.tables import NO_ROUTE

NOBODY = -1


class LoadedTables(NamedTuple):
    """The routes that a file of tables gives on one fabric, with what is odd or wrong in it.

    A port has as many LIDs as the file or the dump gives it, whichever is more.
    """

    ports: list[Array]  # a table [end, switch] for each offset in the ports' ranges of LIDs
    lids: Array  # [offset, end] -> the LID by which the subnet's other files know that path
    paths: int  # the most LIDs that the file itself gives to a host
    notes: list[str]
    faults: list[str]
    hosts_with_other_lids: int  # those that the file numbers otherwise than the dump does
    other_lids: str  # a sentence on them, if there are any


def read_lfts(path: Path, fabric: Fabric) -> LoadedTables:
    """Read a file of tables, and match its entries to the fabric's hosts and switches."""
    list_lids(fabric)  # refuses a fabric whose ports cannot be addressed
    file = parse_lfts(path, fabric)
    with located(str(path)):
        reader = _TablesReader(fabric, file)
    return LoadedTables(
        ports=list(reader.ports),
        lids=reader.subnet_lids(),
        paths=reader.paths,
        notes=list(reader.notes()),
        faults=list(reader.faults()),
        hosts_with_other_lids=len(reader.hosts_with_other_lids),
        other_lids=reader.other_lids(),
    )


def read_routing(path: Path, fabric: Fabric) -> TableRouting:
    """Read a file of tables as a routing between hosts, on one lane, with a path for each LID.

    A file is refused if most of its LIDs are not the dump's, and no port GUIDs tell whose they are.
    """
    tables = read_lfts(path, fabric)
    if 2 * tables.hosts_with_other_lids > fabric.host_count:
        raise InputError(f"{path}: {tables.other_lids}")
    return routing_between_hosts(fabric, tables)


def routing_between_hosts(fabric: Fabric, tables: LoadedTables) -> TableRouting:
    """Return the file's routes between hosts, on the fewest paths that give them all."""
    ports = np.stack([table[: fabric.host_count] for table in tables.ports[: tables.paths]])
    while len(ports) > 1 and (ports[: len(ports) // 2] == ports[len(ports) // 2 :]).all():
        ports = ports[: len(ports) // 2]
    return TableRouting(fabric, ports)


class _TablesReader:
    """Works out which port, and which of its paths, each entry of a parsed file is for.

    Like OpenSM, this trusts port GUIDs where the file has them.
    """

    def __init__(self, fabric: Fabric, file: TablesFile) -> None:
        self._fabric, self._file = fabric, file
        self._addresses = end_addresses(fabric)
        self._names = fabric.host_names + fabric.switch_names
        self._end_of = {guid: end for end, guid in enumerate(self._addresses["port_guid"].tolist())}
        self._lids = np.array([target.lid for target in file.targets], int)
        self._is_routed = np.zeros(len(file.targets), bool)
        for table in file.tables.values():
            self._is_routed[table.targets[table.ports != NO_ROUTE]] = True
        # LID 0 is nobody's, so a file that names it gives offsets in the ports' ranges.
        named = [target.lid for target in file.targets if target.guid]
        self._gives_offsets = 0 in named and max(named) < MOST_PATHS
        self._owners, self._is_renumbered = self._find_owners()
        listed = [set[int]() for _ in self._names]
        for target, owner in zip(file.targets, self._owners.tolist(), strict=True):
            if owner != NOBODY:
                listed[owner].add(target.lid)
        self._ranges = ranges_of(fabric, listed, self._gives_offsets)
        self._in_file = np.array([len(lids) for lids in self._ranges])
        self._in_dump = 1 << self._addresses["lmc"]
        self._counts = np.maximum(self._in_file, self._in_dump)
        self.paths = int(self._in_file[: fabric.host_count].max(initial=1))

    def _find_owners(self) -> tuple[Array, bool]:
        """Return the end that each target stands for, or NOBODY.

        The second value tells whether the dump's LIDs had to be set aside.
        """
        targets = self._file.targets
        by_lid: dict[int, int] = {}
        is_renumbered = False
        if not all(target.guid for target in targets):
            routed = set(self._lids[self._is_routed].tolist())
            by_lid, is_renumbered = owners_of_bare_lids(self._fabric, routed, self._delivered)
        for target in targets:
            if target.guid and not self._gives_offsets:
                by_lid[target.lid] = self._end_of.get(target.guid, NOBODY)
        owners = [
            self._end_of.get(guid, NOBODY) if guid else by_lid.get(lid, NOBODY)
            for lid, guid, _ in targets
        ]
        return np.array(owners, int), is_renumbered

    @cached_property
    def _delivered(self) -> list[list[int]]:
        """For each end, the LIDs that its own switch hands to it."""
        fabric = self._fabric
        delivered = []
        last_ports = np.append(fabric.host_port, np.zeros(fabric.switch_count, int))
        for switch, port in zip(fabric.end_switch.tolist(), last_ports.tolist(), strict=True):
            table = self._file.tables.get(switch)
            lids = self._lids[table.targets[table.ports == port]].tolist() if table else []
            delivered.append(sorted(set(lids) - {0}))
        return delivered

    @cached_property
    def ports(self) -> Array:
        """The port for each [offset, end, switch]. An end with few LIDs repeats its paths."""
        rows: dict[tuple[int, int], int] = {}  # an end and one of its LIDs -> a row of `routes`
        row_of_target = np.array(
            [
                rows.setdefault(pair, len(rows))
                for pair in zip(self._owners.tolist(), self._lids.tolist(), strict=True)
            ],
            int,
        )
        unlisted = len(rows)
        routes = np.full((unlisted + 1, self._fabric.switch_count), NO_ROUTE, np.uint8)
        for switch, table in self._file.tables.items():
            routes[row_of_target[table.targets], switch] = table.ports
        row_of_path = np.full((self._counts.max(), len(self._names)), unlisted)
        for end, lids in enumerate(self._ranges):
            for offset, lid in enumerate(lids):
                row_of_path[offset :: self._counts[end], end] = rows.get((end, lid), unlisted)
        return routes[row_of_path]

    def subnet_lids(self) -> Array:
        """The LID of each [offset, end]: the dump's, or the file's if the dump has too few."""
        lids = lids_by_offset(self._fabric, len(self.ports))
        if (self._in_file <= self._in_dump).all():
            return lids
        if self._gives_offsets:
            renumbered = lids_by_offset(with_lids_for(self._fabric, self.paths), len(lids))
            return renumbered[: len(lids)]
        for end, own in enumerate(self._ranges):
            if own:
                lids[:, end] = np.resize(own, len(lids))
        return lids

    def notes(self) -> Iterator[str]:
        """Yield a sentence on each thing that was ignored, missing or assumed."""
        fabric, file = self._fabric, self._file
        yield from self._notes_on_lmc()
        if not self._gives_offsets:
            yield from self._note_on_repeats()
        if file.unknown_switches:
            yield (
                "Tables of switches that the fabric lacks are ignored "
                f"({file.unknown_switches} found)."
            )
        if missing := sorted(set(range(fabric.switch_count)) - file.tables.keys()):
            yield (
                f"There is no table for {counted(len(missing), 'switch')}, such as "
                f"{fabric.switch_names[missing[0]]}."
            )
        ignored = [file.targets[n] for n in np.flatnonzero(self._owners == NOBODY)]
        if gone := {target.guid for target in ignored if target.guid}:
            yield f"Entries for port GUIDs that the fabric lacks are ignored ({len(gone)} found)."
        routed = set(self._lids[self._is_routed].tolist())
        if unowned := {target.lid for target in ignored if not target.guid} & routed:
            yield f"Entries for LIDs that lead to no port are ignored ({len(unowned)} found)."
        lids = list_lids(fabric)
        top, end = lids.lid[-1], lids.owner[-1]
        is_unrouted = (self.ports[top - self._addresses["lid"][end], end] == NO_ROUTE).all()
        if top % BLOCK_LIDS == 0 and is_unrouted:
            yield (
                f"No table has the highest LID, {top}. ibroute and dump_fts can leave it out when "
                f"it is a multiple of {BLOCK_LIDS}; check OpenSM's opensm-lfts.dump instead."
            )

    def _notes_on_lmc(self) -> Iterator[str]:
        """Yield sentences if the file and the dump differ in the LIDs that a host has."""
        in_dump = int(self._in_dump[: self._fabric.host_count].max())
        said = f"The tables give a host {counted(self.paths, 'LID')}, and the dump {in_dump}."
        if self.paths > in_dump:
            yield f"{said} All count, and the subnet needs lmc {self.paths.bit_length() - 1}."
        elif self.paths < in_dump:
            yield f"{said} The others have no routes, unless the subnet's lmc is lowered."
        if self._is_renumbered:
            yield (
                "The tables have other LIDs than the dump, so an entry without a port GUID is "
                "taken to be for the port that it leads to."
            )

    def _note_on_repeats(self) -> Iterator[str]:
        """Yield a sentence on the first table that lists a LID more than once."""
        for switch, table in self._file.tables.items():
            counts = np.bincount(self._lids[table.targets], minlength=1)
            if counts.max() > 1:
                yield (
                    f"The table of {self._fabric.switch_names[switch]} lists LID {counts.argmax()} "
                    f"{counts.max()} times. As in OpenSM, the last counts."
                )
                return

    def faults(self) -> Iterator[str]:
        """Yield one example of each kind of fault in the file, such as a route to port 255."""
        for switch, table in self._file.tables.items():
            closed = table.targets[table.ports == NO_ROUTE]
            closed = closed[self._owners[closed] != NOBODY]
            if len(closed):
                yield (
                    f"{self._fabric.switch_names[switch]} routes LID {self._lids[closed[0]]}, "
                    f"which is {self._names[self._owners[closed[0]]]}'s, to port 255. That is no "
                    "route, and OpenSM refuses to load a file with it."
                )
                break
        if not self._gives_offsets:
            yield from self._disagreements()

    @cached_property
    def hosts_with_other_lids(self) -> list[int]:
        """The hosts to which entries without port GUIDs deliver other LIDs than the dump's."""
        if self._is_renumbered or any(target.guid for target in self._file.targets):
            return []
        bases = self._addresses["lid"].tolist()
        return [
            host
            for host, lids in enumerate(self._delivered[: self._fabric.host_count])
            if lids and not any(0 <= lid - bases[host] < self._counts[host] for lid in lids)
        ]

    def other_lids(self) -> str:
        """Describe how the file's LIDs differ from the dump's, or return "" if they agree.

        Routes to those hosts seem broken on the way, though the numbering is at fault.
        """
        if not self.hosts_with_other_lids:
            return ""
        host = self.hosts_with_other_lids[0]
        return (
            "The tables have other LIDs than the fabric's dump for "
            f"{len(self.hosts_with_other_lids):,} of {counted(self._fabric.host_count, 'host')}: "
            f"{self._names[host]} has LID {self._addresses['lid'][host]}, and is sent LID "
            f"{self._delivered[host][0]}. Dump the fabric and the tables at the same time, or give "
            "tables with port GUIDs, such as opensm-lfts.dump."
        )

    def _disagreements(self) -> list[str]:
        """Describe where the tables give a LID to two ports, or to a port that the dump lacks."""
        switch_names, lids = self._fabric.switch_names, list_lids(self._fabric)
        in_dump = dict(zip(lids.lid.tolist(), lids.owner.tolist(), strict=True))
        first_claims: dict[int, tuple[int, int]] = {}  # LID -> GUID and switch
        faults: dict[str, str] = {}
        for lid, guid, switch in self._file.targets:
            if not guid:
                continue
            said = f"The table of {switch_names[switch]} gives LID {lid} to port GUID {guid:#x}"
            other, there = first_claims.setdefault(lid, (guid, switch))
            if other != guid and there == switch:
                faults.setdefault(
                    "tables", f"{said}, and lists it again for {other:#x}. Keep one entry."
                )
            elif other != guid:
                faults.setdefault(
                    "tables",
                    f"{said}, and that of {switch_names[there]} to {other:#x}. Dump the tables "
                    "again, while the subnet is quiet.",
                )
            elif guid not in self._end_of and lid in in_dump:
                faults.setdefault(
                    "fabric",
                    f"{said}, which the fabric lacks: that LID is {self._names[in_dump[lid]]}'s. "
                    "Dump the fabric and the tables at the same time.",
                )
        return list(faults.values())
