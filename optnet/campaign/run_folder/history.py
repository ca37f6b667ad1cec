"""The journal as a table: a flat record for each evaluation."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from optnet.campaign.run_folder.journal import read_journal
from optnet.helpers.files.writing import write_csv

_FACTS = ("outcome", "within_limits", "estimated", "simulated_cycles", "seconds", "reason")


class History:
    """The evaluations of a run as a table, with a column for each parameter, figure and fact.

    All rows have the same columns. A parameter keeps its name, and a column that clashes with it
    gets a suffix.
    """

    def __init__(self, folder: Path, ranked: list[str]) -> None:
        self._folder = folder
        self._labels = dict.fromkeys(ranked)
        self._parameters: dict[str, Any] = {}
        for entry in read_journal(folder):
            self._parameters |= entry.score.parameters
            self._labels |= dict.fromkeys(entry.score.values)
        taken = [*self._parameters]
        taken += [f"{label} (objective)" if label in taken else label for label in self._labels]
        first, *rest = (f"{n} (search)" if n in taken else n for n in ("evaluation", *_FACTS))
        self.columns = [first, *taken, *rest]

    def rows(self) -> Iterator[list[Any]]:
        """Yield a row for each evaluation, in the order of `columns`."""
        for number, (_, score, *_) in enumerate(read_journal(self._folder), 1):
            yield [
                number,
                *map(score.parameters.get, self._parameters),
                *map(score.values.get, self._labels),
                score.outcome,
                score.outcome == "ok" and not score.excess,
                score.estimated,
                score.cycles,
                score.seconds,
                score.reason or None,
            ]

    def records(self) -> list[dict[str, Any]]:
        """The rows as dictionaries, by column."""
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows()]

    def write(self, path: Path) -> None:
        """Write the table as a CSV file."""
        write_csv(path, self.columns, self.rows())
