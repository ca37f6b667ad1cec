"""What every kind of parameter offers to a search.

A value is spelt by some *genes*, each a whole number below its size. A plain number or choice has
one gene. Methods take a block with a row of genes for each value.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from ortools.sat.python.cp_model import CpModel, IntVar

Rows = NDArray[Any]
Value = bool | int | float | str | list[Any]


class FeatureGroup(NamedTuple):
    """Columns by which a model tells how alike two values are. They share one length scale."""

    columns: NDArray[Any]  # [row, column]
    is_ordered: bool  # Then they lie between 0 and 1. Otherwise they are only equal or not.


class Parameter(ABC):
    """The values that one parameter may take, with the operators that draw and vary them."""

    count: int  # of its values
    sizes: list[int]  # of its genes
    is_ordered: bool  # whether near values of a gene are alike
    middle: list[int]  # the genes of the value at which a search starts

    @property
    def width(self) -> int:
        """The number of its genes."""
        return len(self.sizes)

    @abstractmethod
    def value_in(self, genes: Sequence[int]) -> Value:
        """Return the value that these genes spell."""

    @abstractmethod
    def genes_of(self, value: Any) -> list[int]:
        """Return the genes of a value as a user wrote it, or raise an InputError."""

    @abstractmethod
    def column(self, block: Rows) -> NDArray[Any]:
        """Return the value of each row as formulas take it: exact, and with tuples for lists."""

    @abstractmethod
    def numbered(self, numbers: NDArray[Any]) -> Rows:
        """Return the values with these numbers, in some fixed order of all `count` values."""

    @abstractmethod
    def samples(self, count: int, rng: np.random.Generator) -> Rows:
        """Draw so many random values."""

    @abstractmethod
    def moved(self, block: Rows, marks: Rows, rng: np.random.Generator) -> Rows:
        """Return neighbours of the values, in which a small move changes each marked gene."""

    @abstractmethod
    def child(self, mother: list[int], father: list[int], rng: np.random.Generator) -> list[int]:
        """Cross two values. DEAP's operators draw from `random`, which the drivers seed."""

    @abstractmethod
    def features(self, block: Rows) -> list[FeatureGroup]:
        """Describe the values for a model of their scores."""

    def holds(self, genes: Rows) -> bool:
        """Whether genes that lie below their sizes spell a value."""
        return True

    def add_rules(self, cp: "CpModel", genes: Sequence["IntVar"]) -> None:
        """Constrain the variables of its genes, so that they spell a value."""
        return
