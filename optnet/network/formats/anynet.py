"""BookSim's anynet files: a router or a node, and then those that it is linked to."""

import re
from collections import defaultdict
from pathlib import Path

import networkx as nx
import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.helpers.files.writing import replacing
from optnet.network.fabric import Fabric
from optnet.network.formats.description import FabricFile, FabricFormat, FabricWriter
from optnet.network.graphs import fabric_from_graph

_END = r"(router|node)\s+(\d{1,9})"
_LINE = re.compile(rf"{_END}(?:\s+{_END}(?:\s+\d{{1,9}})?)*")
_END_WITH_LATENCY = re.compile(rf"{_END}(?:\s+(\d+))?")


def read_anynet(file: FabricFile) -> Fabric:
    """Read a fabric from an anynet file, with its latencies as the links' delays.

    As in BookSim, a link that is listed again is still one link. A latency there holds in one
    direction, and here in both: of two that differ, the longer counts.
    """
    ends: dict[tuple[str, int], str] = {}
    links: dict[tuple[tuple[str, int], ...], str] = {}
    latencies: dict[tuple[tuple[str, int], ...], set[int]] = defaultdict(set)
    for place, whole_line in file.lines():
        line = re.split("#|//", whole_line)[0].strip()
        if line and not _LINE.fullmatch(line):
            raise InputError(
                f"{place}: cannot read this. Write it like: router 0 node 0 router 1 10"
            )
        listed = [((kind, int(n)), cycles) for kind, n, cycles in _END_WITH_LATENCY.findall(line)]
        for end, _ in listed:
            ends.setdefault(end, place)
        for other, cycles in listed[1:]:
            link = tuple(sorted([listed[0][0], other]))
            links.setdefault(link, place)
            if cycles:
                latencies[link].add(int(cycles))
    graph = nx.MultiGraph()
    for (kind, number), place in sorted(ends.items()):
        graph.add_node(f"{kind}{number}", place=place, kind="host" if kind == "node" else "switch")
    for (a, b), place in sorted(links.items()):
        delay = max(latencies[a, b], default=None)
        graph.add_edge("{}{}".format(*a), "{}{}".format(*b), place=place, delay_cycles=delay)
    if all(kind == "router" for kind, _ in ends):
        raise InputError(f"{file.path}: no router has a node. Attach at least one.")
    notes = []
    if any(len(given) > 1 for given in latencies.values()):
        notes.append("Some links have another latency in each direction. The longer holds in both.")
    return fabric_from_graph(str(file.path), graph, notes)


def write_anynet(fabric: Fabric, path: Path, delays: Array) -> None:
    """Write the fabric as an anynet file, in which `delays` are the cycles of each channel.

    A latency there holds in one direction only, so each link is listed at both ends.
    """
    channels = fabric.channels
    parallel = np.transpose((fabric.adjacency > 1).nonzero())
    if len(parallel):
        a, b = parallel[0]
        raise InputError(
            f"{fabric.switch_names[a]} and {fabric.switch_names[b]} have parallel links, which "
            "anynet cannot hold. Write GraphML instead."
        )
    first_node = np.append(0, fabric.computes.cumsum())[fabric.first_host]
    with replacing(path) as file:
        for switch in range(fabric.switch_count):
            nodes = (f"node {node}" for node in range(*first_node[switch : switch + 2]))
            links = (
                f"router {channels.target[c]} {delays[c]}"
                for c in range(*channels.first[switch : switch + 2])
            )
            print(f"router {switch}", *nodes, *links, file=file)


def _write_with_own_delays(fabric: Fabric, path: Path) -> None:
    """Write an anynet file of a fabric in which every link has its own delay in cycles."""
    write_anynet(fabric, path, fabric.channel_delays["cycles"].astype(int))


ANYNET = FabricFormat(
    "anynet",
    read_anynet,
    sign=r"(?m)^[ \t]*(?:router[ \t]+\d+[ \t]+node|node[ \t]+\d+[ \t]+router)[ \t]+\d",
    writer=FabricWriter(_write_with_own_delays, (".anynet",), holds_delays=True, needs_cycles=True),
)
