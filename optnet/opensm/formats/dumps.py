"""Read the dumps of multicast tables, path SLs and SL-to-lane tables."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.helpers.files.text import read_text
from optnet.helpers.quantities import counted
from optnet.network.fabric import Fabric
from optnet.opensm.addresses import end_addresses, lids_by_offset
from optnet.opensm.formats.mfts import GroupPorts, has_mfts, parse_mfts
from optnet.routing.tables import SERVICE_LEVELS, uniform_ports

_HEX = "0x([0-9a-f]{1,16})"
_NODE = re.compile(rf"(?:Switch|Channel Adapter|Router)\s+{_HEX}\b.*", re.I)
_GROUP = re.compile(rf"{_HEX}\s*:((?:\s*0x0?[0-9a-f]{{1,2}}\b)*)", re.I)
_PATH = re.compile(rf"{_HEX}\s+(\d{{1,5}})\s+(\d\d?)|{_HEX}\s*:\s*(\d\d?)\b.*", re.I)
_LANES = re.compile(
    rf"(\d{{1,3}})\s+(\d{{1,3}})\s*:((?:\s*(?:1[0-5]|\d)\b){{16}})"
    rf"|{_HEX}\s+(\d{{1,3}})\s+(\d{{1,3}})((?:\s+0x[0-9a-f]{{2}}){{8}})",
    re.I,
)
_UNKNOWN = 255
MAX_PORT_KINDS = 256


def _matching_lines(
    path: Path, text: str, row: re.Pattern[str], example: str
) -> Iterator[tuple[int, re.Match[str]]]:
    """Yield the match of `row` on each line of a dump, with the GUID in the heading above it.

    Any other line is refused, with `example` to show the right form.
    """
    guid = 0
    for number, raw in enumerate(text.split("\n"), 1):
        line = raw.partition("#")[0].strip()
        if found := row.fullmatch(line):
            yield guid, found
        elif heading := _NODE.fullmatch(line):
            guid = int(heading[1], 16)
        elif line and not line.startswith("LID"):
            raise InputError(
                f"{path}, line {number}: cannot read this. A line is like '{example}'."
            )


def _switch_numbers(fabric: Fabric) -> dict[int, int]:
    """Map the node GUID and the port GUID of each switch to its number."""
    addresses = fabric.switch_addresses
    return {
        int(guid): s for key in ("port_guid", "node_guid") for s, guid in enumerate(addresses[key])
    }


def _wrong_fabric_error(path: Path, fabric: Fabric) -> InputError:
    """Make the error for a dump that names none of this fabric's nodes."""
    return InputError(
        f"{path}: has nothing for the nodes of {fabric.name}. Give that fabric's dump."
    )


def read_multicast(path: Path, fabric: Fabric) -> list[Array]:
    """Read multicast tables, and return a mask of channels for each different tree.

    They are OpenSM's opensm.mcfdbs, or what `dump_fts -M` or `ibroute -M` print. The list is empty
    if no group has members.
    """
    text, number = read_text(path), _switch_numbers(fabric)
    is_from_switches = has_mfts(text)
    tables = parse_mfts(path, text) if is_from_switches else _parse_mcfdbs(path, text)
    by_switch = {number[guid]: groups for guid, groups in tables.items() if guid in number}
    if tables and not by_switch:
        raise _wrong_fabric_error(path, fabric)
    # OpenSM leaves out the switches that have no group, but the tools print a table for each.
    missing = [name for s, name in enumerate(fabric.switch_names) if s not in by_switch]
    if is_from_switches and missing:
        raise InputError(
            f"{path}: has no table for {counted(len(missing), 'switch')}, such as {missing[0]}, "
            "so a loop could go unseen. Give those of all switches, as `dump_fts -M` prints them."
        )
    trees: dict[int, Array] = {}  # by the group's LID
    for switch, groups in by_switch.items():
        for lid, ports in groups.items():
            tree = trees.setdefault(lid, np.zeros(len(fabric.channels.source), bool))
            channels = fabric.channels.at[switch, ports]
            tree[channels[channels >= 0]] = True
    return list({trees[lid].tobytes(): trees[lid] for lid in sorted(trees)}.values())


def _parse_mcfdbs(path: Path, text: str) -> GroupPorts:
    """Return the ports of each group on each switch, from the text of an opensm.mcfdbs."""
    tables: GroupPorts = {}
    for guid, row in _matching_lines(path, text, _GROUP, "0xC000 : 0x001  0x002"):
        ports = tables.setdefault(guid, {}).setdefault(int(row[1], 16), [])
        ports += [int(port, 16) for port in row[2].split()]
    return tables


def read_path_levels(
    path: Path, fabric: Fabric, lids: Array | None = None
) -> tuple[list[Array], list[str]]:
    """Read a file of path SLs. Return the SLs for each offset in the ranges of LIDs, and notes.

    The SLs are [source end, destination end]. `lids` is [offset, end], and by default that of the
    fabric's dump.
    """
    lids = lids_by_offset(fabric) if lids is None else lids
    addresses, top = end_addresses(fabric), int(lids.max())
    ends_of: dict[int, list[int]] = {}
    for end, guid in enumerate(addresses["node_guid"].tolist()):
        ends_of.setdefault(guid, []).append(end)
    ends_of = {int(guid): [end] for end, guid in enumerate(addresses["port_guid"])} | ends_of
    rows: dict[int, bytearray] = {}
    for heading, row in _matching_lines(path, read_text(path), _PATH, "0x0002c9030004e938 12 1"):
        if row[1]:  # ibdmchk's form has the GUID on each line, and OpenSM's in a heading.
            guid, lid, level = int(row[1], 16), int(row[2]), int(row[3])
        else:
            guid, lid, level = heading, int(row[4], 16), int(row[5])
        if level >= SERVICE_LEVELS:
            raise InputError(f"{path}: there is no SL {level}, as in '{row[0]}'. Use 0 to 15.")
        if guid in ends_of and lid <= top:
            if guid not in rows:
                rows[guid] = bytearray([_UNKNOWN]) * (top + 1)
            rows[guid][lid] = level
    if not rows:
        raise _wrong_fabric_error(path, fabric)
    by_lid = np.full((len(addresses), top + 1), _UNKNOWN, np.uint8)
    # A line for a port's own GUID overrides one for its whole adapter.
    for guid in sorted(rows, key=lambda one: -len(ends_of[one])):
        by_lid[ends_of[guid]] = np.frombuffer(rows[guid], np.uint8)
    first, hosts = by_lid[:, lids[0]], fabric.host_count
    missing = np.count_nonzero((first[:hosts, :hosts] == _UNKNOWN) & ~np.eye(hosts, dtype=bool))
    first[first == _UNKNOWN] = 0
    others = (by_lid[:, at_offset] for at_offset in lids)
    notes = [f"{path} has no SL for {missing:,} pairs of hosts; they get SL 0."] if missing else []
    return [np.where(levels == _UNKNOWN, first, levels) for levels in others], notes


def _lane_tables(path: Path, fabric: Fabric) -> Array:
    """Read the lane for each [switch, port in, port out, SL]. Turns that the file lacks get 255."""
    number, size = _switch_numbers(fabric), fabric.highest_port + 1
    lanes = np.full((fabric.switch_count, size, size, SERVICE_LEVELS), _UNKNOWN, np.uint8)
    example = "1 2 : 0 1 2 3 4 5 6 7 0 1 2 3 4 5 6 7"
    for heading, row in _matching_lines(path, read_text(path), _LANES, example):
        if row[4]:
            guid, ports = int(row[4], 16), (int(row[5]), int(row[6]))
            values = [int(digit, 16) for word in row[7].split() for digit in word[2:]]
        else:
            guid, ports = heading, (int(row[1]), int(row[2]))
            values = [int(word) for word in row[3].split()]
        if guid in number and max(ports) < size:
            lanes[number[guid], *ports] = values
    if (lanes == _UNKNOWN).all():
        raise _wrong_fabric_error(path, fabric)
    return lanes


def read_lane_tables(path: Path, fabric: Fabric) -> tuple[Array, Array]:
    """Read SL-to-lane tables, and return them as the `port_kind` and `turn_lanes` of a LaneRule."""
    lanes = _lane_tables(path, fabric)
    port_kind = uniform_ports(fabric)
    kind_count = 1
    # Switches with the same block of lanes share their kinds of port, from the first kind on.
    blocks: dict[bytes, tuple[int, Array]] = {}
    for switch, name in enumerate(fabric.switch_names):
        links = fabric.channels.port[slice(*fabric.channels.first[switch : switch + 2])]
        entries = fabric.host_port[fabric.hosts_of(switch)]
        entries = entries if len(entries) else np.zeros(1, int)
        table = lanes[switch][np.ix_([*entries, *links], links)]
        if (table == _UNKNOWN).any():
            raise InputError(f"{path}: the tables of {name} are not all there. Dump them again.")
        if (table[: len(entries)] != table[0]).any():
            raise InputError(f"{path}: the hosts of {name} have different tables. Use ibdmchk.")
        entering, turns = table[0], table[len(entries) :]
        traits = np.concatenate([entering[:, None], turns, turns.swapaxes(0, 1)], axis=1)
        _, examples, kinds = np.unique(traits, axis=0, return_index=True, return_inverse=True)
        block = np.concatenate([entering[None, examples], turns[np.ix_(examples, examples)]])
        if block.tobytes() not in blocks:
            blocks[block.tobytes()] = kind_count, block
            kind_count += len(examples)
        if kind_count > MAX_PORT_KINDS:
            raise InputError(f"{path}: has over {MAX_PORT_KINDS} kinds of port. Use ibdmchk.")
        port_kind[switch, links] = blocks[block.tobytes()][0] + kinds
    turn_lanes = np.zeros((kind_count, kind_count, SERVICE_LEVELS), np.uint8)
    for first, block in blocks.values():
        own = np.arange(first, first + block.shape[1])
        turn_lanes[np.ix_(np.append(0, own), own)] = block
    return port_kind, turn_lanes.transpose(2, 0, 1)
