"""Texts that name parameters in braces, as in `dor:lanes={lanes}` or `{memory // lanes}`."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any

from optnet.helpers.errors import InputError
from optnet.parameters.formulas import Formula

# Doubled braces stand for single ones. Those around anything but a formula are plain text.
_BRACES = re.compile(r"\{(\{[^{}]*\})\}|\{([^{}]*)\}")
_QUOTED = re.compile(r""""[^"]*"|'[^']*'""")
_NAME = re.compile(r"[A-Za-z_]\w*")
# As in Python's `{rate:.2f}` and `{name!r}`, after a word that may be misspelt
_FORMATTED = re.compile(r"\s*[A-Za-z_]\w*\s*(![rsa]|: ?[<>^+#,_\d]*(\.\d+[efg%]?|\d[dfx]))\s*")
# What no formula has, but JSON, YAML, awk or a shell does
_OTHER_LANGUAGE = re.compile(
    r"""
    [;$] | \+\+ | --
    | (?<![=!<>]) = \s* [^=\s:!]            # an assignment
    | ^ [^?]* : \s+ [^.\s] | : \s+ \.\D     # a key with its value
    | ^ \s* (print|printf|echo|exit|return|getline|system|delete|if|for|while) \b
    """,
    re.VERBOSE,
)


def _formula(braces: re.Match[str]) -> Formula | None:
    """Return the formula in a pair of braces, or None if they hold plain text or no name."""
    with suppress(InputError):
        if braces[2] and (formula := Formula(braces[2])).names:
            is_shells = braces.string[: braces.start()].endswith("$")  # as in ${words[0]}
            return None if is_shells and formula.takes_lists else formula
    return None


def _texts_in(value: Any) -> Iterator[str]:
    """Yield `value` if it is a text, or else all texts in its lists and tables."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts_in(item)


def formulas_in(value: Any) -> Iterator[Formula]:
    """Yield the formulas in braces in a text, or in the texts of lists and tables."""
    for text in _texts_in(value):
        yield from filter(None, map(_formula, _BRACES.finditer(text)))


def names_in(value: Any) -> set[str]:
    """Return the names that braces use in a text, or in the texts of lists and tables."""
    return {name for formula in formulas_in(value) for name in formula.names}


def check_names(value: Any, known: Collection[str]) -> None:
    """Refuse texts whose braces name an unknown parameter, or are a failed try at naming one."""
    for formula in formulas_in(value):
        try:
            formula.check_names(known)
        except InputError as error:
            raise InputError(f"{error} For plain braces, write {{{{{formula.text}}}}}.") from None
    for text in _texts_in(value):
        _check_near_misses(text, known)


def check_names_none(text: str, known: Collection[str]) -> None:
    """Refuse braces that name a `known` parameter in a text that is never filled in."""
    for braces in _BRACES.finditer(text):
        if braces[2] and _speaks_of(braces[2], known):
            raise InputError(
                f"{braces[0]} is not filled in here. Parameters work in a fabric, a routing, "
                "traffic, a mapping, allocations, [simulation], the values of params and a "
                "command. Write this text without it."
            )


def _check_near_misses(text: str, known: Collection[str]) -> None:
    """Refuse braces that seem to be meant for a parameter, but would be handed on as they are."""
    if tripled := re.search(r"\{\{\{\s*(\w+)\s*\}\}\}", text):
        raise InputError(
            f"{tripled[0]} is ambiguous. For the value in braces, write {{ {{{tripled[1]}}} }}."
        )
    # With the proper ones out of the way, the braces around those come to light.
    rest = _BRACES.sub(lambda found: "1" if found[1] or _formula(found) else found[0], text)
    for braces in re.finditer(r"(\$?)\{([^{}]*)\}", rest):
        is_shells, inside = braces[1], braces[2]
        if _FORMATTED.fullmatch(inside) or (not is_shells and _speaks_of(inside, known)):
            raise InputError(
                f"{{{inside}}} in '{text}' cannot be filled in. Braces hold a parameter or a "
                f"formula, with no format. For plain braces, write {{{{{inside}}}}}."
            )
    while re.search(r"\{[^{}]*\}", rest):
        rest = re.sub(r"\{[^{}]*\}", "", rest)
    for lone in re.finditer(r"\{\s*(\w+)|(\w+)\s*\}", rest):
        if (lone[1] or lone[2]) in known:
            raise InputError(
                f"the brace in '{text}' has no partner. Add it, or if a command is one text, put "
                "quotes around a formula with blanks."
            )


def _speaks_of(inside: str, known: Collection[str]) -> bool:
    """Whether the text in a pair of braces names a parameter, and is in no other language."""
    unquoted = _QUOTED.sub("''", inside)
    names = {name.lower() for name in _NAME.findall(unquoted)}
    is_named = not names.isdisjoint(name.lower() for name in known)
    return is_named and not _OTHER_LANGUAGE.search(unquoted)


def filled(value: Any, parameters: Mapping[str, Any]) -> Any:
    """Fill the parameters into a text, or into all texts of lists and tables.

    A text that is one pair of braces becomes the value itself, and so may be a number.
    """
    if isinstance(value, Mapping):
        return {key: filled(item, parameters) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [filled(item, parameters) for item in value]
    whole = _BRACES.fullmatch(value) if isinstance(value, str) else None
    if whole and (formula := _formula(whole)):
        return _worked_out(formula, parameters)
    return filled_text(value, parameters) if isinstance(value, str) else value


def filled_text(text: str, parameters: Mapping[str, Any]) -> str:
    """Replace each formula in braces by its value, and doubled braces by single ones."""

    def replacement(braces: re.Match[str]) -> str:
        formula = _formula(braces)
        if formula:
            return written(_worked_out(formula, parameters))
        return braces[1] or braces[0]

    return _BRACES.sub(replacement, text)


def written(value: Any) -> str:
    """Write a parameter's value as a campaign file does, with true and false in lower case.

    A list is JSON without blanks, so that it stays one word of a command.
    """
    if isinstance(value, list):
        return json.dumps(value, separators=(",", ":"))
    return str(value).lower() if isinstance(value, bool) else str(value)


def described(parameters: Mapping[str, Any]) -> str:
    """Write parameters for a message, as in `lanes = 2, buffer = 8`."""
    return ", ".join(f"{name} = {written(value)}" for name, value in parameters.items())


def _worked_out(formula: Formula, parameters: Mapping[str, Any]) -> Any:
    """Return the value that takes the place of a formula in a text, rounded to 15 digits.

    A parameter's name alone gives its value as it is.
    """
    if (name := formula.text.strip()) in parameters:
        return parameters[name]
    number = float(f"{formula.value(parameters):.15g}")
    return int(number) if number.is_integer() else number
