"""What `ndt-ports` hands out: the table from which a twin torus is cabled, and a node's picture."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import numpy as np

from optnet.designs.design import Design
from optnet.helpers.files.writing import write_csv
from optnet.helpers.outputs import Output
from optnet.network.layouts import TwinTorus
from optnet.problems.exhibits import Exhibit, Listing
from optnet.problems.ndt_ports.node_picture import DIRECTIONS, NODE_PICTURE, node_picture
from optnet.routing.engines.twin import TwinRouting

CABLING = "cabling.csv"
OUTPUT_FILES = (CABLING, f"{NODE_PICTURE}.svg")
HEADER = ("node", "card", "port", "dimension", "direction")
FIXED_PORTS = "On each card, port 1 is the host and port 2 the internal link."


class TwinCabling(Output):
    """Which port of which card leads in which direction."""

    kind: Literal["twin-cabling"] = "twin-cabling"
    nodes: int  # that have a configuration of their own
    configurations: int
    ports: list[tuple[int, int, int, str]]  # card, port, dimension and direction, if all are alike

    def lines(self, folder: Path) -> list[str]:
        see = f"{FIXED_PORTS} See {folder / CABLING}"
        if not self.ports:
            return [
                f"The {self.nodes} nodes have {self.configurations} different configurations.",
                see,
            ]
        table = ("{:4}  {:4}  {:9}  {}".format(*row) for row in self.ports)
        return ["card  port  dimension  direction", *table, see]


def write_cabling(layout: TwinTorus, folder: Path) -> TwinCabling:
    """Write the table of ports into `folder`, and return the output that tells of it."""
    rows = list(_cabling_rows(layout))
    write_csv(folder / CABLING, HEADER, rows)
    nodes = len(layout.cards)
    return TwinCabling(
        nodes=nodes,
        configurations=len(np.unique(layout.cards, axis=0)),
        ports=[row[1:] for row in rows] if nodes == 1 else [],
    )


def twin_exhibits(design: Design) -> list[Exhibit]:
    """Show the busiest node as a picture, and list every node's ports if the nodes differ."""
    if not isinstance(design.routing, TwinRouting):
        return []
    exhibits: list[Exhibit] = [node_picture(design.routing)]
    if len(design.routing.layout.cards) > 1:
        rows = list(_cabling_rows(design.routing.layout))
        line = "node {}, card {}, port {}: dimension {}, {}"
        exhibits.append(Listing("cabling", "Each node's ports", HEADER, rows, line, FIXED_PORTS))
    return exhibits


def _cabling_rows(layout: TwinTorus) -> Iterator[tuple[str, int, int, int, str]]:
    """Yield a row under `HEADER` for each port. If all nodes are alike, the node is "all"."""
    names = ["all"]
    if len(layout.cards) > 1:
        names = [f"({' '.join(map(str, place))})" for place in layout.grid.coordinates()]
    for name, cards, ports in zip(names, layout.cards, layout.card_ports(), strict=True):
        for way in np.lexsort((ports, cards)).tolist():
            yield name, int(cards[way]), int(ports[way]), way // 2, DIRECTIONS[way % 2]
