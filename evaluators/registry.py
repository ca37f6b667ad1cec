"""The objectives by name."""

from pkgutil import resolve_name

from optnet.evaluators.objective import Objective
from optnet.helpers.errors import InputError, suggest
from optnet.helpers.user_code.registry import Registry

_BUILT_IN = (
    "optnet.evaluators.builtin:LANES",
    "optnet.evaluators.builtin:MAX_LOAD",
    "optnet.evaluators.builtin:STRETCH",
    "optnet.evaluators.builtin:CROSSINGS",
    "optnet.evaluators.builtin:SLOWDOWN",
    "optnet.evaluators.builtin:BANDWIDTH",
    "optnet.evaluators.builtin:THROUGHPUT",
    "optnet.evaluators.builtin:TOTAL_THROUGHPUT",
    "optnet.evaluators.builtin:LATENCY",
    "optnet.evaluators.builtin:COMPLETION_TIME",
    "optnet.evaluators.builtin:STEP_TIME",
    "optnet.evaluators.builtin:HOP_BYTES",
    "optnet.evaluators.builtin:MEAN_DISTANCE",
    "optnet.evaluators.builtin:DIAMETER",
    "optnet.evaluators.builtin:FLOW_BOUND",
    "optnet.evaluators.builtin:PORTS",
    "optnet.evaluators.builtin:CABLES",
    "optnet.evaluators.builtin:CABLE_LENGTH",
)
OBJECTIVES: dict[str, Objective] = {one.name: one for one in map(resolve_name, _BUILT_IN)}
OBJECTIVE_REGISTRY = Registry("objective", OBJECTIVES)
# By the name of each objective that has any
KNOWN_ANSWERS = {name: one.known_answers for name, one in OBJECTIVES.items() if one.known_answers}


def with_known_answers(name: str) -> str:
    """Return `name` if that objective has known answers to be checked against, or refuse it."""
    if name not in KNOWN_ANSWERS:
        raise InputError(f"there are no known answers for '{name}'. {suggest(name, KNOWN_ANSWERS)}")
    return name
