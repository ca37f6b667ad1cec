"""Texts that name parameters in braces, as in `dor:lanes={lanes}` or `{memory // lanes}`."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any

from optnet.errors import InputError
from optnet.parameters.formulas import Formula

# Doubled braces stand for single ones. Those around anything but a formula are plain text.
_BRACES = re.compile(r"\{(\{[^{}]*\})\}|\{([^{}]*)\}")


def _formula(braces: re.Match[str]) -> Formula | None:
    with suppress(InputError):
        if braces[2] and (formula := Formula(braces[2])).names:
            return formula
    return None


def formulas_in(value: Any) -> Iterator[Formula]:
    """In a text, or in the texts of lists and tables."""
    if isinstance(value, str):
        yield from filter(None, map(_formula, _BRACES.finditer(value)))
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from formulas_in(item)


def names_in(value: Any) -> set[str]:
    return {name for formula in formulas_in(value) for name in formula.names}


def check_names(value: Any, known: Collection[str]) -> None:
    for formula in formulas_in(value):
        try:
            formula.check_names(known)
        except InputError as error:
            raise InputError(f"{error} For plain braces, write {{{{{formula.text}}}}}.") from None


def filled(value: Any, parameters: Mapping[str, Any]) -> Any:
    """A text that is one pair of braces becomes the value itself, and so may be a number."""
    if isinstance(value, Mapping):
        return {key: filled(item, parameters) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [filled(item, parameters) for item in value]
    whole = _BRACES.fullmatch(value) if isinstance(value, str) else None
    if whole and (formula := _formula(whole)):
        return _worked_out(formula, parameters)
    return filled_text(value, parameters) if isinstance(value, str) else value


def filled_text(text: str, parameters: Mapping[str, Any]) -> str:
    def replacement(braces: re.Match[str]) -> str:
        formula = _formula(braces)
        return written(_worked_out(formula, parameters)) if formula else braces[1] or braces[0]

    return _BRACES.sub(replacement, text)


def written(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def described(parameters: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {written(value)}" for name, value in parameters.items())


def _worked_out(formula: Formula, parameters: Mapping[str, Any]) -> Any:
    if (name := formula.text.strip()) in parameters:
        return parameters[name]
    number = float(f"{formula.value(parameters):.15g}")
    return int(number) if number.is_integer() else number
