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
from optnet.campaign.run_folder.result import baseline_folder, finished_result, load_baselines
from optnet.campaign.search.measuring import Figures
from optnet.designs.archive import BEST, load_design
from optnet.designs.design import Design
from optnet.helpers.errors import InputError
from optnet.report.result_table import ResultTable, result_table
from optnet.store.folders import OutputFolder

BY_RATE = ", counted n times if it is n times slower than the usual link"


def has_mixed_rates(design: Design) -> bool:
    with suppress(InputError):  # it may be too large to build
        return bool((design.fabric.channel_rates != 1).any())
    return False


class StoredRun:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.campaign = load_campaign(folder)
        self.result = finished_result(folder)
        self.names, goals = self.campaign.ranked, self.campaign.goals
        self.signs = np.array([1 if goals[name].direction == "min" else -1 for name in self.names])
        self._baselines, self._bounds = load_baselines(folder)
        self.outcomes: Counter[str] = Counter()
        self.reasons: Counter[tuple[str, str]] = Counter()
        self.first_traceback, self.seconds = "", 0.0
        self._read_journal()

    def _read_journal(self) -> None:
        values, usable, leaders, best = [], [], [], None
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
        self.usable, self.leaders = np.array(usable, bool), np.array(leaders, int)

    @cached_property
    def state(self) -> str:
        if self.result:
            return "finished"
        return "running" if OutputFolder(self.folder).is_in_use else "interrupted"

    @property
    def places_on_a_loop(self) -> bool:
        routing = self.campaign.tables["problem"].get("routing")
        return bool(self.result and isinstance(routing, str) and routing in self.result.given_loops)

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
        if result.winning_baseline:
            result.winning_baseline = renamed(result.winning_baseline)
        if result.front:
            result.front.comparisons = [with_new_keys(one) for one in result.front.comparisons]

    def unit_of(self, label: str) -> str:
        if not (goal := self.campaign.goals.get(label)):
            return ""
        is_scaled = goal.objective == "max-load" and self.design and has_mixed_rates(self.design)
        return goal.unit + BY_RATE * bool(is_scaled)

    def subheading_of(self, label: str) -> str:
        """Return the unit of a column and the traffic that it is measured under."""
        parts = [self.unit_of(label)]
        if traffic := self.table.measured_under.get(label):
            parts.append(f"({traffic})")
        return " ".join(filter(None, parts))

    @cached_property
    def changed_inputs(self) -> list[Path]:
        return self.campaign.changed_inputs()

    @cached_property
    def table(self) -> ResultTable:
        if self.result:
            return result_table(self.result)
        traffic = {label: goal.measured_under for label, goal in self.campaign.goals.items()}
        return ResultTable(self.names, self._leader, self._baselines, self._bounds, traffic)

    @cached_property
    def design(self) -> Design | None:
        return load_design(self.folder) if (self.folder / BEST).is_file() else None

    @cached_property
    def rivals(self) -> dict[str, Design]:
        folders = {name: baseline_folder(self.folder, n) for n, name in enumerate(self._baselines)}
        return {name: load_design(one) for name, one in folders.items() if (one / BEST).is_file()}
