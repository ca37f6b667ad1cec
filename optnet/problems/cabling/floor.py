"""What a machine room sets: where the switches stand, and which links must stay."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError, located
from optnet.helpers.files.rows import CsvRow, check_line_count, find_columns, parse_number
from optnet.helpers.files.text import read_text
from optnet.network.fabric import Fabric
from optnet.network.naming import find_switch

MOST_ROWS = 1_000_000


def _read_rows(path: Path, columns: Sequence[str], optional: Sequence[str]) -> Iterator[CsvRow]:
    """Read the rows of a CSV file that must have these `columns`, and may have the `optional`
    ones."""
    check_line_count(path, MOST_ROWS)
    table = find_columns(read_text(path), columns, path)
    if table is None:
        raise InputError(f"{path}: no header is found. Start the file with: {','.join(columns)}")
    table.check_none_misnamed(columns, optional)
    return table.rows()


def _switch_named(fabric: Fabric, name: str, place: str) -> int:
    """Find the switch `name`, or refuse it with the `place` where it was written."""
    with located(place):
        return find_switch(fabric, name)


def read_positions(fabric: Fabric, path: Path) -> Array:
    """Read where each switch stands from a CSV file, as [switch, axis] in metres."""
    positions = np.full((fabric.switch_count, 3), np.nan)
    for row in _read_rows(path, ("switch", "x"), ("y", "z")):
        switch = _switch_named(fabric, row["switch"], row.place)
        here = [_coordinate(row, axis) if axis in row.cells else 0 for axis in "xyz"]
        if not np.isnan(positions[switch, 0]) and positions[switch].tolist() != here:
            raise InputError(f"{row.place}: {row['switch']} has a position already. Keep one.")
        positions[switch] = here
    for switch in np.flatnonzero(np.isnan(positions[:, 0])).tolist():
        raise InputError(f"{path}: {fabric.switch_names[switch]} has no position. Add its row.")
    return positions


def with_cable_lengths(fabric: Fabric, metres: Array | None) -> Fabric:
    """Give each link the delay of its cable, if `metres` has the length for each two switches."""
    if metres is None:
        return fabric
    return fabric.with_lengths(metres[fabric.links[:, 0], fabric.links[:, 2]])


def _coordinate(row: CsvRow, axis: str) -> float:
    """Read the number in the column `axis` of a row. It may be negative."""
    size = row[axis].removeprefix("-").removeprefix("\N{MINUS SIGN}")
    return parse_number(size, f"{row.place}, {axis}") * (1 if size == row[axis] else -1)


def fixed_links(fabric: Fabric, is_open: Array, asked: Path | Sequence[Sequence[str]]) -> Array:
    """Resolve the links that must stay into rows of switch, port, switch, port.

    `asked` is a CSV file or pairs of names. A link without ports takes those that it has now, or
    else the first that are open.
    """
    if isinstance(asked, Path):
        rows = list(_read_rows(asked, ("switch", "to"), ("port", "to_port")))
    else:
        rows = [CsvRow(f"link {n}", {"switch": a, "to": b}) for n, (a, b) in enumerate(asked, 1)]
    is_open = is_open.copy()
    channels = fabric.channels
    links = []
    later = []  # These lack a port, and take what the others leave.

    def take(row: CsvRow, *link: int) -> None:
        """Add a link and close its two ports, or refuse its row if one is not open."""
        for switch, port in (link[:2], link[2:]):
            if port >= is_open.shape[1] or not is_open[switch, port]:
                which = f"port {port}" if port else "port"
                raise InputError(
                    f"{row.place}: {fabric.switch_names[switch]} has no {which} left for this "
                    "link. List each link once, or raise ports."
                )
            is_open[switch, port] = False
        links.append(link)

    for row in sorted(rows, key=lambda row: not (row["port"] and row["to_port"])):
        a, b = (_switch_named(fabric, row[end], row.place) for end in ("switch", "to"))
        if a == b:
            raise InputError(f"{row.place}: this joins a switch to itself. Remove it.")
        near, far = row.integer("port", 0), row.integer("to_port", 0)
        joining = np.flatnonzero((channels.source == a) & (channels.target == b))
        now = zip(channels.port[joining], channels.port[channels.reverse[joining]], strict=True)
        fits = [(x, y) for x, y in now if is_open[a, x] and near in (0, x) and far in (0, y)]
        if fits and is_open[b, fits[0][1]]:
            near, far = fits[0]
        if near and far:
            take(row, a, near, b, far)
        else:
            later.append((row, a, near, b, far))
    for row, a, near, b, far in later:
        take(row, a, near or is_open[a].argmax(), b, far or is_open[b].argmax())
    return np.reshape(links, (-1, 4)).astype(np.int32)
