"""The graph files that networkx reads and writes for us."""

import io
from collections.abc import Callable
from pathlib import Path

import networkx as nx

from optnet.helpers.errors import InputError
from optnet.helpers.files.writing import replacing
from optnet.network.assembly import Node
from optnet.network.fabric import Fabric
from optnet.network.graphs import nodes_of_graph


def _parse_gml(text: str) -> nx.Graph:
    """Labels may repeat or be missing, and many files have parallel edges without saying so."""
    graph = nx.parse_gml(
        text.replace("[", "[ multigraph 1 ", 1) if "multigraph" not in text else text, label=None
    )
    labels = [data.get("label") for _, data in graph.nodes(data=True)]
    if None in labels or len(set(map(str, labels))) < len(labels):
        return graph
    return nx.relabel_nodes(graph, dict(zip(graph, map(str, labels), strict=True)))


PARSERS: dict[str, Callable[[str], nx.Graph]] = {
    "graphml": lambda text: nx.read_graphml(io.BytesIO(text.encode()), force_multigraph=True),
    "gml": _parse_gml,
    "gexf": lambda text: nx.read_gexf(io.BytesIO(text.encode())),
}


def read_graph(kind: str, path: Path, text: str) -> dict[str, Node]:
    try:
        graph = PARSERS[kind](text)
    except Exception as error:  # networkx lets all kinds through from a damaged file
        name = "GraphML" if kind == "graphml" else kind.upper()
        cause = " ".join(str(error).split())
        raise InputError(
            f"{path}: not valid {name} ({cause:.200}). Export the graph again."
        ) from None
    return nodes_of_graph(str(path), graph)


def write_graphml(fabric: Fabric, path: Path) -> None:
    content = io.BytesIO()
    nx.write_graphml(fabric.to_networkx(), content)
    with replacing(path, "wb") as file:
        file.write(content.getvalue())
