"""Nodes and hosts as users list them: by name or GUID, in Slurm's ranges, typed or in a file."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from optnet.helpers.errors import InputError, suggest
from optnet.helpers.files.rows import find_table, is_comment
from optnet.helpers.files.text import can_be_looked_up, read_text
from optnet.network.fabric import Fabric
from optnet.network.hostlists import expand_hostlist
from optnet.network.nodes import nodes_of
from optnet.traffic.placement import HostFinder

MAX_JOB_FILE_BYTES = 64 * 2**20


class NodeFinder:
    """Finds the hosts that a user means by a name or a GUID.

    A node's name stands for all its adapters, and a host's name or GUID for that host alone.
    """

    def __init__(self, fabric: Fabric) -> None:
        self._fabric = fabric
        nodes = nodes_of(fabric)
        # Of a node that computes, only the adapters that compute count.
        self._nodes = {
            name.casefold(): [host for host in hosts if fabric.computes[host]] or list(hosts)
            for name, hosts in zip(nodes.names, nodes.adapters, strict=True)
            if name
        }
        self._by_adapter: dict[int, list[int]] = {}
        for host, guid in enumerate(fabric.host_addresses["node_guid"].tolist()):
            self._by_adapter.setdefault(guid, []).append(host)
        self._hosts = HostFinder(fabric, np.flatnonzero(fabric.computes))
        self.example = self._hosts.example

    def adapters_of(self, name: str) -> list[int] | None:
        """Return the hosts of the node of that name, with or without its domain, or None."""
        node = name.casefold()
        return self._nodes.get(node) or self._nodes.get(node.partition(".")[0])

    def lookup(self, name: str) -> list[int]:
        """Return the hosts that a node's name, a host's name or a GUID stands for, if any."""
        host = None if name.isdigit() else self._hosts.lookup(name)
        if host is None and re.fullmatch("0x[0-9a-f]{1,16}", name, re.I):
            return self._by_adapter.get(int(name, 16), [])
        return self.adapters_of(name) or ([] if host is None else [host])

    def find(self, name: str, place: str) -> list[int]:
        """Return the hosts that a name or a GUID stands for, and refuse one that is unknown."""
        if found := self.lookup(name):
            return found
        near = suggest(name, self._nodes) if len(self._nodes) > 20 else ""
        remedy = near if near.startswith("Did") else f"Its hosts are named like '{self.example}'."
        raise InputError(
            f"{place}: '{name}' is no host of {self._fabric.name}. {remedy} If it was off during "
            "the dump, dump the fabric again."
        )

    def names_in(self, named: str, folder: Path) -> Iterator[tuple[str, str]]:
        """Yield the place and the name of each host in a file, or in a list like node[01-16]."""
        path = folder / named
        if can_be_looked_up(path) and path.is_file():
            texts = _host_lists_in(path)
        elif "/" in named:
            raise InputError(f"{path}: no such file of hosts. Check the path.")
        else:
            texts = [("the list", named)]
        for place, text in texts:
            names = [text] if self.lookup(text) else expand_hostlist(text, place)
            yield from ((place, name) for name in names)


def _host_lists_in(path: Path) -> list[tuple[str, str]]:
    """Return the place and the text of each entry in a file of hosts.

    The file is a CSV file with the column `host`, or has an entry on each line. Comments and
    settings such as slots=4 are cut off.
    """
    text = read_text(path, MAX_JOB_FILE_BYTES)
    if (rows := find_table(text, ("host",), path)) is not None:
        return [(row.place, row["host"]) for row in rows]
    lines = enumerate(map(str.strip, text.split("\n")), 1)
    return [
        (f"{path}, line {number}", re.sub(r"\s+(#.*|[\w-]+=\S*)", "", line))
        for number, line in lines
        if line and not is_comment(line)
    ]
