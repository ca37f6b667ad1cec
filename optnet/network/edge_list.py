"""Edge lists, as people type them and as networkx and spreadsheets save them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import networkx as nx

from optnet.errors import InputError, located
from optnet.files.rows import MAX_TITLE_ROWS, SPREADSHEET_ERROR, is_comment, split_rows
from optnet.network.fabric import Fabric
from optnet.network.graphs import from_graph
from optnet.network.limits import check_size

_HEADER_WORD = re.compile(
    r"(source|src|from|target|destination|dest|dst|to)([ _]?(switch|node))?|(switch|node)[ _]?[ab]",
    re.I,
)


def read_edge_list(path: Path, text: str) -> Fabric:
    """Two switch names a line. A repeated line is a parallel link."""
    graph, weighted = nx.MultiGraph(), False
    for place, cells in _edge_rows(path, text):
        if len(cells) < 2 or not all(cells[:2]) or not _is_edge_data(cells[2:]):
            raise InputError(
                f"{place}: expected two switch names. A fabric file is ibnetdiscover output, an "
                "ibsim net file, GraphML or an edge list; start a title line with #."
            )
        if error := next(filter(SPREADSHEET_ERROR.fullmatch, cells[:2]), None):
            raise InputError(
                f"{place}: '{error}' is a spreadsheet's error. Write the switch's name."
            )
        weighted |= any(cell not in ("", "{}") for cell in cells[2:])
        graph.add_nodes_from((name, {"place": place}) for name in cells[:2] if name not in graph)
        graph.add_edge(*cells[:2], place=place)
        with located(place):
            check_size(len(graph), len(graph))
    if not graph:
        raise InputError(f"{path}: the file holds no fabric. Check that it was saved whole.")
    fabric = from_graph(str(path), graph)
    note = "The edge list's third column is ignored; repeat a line for a parallel link."
    return replace(fabric, notes=(*fabric.notes, note)) if weighted else fabric


def _edge_rows(path: Path, text: str) -> Iterator[tuple[str, list[str]]]:
    lines = [re.sub(r"\s#.*|\{.+\}", "", line).strip() for line in text.split("\n")]
    last = next((line for line in reversed(lines) if line and not is_comment(line)), "")
    delimiter = next((mark for mark in "\t;,|" if mark in last), " ")
    if delimiter in " \t" and not (" " in last and delimiter == "\t"):
        delimiter = " "
        lines = [line.replace("\t", " ") for line in lines]
    text = "\n".join(lines)
    top = islice(split_rows(text, delimiter, path), MAX_TITLE_ROWS)
    headers = (n for n, row in top if len(row) > 1 and all(map(_HEADER_WORD.fullmatch, row[:2])))
    header_line = next(headers, 0)
    for line, cells in split_rows(text, delimiter, path):
        if line > header_line:
            yield f"{path}, line {line}", cells


def _is_edge_data(cells: list[str]) -> bool:
    return all(re.fullmatch(r"[-+\d.,eE]*|\{\}", cell) for cell in cells)
