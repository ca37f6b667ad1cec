"""The grammar of specs, `family:shape,option=value`, which fabrics, traffic and routings share."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from optnet.helpers.errors import InputError, suggest


@dataclass(frozen=True)
class Family:
    """What a spec of one family, such as `torus`, may hold after its name."""

    example: str  # a whole spec, for messages
    options: tuple[str, ...] = ()
    has_shape: bool = False  # whether sizes such as 8x8 come before the options


class Spec:
    """A parsed spec, whose methods read its options and refuse those that are missing or wrong."""

    def __init__(self, text: str, families: Mapping[str, Family], noun: str) -> None:
        """Parse the text as one of `families`. `noun` says in messages what kind of thing it is."""
        self.family, _, rest = re.sub(r"\s", "", text.lower()).partition(":")
        if self.family not in families:
            raise InputError(f"unknown {noun} '{self.family}'. {suggest(self.family, families)}")
        family = families[self.family]
        known = family.options
        self.remedy = f"Write it like {family.example}."
        parts = [part for part in rest.split(",") if part]
        self.shape = parts.pop(0) if parts and family.has_shape else ""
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
        """Return an option as a whole number of `least` or more. With no default it is required."""
        if key in self.options:
            return self._parse_whole(self.options[key], key, least)
        if default is None:
            raise InputError(f"'{key}' is missing. {self.remedy}")
        return default

    def amount(self, key: str, default: float | None, suffixes: Mapping[str, float]) -> float:
        """Return an option as a number above 0, such as 1.5e9. With no default it is required.

        The number may end in one of the `suffixes`, whose value then multiplies it.
        """
        if key not in self.options:
            return self.integer(key) if default is None else default
        found = re.fullmatch(r"(\d{1,18}(?:\.\d{1,18})?(?:e\d{1,2})?)([a-z]*)", self.options[key])
        if not found or (found[2] and found[2] not in suffixes) or not float(found[1]):
            units = f", which may end in {', '.join(suffixes)}" if suffixes else ""
            raise InputError(f"{key} must be a number above 0{units}. {self.remedy}")
        return float(found[1]) * suffixes.get(found[2], 1)

    def choice(self, key: str, choices: tuple[str, ...]) -> str:
        """Return an option that must be one of `choices`, and by default is the first."""
        value = self.options.get(key, choices[0])
        if value not in choices:
            raise InputError(f"unknown {key} '{value}'. {suggest(value, choices)}")
        return value

    def radices(self, shape: str | None = None) -> tuple[int, ...]:
        """Return the sizes in a shape such as 8x8, by default the spec's own shape."""
        sizes = re.split("[x*\N{MULTIPLICATION SIGN}]", self.shape if shape is None else shape)
        return tuple(self._parse_whole(size, "each size", least=2) for size in sizes)

    def _parse_whole(self, text: str, what: str, least: int) -> int:
        """Return the text as a whole number of `least` or more. `what` names it in the error."""
        if not re.fullmatch("[0-9]{1,18}", text) or int(text) < least:
            raise InputError(f"{what} must be a whole number of {least} or more. {self.remedy}")
        return int(text)
