"""A study answers with tables: a sweep, a comparison of drivers, replays of jobs, or a what-if.

The command that makes one leaves them in `study.json`, beside its figures and CSV files.
"""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from optnet.campaign.read.source import CampaignSource
from optnet.campaign.store.folder import RESULT, read_json, write_json
from optnet.files.formats import damaged
from optnet.files.inputs import digest_of
from optnet.report.reproduction import Steps

STUDY = "study.json"


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    remark: str
    title: str = "What was found"


class Study(NamedTuple):
    title: str
    tables: list[Table]
    steps: Steps
    warnings: tuple[str, ...] = ()

    def save(self, path: Path, sources: Iterable[Path] = ()) -> None:
        """With the digests of its `sources`: the inputs and results behind the tables."""
        parts = {
            "tables": [table._asdict() for table in self.tables],
            "steps": self.steps._asdict(),
            "sources": {
                os.path.relpath(one.resolve(), path.parent.resolve()): digest_of(one)
                for one in sources
            },
        }
        write_json(path, self._asdict() | parts)


def sources_of(campaign: CampaignSource, steps: Steps, runs: Iterable[Path]) -> list[Path]:
    return [*(campaign.folder / name for name in steps.inputs), *(run / RESULT for run in runs)]


def load_study(path: Path) -> Study:
    """With a warning for each source that has changed since."""
    stored = read_json(path, *Study._fields, "sources")
    try:
        stale = [
            f"{name} has changed or gone since these tables were made. Run the study again."
            for name, digest in stored["sources"].items()
            if digest_of(path.parent / name) != digest
        ]
        tables, steps = [Table(**table) for table in stored["tables"]], Steps(**stored["steps"])
        return Study(stored["title"], tables, steps, (*stored["warnings"], *stale))
    except (AttributeError, TypeError):
        raise damaged(path) from None
