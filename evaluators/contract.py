"""The tests that an objective should pass before a campaign spends hours on it."""

import copy
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

import numpy as np

from optnet.designs.design import Design
from optnet.evaluators.evaluator import Evaluator
from optnet.evaluators.goal import Goal
from optnet.evaluators.known_answers import TOLERANCE, KnownAnswer
from optnet.evaluators.objective import Conditions
from optnet.evaluators.scoring import Score, score
from optnet.traffic.workload import Workload

TESTS = ("finite", "fast", "input-unchanged", "repeatable", "same-in-worker", "varies", "quiet")
KNOWN_ANSWERS_TEST = "known-answers"  # only for an objective that says what it measures
NOISE_SEEDS = 4
ANSWER_SEEDS = 5
_WRITES = re.compile("read-?only|WRITEABLE|FrozenInstanceError")  # how a design refuses a change


@dataclass
class ContractReport:
    """Which tests an objective has passed and failed, and what was measured on the way."""

    problems: dict[str, str] = field(default_factory=dict)  # by test
    passed: list[str] = field(default_factory=list)  # A test that is in neither could not be run.
    figures: dict[str, float] = field(default_factory=dict)
    values: list[float] = field(default_factory=list)  # of the designs
    has_known_answers: bool = False  # whether it was to be held to any

    def holds(self, test: str, problem: str) -> bool:
        """Record `test` as failed with `problem`, or as passed if that is empty.

        Return if it passed.
        """
        if problem:
            self.problems[test] = problem
        else:
            self.passed.append(test)
        return not problem


def check_contract(
    goal: Goal,
    designs: Sequence[Design],
    evaluator: Evaluator,
    conditions: Conditions,
    most_seconds: float,
) -> ContractReport:
    """Run the `TESTS` on `goal` with some designs, up to the first one that fails.

    The objective runs in this process only after a worker has survived it.
    """
    report = ContractReport()
    in_worker = _check_in_worker(goal, designs, evaluator, conditions.seed, most_seconds, report)
    if in_worker is None:
        return report
    here = _values([score(copy.deepcopy(one), [goal], conditions) for one in designs], goal)
    backwards = [score(copy.deepcopy(one), [goal], conditions) for one in reversed(designs)]
    remedy = "Take an argument `seed` and draw only from it, and keep nothing between calls."
    again = _values(backwards, goal)[::-1]
    if not report.holds("repeatable", _mismatch(here, again, "again", remedy)):
        return report
    remedy = "Do not depend on the process, or on what was set up outside the function's file."
    if not report.holds("same-in-worker", _mismatch(here, in_worker, "in a worker", remedy)):
        return report
    report.values = in_worker
    constant = f"all {len(designs)} designs tried get {here[0]}, so no search can rank them. "
    remedy = "Let it depend on the design, or check it on a campaign whose designs it tells apart."
    if report.holds("varies", constant + remedy if len(set(here)) == 1 else ""):
        _check_noise(goal, designs, conditions, report)
    return report


def check_known_answers(
    goal: Goal,
    answers: Sequence[KnownAnswer],
    conditions: Conditions,
    timeout: float | None,
    report: ContractReport,
) -> None:
    """Compare `goal` with the exact value of each answer, and enter the outcome in `report`.

    The closed forms hold for the default hardware, so the campaign's settings are put aside.
    """
    wrong = []
    errors = []
    for answer in answers:
        design = answer.design()
        settings = type(conditions.settings)
        plain = Conditions(
            settings.model_validate({"traffic": answer.traffic, "load": answer.load}),
            load=answer.load,
            parameters=conditions.parameters,
        )
        its_goal = Goal(goal.label, goal.objective, workloads=(Workload(answer.traffic),))
        seeds = range(conditions.seed, conditions.seed + (ANSWER_SEEDS if goal.simulated else 1))
        scores = [score(design, [its_goal], replace(plain, seed=one), timeout) for one in seeds]
        if failed := [one.reason for one in scores if one.outcome != "ok"]:
            wrong.append(f"on {answer}, it fails ({failed[0]})")
            continue
        value = fmean(_values(scores, goal))
        errors.append(abs(value / answer.exact - 1))
        if errors[-1] > TOLERANCE:
            wrong.append(
                f"on {answer}, it gives {value:.4g}, and the exact value is {answer.exact:.4g}, "
                f"since {answer.reason}"
            )
    report.figures |= {"known_answers": len(answers)}
    if errors:
        report.figures |= {"largest_error": max(errors)}
    problem = ""
    if wrong:
        problem = (
            f"it misses {len(wrong)} of {len(answers)} by more than {TOLERANCE:.0%}. For example, "
            f"{wrong[0]}. Correct it, or do not say that it measures this."
        )
    report.holds(KNOWN_ANSWERS_TEST, problem)


def _check_in_worker(
    goal: Goal,
    designs: Sequence[Design],
    evaluator: Evaluator,
    seed: int,
    most_seconds: float,
    report: ContractReport,
) -> list[float] | None:
    """Test in a worker that `goal` is finite, is fast, and leaves the design unchanged.

    Return each design's value, or None if a test has failed.
    """
    scores: list[Score] = []
    for design in designs:
        scores += evaluator.measure([(design, [goal], seed)], guarded=True)
        hangs = scores[-1].timed_out
        if scores[-1].outcome != "ok" and not hangs:
            what = f"{scores[-1].reason}\n{scores[-1].traceback}".strip()
            if _WRITES.search(scores[-1].reason):
                report.holds("input-unchanged", f"it changes the design. Work on a copy. {what}")
            else:
                report.holds("finite", what)
            return None
        # The first call may import and compile.
        seconds = float(np.median([one.seconds for one in scores[1:] or scores]))
        if hangs or (len(scores) > 1 and seconds > most_seconds):
            took = scores[-1].reason if hangs else f"a call takes {seconds:.3g} s"
            remedy = "Make it faster, or allow more with --max-seconds."
            report.holds("fast", f"{took}, and the limit is {most_seconds:g} s. {remedy}")
            return None
    report.passed += ["finite", "fast", "input-unchanged"]
    report.figures["seconds_per_call"] = seconds
    return [one.values[goal.label] for one in scores]


def _values(scores: Sequence[Score], goal: Goal) -> list[Any]:
    """Each score's value for `goal`, or the reason why it has none."""
    return [one.values.get(goal.label, one.reason) for one in scores]


def _mismatch(first: Sequence[Any], second: Sequence[Any], how: str, remedy: str) -> str:
    """Describe the first place where two lists of values differ. It is empty if none does."""
    pairs = ((a, b) for a, b in zip(first, second, strict=True) if a != b)
    return next((f"one design and seed gave {a}, and {how} {b}. {remedy}" for a, b in pairs), "")


def _check_noise(
    goal: Goal, designs: Sequence[Design], conditions: Conditions, report: ContractReport
) -> None:
    """Test that designs change the goal's value more than seeds do."""
    rows = [report.values]
    for offset in range(1, NOISE_SEEDS if goal.simulated else 2):
        other = replace(conditions, seed=conditions.seed + offset)
        scores = [score(copy.deepcopy(design), [goal], other) for design in designs]
        if failed := [one.reason for one in scores if one.outcome != "ok"]:
            report.holds("quiet", f"it fails on seed {other.seed}: {failed[0]}")
            return
        rows.append(_values(scores, goal))
    table = np.array(rows, float)  # [seed, design]
    # All candidates meet one seed, so what a seed does to all of them alike harms no ranking.
    apart = table - table.mean(axis=1, keepdims=True)
    noise = np.sqrt(apart.var(axis=0, ddof=1).mean())
    spread = table.mean(axis=0).std(ddof=1)
    report.figures |= {"noise": float(noise), "spread": float(spread)}
    drowned = (
        f"seeds move it by {noise:.3g} and designs by {spread:.3g}, so a search would chase noise. "
        "Simulate for longer, or average over more draws."
    )
    report.holds("quiet", drowned if noise > spread else "")
