"""A study is a folder of several runs: a sweep, a comparison of drivers, or replays of jobs.

The command that makes one leaves its table in `study.json`, beside its figures and CSV files.
"""

from pathlib import Path
from typing import NamedTuple

from optnet.campaign.store.folder import read_json, write_json
from optnet.files.formats import damaged
from optnet.report.reproduction import Steps

STUDY = "study.json"


class Study(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    remark: str
    steps: Steps

    def save(self, folder: Path) -> None:
        write_json(folder / STUDY, self._asdict() | {"steps": self.steps._asdict()})


def load_study(folder: Path) -> Study:
    *table, steps = map(read_json(folder / STUDY, *Study._fields).get, Study._fields)
    try:
        return Study._make([*table, Steps(**steps)])  # type: ignore[arg-type]
    except TypeError:
        raise damaged(folder / STUDY) from None
