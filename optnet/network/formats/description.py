"""What a module gives to describe a format of fabric files, and what its reader is handed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from optnet.network.fabric import Fabric
from optnet.network.formats.cells import Cells, cells_of


@dataclass(frozen=True)
class FabricFile:
    """A file that is being recognised or read, with its text."""

    path: Path
    text: str
    is_format_given: bool = False  # whether the user named the format, which settles any doubt
    ignores_speeds: bool = False  # whether a dump's speeds are not even checked

    def lines(self) -> Iterator[tuple[str, str]]:
        """Yield each line's place, for messages, and the line without blanks at its ends."""
        for number, line in enumerate(self.text.split("\n"), 1):
            yield f"{self.path}, line {number}", line.strip()

    @cached_property
    def cells(self) -> Cells:
        """The text as a table, which is split once for all the formats that are plain tables."""
        return cells_of(self.path, self.text)


class FabricWriter(NamedTuple):
    """How `optnet convert` writes one format."""

    write: Callable[[Fabric, Path], None]
    suffixes: tuple[str, ...]  # the endings of a file's name that ask for this format
    holds_delays: bool = False
    needs_cycles: bool = False  # whether each link must first be given its delay in cycles


class FabricFormat(NamedTuple):
    """One format of fabric files: how it is recognised, read and written.

    Most formats are recognised by their `sign`, a regular expression that only their files match.
    One without such a mark has `resembles`, which is asked only if no format's sign is found.
    """

    title: str  # as in "Read links.txt as an edge list"
    read: Callable[[FabricFile], Fabric]
    sign: str = ""
    resembles: Callable[[FabricFile], bool] | None = None
    writer: FabricWriter | None = None
