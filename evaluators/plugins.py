"""Objectives by name, and a user's function as an objective."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from optnet.designs.design import Design
from optnet.errors import InputError, suggest
from optnet.evaluators.builtin import OBJECTIVES
from optnet.evaluators.objective import Conditions, Objective, TrafficUse
from optnet.plugins.registry import Plugins, Registry

OBJECTIVE_REGISTRY = Registry("objective", OBJECTIVES)
ON_REQUEST = (
    "seed",
    "settings",
    "fidelity",
)  # of the conditions; a function that names one is given it


def find_objective(plugins: Plugins, name: str, params: Mapping[str, Any]) -> Objective:
    found = plugins.find(OBJECTIVE_REGISTRY, name)
    if isinstance(found, Objective):
        if params:
            raise InputError(f"{found.name} takes no params. Remove them.")
        return found
    requested = _requested(found, params)
    function = _Function(found, params, requested)
    return Objective(
        name,
        function,
        TrafficUse.SETTINGS,
        simulated="seed" in requested,
        is_plugin=True,
        shortens="seed" in requested and len(requested) > 1,
    )


@dataclass(frozen=True)
class _Function:
    function: Callable[..., float]
    params: Mapping[str, Any]
    requested: tuple[str, ...]

    def __call__(self, design: Design, conditions: Conditions) -> float:
        asked = {name: getattr(conditions, name) for name in self.requested}
        if "settings" in asked:
            traffic = conditions.workload.settings if conditions.workload else {}
            settings = conditions.settings.shortened(conditions.fidelity)
            # Cycles that are named are never lengthened, so a resumed run gets the same values.
            asked["settings"] = settings.model_copy(update=traffic | {"cycles": settings.cycles})
        return self.function(design, **asked, **self.params)


def _requested(function: Callable[..., float], params: Mapping[str, Any]) -> tuple[str, ...]:
    signature = inspect.signature(function)
    requested = tuple(n for n in ON_REQUEST if n in signature.parameters and n not in params)
    if "seed" not in requested:  # an exact objective is never raced
        requested = tuple(name for name in requested if name != "fidelity")
    for key in params:
        try:
            signature.bind_partial(None, **{key: None})
        except TypeError:
            others = list(signature.parameters)[1:]
            remedy = suggest(key, others) if others else "Remove it, or add it to the function."
            raise InputError(f"the function takes no '{key}'. {remedy}") from None
    try:
        signature.bind(None, **dict.fromkeys(requested), **params)
    except TypeError as error:
        raise InputError(
            f"the function cannot be called with a design ({error}). "
            "Let it take the design first, and give its other arguments as params."
        ) from None
    return requested
