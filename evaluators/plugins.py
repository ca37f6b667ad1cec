"""Objectives by name, and a user's function as an objective."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from optnet.designs.design import Design
from optnet.evaluators.objective import Conditions, Objective, TrafficUse, Unmeasurable, entry_of
from optnet.evaluators.registry import OBJECTIVE_REGISTRY
from optnet.helpers.errors import InputError, suggest
from optnet.helpers.user_code.registry import Plugins
from optnet.parameters.texts import filled

# A function that has one of these arguments is given that attribute of the conditions.
ON_REQUEST = ("seed", "settings", "fidelity")


def find_objective(
    plugins: Plugins, name: str, params: Mapping[str, Any], field: str | None = None
) -> Objective:
    """Look up a built-in objective by name, or make an objective of the user's function.

    `params` are the function's further arguments, and `field` picks an entry of the dictionary that
    it returns.
    """
    found = plugins.find(OBJECTIVE_REGISTRY, name)
    if isinstance(found, Objective):
        if params or field:
            raise InputError(f"{found.name} takes no {'params' if params else 'field'}. Remove it.")
        return found
    requested = _requested_arguments(found, params)
    return Objective(
        name,
        _UserFunction(found, params, requested, field),
        TrafficUse.SETTINGS,
        simulated="seed" in requested,
        is_plugin=True,
        shortens="seed" in requested and len(requested) > 1,
    )


@dataclass(frozen=True)
class _UserFunction:
    """A user's function in the form of an objective's `measure`."""

    function: Callable[..., Any]
    params: Mapping[str, Any]
    requested: tuple[str, ...]
    field: str | None

    def __call__(self, design: Design, conditions: Conditions) -> float:
        if self.field is None:
            value = self._call(design, conditions)
            return entry_of(value, None) if isinstance(value, Mapping) else value
        code = id(self.function), repr(self.params)
        values = conditions.once(code, design, lambda: self._call(design, conditions))
        if not isinstance(values, Mapping):
            raise Unmeasurable(f"it returned {values!r:.80}, not a dictionary with that field")
        return entry_of(values, self.field)

    def _call(self, design: Design, conditions: Conditions) -> Any:
        """Call the function with the design, the arguments that it requested, and its params."""
        asked = {name: getattr(conditions, name) for name in self.requested}
        if "settings" in asked:
            traffic = conditions.workload.settings if conditions.workload else {}
            settings = conditions.settings_for(design)
            # Cycles that are named are never lengthened, so a resumed run gets the same values.
            asked["settings"] = settings.model_copy(update=traffic | {"cycles": settings.cycles})
        params = self.params
        if conditions.parameters:
            params = filled(params, conditions.parameters)
        return self.function(design, **asked, **params)


def _requested_arguments(
    function: Callable[..., float], params: Mapping[str, Any]
) -> tuple[str, ...]:
    """Return those of `ON_REQUEST` that `function` takes, and check that it can be called."""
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
