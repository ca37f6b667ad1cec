"""A run folder as a report sees it. It needs none of the campaign's inputs, and runs no plug-in."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from optnet.campaign.run_folder.campaign import load_campaign
from optnet.campaign.run_folder.journal import read_journal
from optnet.campaign.run_folder.result import baseline_folder, load_baselines, stored_result
from optnet.campaign.search.measuring import Figures
from optnet.designs.archive import BEST, load_design
from optnet.designs.design import Design
from optnet.helpers.errors import InputError
from optnet.helpers.files.inputs import digest_of
from optnet.report.result_table import ResultTable, result_table
from optnet.store.folders import OutputFolder

BY_RATE = ", counted n times if it is n times slower than the usual link"


def has_mixed_rates(design: Design) -> bool:
    """Whether some links of the design's fabric are faster than others."""
    with suppress(InputError):  # The fabric may be too large to build.
        return bool((design.fabric.channel_rates != 1).any())
    return False


class StoredRun:
    """What a run folder holds, finished or not, read for its report."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.campaign = load_campaign(folder)
        self.result = stored_result(folder)
        self.names = self.campaign.ranked  # the labels of the objectives
        goals = self.campaign.goals
        # A value times its objective's sign is a cost, of which less is better.
        self.signs = np.array([1 if goals[name].direction == "min" else -1 for name in self.names])
        self._baselines, self._bounds = load_baselines(folder)
        self.outcomes: Counter[str] = Counter()
        self.reasons: Counter[tuple[str, str]] = Counter()
        self.first_traceback = ""
        self.seconds = 0.0
        self._designs_by_digest: dict[str, Design] = {}
        self._read_journal()

    def _read_journal(self) -> None:
        """Read each evaluation's values, parameters and outcome, and find those that were the best
        so far."""
        values = []
        usable = []
        leaders = []
        best = None
        self.parameters: list[dict[str, Any]] = []
        within_limits = []
        self._leader: dict[str, Figures] = {}
        for number, (_, score, elapsed, _) in enumerate(read_journal(self.folder)):
            self.seconds = elapsed
            self.outcomes[score.outcome] += 1
            values.append([score.values.get(name, math.nan) for name in self.names])
            self.parameters.append(score.parameters)
            within_limits.append(score.outcome == "ok" and not score.excess)
            usable.append(score.outcome == "ok" and not (score.excess or score.estimated))
            if score.outcome != "ok":
                self.reasons[score.outcome, score.reason] += 1
                self.first_traceback = self.first_traceback or score.traceback
            elif usable[-1]:
                cost = tuple(self.signs * values[-1])
                if best is None or cost < best:
                    best = cost
                    self._leader = {
                        "optnet so far": Figures(score.values, parameters=score.parameters)
                    }
                    leaders.append(number)
        self.values = np.reshape(values, (-1, len(self.names)))  # [evaluation, objective]
        self.within_limits = np.array(within_limits, bool)  # with those that left a race early
        self.usable = np.array(usable, bool)  # within the limits, and scored in full
        self.leaders = np.array(leaders, int)  # the evaluations that were the best so far

    @cached_property
    def state(self) -> str:
        """One of finished, running and interrupted."""
        if self.result and not self.result.interrupted:
            return "finished"
        return "running" if OutputFolder(self.folder).is_in_use else "interrupted"

    def rename_baselines(self, renamed: Callable[[str], str]) -> None:
        """Change the name of each baseline, wherever it occurs. Call it before any drawing."""

        def with_new_keys(by_name: Mapping[str, Any]) -> dict[str, Any]:
            return {renamed(name): value for name, value in by_name.items()}

        self._baselines = with_new_keys(self._baselines)
        if (result := self.result) is None:
            return
        result.baselines = with_new_keys(result.baselines)
        result.comparisons = with_new_keys(result.comparisons)
        result.outside_the_limits = [renamed(name) for name in result.outside_the_limits]
        result.in_use = [renamed(name) for name in result.in_use]
        result.given_loops = with_new_keys(result.given_loops)
        if result.winning_baseline:
            result.winning_baseline = renamed(result.winning_baseline)
        if result.front:
            result.front.comparisons = [with_new_keys(one) for one in result.front.comparisons]

    def unit_of(self, label: str) -> str:
        """The unit of the figure with that label. It is empty if there is none."""
        if not (goal := self.campaign.goals.get(label)):
            return ""
        is_scaled = goal.objective == "max-load" and self.design and has_mixed_rates(self.design)
        return goal.unit + BY_RATE if is_scaled else goal.unit

    def subheading_of(self, label: str) -> str:
        """Return the unit of a column and the traffic that it is measured under."""
        parts = [self.unit_of(label)]
        if traffic := self.table.measured_under.get(label):
            parts.append(f"({traffic})")
        return " ".join(filter(None, parts))

    @cached_property
    def changed_inputs(self) -> list[Path]:
        """The input files that have changed or gone since the run began."""
        return self.campaign.changed_inputs()

    @cached_property
    def table(self) -> ResultTable:
        """The table of the result, or until there is one, of the best evaluation so far."""
        if self.result:
            return result_table(self.result)
        traffic = {label: goal.measured_under for label, goal in self.campaign.goals.items()}
        return ResultTable(self.names, self._leader, self._baselines, self._bounds, traffic)

    @cached_property
    def design(self) -> Design | None:
        """The best design that has been saved, if any has."""
        return self._design_in(self.folder)

    @cached_property
    def rivals(self) -> dict[str, Design]:
        """The baselines that were saved as a design, by name."""
        folders = {name: baseline_folder(self.folder, n) for n, name in enumerate(self._baselines)}
        designs = {name: self._design_in(folder) for name, folder in folders.items()}
        return {name: design for name, design in designs.items() if design is not None}

    def _design_in(self, folder: Path) -> Design | None:
        """Load the design in `folder`. Equal files give one object, which is measured only once."""
        if not (folder / BEST).is_file():
            return None
        digest = digest_of(folder / BEST)
        if digest not in self._designs_by_digest:
            self._designs_by_digest[digest] = load_design(folder)
        return self._designs_by_digest[digest]
