"""The table that a person cables a twin torus from."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from optnet.files.writing import write_csv
from optnet.network.layouts import TwinTorus

DIRECTIONS = ("plus", "minus")


def cabling_rows(layout: TwinTorus) -> Iterator[tuple[str, int, int, int, str]]:
    """Node, card, port, dimension and direction."""
    names = ["all"]
    if len(layout.cards) > 1:
        names = [f"({' '.join(map(str, place))})" for place in layout.grid.coordinates()]
    for name, cards, ports in zip(names, layout.cards, layout.card_ports(), strict=True):
        for way in np.lexsort((ports, cards)).tolist():
            yield name, int(cards[way]), int(ports[way]), way // 2, DIRECTIONS[way % 2]


def write_cabling(layout: TwinTorus, folder: Path) -> list[str]:
    rows = list(cabling_rows(layout))
    path = folder / "cabling.csv"
    write_csv(path, ("node", "card", "port", "dimension", "direction"), rows)
    lines = [f"On each card, port 1 is the host and port 2 the internal link. See {path}"]
    if len(layout.cards) > 1:
        kinds = len(np.unique(layout.cards, axis=0))
        return [f"The {len(layout.cards)} nodes have {kinds} different configurations.", *lines]
    table = [
        f"{card:4}  {port:4}  {axis:9}  {direction}" for _, card, port, axis, direction in rows
    ]
    return ["card  port  dimension  direction", *table, *lines]
