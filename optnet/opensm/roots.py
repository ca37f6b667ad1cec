"""The switches that a site has drained by leaving them out of its root_guid_file."""

import re
from collections.abc import Collection
from pathlib import Path

import numpy as np
from scipy.sparse import csgraph

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.helpers.files.text import read_bytes
from optnet.helpers.quantities import some_of
from optnet.network.drained_file import DrainedPart
from optnet.network.fabric import Fabric
from optnet.network.nodes import is_aggregation
from optnet.routing.levels import is_cluster, switch_levels

# OpenSM reads 255 bytes at a time, and takes the rest of a longer line for a new one.
_LINE = re.compile(rb"[^\n]{0,254}\n|[^\n]{1,255}")
_NUMBER = re.compile(rb"\+?(?:0[xX]([0-9a-fA-F]+)|(0[0-7]*)|([1-9][0-9]*))(?:[\s#]|$)")


def read_root_guids(path: Path) -> set[int]:
    """Return the GUIDs of a root_guid_file, as OpenSM's `parse_node_map` reads them.

    If the file or any line of it cannot be read, `ftree` does without it, so there are none.
    """
    try:
        content = read_bytes(path)
    except InputError:
        return set()
    guids = set()
    for line in map(bytes.strip, _LINE.findall(content)):
        if not line or line.startswith(b"#"):
            continue
        number = _NUMBER.match(line)
        if not number:
            return set()
        hexadecimal, octal, decimal = number.groups()
        guids.add(int(hexadecimal, 16) if hexadecimal else int(octal, 8) if octal else int(decimal))
    return guids


def parts_left_out_of_roots(fabric: Fabric, root_guid_file: Path) -> list[DrainedPart]:
    """Return the top switches of a tree that carry no routes because the file does not list them.

    `ftree` and `updn` rank switches by their distance from the roots, and routes go up and then
    down. So a switch is idle if no host lies below it. Only the node GUIDs of switches count as
    roots: OpenSM ignores those of hosts.
    """
    guids = fabric.switch_addresses["node_guid"].tolist()
    listed = read_root_guids(Path(root_guid_file))
    is_root = np.array([guid in listed for guid in guids])
    if not is_root.any() or not fabric.computes.any() or not is_cluster(fabric):
        return []
    levels = switch_levels(fabric)
    top = levels[is_root].max()
    if not _is_top_of_tree(fabric, levels, top):
        return []
    is_idle = (levels == top) & ~is_root & ~_has_hosts_below(fabric, is_root)
    return [
        DrainedPart(f"{guids[switch]:#018x}", None, str(root_guid_file))
        for switch in sorted(np.flatnonzero(is_idle).tolist(), key=guids.__getitem__)
        if not _is_empty_leaf(fabric, levels, switch)
    ]


def unknown_roots(root_guid_file: Path, switch_guids: Collection[int]) -> str:
    """Name the first few GUIDs of the file that are not among those, or return "" if all are."""
    unknown = sorted(read_root_guids(root_guid_file).difference(switch_guids))
    return some_of([f"{guid:#018x}" for guid in unknown]) if unknown else ""


def _is_top_of_tree(fabric: Fabric, levels: Array, top: int) -> bool:
    """Tell whether the levels up to `top` join all leaves, with no link inside the level `top`.

    The spines of a dragonfly+ have such links.
    """
    channels = fabric.channels
    if top == 0 or ((levels[channels.source] == top) & (levels[channels.target] == top)).any():
        return False
    below = np.flatnonzero(levels <= top)
    _, piece = csgraph.connected_components(fabric.adjacency[below][:, below], directed=False)
    return len(np.unique(piece[levels[below] == 0])) == 1


def _has_hosts_below(fabric: Fabric, is_root: Array) -> Array:
    """Return a mask of the switches from which a host is reached without nearing the roots."""
    roots = np.flatnonzero(is_root)
    ranks = csgraph.dijkstra(fabric.adjacency, unweighted=True, indices=roots, min_only=True)
    source, target = fabric.channels.source, fabric.channels.target
    descends = ranks[target] >= ranks[source]
    has_hosts = np.zeros(fabric.switch_count, bool)
    has_hosts[fabric.host_switch[~is_aggregation(fabric)]] = True
    while (is_new := descends & has_hosts[target] & ~has_hosts[source]).any():
        has_hosts[source[is_new]] = True
    return has_hosts


def _is_empty_leaf(fabric: Fabric, levels: Array, switch: int) -> bool:
    """Tell whether a switch is cabled like one of the leaves, as a leaf whose hosts are off is."""
    neighbours = sorted({neighbour for _, neighbour in fabric.neighbours[switch]})
    shared = fabric.adjacency[neighbours].astype(bool).sum(axis=0)
    return bool((shared[levels == 0] == len(neighbours)).any())
