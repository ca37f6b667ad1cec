"""The tests that an objective should pass before a campaign spends hours on it."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from optnet.evaluators.evaluator import Evaluator
from optnet.evaluators.objective import Conditions, Objective
from optnet.evaluators.scoring import Score, score
from optnet.routing.design import Design

TESTS = ("finite", "fast", "input-unchanged", "repeatable", "same-in-worker", "varies", "quiet")
NOISE_SEEDS = 4


@dataclass
class Verdict:
    problems: dict[str, str] = field(default_factory=dict)  # by test
    passed: list[str] = field(default_factory=list)  # a test in neither could not be run
    figures: dict[str, float] = field(default_factory=dict)
    values: list[float] = field(default_factory=list)  # of the designs

    def holds(self, test: str, problem: str) -> bool:
        if problem:
            self.problems[test] = problem
        else:
            self.passed.append(test)
        return not problem


def check_contract(
    objective: Objective,
    designs: Sequence[Design],
    evaluator: Evaluator,
    conditions: Conditions,
    most_seconds: float,
) -> Verdict:
    """It runs in this process only after a worker has survived it."""
    verdict = Verdict()
    in_worker = _in_worker(objective, designs, evaluator, conditions.seed, most_seconds, verdict)
    if in_worker is None:
        return verdict
    first, changed = [], ""
    for design in designs:
        mine = copy.deepcopy(design)
        first.append(score(mine, [objective], conditions))
        changed = changed or next(_differences(design, mine, "design"), "")
    verdict.holds("input-unchanged", changed and f"it changes {changed}. Work on a copy.")
    here = _values(first, objective)
    backwards = [score(copy.deepcopy(one), [objective], conditions) for one in reversed(designs)]
    mend = "Take an argument `seed` and draw only from it, and keep nothing between calls."
    if not verdict.holds(
        "repeatable", _mismatch(here, _values(backwards, objective)[::-1], "again", mend)
    ):
        return verdict
    mend = "Do not depend on the process, or on what was set up outside the function's file."
    if not verdict.holds("same-in-worker", _mismatch(here, in_worker, "in a worker", mend)):
        return verdict
    verdict.values = in_worker
    constant = f"all {len(designs)} designs tried get {here[0]}, so no search can rank them. "
    mend = "Let it depend on the design, or check it on a campaign whose designs it tells apart."
    if verdict.holds("varies", constant + mend if len(set(here)) == 1 else ""):
        _check_noise(objective, designs, conditions, verdict)
    return verdict


def _in_worker(
    objective: Objective,
    designs: Sequence[Design],
    evaluator: Evaluator,
    seed: int,
    most_seconds: float,
    verdict: Verdict,
) -> list[float] | None:
    scores: list[Score] = []
    for design in designs:
        scores += evaluator.measure([(design, [objective], seed)], guarded=True)
        hangs = scores[-1].timed_out
        if scores[-1].outcome != "ok" and not hangs:
            verdict.holds("finite", f"{scores[-1].reason}\n{scores[-1].traceback}".strip())
            return None
        # The first call may import and compile.
        seconds = float(np.median([one.seconds for one in scores[1:] or scores]))
        if hangs or (len(scores) > 1 and seconds > most_seconds):
            took = scores[-1].reason if hangs else f"a call takes {seconds:.3g} s"
            mend = "Make it faster, or allow more with --max-seconds."
            verdict.holds("fast", f"{took}, and the limit is {most_seconds:g} s. {mend}")
            return None
    verdict.passed += ["finite", "fast"]
    verdict.figures["seconds_per_call"] = seconds
    return [one.values[objective.name] for one in scores]


def _values(scores: Sequence[Score], objective: Objective) -> list[Any]:
    return [one.values.get(objective.name, one.reason) for one in scores]


def _mismatch(first: Sequence[Any], second: Sequence[Any], how: str, mend: str) -> str:
    pairs = ((a, b) for a, b in zip(first, second, strict=True) if a != b)
    return next((f"one design and seed gave {a}, and {how} {b}. {mend}" for a, b in pairs), "")


def _check_noise(
    objective: Objective, designs: Sequence[Design], conditions: Conditions, verdict: Verdict
) -> None:
    rows = [verdict.values]
    for offset in range(1, NOISE_SEEDS if objective.simulated else 2):
        other = replace(conditions, seed=conditions.seed + offset)
        scores = [score(copy.deepcopy(design), [objective], other) for design in designs]
        if failed := [one.reason for one in scores if one.outcome != "ok"]:
            verdict.holds("quiet", f"it fails on seed {other.seed}: {failed[0]}")
            return
        rows.append(_values(scores, objective))
    table = np.array(rows, float)  # [seed, design]
    # All candidates meet one seed, so what a seed does to all of them alike harms no ranking.
    apart = table - table.mean(axis=1, keepdims=True)
    noise = np.sqrt(apart.var(axis=0, ddof=1).mean())
    spread = table.mean(axis=0).std(ddof=1)
    verdict.figures |= {"noise": float(noise), "spread": float(spread)}
    drowned = (
        f"seeds move it by {noise:.3g} and designs by {spread:.3g}, so a search would chase noise. "
        "Simulate for longer, or average over more draws."
    )
    verdict.holds("quiet", drowned if noise > spread else "")


def _differences(before: Any, after: Any, path: str) -> Iterator[str]:
    """What `after` has cached and `before` has not is worked out afresh, to be compared too."""
    if isinstance(after, np.ndarray):
        if not np.array_equal(before, after):
            yield path
    elif hasattr(after, "_asdict") or hasattr(after, "__dataclass_fields__"):
        members = after._asdict() if hasattr(after, "_asdict") else vars(after)
        for name, member in members.items():
            if hasattr(before, name):
                yield from _differences(getattr(before, name), member, f"{path}.{name}")
    elif isinstance(after, list | tuple | dict | int | float | str) and before != after:
        yield path
