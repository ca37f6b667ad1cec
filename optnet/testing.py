"""The tests of `optnet check`, for a pytest suite of your own."""

import inspect
import unittest
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

from optnet.evaluators.contract import KNOWN_ANSWERS_TEST, ContractReport
from optnet.workflows.check import check_objective

__all__ = ["ObjectiveContract"]


class ObjectiveContract:
    """Derive a class whose name starts with `Test`, and set `objective` in it."""

    objective: ClassVar[Any]  # a function, or a name as in a campaign
    params: ClassVar[Mapping[str, Any]] = {}
    campaign: ClassVar[Mapping[str, Any] | str | Path | None] = None  # whose designs to try
    max_seconds: ClassVar[float | None] = None
    measures: ClassVar[str | None] = None  # throughput, latency or completion-time, if it does

    def test_values_are_finite(self) -> None:
        self._require("finite")

    def test_a_call_is_fast_enough(self) -> None:
        self._require("fast")

    def test_the_design_is_left_unchanged(self) -> None:
        self._require("input-unchanged")

    def test_a_seed_repeats_its_value(self) -> None:
        self._require("repeatable")

    def test_a_worker_gets_the_same_value(self) -> None:
        self._require("same-in-worker")

    def test_designs_get_different_values(self) -> None:
        self._require("varies")

    def test_designs_matter_more_than_seeds(self) -> None:
        self._require("quiet")

    def test_known_answers_are_met(self) -> None:
        suite: Any = type(self)
        if not _report(suite).has_known_answers:
            raise unittest.SkipTest("it does not say what it measures")
        self._require(KNOWN_ANSWERS_TEST)

    def _require(self, test: str) -> None:
        suite: Any = type(self)
        report = _report(suite)
        if test in report.problems:
            raise AssertionError(report.problems[test])
        if test not in report.passed:
            raise unittest.SkipTest(f"it cannot be tried until {', '.join(report.problems)} passes")


@cache
def _report(suite: Any) -> ContractReport:
    folder = Path(inspect.getfile(suite)).parent
    objective, campaign = suite.objective, suite.campaign
    # A file beside the test is found wherever pytest was started.
    if isinstance(objective, str) and (folder / objective.rpartition(":")[0]).is_file():
        objective = str(folder / objective)
    if isinstance(campaign, str | Path) and (folder / campaign).is_file():
        campaign = folder / campaign
    return check_objective(
        objective, campaign, suite.params, suite.max_seconds, measures=suite.measures
    )
