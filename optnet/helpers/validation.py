"""Tables of settings, and one message with a place for what is wrong in one."""

import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from optnet.helpers.errors import InputError, suggest

OWN_KEYS = ("params", "parameters", "start", "weights")  # tables whose keys are the user's own
Keys = Sequence[str | int]
Model = TypeVar("Model", bound=BaseModel)


class StrictModel(BaseModel):
    """The base of settings and stored records. It is frozen, and refuses unknown keys, infinities
    and NaN."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def validated(
    model: type[Model],
    values: Mapping[str, Any],
    place: Callable[..., str],
    strict: bool = True,
    folds_keys: bool = True,
) -> Model:
    """Build `model` from `values`, or raise one message about the first thing that is wrong.

    `place(*keys)` names where a value came from. With `folds_keys`, keys may be typed with capitals
    or hyphens.
    """
    try:
        return model.model_validate(folded(values) if folds_keys else values, strict=strict)
    except ValidationError as failure:
        # A misspelt key also leaves the right one missing; the misspelling is the cause.
        error = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
    keys, kind = error["loc"], error["type"]
    if kind == "extra_forbidden":
        known = [one.alias or key for key, one in _table_at(model, keys[:-1]).model_fields.items()]
        message = f"unknown key. {suggest(str(keys[-1]), known)}"
    elif kind == "missing":
        message = "this is missing. Add it."
    elif kind == "list_type" and len(keys) == 1:
        message = f"write each of these tables under a heading [[{keys[-1]}]]."
    elif kind in ("model_type", "dict_type"):
        message = "this must be a table. Write it as a [heading] with keys below."
    elif kind == "value_error":
        message = str(error["ctx"]["error"])
        if not message.endswith((".", "?")):
            message += "."
    else:
        message = f"cannot use {error['input']!r}. {error['msg'].replace('Input', 'It', 1)}."
    raise InputError(f"{place(*keys)}: {message}")


def folded(value: Any) -> Any:
    """Return a copy of nested tables with every key in its plain spelling, since users may type
    keys as flags are, or with capitals. Tables of the user's own keys stay as they are."""
    if isinstance(value, Mapping):
        plain = {plain_key(str(key)): item for key, item in value.items()}
        return {key: item if key in OWN_KEYS else folded(item) for key, item in plain.items()}
    return [folded(item) for item in value] if isinstance(value, list) else value


def plain_key(key: str) -> str:
    """Return a key in lower case, without quotes, and with underscores for hyphens."""
    return key.strip().strip("\"'").lower().replace("-", "_")


def _table_at(model: type[BaseModel], keys: Keys) -> type[BaseModel]:
    """Return the class of the nested model that a path of keys and list indices leads to."""
    found: Any = model
    for key in keys:
        if isinstance(key, int):
            found = typing.get_args(found)[0]
        else:
            found = found.model_fields[key].annotation
    return found
