"""The hosts that a job was given, and the files that start it on its placement."""

import re
from pathlib import Path

import numpy as np

from optnet.arrays import occurrence
from optnet.compiling.kernels import Array
from optnet.errors import InputError
from optnet.files.rows import find_table, is_comment
from optnet.files.text import read_text
from optnet.files.writing import replacing, write_csv
from optnet.network.fabric import Fabric
from optnet.network.hostlists import expand_hostlist, node_names
from optnet.network.traffic.allocations import MAX_JOB_FILE_BYTES, NodeFinder
from optnet.network.traffic.placement import HostFinder
from optnet.problems.outputs import MAPPING, RANKFILE, SLURM_HOSTFILE, PlacementFiles


def given_hosts(fabric: Fabric, named: str | None, folder: Path) -> Array:
    """In the order given, from a file or a list such as node[01-16]. By default, all."""
    if named is None:
        return np.flatnonzero(fabric.computes)
    path, finder = folder / named, NodeFinder(fabric)
    if len(named) < 256 and path.is_file():
        names = _names_in(path)
    elif "/" in named:
        raise InputError(f"{path}: no such file of hosts. Check the path.")
    else:
        names = [("the list", named)]
    hosts: dict[int, None] = {}
    for place, text in names:
        for name in (
            [text] if finder.lookup(text) else expand_hostlist(re.sub(r"[\s,]+", ",", text), place)
        ):
            hosts |= dict.fromkeys(finder.find(name, place))
    if not hosts:
        raise InputError(f"'{named}' names no host. Give one such as '{finder.example}'.")
    return np.array(list(hosts))


def _names_in(path: Path) -> list[tuple[str, str]]:
    text = read_text(path, MAX_JOB_FILE_BYTES)
    if (rows := find_table(text, ("host",), path)) is not None:
        return [(row.place, row["host"]) for row in rows]
    lines = enumerate(map(str.strip, text.split("\n")), 1)
    return [
        (f"{path}, line {number}", re.sub(r"\s+(#.*|[\w-]+=\S*)", "", line))  # such as slots=4
        for number, line in lines
        if line and not is_comment(line)
    ]


def write_placement(fabric: Fabric, hosts: Array, folder: Path) -> PlacementFiles:
    """`hosts` is [rank]."""
    finder = HostFinder(fabric, np.flatnonzero(fabric.computes))

    def name_of(host: int) -> str:
        """A name that would not be read back as this host gives way to the GUID."""
        name, guid = fabric.host_names[host], fabric.host_addresses["port_guid"][host]
        is_plain = name[:1].isalnum() and not name.isdecimal() and finder.lookup(name) == host
        return name if is_plain else f"0x{guid:016x}"

    write_csv(folder / MAPPING, ("rank", "host"), enumerate(map(name_of, hosts.tolist())))
    try:
        nodes = node_names(fabric, hosts)
    except InputError as error:
        return PlacementFiles(ranks=len(hosts), obstacle=str(error))
    cores = occurrence(np.array(nodes)).tolist()
    with replacing(folder / RANKFILE) as file:
        file.writelines(f"rank {n}={nodes[n]} slot={cores[n]}\n" for n in range(len(nodes)))
    with replacing(folder / SLURM_HOSTFILE) as file:
        file.writelines(f"{node}\n" for node in nodes)
    return PlacementFiles(ranks=len(hosts), has_underscores=any("_" in node for node in nodes))
