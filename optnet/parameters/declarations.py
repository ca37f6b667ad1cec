"""A parameter as a campaign declares it: a list of choices, a range, or a structure."""

from collections.abc import Callable, Mapping
from typing import Any, Self

from pydantic import Field, model_validator

from optnet.helpers.errors import InputError, located, suggest
from optnet.helpers.validation import StrictModel, folded, validated
from optnet.parameters.parameter import Parameter
from optnet.parameters.ranges import Choices, Range
from optnet.parameters.structures import Matching, Permutation, Repeated, Subset
from optnet.parameters.texts import names_in

MOST_GENES = 4096  # of all parameters together


class _Permutation(StrictModel):
    permutation: int = Field(ge=1, le=MOST_GENES)

    def parameter(self) -> Parameter:
        return Permutation(self.permutation)


class _Subset(StrictModel):
    subset: int = Field(ge=1, le=MOST_GENES)
    of: int = Field(ge=1, le=MOST_GENES)

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.subset > self.of:
            raise ValueError(f"there are no {self.subset} of {self.of}. Swap the two numbers")
        return self

    def parameter(self) -> Parameter:
        return Subset(self.subset, self.of)


class _Matching(StrictModel):
    matching: int = Field(ge=2, le=MOST_GENES)

    @model_validator(mode="after")
    def _is_even(self) -> Self:
        if self.matching % 2:
            raise ValueError(
                f"{self.matching} items leave one without a partner. Give {self.matching + 1}, and "
                "let the last stand for none"
            )
        return self

    def parameter(self) -> Parameter:
        return Matching(self.matching)


class _Choices(StrictModel):
    choices: list[Any]

    def parameter(self) -> Parameter:
        if names_in(self.choices):
            raise InputError("only a plain list of choices may name other parameters.")
        return Choices(self.choices)


class _Count(StrictModel):
    count: int = Field(ge=1, le=MOST_GENES)


_KINDS: dict[str, type[_Permutation | _Subset | _Matching | _Choices]] = {
    "permutation": _Permutation,
    "subset": _Subset,
    "matching": _Matching,
    "choices": _Choices,
}
_KEYS = ("from", "to", "step", "log", "count", "of", *_KINDS)


def declared_parameter(declaration: Any, place: Callable[..., str]) -> Parameter:
    """Build a parameter from its table or its list. `place(*keys)` names a key for a message."""
    if not isinstance(declaration, Mapping):
        with located(place()):
            return Choices(declaration if isinstance(declaration, list) else [declaration])
    table = folded(declaration)
    for key in table:
        if key not in _KEYS:
            raise InputError(f"{place(key)}: unknown key. {suggest(key, _KEYS)}")
    if "count" not in table:
        return _single(table, place)
    count = validated(_Count, {"count": table.pop("count")}, place).count
    inner = _single(table, place)
    with located(place()):
        check_genes(count * inner.width)
    return Repeated(inner, count)


def check_genes(genes: int) -> None:
    """Refuse more elements than a search takes."""
    if genes > MOST_GENES:
        raise InputError(
            f"{genes:,} elements are more than the limit of {MOST_GENES:,}. Declare fewer."
        )


def _single(table: Mapping[str, Any], place: Callable[..., str]) -> Parameter:
    """Build the parameter of a table that has no `count`."""
    kind = next((kind for key, kind in _KINDS.items() if key in table), None)
    if kind is None:
        is_whole = not any(isinstance(one, float) for one in table.values())
        return validated(Range, table, place).parameter(is_whole)
    declared = validated(kind, table, place)
    with located(place()):
        return declared.parameter()
