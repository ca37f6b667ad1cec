"""Edge lists, adjacency lists and adjacency matrices. Nothing in such a file says which it is."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import networkx as nx
import numpy as np

from optnet.helpers.errors import InputError, located
from optnet.network.fabric import MAX_PORT, MAX_SWITCHES, Fabric, check_size
from optnet.network.formats.cells import CellRow, Cells, is_number
from optnet.network.formats.description import FabricFile, FabricFormat
from optnet.network.formats.link_details import LinkDetails, details_of, not_an_edge
from optnet.network.graphs import fabric_from_graph
from optnet.network.speeds import speeds_with


class ListedLink(NamedTuple):
    """A link between the switches named `a` and `b`, with the row that lists it."""

    a: str
    b: str
    row: CellRow
    details: LinkDetails = LinkDetails()


def _resembles_matrix(file: FabricFile) -> bool:
    """Whether the file looks like an adjacency matrix."""
    return not file.cells.header and _is_matrix(file.cells.rows)


def _resembles_adjacency_list(file: FabricFile) -> bool:
    """Whether the file is an adjacency list. Refuse it if it may as well be an edge list."""
    table = file.cells
    rows = table.rows
    widths = {len(row.cells) for row in rows}
    if table.header or widths == {2}:
        return False
    if _lists_neighbours(rows):
        if widths == {3} and all(is_number(row.cells[2]) for row in rows):
            readings = "a link and its weight, or a switch and two neighbours"
            raise _ambiguity_error(table, rows[0], readings)
        return True
    if widths != {3} and all(map(is_number, rows[-1].cells)):
        for row in rows:
            if len(row.cells) > 2:
                readings = "a link and figures, or a switch and its neighbours"
                raise _ambiguity_error(table, row, readings)
    return False


def _ambiguity_error(table: Cells, row: CellRow, readings: str) -> InputError:
    """Return the error for a row that may belong to an edge list or to an adjacency list."""
    return InputError(
        f"{table.place(row)}: this may be {readings}. Say which, with --format edges or "
        "--format adjlist."
    )


def read_edges(file: FabricFile) -> Fabric:
    """Read a fabric from an edge list, which has the names of two switches on each line.

    If the user named this format, each line is a link, however it looks. Otherwise a first line of
    counts is passed over, and if all links are listed from both ends, each counts once.
    """
    table = file.cells
    edges = []
    unused: set[str] = set()
    notes = []
    for row in table.rows:
        if len(row.cells) < 2 or not all(row.cells[:2]):
            raise not_an_edge(table, row)
        edges.append(ListedLink(row.cells[0], row.cells[1], row, details_of(table, row, unused)))
    if unused:
        notes.append(
            f"Of the edge list, this is ignored: {', '.join(sorted(unused))}. The columns that "
            "count are headed length, delay, speed and cables."
        )
    if not file.is_format_given:
        if _starts_with_counts(table, edges):
            edges = edges[1:]
            notes.append("The first line is taken as the numbers of switches and links.")
        lone = _without_mirror(edges)
        if not lone:
            _check_both_ends_agree(table, edges)
            edges = [edge for edge in edges if edge.a < edge.b]
            notes.append("Every link is listed from both ends, and counts once.")
        elif 2 * len(lone) < len(edges):
            raise InputError(
                f"{table.place(lone[0].row)}: most links are listed from both ends, but not this "
                "one. Add its other end, or give --format edges to count each line as a link."
            )
    return _fabric_of(table, [name for edge in edges for name in edge[:2]], edges, notes)


def _check_both_ends_agree(table: Cells, edges: list[ListedLink]) -> None:
    """Raise an InputError if a link that is listed from both ends has other figures at each."""
    counts = Counter((edge.a, edge.b, edge.details) for edge in edges)
    for a, b, row, details in edges:
        if counts[a, b, details] != counts[b, a, details]:
            raise InputError(
                f"{table.place(row)}: this link has other figures where its far end lists it. Make "
                "them equal, or give --format edges to count each line as a link."
            )


def _starts_with_counts(table: Cells, edges: list[ListedLink]) -> bool:
    """Whether the first line gives the numbers of switches and links, and so is no link.

    Raise an InputError if it could be either.
    """
    first, *rest = edges
    if table.header or not rest or not all(map(_is_count, first[:2])):
        return False
    names = {name for edge in rest for name in edge[:2]}
    switches, links = int(first.a), int(first.b)
    counts_fit = switches == len(names), links in (len(rest), len(rest) / 2)
    numbers = [int(name) for name in names | {first.a, first.b} if _is_count(name)]
    is_a_link = len(numbers) >= len(names) and np.ptp(numbers) == len(numbers) - 1
    if all(counts_fit) and not is_a_link:
        return True
    if all(counts_fit) or (any(counts_fit) and not is_a_link and first.b not in names):
        raise InputError(
            f"{table.place(first.row)}: this may be a link, or the numbers of switches and links "
            f"({len(names)} and {len(rest)} follow). Start it with #, or give --format edges."
        )
    return False


def _is_count(cell: str) -> bool:
    """Whether the cell is a whole number of at most nine digits."""
    return cell.isdecimal() and len(cell) < 10


def _without_mirror(edges: Iterable[ListedLink]) -> list[ListedLink]:
    """Return the links that are not listed equally often from both ends, and any self-loops."""
    edges = list(edges)
    counts = Counter(edge[:2] for edge in edges)
    return [
        edge
        for edge in edges
        if counts[edge.a, edge.b] != counts[edge.b, edge.a] or edge.a == edge.b
    ]


def _links_to_neighbours(rows: list[CellRow]) -> Iterator[ListedLink]:
    """Yield a link from each row's first switch to each of the others on the row.

    A row of an adjacency list is `a b c`, `a: b c` or `a -> b c`.
    """
    for row in rows:
        head, colon, rest = row.cells[0].partition(": ")
        others = [rest, *row.cells[1:]] if colon else row.cells[1:]
        for other in others:
            if other not in (":", "->", ""):
                yield ListedLink(head.removesuffix(":"), other, row)


def _first_names(rows: list[CellRow]) -> list[str]:
    """Return the name of the switch that starts each row of an adjacency list."""
    return [row.cells[0].partition(": ")[0].removesuffix(":") for row in rows]


def _lists_neighbours(rows: list[CellRow]) -> bool:
    """Whether the rows are consistent as an adjacency list.

    Each switch must have one row, and either all links are listed from both ends or none is.
    """
    heads = _first_names(rows)
    edges = list(_links_to_neighbours(rows))
    if len(set(heads)) < len(heads) or not {edge.b for edge in edges} <= set(heads):
        return False
    return (
        bool(edges)
        and all(edge.a != edge.b for edge in edges)
        and len(_without_mirror(edges)) in (0, len(edges))
    )


def read_adjacency_list(file: FabricFile) -> Fabric:
    """Read a fabric from a file in which each line has a switch and then its neighbours."""
    table = file.cells
    edges = list(_links_to_neighbours(table.rows))
    counts = Counter(edge[:2] for edge in edges)
    # A link that both ends list is one link.
    kept = [e for e in edges if (counts[e.a, e.b], e.b) >= (counts[e.b, e.a], e.a)]
    return _fabric_of(table, [*_first_names(table.rows), *(edge.b for edge in edges)], kept, [])


def _square_part(rows: list[CellRow]) -> tuple[list[str], list[CellRow]]:
    """Return the switches' names in a matrix, and its rows without those names.

    Names may stand above, or above and to the left. Without any, the switches are numbered.
    """
    top = rows[0].cells
    count = len(rows) - 1
    # Any symmetric matrix has the same first row and column, but a number in the corner too.
    if (
        count
        and (len(top) == count or not is_number(top[0]))
        and len(rows[1].cells) == count + 1
        and [row.cells[0] for row in rows[1:]] == top[-count:]
    ):
        return top[-count:], [CellRow(row.line, row.cells[1:]) for row in rows[1:]]
    if len(top) == count and len(set(top)) == count > 2:
        return top, rows[1:]
    return list(map(str, range(len(rows)))), rows


def _is_matrix(rows: list[CellRow]) -> bool:
    """Whether the rows are a square of numbers that looks like an adjacency matrix.

    A few links with weights are square too. So the diagonal must be 0, or else the square must have
    more than three rows and hold only 0 and 1.
    """
    if len(rows) > MAX_SWITCHES + 1:
        return False
    names, rows = _square_part(rows)
    if len(names) < 2 or any(len(row.cells) != len(names) for row in rows):
        return False
    cells = {cell for row in rows for cell in row.cells}
    if not all(map(is_number, cells)):
        return False
    values = {cell: float(cell.replace(",", ".")) for cell in cells}
    diagonal = [values[row.cells[n]] for n, row in enumerate(rows)]
    return not any(diagonal) or (len(names) > 3 and set(values.values()) <= {0, 1})


def read_matrix(file: FabricFile) -> Fabric:
    """Read a fabric from an adjacency matrix, of which one triangle is enough.

    An entry is a number of links. One above 1 is refused unless the user named this format.
    """
    table = file.cells
    names, rows = _square_part(table.rows)
    for row in rows:
        if len(row.cells) != len(names) or not all(map(is_number, set(row.cells))):
            raise InputError(
                f"{table.place(row)}: expected {len(names)} numbers. Make the matrix square."
            )
    links = np.array([[cell.replace(",", ".") for cell in row.cells] for row in rows], float)
    if not (np.triu(links).any() and np.tril(links).any()):
        links = links + links.T
    for wrong, remedy in (
        (np.diag(links.diagonal()) != 0, "joins a switch to itself. Put 0 on the diagonal"),
        (links != links.T, "differs from its mirror image. Make the matrix symmetric"),
        (
            (links % 1 != 0) | (links < 0) | (links > MAX_PORT),
            "is no number of links. Write 0 or 1",
        ),
        (
            (links > 1) & (not file.is_format_given),
            "may be a weight, or parallel links. For those give --format matrix",
        ),
    ):
        if wrong.any():
            number, column = np.argwhere(wrong)[0]
            raise InputError(f"{table.place(rows[number])}: entry {column + 1} {remedy}.")
    with located(str(table.path)):
        check_size(len(names), 0, int(links.sum(axis=1).max()))
    pairs = np.argwhere(np.triu(links)).tolist()
    edges = [
        ListedLink(names[a], names[b], rows[a]) for a, b in pairs for _ in range(int(links[a, b]))
    ]
    return _fabric_of(table, names, edges, [])


def _fabric_of(table: Cells, names: list[str], edges: list[ListedLink], notes: list[str]) -> Fabric:
    """Build the fabric of these switches and links, with one host on each switch."""
    graph = nx.MultiGraph()
    graph.add_nodes_from(names, place=str(table.path))
    with located(str(table.path)):
        check_size(len(graph), len(graph), 2 * len(edges) // max(1, len(graph)))
    for a, b, row, _ in reversed(edges):
        graph.nodes[a]["place"] = graph.nodes[b]["place"] = table.place(row)
    rates = {table.place(e.row): e.details.gigabits for e in edges if e.details.gigabits}
    speeds = dict(zip(rates, speeds_with(list(rates.values()), list(rates)), strict=True))
    for a, b, row, details in edges:
        place = table.place(row)
        link = {"place": place, "ib_speed": speeds.get(place, "")}
        link |= {f"delay_{unit}": size for unit, size in details.delay._asdict().items() if size}
        graph.add_edges_from([(a, b, link)] * details.cables)
    return fabric_from_graph(str(table.path), graph, notes)


ADJACENCY_MATRIX = FabricFormat("an adjacency matrix", read_matrix, resembles=_resembles_matrix)
ADJACENCY_LIST = FabricFormat(
    "an adjacency list", read_adjacency_list, resembles=_resembles_adjacency_list
)
# Whatever no other format recognises is read as an edge list.
EDGE_LIST = FabricFormat("an edge list", read_edges, resembles=lambda file: True)
