"""The hosts that a job was given, and the files that start it on its placement."""

from pathlib import Path

import numpy as np

from optnet.helpers.arrays import occurrence
from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.helpers.files.writing import replacing, write_csv
from optnet.network.fabric import Fabric
from optnet.network.hostlists import node_names
from optnet.network.nodes import nodes_of, ranked_hosts
from optnet.problems.rank_placement.outputs import MAPPING, RANKFILE, SLURM_HOSTFILE, PlacementFiles
from optnet.traffic.node_lists import NodeFinder
from optnet.traffic.placement import HostFinder

ALL_CORES = "S*"  # every socket. A bare * is only the first core, and *:* only the first socket.


def given_hosts(fabric: Fabric, named: str | None, folder: Path) -> Array:
    """The hosts that a job may use, in order, from a file or a list such as node[01-16].

    By default they are all hosts that compute.
    """
    if named is None:
        has_rails = nodes_of(fabric).usual_size > 1
        return ranked_hosts(fabric, "nodes") if has_rails else np.flatnonzero(fabric.computes)
    finder = NodeFinder(fabric)
    listed = finder.names_in(named, folder)
    hosts = {host: None for place, name in listed for host in finder.find(name, place)}
    if not hosts:
        raise InputError(f"'{named}' names no host. Give one such as '{finder.example}'.")
    return np.array(list(hosts))


def write_placement(
    fabric: Fabric, hosts: Array, folder: Path, cores: int | None = None
) -> PlacementFiles:
    """Write the files that start a job with each rank on its entry of `hosts`.

    They are the mapping for optnet and, if the hosts name their nodes, files for mpirun and srun.
    If a node's `cores` are given, mpirun binds each rank to its share of them.
    """
    finder = HostFinder(fabric, np.flatnonzero(fabric.computes))

    def name_of(host: int) -> str:
        """The host's name, or its GUID if the name would not be read back as this host."""
        name, guid = fabric.host_names[host], fabric.host_addresses["port_guid"][host]
        is_plain = name[:1].isalnum() and not name.isdecimal() and finder.lookup(name) == host
        return name if is_plain else f"0x{guid:016x}"

    write_csv(folder / MAPPING, ("rank", "host"), enumerate(map(name_of, hosts.tolist())))
    try:
        nodes = node_names(fabric, hosts)
    except InputError as error:
        return PlacementFiles(ranks=len(hosts), obstacle=str(error))
    slots = _shares_of_cores(fabric, hosts, nodes, cores) if cores else [ALL_CORES] * len(nodes)
    with replacing(folder / RANKFILE) as file:
        file.writelines(f"rank {n}={nodes[n]} slot={slots[n]}\n" for n in range(len(nodes)))
    with replacing(folder / SLURM_HOSTFILE) as file:
        file.writelines(f"{node}\n" for node in nodes)
    known = nodes_of(fabric)
    by_node = np.argsort(known.of_host[hosts], kind="stable")
    is_same_node = np.diff(known.of_host[hosts[by_node]]) == 0
    falls = is_same_node & (np.diff(known.rail[hosts[by_node]]) < 0)
    return PlacementFiles(
        ranks=len(hosts),
        has_underscores=any("_" in node for node in nodes),
        reorders_rails=bool(falls.any()),
        binding="shares" if cores else "none",
    )


def _shares_of_cores(fabric: Fabric, hosts: Array, nodes: list[str], cores: int) -> list[str]:
    """Return a range of cores for each rank, as a rankfile writes it.

    A node's cores are dealt out in the order of its adapters, so that a rank is near its own.
    """
    _, node, sharing = np.unique(nodes, return_inverse=True, return_counts=True)
    by_rail = np.argsort(nodes_of(fabric).rail[hosts], kind="stable")
    place = np.empty(len(hosts), np.int64)
    place[by_rail] = occurrence(node[by_rail])
    first, end = place * cores // sharing[node], (place + 1) * cores // sharing[node]
    return [f"{low}-{high - 1}" for low, high in zip(first.tolist(), end.tolist(), strict=True)]


def check_cores(fabric: Fabric, hosts: Array, ranks_per_host: int, cores: int) -> None:
    """Refuse a number of cores that may be too few for the ranks of one node."""
    most = int(np.bincount(nodes_of(fabric).of_host[hosts]).max()) * ranks_per_host
    if cores < most:
        raise InputError(
            f"a node may get {most} ranks, and each needs a core. Give {most} or more."
        )
