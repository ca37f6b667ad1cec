"""Read a campaign file, and turn what is wrong with it into one message with a place."""

import re
import tomllib
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from optnet.errors import InputError, suggest
from optnet.files import read_text

MAX_CAMPAIGN_BYTES = 2**20

Keys = Sequence[str | int]
Table = TypeVar("Table", bound=BaseModel)


@dataclass(frozen=True)
class CampaignSource:
    """A campaign's tables as they were written, and where they came from."""

    tables: Mapping[str, Any]
    folder: Path = Path()  # relative paths start here
    name: str = ""
    text: str = ""
    given: Mapping[str, Any] = field(default_factory=dict)  # functions and classes, by name
    command: str = ""  # that started it, if one did

    def table(self, name: str) -> dict[str, Any]:
        found = self.tables.get(name)
        return dict(found) if isinstance(found, Mapping) else {}

    def place(self, *keys: str | int) -> str:
        """The file and line of a key, or of its table if the key is not written out."""
        dotted = ".".join(key for key in keys if isinstance(key, str))
        line = _line_of(self.text, keys)
        return ", ".join(filter(None, [self.name, f"line {line}" * bool(line), dotted]))


def read_campaign(path: Path) -> CampaignSource:
    text = read_text(path, MAX_CAMPAIGN_BYTES)
    try:
        tables = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path}: not valid TOML: {error}. Write key = value, with text in straight quotes "
            "(single ones if it holds a backslash), and each key once."
        ) from None
    return CampaignSource(_folded(tables), path.parent, str(path), text)


def source_of(campaign: Mapping[str, Any] | str | Path) -> CampaignSource:
    """A file, or tables in which functions and classes may stand for their names."""
    if not isinstance(campaign, Mapping):
        return read_campaign(Path(campaign))
    objects: list[Any] = []

    def named(value: Any) -> Any:
        if isinstance(value, Mapping):
            function = value.get("name")
            label = {"label": _short_name(function)} if callable(function) else {}
            return label | {k: v if k == "params" else named(v) for k, v in value.items()}
        if isinstance(value, list | tuple):
            return [named(item) for item in value]
        if callable(value):
            objects.append(value)
            return next(name for name, one in name_objects(objects).items() if one is value)
        return str(value) if isinstance(value, Path) else value

    return CampaignSource(_folded(named(campaign)), given=name_objects(objects))


def name_objects(objects: Iterable[Any]) -> dict[str, Any]:
    """As `module:name`, by which a resumed run finds those that can be imported."""
    names: dict[str, Any] = {}
    for one in objects:
        name = f"{getattr(one, '__module__', '__main__')}:{_short_name(one)}"
        while names.setdefault(name, one) is not one:
            name += "'"
    return names


def _short_name(function: Any) -> str:
    return getattr(function, "__name__", type(function).__name__)


def validated(model: type[Table], values: Mapping[str, Any], place: Callable[..., str]) -> Table:
    """`place(*keys)` names where a value came from."""
    try:
        return model.model_validate(_folded(values), strict=True)
    except ValidationError as failure:
        # A misspelt key also leaves the right one missing; the misspelling is the cause.
        error = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
    keys, kind = error["loc"], error["type"]
    if kind == "extra_forbidden":
        message = f"unknown key. {suggest(str(keys[-1]), _table_at(model, keys[:-1]).model_fields)}"
    elif kind == "missing":
        message = "this is missing. Add it."
    elif kind == "list_type" and len(keys) == 1:
        message = f"write each of these tables under a heading [[{keys[-1]}]]."
    elif kind in ("model_type", "dict_type"):
        message = "this must be a table. Write it as a [heading] with keys below."
    elif kind == "value_error":
        message = f"{error['ctx']['error']}."
    else:
        message = f"cannot use {error['input']!r}. {error['msg'].replace('Input', 'It', 1)}."
    raise InputError(f"{place(*keys)}: {message}")


def _folded(value: Any) -> Any:
    """Keys may be typed as flags are, or with capitals. Those of `params` are the user's own."""
    if isinstance(value, Mapping):
        plain = {_plain(str(key)): item for key, item in value.items()}
        return {key: item if key == "params" else _folded(item) for key, item in plain.items()}
    return [_folded(item) for item in value] if isinstance(value, list) else value


def _plain(key: str) -> str:
    return key.strip().strip("\"'").lower().replace("-", "_")


def _table_at(model: type[BaseModel], keys: Keys) -> type[BaseModel]:
    found: Any = model
    for key in keys:
        found = (
            typing.get_args(found)[0]
            if isinstance(key, int)
            else found.model_fields[key].annotation
        )
    return found


def _line_of(text: str, keys: Keys) -> int:
    table: list[str | int] = []
    here: list[str | int]
    seen: dict[str, int] = {}
    found = 0
    for number, line in enumerate(text.split("\n"), 1):
        if heading := re.match(r"\s*(\[\[?)([^\]=,]+)\]", line):
            name = _plain(heading[2])
            seen[name] = seen.get(name, -1) + 1
            table = here = [name, seen[name]] if heading[1] == "[[" else [name]
        elif "=" in line:
            here = [*table, *map(_plain, line.partition("=")[0].split("."))]
        else:
            continue
        if here[: len(keys)] == list(keys):
            return number
        if here == list(keys[: len(here)]):
            found = number
    return found
