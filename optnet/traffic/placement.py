"""Which host a rank, a name or a GUID in a user's file stands for."""

import re
from pathlib import Path

import numpy as np

from optnet.helpers.arrays import whole_numbers
from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.helpers.files.arrays import SUFFIX, read_array
from optnet.helpers.files.rows import CsvColumns, find_table
from optnet.helpers.files.text import read_text
from optnet.network.fabric import Fabric
from optnet.network.nodes import RANK_ORDERS, ranked_hosts
from optnet.traffic.model import MAX_RANKS


class HostFinder:
    """Finds the host that a cell of a user's file stands for.

    A whole number is a rank, which runs on its entry in `hosts`. Anything else is a host's name or
    its port GUID.
    """

    def __init__(self, fabric: Fabric, hosts: Array) -> None:
        self.ranks = hosts.tolist()
        names = [name.casefold() for name in fabric.host_names]
        self.known = {name: host for host, name in enumerate(names)}
        self.guids = {int(guid): h for h, guid in enumerate(fabric.host_addresses["port_guid"])}
        self.example = fabric.host_names[self.ranks[0]]

    def find(self, text: str, place: str) -> int:
        """Return the host that a rank, a name or a GUID stands for, and refuse any other text."""
        host = self.lookup(text)
        if host is None:
            raise InputError(
                f"{place}: no host is '{text}'. Write a number from 0 to {len(self.ranks) - 1}, "
                f"a port GUID, or a name such as '{self.example}'."
            )
        return host

    def lookup(self, text: str) -> int | None:
        """Return the host that a rank, a name or a GUID stands for, or None."""
        if whole := re.fullmatch(r"([0-9]{1,9})(\.0+)?", text):
            return self.ranks[int(whole[1])] if int(whole[1]) < len(self.ranks) else None
        if re.fullmatch("0x[0-9a-f]{1,16}", text, re.I):
            return self.guids.get(int(text, 16))
        return self.known.get(text.casefold())

    def ends_in(self, table: CsvColumns) -> tuple[Array, Array]:
        """Return the hosts in the table's columns `source` and `destination`."""
        source, destination = (
            table.parsed(end, self.find, by_line=True) for end in ("source", "destination")
        )
        return np.array(source, int), np.array(destination, int)


class RankFinder(HostFinder):
    """A finder for ranks that are yet to be placed. It takes only numbers, and returns them."""

    def __init__(self) -> None:
        self.ranks = list(range(MAX_RANKS))
        self.known = {}
        self.guids = {}

    def find(self, text: str, place: str) -> int:
        if (rank := self.lookup(text)) is None:
            raise InputError(
                f"{place}: '{text}' is no rank. Only ranks can be placed, so write a number from "
                f"0 to {MAX_RANKS - 1}."
            )
        return rank


def place_ranks(fabric: Fabric, mapping: str, folder: Path) -> Array:
    """Return the host of each rank under a mapping.

    The mapping is `linear`, one of RANK_ORDERS, `random`, `random:seed=N`, or a file in `folder`.
    """
    hosts = np.flatnonzero(fabric.computes)
    if mapping.lower() == "linear":
        return hosts
    if mapping.lower() in RANK_ORDERS and not (folder / mapping).is_file():
        return ranked_hosts(fabric, mapping.lower())
    if shuffled := re.fullmatch(r"random(?::seed=([0-9]{1,18}))?", mapping.lower()):
        return np.random.default_rng(int(shuffled[1] or 1)).permutation(hosts)
    path = folder / mapping
    if not path.exists():
        raise InputError(
            f"{path}: no such mapping. Give linear, leaves, names, nodes, random or a CSV file."
        )
    if path.suffix == SUFFIX:
        given = read_array(path, (None,))
        return hosts[
            whole_numbers(given, "the mapping", (max(1, len(given)),), int, len(hosts) - 1)
        ]
    rows = find_table(read_text(path), ("rank", "host"), path)
    if rows is None:
        raise InputError(f"{path}: no header found. Start a mapping with the line: rank,host")
    finder = HostFinder(fabric, hosts)
    placed = dict[int, int]()
    for row in rows:
        if row.integer("rank") in placed:
            raise InputError(f"{row.place}: rank {row['rank']} is placed twice. Keep one row.")
        placed[row.integer("rank")] = finder.find(row["host"], row.place)
    for rank in range(max(1, len(placed))):
        if rank not in placed:
            raise InputError(
                f"{path}: rank {rank} has no row. Number the ranks from 0, with no gap."
            )
    return np.array([placed[rank] for rank in range(len(placed))])
