"""Score one design."""

import math
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from optnet.errors import InputError
from optnet.evaluators.objective import Conditions, Objective, Unmeasurable
from optnet.routing.design import Design


@dataclass
class Score:
    # A design is rejected if it is incomplete or can deadlock; it fails if an objective does.
    outcome: Literal["ok", "rejected", "failed"] = "ok"
    reason: str = ""
    values: dict[str, float] = field(default_factory=dict)
    excess: float = 0.0  # how far the design is outside the problem's limits
    seconds: float = 0.0


class _TimeUp(BaseException):
    """Not an Exception, so that an objective's own handlers let it through."""


def score(
    design: Design, objectives: Sequence[Objective], conditions: Conditions, timeout: float | None
) -> Score:
    result, started = Score(), time.perf_counter()
    if fault := design.fault():
        result.outcome, result.reason = "rejected", fault
        return result
    name = ""
    try:
        with _time_limit(timeout):
            for objective in sorted(objectives, key=lambda objective: objective.simulated):
                name = objective.name
                result.values[name] = _plain_number(objective.measure(design, conditions))
    except _TimeUp:
        result.outcome, result.reason = "failed", f"{name}: no result within {timeout:g} s"
    except (Unmeasurable, InputError) as error:
        result.outcome, result.reason = "failed", f"{name}: {error}"
    except (Exception, SystemExit) as error:
        result.outcome, result.reason = "failed", f"{name}: {type(error).__name__}: {error}"
    result.seconds = time.perf_counter() - started
    return result


def _plain_number(value: float) -> float:
    if isinstance(value, str) or not math.isfinite(value):
        raise Unmeasurable(f"it returned {value!r}, not a finite number")
    return int(value) if abs(value) < 2**53 and value == int(value) else float(value)


@contextmanager
def _time_limit(seconds: float | None) -> Iterator[None]:
    """Alarms reach only a POSIX process's main thread, which is where evaluations run."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    if seconds is None or not on_main_thread or not hasattr(signal, "setitimer"):
        yield
        return

    def time_up(*_: object) -> None:
        raise _TimeUp

    before = signal.signal(signal.SIGALRM, time_up)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
