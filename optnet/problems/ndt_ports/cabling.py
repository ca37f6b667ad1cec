"""The table that a person cables a twin torus from."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from optnet.helpers.files.writing import write_csv
from optnet.network.layouts import TwinTorus
from optnet.problems.ndt_ports.outputs import CABLING, TwinCabling

DIRECTIONS = ("plus", "minus")


def cabling_rows(layout: TwinTorus) -> Iterator[tuple[str, int, int, int, str]]:
    """Node, card, port, dimension and direction."""
    names = ["all"]
    if len(layout.cards) > 1:
        names = [f"({' '.join(map(str, place))})" for place in layout.grid.coordinates()]
    for name, cards, ports in zip(names, layout.cards, layout.card_ports(), strict=True):
        for way in np.lexsort((ports, cards)).tolist():
            yield name, int(cards[way]), int(ports[way]), way // 2, DIRECTIONS[way % 2]


def write_cabling(layout: TwinTorus, folder: Path) -> TwinCabling:
    rows, nodes = list(cabling_rows(layout)), len(layout.cards)
    write_csv(folder / CABLING, ("node", "card", "port", "dimension", "direction"), rows)
    return TwinCabling(
        nodes=nodes,
        configurations=len(np.unique(layout.cards, axis=0)),
        ports=[row[1:] for row in rows] if nodes == 1 else [],
    )
