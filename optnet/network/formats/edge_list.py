"""Edge lists, adjacency lists and adjacency matrices. Nothing in such a file says which it is."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import networkx as nx
import numpy as np

from optnet.helpers.errors import InputError, located
from optnet.network.fabric import Fabric
from optnet.network.formats.cells import Cells, Row, is_number
from optnet.network.formats.link_details import Details, details_of, not_an_edge
from optnet.network.graphs import from_graph
from optnet.network.limits import MAX_PORT, MAX_SWITCHES, check_size
from optnet.network.speeds import speeds_with


class Edge(NamedTuple):
    a: str
    b: str
    row: Row
    details: Details = Details()


def kind_of(table: Cells) -> str:
    """`edges`, `adjlist` or `matrix`; or a refusal, if it may be two of them."""
    rows, widths = table.rows, {len(row.cells) for row in table.rows}
    if not table.header:
        if _is_square(rows):
            return "matrix"
        if widths != {2} and _lists_neighbours(rows):
            if widths == {3} and all(is_number(row.cells[2]) for row in rows):
                raise _doubt(
                    table,
                    rows[0],
                    "a link and its weight, or a switch and two neighbours",
                    "adjlist",
                )
            return "adjlist"
        for row in rows if widths not in ({2}, {3}) and all(map(is_number, rows[-1].cells)) else ():
            if len(row.cells) > 2:
                raise _doubt(
                    table, row, "a link and figures, or a switch and its neighbours", "adjlist"
                )
    return "edges"


def _doubt(table: Cells, row: Row, readings: str, other: str) -> InputError:
    return InputError(
        f"{table.place(row)}: this may be {readings}. Say which, with --format edges or "
        f"--format {other}."
    )


def read_edges(table: Cells, is_forced: bool) -> Fabric:
    """Two switch names a line. If it `is_forced`, each line is one link, however it looks."""
    edges, unused, notes = [], set[str](), []
    for row in table.rows:
        if len(row.cells) < 2 or not all(row.cells[:2]):
            raise not_an_edge(table, row)
        edges.append(Edge(row.cells[0], row.cells[1], row, details_of(table, row, unused)))
    if unused:
        notes.append(
            f"Of the edge list, this is ignored: {', '.join(sorted(unused))}. The columns that "
            "count are headed length, delay, speed and cables."
        )
    if not is_forced:
        if _starts_with_counts(table, edges):
            edges, notes = (
                edges[1:],
                [*notes, "The first line is taken as the numbers of switches and links."],
            )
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


def _check_both_ends_agree(table: Cells, edges: list[Edge]) -> None:
    counts = Counter((edge.a, edge.b, edge.details) for edge in edges)
    for a, b, row, details in edges:
        if counts[a, b, details] != counts[b, a, details]:
            raise InputError(
                f"{table.place(row)}: this link has other figures where its far end lists it. Make "
                "them equal, or give --format edges to count each line as a link."
            )


def _starts_with_counts(table: Cells, edges: list[Edge]) -> bool:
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
    return cell.isdecimal() and len(cell) < 10


def _without_mirror(edges: Iterable[Edge]) -> list[Edge]:
    edges = list(edges)
    counts = Counter(edge[:2] for edge in edges)
    return [
        edge
        for edge in edges
        if counts[edge.a, edge.b] != counts[edge.b, edge.a] or edge.a == edge.b
    ]


def _neighbours(rows: list[Row]) -> Iterator[Edge]:
    """`a b c`, `a: b c` or `a -> b c`."""
    for row in rows:
        head, colon, rest = row.cells[0].partition(": ")
        others = [rest] * bool(colon) + row.cells[1:]
        yield from (
            Edge(head.removesuffix(":"), other, row)
            for other in others
            if other not in (":", "->", "")
        )


def _heads(rows: list[Row]) -> list[str]:
    return [row.cells[0].partition(": ")[0].removesuffix(":") for row in rows]


def _lists_neighbours(rows: list[Row]) -> bool:
    """Each switch has one line, and either all links are listed from both ends or none is."""
    heads, edges = _heads(rows), list(_neighbours(rows))
    if len(set(heads)) < len(heads) or not {edge.b for edge in edges} <= set(heads):
        return False
    return (
        bool(edges)
        and all(edge.a != edge.b for edge in edges)
        and len(_without_mirror(edges)) in (0, len(edges))
    )


def read_adjacency_list(table: Cells) -> Fabric:
    edges = list(_neighbours(table.rows))
    counts = Counter(edge[:2] for edge in edges)
    # A link that both ends list is one link.
    kept = [e for e in edges if (counts[e.a, e.b], e.b) >= (counts[e.b, e.a], e.a)]
    return _fabric_of(table, [*_heads(table.rows), *(edge.b for edge in edges)], kept, [])


def _square_part(rows: list[Row]) -> tuple[list[str], list[Row]]:
    """The names, and the rows without them. Names may stand above, or above and to the left."""
    top, count = rows[0].cells, len(rows) - 1
    # Any symmetric matrix has the same first row and column, but a number in the corner too.
    if (
        count
        and (len(top) == count or not is_number(top[0]))
        and len(rows[1].cells) == count + 1
        and [row.cells[0] for row in rows[1:]] == top[-count:]
    ):
        return top[-count:], [Row(row.line, row.cells[1:]) for row in rows[1:]]
    if len(top) == count and len(set(top)) == count > 2:
        return top, rows[1:]
    return list(map(str, range(len(rows)))), rows


def _is_square(rows: list[Row]) -> bool:
    """A few links with weights are square too, so it takes a matrix's empty diagonal as well."""
    names, rows = _square_part(rows) if len(rows) < MAX_SWITCHES + 2 else ([], rows)
    if len(names) < 2 or any(len(row.cells) != len(names) for row in rows):
        return False
    cells = {cell for row in rows for cell in row.cells}
    if not all(map(is_number, cells)):
        return False
    values = {cell: float(cell.replace(",", ".")) for cell in cells}
    diagonal = [values[row.cells[n]] for n, row in enumerate(rows)]
    return not any(diagonal) or (len(names) > 3 and set(values.values()) <= {0, 1})


def read_matrix(table: Cells, is_forced: bool) -> Fabric:
    """An entry is a number of links. One triangle is enough."""
    names, rows = _square_part(table.rows)
    for row in rows:
        if len(row.cells) != len(names) or not all(map(is_number, set(row.cells))):
            raise InputError(
                f"{table.place(row)}: expected {len(names)} numbers. Make the matrix square."
            )
    links = np.array([[cell.replace(",", ".") for cell in row.cells] for row in rows], float)
    links = links + links.T if not (np.triu(links).any() and np.tril(links).any()) else links
    for wrong, remedy in (
        (np.diag(links.diagonal()) != 0, "joins a switch to itself. Put 0 on the diagonal"),
        (links != links.T, "differs from its mirror image. Make the matrix symmetric"),
        (
            (links % 1 != 0) | (links < 0) | (links > MAX_PORT),
            "is no number of links. Write 0 or 1",
        ),
        (
            (links > 1) & (not is_forced),
            "may be a weight, or parallel links. For those give --format matrix",
        ),
    ):
        for row, column in np.argwhere(wrong)[:1]:
            raise InputError(f"{table.place(rows[row])}: entry {column + 1} {remedy}.")
    with located(str(table.path)):
        check_size(len(names), 0, int(links.sum(axis=1).max()))
    pairs = np.argwhere(np.triu(links)).tolist()
    edges = [Edge(names[a], names[b], rows[a]) for a, b in pairs for _ in range(int(links[a, b]))]
    return _fabric_of(table, names, edges, [])


def _fabric_of(table: Cells, names: list[str], edges: list[Edge], notes: list[str]) -> Fabric:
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
    return from_graph(str(table.path), graph, notes)
