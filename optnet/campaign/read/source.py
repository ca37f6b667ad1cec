"""A campaign as it was written, in a file or a dictionary, and where each of its keys stands."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from optnet.helpers.errors import InputError
from optnet.helpers.files.text import read_text
from optnet.helpers.validation import Keys, folded, plain_key
from optnet.problems.problem import ProblemOptions
from optnet.problems.registry import PROBLEMS

MAX_CAMPAIGN_BYTES = 2**20


@dataclass(frozen=True)
class CampaignSource:
    """A campaign's tables as they were written, and where they came from."""

    tables: Mapping[str, Any]
    folder: Path = Path()  # relative paths start here
    name: str = ""
    text: str = ""
    given: Mapping[str, Any] = field(default_factory=dict)  # functions and classes, by name
    command: str = ""  # that started it, if one did
    flags: Mapping[str, str] = field(default_factory=dict)  # that stand for keys, in messages
    notes: tuple[str, ...] = ()  # for its result

    def table(self, name: str) -> dict[str, Any]:
        """Return a copy of the table under that heading, which is empty if there is none."""
        found = self.tables.get(name)
        return dict(found) if isinstance(found, Mapping) else {}

    def place(self, *keys: str | int) -> str:
        """Name the file and line of a key for a message, or its table's line if it is not written.

        A key that a command's flag stands for is named by that flag.
        """
        dotted = ".".join(key for key in keys if isinstance(key, str))
        if dotted in self.flags:
            return self.flags[dotted]
        line = _line_of(self.text, keys)
        return ", ".join(filter(None, [self.name, f"line {line}" if line else "", dotted]))


def read_campaign(path: Path) -> CampaignSource:
    """Read a campaign's TOML file. Its keys are not checked yet."""
    text = read_text(path, MAX_CAMPAIGN_BYTES)
    try:
        tables = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path}: not valid TOML: {error}. Write key = value, with text in straight quotes "
            "(single ones if it holds a backslash), and each key once."
        ) from None
    return CampaignSource(_with_plain_keys(tables), path.parent, str(path), text)


def source_of(campaign: Mapping[str, Any] | str | Path) -> CampaignSource:
    """Read a campaign from a file, or from tables that may hold functions and classes."""
    if not isinstance(campaign, Mapping):
        return read_campaign(Path(campaign))
    objects: list[Any] = []

    def named(value: Any, may_be_goal: bool = True) -> Any:
        """Return `value` as TOML could hold it, with names in place of functions and classes."""
        if isinstance(value, Mapping):
            table = {}
            if may_be_goal and callable(value.get("name")):
                table["label"] = _short_name(value["name"])
            for key, item in value.items():
                if key == "params":
                    table[key] = item
                else:
                    table[key] = named(item, may_be_goal and key != "problem")
            return table
        if isinstance(value, list | tuple | range | np.ndarray):
            return [named(item, may_be_goal) for item in value]
        if callable(value):
            objects.append(value)
            return next(name for name, one in name_objects(objects).items() if one is value)
        if isinstance(value, np.generic):
            return value.item()
        return str(value) if isinstance(value, Path) else value

    return CampaignSource(_with_plain_keys(named(campaign)), given=name_objects(objects))


def is_users_problem(table: Any) -> bool:
    """Whether a [problem] table names a kind that is not built in, and so has the user's keys."""
    if not isinstance(table, Mapping):
        return False
    kind = next((value for key, value in table.items() if plain_key(str(key)) == "kind"), None)
    return kind is not None and not PROBLEMS.is_built_in(str(kind))


def _with_plain_keys(tables: Mapping[str, Any]) -> dict[str, Any]:
    """Return the tables with keys in lower case and with underscores, but for a user's own keys."""
    plain = folded(tables)
    for heading, table in tables.items():
        if plain_key(str(heading)) == "problem" and is_users_problem(table):
            plain["problem"] = {
                plain_key(key) if plain_key(key) in ProblemOptions.model_fields else key: value
                for key, value in table.items()
            }
    return plain


def name_objects(objects: Iterable[Any]) -> dict[str, Any]:
    """Give functions and classes distinct names of the form `module:name`.

    A resumed run finds those that can be imported by these names.
    """
    names: dict[str, Any] = {}
    for one in objects:
        name = f"{getattr(one, '__module__', '__main__')}:{_short_name(one)}"
        while names.setdefault(name, one) is not one:
            name += "'"
    return names


def _short_name(function: Any) -> str:
    """Return the name of a function, or of the class of a callable object."""
    return getattr(function, "__name__", type(function).__name__)


def _line_of(text: str, keys: Keys) -> int:
    """Return the line of TOML `text` that sets `keys`, or else opens their table. It is 0 if none
    does.
    """
    table: list[str | int] = []
    here: list[str | int]
    seen: dict[str, int] = {}
    found = 0
    keys = [plain_key(key) if isinstance(key, str) else key for key in keys]
    for number, line in enumerate(text.split("\n"), 1):
        if heading := re.match(r"\s*(\[\[?)([^\]=,]+)\]", line):
            name = plain_key(heading[2])
            seen[name] = seen.get(name, -1) + 1
            table = here = [name, seen[name]] if heading[1] == "[[" else [*name.split(".")]
        elif "=" in line:
            here = [*table, *map(plain_key, line.partition("=")[0].split("."))]
        else:
            continue
        if here[: len(keys)] == list(keys):
            return number
        if here == list(keys[: len(here)]):
            found = number
    return found
