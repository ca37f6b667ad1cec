"""The tables and pictures in which a problem shows one of its designs.

They are made from the design alone, so a report has them for a run of any format, and for one that
has not finished. A problem only describes them. The report draws them and writes their files.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

Row = Sequence[Any]


class Listing(NamedTuple):
    """A table that is the answer itself, such as the cables to lay. It opens the report."""

    name: str  # of its CSV file, and of its section of the page
    title: str
    header: Sequence[str]
    rows: Sequence[Row]
    line: str  # the format that turns a row into a line of the page
    summary: str
    # These columns hold the numbers of switches. The report names them, as far as it may.
    switch_columns: Sequence[int] = ()


class Picture(NamedTuple):
    """A drawing of a design, with the data that it shows."""

    name: str  # of its SVG and CSV files
    title: str
    caption: str
    height: float  # in inches
    draw: Callable[[Any], None]  # It is given an empty Matplotlib figure.
    header: Sequence[str]
    rows: Callable[[], Iterable[Row]]


Exhibit = Listing | Picture
