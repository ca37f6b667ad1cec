"""Score one design."""

import math
import time
import traceback
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from numbers import Real
from typing import Literal

import numpy as np

from optnet.errors import InputError, user_frames
from optnet.evaluators.objective import Conditions, Constraint, Objective, Unmeasurable
from optnet.evaluators.time_limit import TimeLimit, TimeUp
from optnet.routing.design import Design

_TOO_LATE = "no result within"


@dataclass
class Score:
    # A design is rejected if it is incomplete or can deadlock; it fails if an objective does.
    outcome: Literal["ok", "rejected", "failed"] = "ok"
    reason: str = ""
    values: dict[str, float] = field(default_factory=dict)
    excess: float = 0.0  # how far the design is outside the limits and constraints
    seconds: float = 0.0
    traceback: str = ""  # of a failure, in the user's code

    @property
    def timed_out(self) -> bool:
        return _TOO_LATE in self.reason


def score(
    design: Design,
    objectives: Sequence[Objective],
    conditions: Conditions,
    timeout: float | None = None,
    constraints: Sequence[Constraint] = (),
) -> Score:
    """Cheap objectives go first, and a design that breaks a constraint is simulated no further."""
    result, started = Score(), time.perf_counter()
    if fault := design.fault():
        return Score("rejected", fault)
    name = ""
    try:
        with TimeLimit(timeout) if timeout else nullcontext():
            broke_cheaply = False
            for objective in sorted(objectives, key=lambda objective: objective.simulated):
                if objective.simulated and broke_cheaply:
                    break
                name = objective.name
                value = result.values[name] = plain_number(objective.measure(design, conditions))
                result.excess += sum(
                    rule.excess(value) for rule in constraints if rule.name == name
                )
                broke_cheaply |= result.excess > 0 and not objective.simulated
    except TimeUp as error:
        result = failure(f"{name}: {too_late(timeout)}", error)
    except (Unmeasurable, InputError) as error:
        result = failure(f"{name}: {error}", error)
    except (Exception, SystemExit) as error:
        result = failure(f"{name}: {type(error).__name__}: {error}", error)
    result.seconds = time.perf_counter() - started
    return result


def too_late(timeout: float | None) -> str:
    return f"{_TOO_LATE} {timeout:g} s"


def failure(reason: str, error: BaseException) -> Score:
    return Score("failed", reason, traceback="".join(traceback.format_list(user_frames(error))))


def plain_number(value: object) -> float:
    number = (
        value.item() if isinstance(value, np.ndarray | np.generic) and not value.ndim else value
    )
    if not isinstance(number, Real) or not math.isfinite(number):
        raise Unmeasurable(f"it returned {value!r:.80}, not a finite number")
    exact = float(number)
    return int(exact) if abs(exact) < 2**53 and exact.is_integer() else exact
