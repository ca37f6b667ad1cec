"""Read a campaign file, and turn what is wrong with it into one message with a place."""

import re
import tomllib
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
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
    return CampaignSource(tables, path.parent, str(path), text)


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
    elif kind == "list_type":
        message = f"write each of these tables under a heading [[{keys[-1]}]]."
    elif kind in ("model_type", "dict_type"):
        message = "this must be a table. Write it as a [heading] with keys below."
    elif kind == "value_error":
        message = f"{error['ctx']['error']}."
    else:
        message = f"cannot use {error['input']!r}. {error['msg'].replace('Input', 'It', 1)}."
    raise InputError(f"{place(*keys)}: {message}")


def _folded(value: Any) -> Any:
    """Keys may be typed as flags are, or with capitals."""
    if isinstance(value, Mapping):
        return {_plain(key): _folded(item) for key, item in value.items()}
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
