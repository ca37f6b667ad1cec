"""An analysis answers with tables: a sweep, a comparison of drivers, replays of jobs, or a what-if.

The command that makes one leaves them in `study.json`, beside the plots and CSV files it names.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

from optnet.campaign.run_folder.campaign import RESULT, check_free
from optnet.campaign.sweep import SWEEP
from optnet.helpers.files.inputs import digest_of
from optnet.helpers.quantities import number
from optnet.report.reproduction import Steps
from optnet.store.documents import decoding, read_json, write_json
from optnet.store.folders import Draft, OutputFolder

ANALYSIS = "study.json"
# A name, an answer, a figure, or a figure with the half-width of its interval
Cell: TypeAlias = str | bool | float | Sequence[float | None] | None


class Table(NamedTuple):
    """A table of an analysis, with a remark to go below it."""

    header: list[str]
    rows: list[list[Cell]]
    remark: str
    title: str = "What was found"

    def cells(self) -> list[list[str]]:
        """The rows with each cell written as text."""
        return [list(map(_text_of, row)) for row in self.rows]


def _text_of(cell: Cell) -> str:
    """Write a cell as text: yes or no, a name, or a number with its interval."""
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, str):
        return cell
    return number(*cell) if isinstance(cell, Sequence) else number(cell)


class Analysis(NamedTuple):
    """All that the page of an analysis shows."""

    title: str
    tables: list[Table]
    steps: Steps
    warnings: Sequence[str] = ()
    plots: Sequence[str] = ()
    data: Sequence[str] = ()  # CSV files behind the plots and the tables
    details: Sequence[str] = ()  # files that name every host or cable
    answer: Sequence[str] = ()  # in sentences, which come first
    notes: Sequence[str] = ()  # that the terminal prints too

    def save(self, draft: Draft, results: Mapping[Path, str], name: str = ANALYSIS) -> None:
        """Write this analysis as the file `name`, with the digests of its inputs and of the
        `results` behind its tables."""
        steps = self.steps
        here = draft.destination.resolve()
        inputs = {steps.folder / name: digest for name, digest in steps.inputs.items()}
        parts = {
            "tables": [table._asdict() for table in self.tables],
            "steps": steps._asdict() | {"folder": os.path.relpath(steps.folder.resolve(), here)},
            "sources": {
                os.path.relpath(path.resolve(), here): digest
                for path, digest in {**inputs, **results}.items()
            },
        }
        write_json(draft / name, self._asdict() | parts)


def check_holds_no_other_analysis(folder: OutputFolder, own_file: str) -> None:
    """Raise an InputError if the folder holds a run, or an analysis that lacks `own_file`.

    A command may replace only its own kind of analysis, which it knows by that file.
    """
    check_free(folder.path)
    if not (folder.path / own_file).exists():
        folder.check_free([ANALYSIS, SWEEP])


def results_of(runs: Iterable[Path], *others: Path) -> dict[Path, str]:
    """The digest of each run's `result.json`, and of the `others`, by path."""
    return {path: digest_of(path) for path in (*(run / RESULT for run in runs), *others)}


def load_analysis(path: Path) -> Analysis:
    """Read a stored analysis. If its sources have changed since, its answer is withdrawn, and it
    gets a warning for each of them."""
    stored = read_json(path, *Analysis._fields, "sources")
    with decoding(path):
        stale = [
            f"{name} has changed or gone since these tables were made. Run the analysis again."
            for name, digest in stored["sources"].items()
            if digest_of(path.parent / name) != digest
        ]
        return Analysis(**{key: stored[key] for key in Analysis._fields})._replace(
            tables=[Table(**table) for table in stored["tables"]],
            steps=Steps(**stored["steps"] | {"folder": path.parent / stored["steps"]["folder"]}),
            warnings=(*stored["warnings"], *stale),
            answer=() if stale else stored["answer"],
        )
