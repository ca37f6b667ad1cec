"""Files that start with their counts: METIS's, and those of ns-3's HPCC and of SimAI."""

import re
from collections import Counter
from typing import NamedTuple

import networkx as nx

from optnet.helpers.errors import InputError, located
from optnet.network.fabric import Fabric, check_size
from optnet.network.formats.description import FabricFile, FabricFormat
from optnet.network.graphs import fabric_from_graph
from optnet.network.speeds import gigabits_in, speeds_with

_NS3_LINK = re.compile(r"(\d{1,9}) (\d{1,9}) (?P<rate>\S+s) (?P<delay>\S+)(?: \S+)?", re.I)


class _WordLine(NamedTuple):
    """One line of a file, split into words, with its place for messages."""

    place: str
    words: list[str]


def _word_lines(file: FabricFile, at_least: int) -> list[_WordLine]:
    """Return the lines that hold more than a comment, and empty ones to make up `at_least`."""
    split = (_WordLine(place, re.sub("[%#].*", "", line).split()) for place, line in file.lines())
    lines = [line for line in split if line.words]
    return lines + [_WordLine(str(file.path), [])] * (at_least - len(lines))


def _whole_numbers(line: _WordLine, fewest: int, most: int, example: str) -> list[int]:
    """Return the line's words as numbers, or refuse it unless it has `fewest` to `most` of them."""
    place, words = line
    if not fewest <= len(words) <= most or not all(re.fullmatch(r"\d{1,9}", one) for one in words):
        raise InputError(f"{place}: cannot read this. Write it like {example}.")
    return list(map(int, words))


def _resembles_metis(file: FabricFile) -> bool:
    """Whether the file is a METIS graph. Nothing marks one, but no other kind passes its checks."""
    try:
        return bool(_metis_links(_word_lines(file, 1)))
    except InputError:
        return False


def _metis_links(lines: list[_WordLine]) -> list[tuple[int, int, str]]:
    """Return each link of a METIS graph once, as its two switches and its place in the file.

    Raise an InputError if the counts are wrong, or if a link is listed at one end only.
    """
    header, *rows = lines
    count, links, form, weights = (*_whole_numbers(header, 2, 4, "6 9"), 0, 0)[:4]
    if len(rows) != count:
        raise InputError(
            f"{header.place}: {len(rows):,} switches follow, not {count:,}. Correct it."
        )
    # The digits of the form say whether vertices have a size, whether they have weights, and
    # whether edges have a weight. All of these are skipped.
    skipped = form // 100 % 10 + form // 10 % 10 * (weights or 1)
    ends = [
        (number, other, row.place)
        for number, row in enumerate(rows, 1)
        for other in _whole_numbers(row, 1, len(row.words), "2 3 4")[skipped :: 1 + form % 10]
    ]
    listed = Counter(end[:2] for end in ends)
    for a, b, place in ends:
        if listed[a, b] != listed[b, a] or a == b:
            raise InputError(f"{place}: switch {b} does not list this link too. Add it there.")
    if len(ends) != 2 * links:
        raise InputError(
            f"{header.place}: {len(ends) // 2:,} links follow, not {links:,}. Correct it."
        )
    return [(a, b, place) for a, b, place in ends if a < b]


def read_metis(file: FabricFile) -> Fabric:
    """Read a METIS graph as a fabric with one host on each switch. Its weights are ignored."""
    lines = _word_lines(file, 1)
    links = _metis_links(lines)
    header, *rows = lines
    graph = nx.MultiGraph()
    graph.add_nodes_from((str(n), {"place": row.place}) for n, row in enumerate(rows, 1))
    graph.add_edges_from((str(a), str(b), {"place": place}) for a, b, place in links)
    has_weights = len(header.words) > 2 and int(header.words[2]) > 0
    notes = ["Its weights are ignored."] if has_weights else []
    return fabric_from_graph(str(file.path), graph, notes)


class _Ns3Counts(NamedTuple):
    """What the first line of an ns-3 topology says."""

    nodes: int
    gpus_per_server: int
    nvswitches: int
    switches: int
    links: int
    is_simai: bool

    def adapter_name(self, node: int, adapter: int) -> str:
        """Return a name for one of a node's adapters that starts with the name of its server."""
        server, gpu = divmod(node, max(1, self.gpus_per_server))
        prefix = "server" if self.is_simai else "host"
        return f"{prefix}{server} nic{gpu}_{adapter}"


def _ns3_counts(header: _WordLine) -> _Ns3Counts:
    """Read the first line of an ns-3 topology, in HPCC's form of three words or SimAI's of six."""
    if len(header.words) == 6:
        without_gpu_type = _WordLine(header.place, header.words[:5])
        counts = _whole_numbers(without_gpu_type, 5, 5, "146 8 16 2 256 A100")
        nodes, gpus_per_server, nvswitches, switches, links = counts
        return _Ns3Counts(nodes, gpus_per_server, nvswitches, switches, links, is_simai=True)
    nodes, switches, links = _whole_numbers(header, 3, 3, "7 3 6")
    return _Ns3Counts(nodes, 1, 0, switches, links, is_simai=False)


def read_ns3(file: FabricFile) -> Fabric:
    """Read an ns-3 topology of HPCC or SimAI as a fabric, with its rates and delays.

    A node that is no switch has a host for each of its links. SimAI's NVSwitches lie inside its
    servers, so they and their links are left out.
    """
    header, switch_line, *rows = _word_lines(file, 2)
    counts = _ns3_counts(header)
    listed = counts.nvswitches + counts.switches
    with located(header.place):
        check_size(counts.switches, max(0, counts.nodes - listed))
    numbers = _whole_numbers(switch_line, listed, listed, f"{listed} switches' numbers")
    if len(rows) < counts.links:
        raise InputError(
            f"{header.place}: {len(rows):,} links follow, not {counts.links:,}. Correct it."
        )
    nvswitches, switches = set(numbers[: counts.nvswitches]), set(numbers[counts.nvswitches :])
    graph = nx.MultiGraph()
    graph.add_nodes_from(
        map(str, numbers[counts.nvswitches :]), place=switch_line.place, kind="switch"
    )
    adapters: Counter[int] = Counter()
    cables, rates, places = [], [], []
    for place, words in rows[: counts.links]:
        if not (link := _NS3_LINK.fullmatch(" ".join(words))):
            raise InputError(f"{place}: cannot read this. Write it like 0 4 100Gbps 1000ns 0.")
        ends = int(link[1]), int(link[2])
        if not nvswitches.isdisjoint(ends):
            continue
        if switches.isdisjoint(ends) or max(ends) >= counts.nodes:
            raise InputError(f"{place}: a link needs a switch, and numbers below {counts.nodes}.")
        keys = [str(end) if end in switches else f"{end}\0{adapters[end]}" for end in ends]
        for end, key in zip(ends, keys, strict=True):
            if end not in switches:
                name = counts.adapter_name(end, adapters[end])
                graph.add_node(key, place=place, kind="host", name=name)
                adapters[end] += 1
        cables.append((keys, link["delay"]))
        rates.append(gigabits_in(link["rate"], place))
        places.append(place)
    for (keys, delay), speed, place in zip(cables, speeds_with(rates, places), places, strict=True):
        # ns-3 takes a time without a unit in seconds.
        graph.add_edge(*keys, place=place, ib_speed=speed, delay_s=delay)
    notes = []
    if len(rows) > counts.links:
        notes.append(f"As in ns-3, only the first {counts.links:,} links count.")
    return fabric_from_graph(str(file.path), graph, notes)


METIS = FabricFormat("a METIS graph", read_metis, resembles=_resembles_metis)
NS3 = FabricFormat(
    "an ns-3 topology",
    read_ns3,
    sign=r"(?im)^[ \t]*\d+[ \t]+\d+[ \t]+[\d.]+[KMGT]b(?:ps|/s)[ \t]",
)
