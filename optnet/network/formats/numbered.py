"""Files that start with their counts: METIS's, and those of ns-3's HPCC and of SimAI."""

import re
from collections import Counter
from pathlib import Path

import networkx as nx

from optnet.helpers.errors import InputError, located
from optnet.network.fabric import Fabric
from optnet.network.graphs import from_graph
from optnet.network.limits import check_size
from optnet.network.speeds import gigabits_in, speeds_with

_NS3_LINK = re.compile(r"(\d{1,9}) (\d{1,9}) (?P<rate>\S+s) (?P<delay>\S+)(?: \S+)?", re.I)
Line = tuple[str, list[str]]  # its place and its words


def _lines(path: Path, text: str) -> list[Line]:
    split = enumerate((re.sub("[%#].*", "", line).split() for line in text.split("\n")), 1)
    return [(f"{path}, line {number}", words) for number, words in split if words]


def _counts(line: Line, fewest: int, most: int, example: str) -> list[int]:
    place, words = line
    if not fewest <= len(words) <= most or not all(re.fullmatch(r"\d{1,9}", one) for one in words):
        raise InputError(f"{place}: cannot read this. Write it like {example}.")
    return list(map(int, words))


def is_metis(path: Path, text: str) -> bool:
    """Nothing marks such a file, but no other kind passes all its checks."""
    try:
        return bool(_metis_links(path, text))
    except InputError:
        return False


def _metis_links(path: Path, text: str) -> list[tuple[int, int, str]]:
    first, *rows = _lines(path, text) or [(str(path), [])]
    count, links, form, weights = (*_counts(first, 2, 4, "6 9"), 0, 0)[:4]
    if len(rows) != count:
        raise InputError(f"{first[0]}: {len(rows):,} switches follow, not {count:,}. Correct it.")
    skipped = form // 100 % 10 + form // 10 % 10 * (weights or 1)  # a vertex's size and weights
    ends = [
        (number, other, row[0])
        for number, row in enumerate(rows, 1)
        for other in _counts(row, 1, len(row[1]), "2 3 4")[skipped :: 1 + form % 10]
    ]
    listed = Counter(end[:2] for end in ends)
    for a, b, place in ends:
        if listed[a, b] != listed[b, a] or a == b:
            raise InputError(f"{place}: switch {b} does not list this link too. Add it there.")
    if len(ends) != 2 * links:
        raise InputError(f"{first[0]}: {len(ends) // 2:,} links follow, not {links:,}. Correct it.")
    return [end for end in ends if end[0] < end[1]]


def read_metis(path: Path, text: str) -> Fabric:
    graph, links = nx.MultiGraph(), _metis_links(path, text)
    (_, header), *rows = _lines(path, text)
    graph.add_nodes_from((str(n), {"place": row[0]}) for n, row in enumerate(rows, 1))
    graph.add_edges_from((str(a), str(b), {"place": place}) for a, b, place in links)
    return from_graph(str(path), graph, ["Its weights are ignored."] * any(map(int, header[2:3])))


def read_ns3(path: Path, text: str) -> Fabric:
    """A node that is no switch has a host for each of its links. SimAI's NVSwitches lie inside
    its servers, so they only tell which GPUs share one."""
    lines = _lines(path, text)
    (place, header), listed, *rows = lines + [(str(path), [])] * (2 - len(lines))
    if is_simai := len(header) == 6:
        counts = _counts((place, header[:5]), 5, 5, "146 8 16 2 256 A100")
        nodes, per_server, inner, outer, links = counts
    else:
        (nodes, outer, links), inner, per_server = _counts((place, header), 3, 3, "7 3 6"), 0, 1
    with located(place):
        check_size(outer, max(0, nodes - outer - inner))
    switches = _counts(listed, inner + outer, inner + outer, f"{inner + outer} switches' numbers")
    if len(rows) < links:
        raise InputError(f"{place}: {len(rows):,} links follow, not {links:,}. Correct it.")
    graph, adapters = nx.MultiGraph(), Counter[int]()
    cables, rates, places = [], [], []
    graph.add_nodes_from(map(str, switches[inner:]), place=listed[0], kind="switch")
    inside, outside = set(switches[:inner]), set(switches[inner:])
    for place, words in rows[:links]:
        if not (link := _NS3_LINK.fullmatch(" ".join(words))):
            raise InputError(f"{place}: cannot read this. Write it like 0 4 100Gbps 1000ns 0.")
        if inside.isdisjoint(ends := (int(link[1]), int(link[2]))):
            if outside.isdisjoint(ends) or max(ends) >= nodes:
                raise InputError(f"{place}: a link needs a switch, and numbers below {nodes}.")
            keys = [str(end) if end in outside else f"{end}\0{adapters[end]}" for end in ends]
            for end, key in zip(ends, keys, strict=True):
                if end not in outside:
                    server = f"server{end // max(1, per_server)}" if is_simai else f"host{end}"
                    own = f"nic{end % max(1, per_server)}_{adapters[end]}"
                    graph.add_node(key, place=place, kind="host", name=f"{server} {own}")
                    adapters[end] += 1
            cables.append((keys, link["delay"]))
            rates.append(gigabits_in(link["rate"], place))
            places.append(place)
    for (keys, delay), speed, place in zip(cables, speeds_with(rates, places), places, strict=True):
        # ns-3 takes a time without a unit in seconds.
        graph.add_edge(*keys, place=place, ib_speed=speed, delay_s=delay)
    notes = [f"As in ns-3, only the first {links:,} links count."] if len(rows) > links else []
    return from_graph(str(path), graph, notes)
