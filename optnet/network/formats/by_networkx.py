"""GraphML, GML and GEXF, which networkx reads and writes for us."""

import io
from collections.abc import Callable
from pathlib import Path

import networkx as nx

from optnet.helpers.errors import InputError
from optnet.helpers.files.writing import replacing
from optnet.network.fabric import Fabric
from optnet.network.formats.description import FabricFile, FabricFormat, FabricWriter
from optnet.network.graphs import fabric_from_networkx


def _graph_format(
    title: str, sign: str, parse: Callable[[str], nx.Graph], writer: FabricWriter | None = None
) -> FabricFormat:
    """Describe a format whose text `parse` turns into a networkx graph."""

    def read(file: FabricFile) -> Fabric:
        try:
            graph = parse(file.text)
        except Exception as error:  # networkx lets all kinds through from a damaged file.
            cause = " ".join(str(error).split())
            raise InputError(
                f"{file.path}: not valid {title} ({cause:.200}). Export the graph again."
            ) from None
        return fabric_from_networkx(str(file.path), graph)

    return FabricFormat(title, read, sign, writer=writer)


def _parse_gml(text: str) -> nx.Graph:
    """Parse GML into a graph whose nodes are named by their labels, if all have distinct ones.

    Many files have parallel edges without saying so, so each is read as a multigraph.
    """
    if "multigraph" not in text:
        text = text.replace("[", "[ multigraph 1 ", 1)
    graph = nx.parse_gml(text, label=None)
    labels = [data.get("label") for _, data in graph.nodes(data=True)]
    if None in labels or len(set(map(str, labels))) < len(labels):
        return graph
    return nx.relabel_nodes(graph, dict(zip(graph, map(str, labels), strict=True)))


def _parse_graphml(text: str) -> nx.Graph:
    return nx.read_graphml(io.BytesIO(text.encode()), force_multigraph=True)


def _parse_gexf(text: str) -> nx.Graph:
    return nx.read_gexf(io.BytesIO(text.encode()))


def write_graphml(fabric: Fabric, path: Path) -> None:
    """Write the fabric as GraphML, with its ports, addresses, speeds and delays."""
    content = io.BytesIO()
    nx.write_graphml(fabric.to_networkx(), content)
    with replacing(path, "wb") as file:
        file.write(content.getvalue())


GEXF = _graph_format("GEXF", r"(?s)\A\s*<.{0,400}?gexf\b", _parse_gexf)
GML = _graph_format("GML", r"(?m)^[ \t]*graph\s*\[", _parse_gml)
GRAPHML = _graph_format(
    "GraphML",
    r"\A\s*<",
    _parse_graphml,
    FabricWriter(write_graphml, (".graphml",), holds_delays=True),
)
