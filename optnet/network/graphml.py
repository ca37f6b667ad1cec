"""GraphML files, in and out."""

import io
from pathlib import Path
from xml.etree.ElementTree import ParseError

import networkx as nx

from optnet.errors import InputError
from optnet.files.writing import replacing
from optnet.network.fabric import Fabric
from optnet.network.graphs import (
    from_graph,
    to_networkx,
)


def read_graphml(path: Path, link_rates: bool = True) -> Fabric:
    try:
        graph = nx.read_graphml(path, force_multigraph=True)
    except (ParseError, nx.NetworkXError, KeyError, ValueError) as error:
        raise InputError(f"{path}: not valid GraphML ({error}). Export the graph again.") from None
    default = graph.graph.get("node_default", {})
    for key, data in graph.nodes(data=True):
        data.update(default | data, place=f"{path}, node '{key}'")
    for a, b, data in graph.edges(data=True):
        data["place"] = f"{path}, edge '{a}' to '{b}'"
    # In a directed graph, an edge and its opposite are one cable.
    return from_graph(
        str(path), graph.to_undirected() if graph.is_directed() else graph, link_rates
    )


def write_graphml(fabric: Fabric, path: Path) -> None:
    content = io.BytesIO()
    nx.write_graphml(to_networkx(fabric), content)
    with replacing(path, "wb") as file:
        file.write(content.getvalue())
