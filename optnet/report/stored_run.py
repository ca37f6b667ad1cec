"""A run folder as a report sees it. It needs none of the campaign's inputs, and runs no plug-in."""

import math
from collections import Counter
from functools import cached_property
from pathlib import Path

import numpy as np

from optnet.campaign.search.measuring import Figures
from optnet.campaign.store.folder import load_campaign
from optnet.campaign.store.journal import read_journal
from optnet.campaign.store.lock import is_running
from optnet.campaign.store.result import baseline_folder, finished_result, load_baselines
from optnet.designs.archive import BEST, load_design
from optnet.designs.design import Design
from optnet.report.result_table import ResultTable, result_table


class StoredRun:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.campaign = load_campaign(folder)
        self.result = finished_result(folder)
        self.names = list(self.campaign.directions)
        self.signs = np.array(
            [1 if way == "min" else -1 for way in self.campaign.directions.values()]
        )
        self.outcomes: Counter[str] = Counter()
        self.reasons: Counter[tuple[str, str]] = Counter()
        self.first_traceback, self.seconds = "", 0.0
        self._read_journal()

    def _read_journal(self) -> None:
        values, usable, leaders, best = [], [], [], None
        self._leader: dict[str, Figures] = {}
        for number, (_, score, elapsed, _) in enumerate(read_journal(self.folder)):
            self.seconds = elapsed
            self.outcomes[score.outcome] += 1
            values.append([score.values.get(name, math.nan) for name in self.names])
            usable.append(score.outcome == "ok" and not (score.excess or score.estimated))
            if score.outcome != "ok":
                self.reasons[score.outcome, score.reason] += 1
                self.first_traceback = self.first_traceback or score.traceback
            elif usable[-1]:
                cost = tuple(self.signs * values[-1])
                if best is None or cost < best:
                    best = cost
                    self._leader = {"optnet so far": Figures(score.values)}
                    leaders.append(number)
        self.values = np.reshape(values, (-1, len(self.names)))  # [evaluation, objective]
        self.usable, self.leaders = np.array(usable, bool), np.array(leaders, int)

    @cached_property
    def state(self) -> str:
        return (
            "finished" if self.result else "running" if is_running(self.folder) else "interrupted"
        )

    @cached_property
    def changed_inputs(self) -> list[Path]:
        return self.campaign.changed_inputs()

    @cached_property
    def table(self) -> ResultTable:
        if self.result:
            return result_table(self.result)
        return ResultTable(self.names, self._leader, *load_baselines(self.folder))

    @cached_property
    def design(self) -> Design | None:
        return load_design(self.folder) if (self.folder / BEST).is_file() else None

    @cached_property
    def rivals(self) -> dict[str, Design]:
        folders = {
            name: baseline_folder(self.folder, n)
            for n, name in enumerate(load_baselines(self.folder)[0])
        }
        return {name: load_design(folder) for name, folder in folders.items() if folder.is_dir()}
