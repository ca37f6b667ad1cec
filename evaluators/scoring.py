"""Score one design. A fault in a user's code gives a failed score; one of the machine is raised."""

import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from optnet.designs.design import Design
from optnet.evaluators.goal import Constraint, Goal
from optnet.evaluators.machine_faults import may_be_machines_fault, stop_if_machines_fault
from optnet.evaluators.objective import Conditions, Unmeasurable
from optnet.helpers.errors import InputError, user_frames
from optnet.helpers.parallel.time_limit import TimeUp, time_limit
from optnet.helpers.terminal import printable
from optnet.simulator.meter import metered

Result = TypeVar("Result")


@dataclass
class Score:
    """What came of evaluating one design: its values, or why it has none, and what that cost."""

    # A design is rejected if it is incomplete or can deadlock; it fails if a user's code does.
    outcome: Literal["ok", "rejected", "failed"] = "ok"
    reason: str = ""
    values: dict[str, float] = field(default_factory=dict)  # by label
    excess: float = 0.0  # how far the design is outside the limits and constraints
    seconds: float = 0.0
    traceback: str = ""  # of a failure, in the user's code
    cycles: int = 0  # simulated
    stages: list[dict[str, float]] = field(default_factory=list)  # the noisy values, in a race
    estimated: bool = False  # It left its race early, so its noisy values are estimates.
    timed_out: bool = False
    is_invalid: bool = False  # It failed as a combination of parameters, not in a user's code.
    is_repeat: bool = False  # It takes the place of a score that an earlier release gave.
    parameters: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # that a program made
    identity: str = ""  # of all that it depends on, where several genomes may share that


class DoubtfulFailure(Score):
    """A failure for which the machine may be to blame, as when memory runs out."""


def score(
    design: Design,
    goals: Sequence[Goal],
    conditions: Conditions,
    timeout: float | None = None,
    constraints: Sequence[Constraint] = (),
) -> Score:
    """Check `design` and measure `goals` on it.

    Cheap goals go first, and a design that breaks an exact constraint is not simulated.
    """
    result = Score()
    started = time.perf_counter()
    if fault := conditions.fault_in(design):
        return Score("rejected", fault)
    goal = None
    conditions = conditions.for_design(design)
    try:
        with metered() as meter, time_limit(timeout):
            broke_exact_limit = False
            for goal in sorted(goals, key=lambda goal: (goal.is_costly, goal.simulated)):
                if goal.is_costly and broke_exact_limit:
                    break
                value = result.values[goal.label] = goal.value_of(design, conditions)
                limits = (rule for rule in constraints if rule.goal.label == goal.label)
                result.excess += sum(rule.excess(value) for rule in limits)
                if result.excess > 0 and not goal.simulated:
                    broke_exact_limit = True
    except (Exception, SystemExit, TimeUp) as error:
        result = _failure(goal.label if goal else "", error, timeout)
        is_refused = isinstance(error, Unmeasurable | InputError) and bool(design.parameters)
        result.is_invalid = is_refused and goal is not None and not goal.objective.is_plugin
    result.notes = list(dict.fromkeys(conditions.notes))
    result.seconds = time.perf_counter() - started
    result.cycles = meter.cycles
    return result


def attempt(what: str, call: Callable[[], Result], timeout: float | None = None) -> Result | Score:
    """The result of a user's code, or a failed score that says what went wrong in it."""
    try:
        with time_limit(timeout):
            return call()
    except (Exception, SystemExit, TimeUp) as error:
        return _failure(what, error, timeout)


def timeout_reason(timeout: float | None) -> str:
    """The reason that a score gives when its evaluation ran out of time."""
    return f"no result within {timeout:g} s"


def _failure(what: str, error: BaseException, timeout: float | None) -> Score:
    """Turn an error in the work `what` into a failed score. A machine's fault is raised instead."""
    stop_if_machines_fault(what, error)
    reason = f"{type(error).__name__}: {error}"
    if isinstance(error, TimeUp):
        reason = timeout_reason(timeout)
    elif isinstance(error, Unmeasurable | InputError):
        reason = str(error)
    frames = "".join(traceback.format_list(user_frames(error)))
    frames = getattr(error, "standard_error", frames)
    timed_out = isinstance(error, TimeUp)
    kind = DoubtfulFailure if not timed_out and may_be_machines_fault(error) else Score
    return kind(
        "failed", printable(f"{what}: {reason}"), traceback=printable(frames), timed_out=timed_out
    )
