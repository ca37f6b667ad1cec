"""What an edge list says of a link besides its ends: its delay, its rate and its cables."""

import ast
import re
from typing import NamedTuple

from optnet.helpers.errors import InputError
from optnet.helpers.files.rows import parse_number, parse_whole
from optnet.network.delays import UNKNOWN_DELAY, Delay, delay_among, names_a_delay
from optnet.network.fabric import MAX_PORT
from optnet.network.formats.cells import (
    CABLES_HEADING,
    RATE_HEADING,
    REMARK_HEADINGS,
    CellRow,
    Cells,
    is_number,
)
from optnet.network.speeds import gigabits_in

_STATE = re.compile(r"state|status", re.I)


class LinkDetails(NamedTuple):
    """The delay, the rate and the number of parallel cables that one row of an edge list gives."""

    delay: Delay = UNKNOWN_DELAY
    gigabits: float | None = None
    cables: int = 1


def details_of(table: Cells, row: CellRow, unused: set[str]) -> LinkDetails:
    """Read a link's delay, rate and number of cables from its row of an edge list.

    The names of the columns and attributes that mean nothing here are added to `unused`.
    """
    place = table.place(row)
    details = LinkDetails()
    delays = {}
    for name, value in _named_values(table, row).items():
        if value == "" or name.lower() in REMARK_HEADINGS:
            continue
        if names_a_delay(name):
            delays[name] = _with_decimal_point(value, place)
        elif rate := RATE_HEADING.fullmatch(name):
            unit = (rate[1] or "") if is_number(value) else ""
            details = details._replace(
                gigabits=gigabits_in(_with_decimal_point(value, place) + unit, f"{place}, {name}")
            )
        elif CABLES_HEADING.fullmatch(name):
            details = details._replace(cables=parse_whole(value, f"{place}, {name}"))
        elif _STATE.fullmatch(name):
            raise InputError(
                f"{place}: links have no {name} here. Remove those that are down, and the column."
            )
        elif is_number(value) or row.attributes or name in table.header:
            unused.add(name)
        else:
            raise not_an_edge(table, row)
    if details.cables > MAX_PORT:
        raise InputError(f"{place}: a switch has at most {MAX_PORT} ports. Give fewer cables.")
    return details._replace(delay=delay_among(delays, place))


def not_an_edge(table: Cells, row: CellRow) -> InputError:
    """Return the error for a row that cannot be read as a link between two switches."""
    return InputError(
        f"{table.place(row)}: expected two switch names. For a file of another kind, see "
        "`optnet list` and give --format; start a title line with #."
    )


def _with_decimal_point(value: str, place: str) -> str:
    """Rewrite a number so that it has a decimal point and no comma. Other text stays as it is."""
    return str(parse_number(value, place)) if is_number(value) else value


def _named_values(table: Cells, row: CellRow) -> dict[str, str]:
    """Return a link's further values by the name of their column or attribute.

    They come from the cells after the two ends, and from a dictionary as networkx writes it.
    """
    values = {}
    for index, cell in enumerate(row.cells[2:], 2):
        heading = table.header[index] if index < len(table.header) else ""
        if heading in values:
            raise InputError(f"{table.path}: two columns are headed '{heading}'. Keep one.")
        values[heading or f"column {index + 1}"] = cell
    if row.attributes:
        try:
            values |= {str(k): str(v) for k, v in ast.literal_eval(row.attributes).items()}
        except (ValueError, SyntaxError, TypeError, AttributeError, RecursionError):
            raise InputError(
                f"{table.place(row)}: cannot read the link's attributes. Write them like "
                "{'length': 3.5}, with plain numbers and texts."
            ) from None
    return values
