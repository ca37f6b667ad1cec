"""The grammar of specs, `family:shape,option=value`, which fabrics and traffic share."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from optnet.helpers.errors import InputError, suggest


class Family(NamedTuple):
    example: str
    options: tuple[str, ...] = ()
    has_shape: bool = False


class Spec:
    """The parts of a spec, with messages for those that are missing or wrong."""

    def __init__(self, text: str, families: Mapping[str, Family], noun: str) -> None:
        self.family, _, rest = re.sub(r"\s", "", text.lower()).partition(":")
        if self.family not in families:
            raise InputError(f"unknown {noun} '{self.family}'. {suggest(self.family, families)}")
        example, known, has_shape = families[self.family]
        self.remedy = f"Write it like {example}."
        parts = [part for part in rest.split(",") if part]
        self.shape = parts.pop(0) if parts and has_shape else ""
        self.options: dict[str, str] = {}
        for key, equals, value in (part.partition("=") for part in parts):
            key = key.replace("-", "_")
            if not equals or not known:
                raise InputError(f"cannot use '{key}' here. {self.remedy}")
            if key not in known:
                raise InputError(f"unknown option '{key}'. {suggest(key, known)}")
            if key in self.options:
                raise InputError(f"'{key}' is given twice. Keep one.")
            self.options[key] = value

    def integer(self, key: str, default: int | None = None, least: int = 1) -> int:
        if key in self.options:
            return self._whole(self.options[key], key, least)
        if default is None:
            raise InputError(f"'{key}' is missing. {self.remedy}")
        return default

    def amount(self, key: str, default: float | None, suffixes: Mapping[str, float]) -> float:
        """A number above 0, such as 1.5e9, which may end in one of the suffixes."""
        if key not in self.options:
            return self.integer(key) if default is None else default
        found = re.fullmatch(r"(\d{1,18}(?:\.\d{1,18})?(?:e\d{1,2})?)([a-z]*)", self.options[key])
        if not found or (found[2] and found[2] not in suffixes) or not float(found[1]):
            units = f", which may end in {', '.join(suffixes)}" * bool(suffixes)
            raise InputError(f"{key} must be a number above 0{units}. {self.remedy}")
        return float(found[1]) * suffixes.get(found[2], 1)

    def choice(self, key: str, choices: tuple[str, ...]) -> str:
        """One of `choices`, by default the first."""
        value = self.options.get(key, choices[0])
        if value not in choices:
            raise InputError(f"unknown {key} '{value}'. {suggest(value, choices)}")
        return value

    def radices(self, shape: str | None = None) -> tuple[int, ...]:
        sizes = re.split("[x*\N{MULTIPLICATION SIGN}]", self.shape if shape is None else shape)
        return tuple(self._whole(size, "each size", least=2) for size in sizes)

    def _whole(self, text: str, what: str, least: int) -> int:
        if not re.fullmatch("[0-9]{1,18}", text) or int(text) < least:
            raise InputError(f"{what} must be a whole number of {least} or more. {self.remedy}")
        return int(text)
