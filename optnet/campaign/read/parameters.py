"""A campaign's [problem.parameters], and the combination at which the rest of it is checked."""

import keyword
import re
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from optnet.campaign.read.settings import ConstraintSettings
from optnet.campaign.read.source import CampaignSource
from optnet.evaluators.commands import ARGUMENTS
from optnet.evaluators.formulas import FIGURES
from optnet.evaluators.registry import OBJECTIVE_REGISTRY
from optnet.helpers.errors import InputError, located, suggest
from optnet.helpers.validation import validated
from optnet.parameters.combinations import Combinations
from optnet.parameters.declarations import check_genes, declared_parameter
from optnet.parameters.formulas import Formula
from optnet.parameters.parameter import Parameter, Rows
from optnet.parameters.texts import check_names, check_names_none, formulas_in, names_in

MOST_PARAMETERS = 64
TRIES = 40
MOST_VARIANTS = 64  # of one parameter
_EXAMPLE = "lanes = [2, 4, 8], or buffer = { from = 8, to = 256, step = 8 }"
_MEASURED = ("objective", "constraint", "figure", "finalists")
_TEXTS = {
    "problem": ("fabric", "routing", "traffic", "mapping"),
    **dict.fromkeys(_MEASURED, ("traffic", "mapping", "allocations", "params")),
}


def read_combinations(source: CampaignSource) -> Combinations:
    """Read [problem.parameters], check every text that names them, and return their space."""
    table = source.table("problem").get("parameters")
    place = source.place("problem", "parameters")
    if not isinstance(table, Mapping) or not 0 < len(table) <= MOST_PARAMETERS:
        raise InputError(
            f"{place}: give from 1 to {MOST_PARAMETERS} parameters under [problem.parameters], "
            f"such as {_EXAMPLE}."
        )
    parameters = {name: _parameter(source, name, values, table) for name, values in table.items()}
    for keys, value in _texts(source):
        with located(source.place(*keys)):
            check_names(value, parameters)
    _check_fixed_texts(source, parameters)
    with located(place):
        check_genes(sum(one.width for one in parameters.values()))
        combinations = Combinations(parameters)
    _check_lists_in_texts(source, combinations.values(combinations.first))
    combinations.set_limits(_limits(source, combinations))
    unnamed = set(table) - _named_outside_choices(source)
    if _has_users_code(source):
        combinations.likely_conditional = unnamed & set().union(*combinations.named_by.values())
    else:
        combinations.conditional = unnamed
    return combinations


def _check_lists_in_texts(source: CampaignSource, values: Mapping[str, Any]) -> None:
    """Refuse braces that take an element of what is no list, or one past a list's end."""
    measured = (one for heading in _MEASURED for one in _rows(source, heading))
    commands = (((*keys, "command"), row.get("command")) for keys, row in measured)
    for keys, value in (*_texts(source), *commands):
        for formula in formulas_in(value):
            if formula.takes_lists and values.keys() >= set(formula.names):
                with located(source.place(*keys)):
                    formula.value(values)


def _check_fixed_texts(source: CampaignSource, names: Collection[str]) -> None:
    """Refuse a parameter in braces in any key or text that is never filled in."""
    elsewhere = {keys for keys, _ in _texts(source)} | {("problem", "parameters")}
    for heading in _MEASURED:
        for keys, _ in _rows(source, heading):
            elsewhere |= {(*keys, "command"), (*keys, "formula")}

    def check(keys: tuple[Any, ...], value: Any, is_filled: bool) -> None:
        is_filled = is_filled or keys in elsewhere
        if isinstance(value, str) and not is_filled:
            with located(source.place(*keys)):
                check_names_none(value, names)
        elif isinstance(value, Mapping):
            for key, item in value.items():
                with located(source.place(*keys)):
                    check_names_none(str(key), names)
                check((*keys, key), item, is_filled)
        elif isinstance(value, list):
            for index, item in enumerate(value):
                check((*keys, index), item, is_filled)

    check((), source.tables, is_filled=False)


def _named_outside_choices(source: CampaignSource) -> set[str]:
    """Return the names in the campaign's texts and formulas."""
    named = names_in([value for _, value in _texts(source)])
    for _, row in (one for heading in _MEASURED for one in _rows(source, heading)):
        if isinstance(formula := row.get("formula"), str):
            named |= set(re.findall(r"\w+", formula))
    return named


def _has_users_code(source: CampaignSource) -> bool:
    """Whether a user's function or program takes part, which may read every parameter."""
    rows = (row for heading in _MEASURED for _, row in _rows(source, heading))
    return bool(source.table("problem").get("design")) or any(
        "command" in row or not OBJECTIVE_REGISTRY.is_built_in(str(row.get("name")))
        for row in rows
        if not isinstance(row.get("formula"), str)
    )


def _parameter(source: CampaignSource, name: str, values: Any, names: Any) -> Parameter:
    """Build one parameter from its range or its list of choices. `names` are all the parameters."""
    place = partial(source.place, "problem", "parameters", name)
    if not (name.isidentifier() and name.isascii()) or keyword.iskeyword(name) or name in ARGUMENTS:
        raise InputError(
            f"{place()}: a parameter's name is letters, digits and underscores, and no reserved "
            f"word such as {', '.join(ARGUMENTS)}, if or lambda. Rename it."
        )
    with located(place()):
        check_names(values, names)
    return declared_parameter(values, place)


def _rows(source: CampaignSource, heading: str) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Yield the table or tables under a heading, each after the keys that lead to it."""
    found = source.tables.get(heading)
    if isinstance(found, Mapping):
        yield (heading,), found
    elif isinstance(found, list):
        for index, row in enumerate(found):
            if isinstance(row, Mapping):
                yield (heading, index), row


def _texts(source: CampaignSource) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Yield each value that parameters are filled into, after the keys that lead to it."""
    yield from ((("simulation", key), text) for key, text in source.table("simulation").items())
    for heading, names in _TEXTS.items():
        for keys, row in _rows(source, heading):
            yield from (((*keys, name), row.get(name)) for name in names)


def _limits(source: CampaignSource, combinations: Combinations) -> Iterator[Formula]:
    """Yield the constraints that are formulas, each written as a condition that must hold."""
    first_values = combinations.values(combinations.first)
    for keys, row in _rows(source, "constraint"):
        table = validated(ConstraintSettings, row, partial(source.place, *keys))
        if table.formula is None:
            continue
        with located(source.place(*keys, "formula")):
            formula = Formula(table.formula)
            formula.check_names([*combinations.parameters, *FIGURES])
            if not set(formula.names) <= combinations.parameters.keys():
                continue  # It needs the design, so only the evaluator can tell.
            formula.value(first_values)
            if formula.is_condition and table.at_least == 1:
                yield formula
                continue
            for sign, limit in (("<=", table.at_most), (">=", table.at_least)):
                if limit is not None:
                    yield Formula(f"({formula.text}) {sign} {limit!r}")


def varied_settings(source: CampaignSource) -> dict[str, str]:
    """Return the keys of [simulation] that name parameters, with their texts.

    Traffic and mapping are left out, since they are filled in when the traffic is laid.
    """
    texts = source.table("simulation").items()
    return {k: text for k, text in texts if names_in(text) and k not in ("traffic", "mapping")}


def first_tries(source: CampaignSource, combinations: Combinations) -> Iterator[Rows]:
    """Yield the combinations at which to try checking the campaign.

    That is the `start` if there is one, and else the middle of the space and then random others.
    """
    if (start := source.table("problem").get("start")) is not None:
        yield _row_of(source, start, combinations)
        return
    rng = np.random.default_rng(0)
    middle = combinations.repaired(combinations.middle[None], rng)
    yield middle[0]
    rows = np.vstack([middle, combinations.samples(TRIES - 1, rng)])
    _, first_places = np.unique(rows, axis=0, return_index=True)
    yield from rows[np.sort(first_places)[1:]]


def variants_of(combinations: Combinations, row: Rows) -> list[dict[str, Any]]:
    """Return the combinations that differ from `row` in one parameter that has few values."""
    variants = []
    for name, parameter in combinations.parameters.items():
        if parameter.count > MOST_VARIANTS:
            continue
        for genes in parameter.numbered(np.arange(parameter.count)):
            changed = row.copy()
            changed[combinations.places[name]] = genes
            variants.append(combinations.values(changed))
    return variants


def _row_of(source: CampaignSource, start: Any, combinations: Combinations) -> Rows:
    """Turn the values in the table `start` into a row of indices, or refuse them."""
    parameters = combinations.parameters
    with located(source.place("problem", "start")):
        given = start if isinstance(start, Mapping) else {}
        for name in given:
            if name not in parameters:
                raise InputError(f"there is no parameter '{name}'. {suggest(name, parameters)}")
        for name in parameters:
            if not isinstance(given.get(name), bool | int | float | str | list):
                raise InputError(f"{name} has no value. Write it like start = {{ {name} = 2 }}.")
        return combinations.row_of(given)
