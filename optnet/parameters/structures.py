"""Parameters whose values are lists: permutations, subsets, matchings and arrays."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from optnet.helpers.errors import InputError
from optnet.parameters.arithmetic import as_written
from optnet.parameters.parameter import FeatureGroup, Parameter, Rows, Value
from optnet.parameters.ranges import EqualSteps, Scalar

if TYPE_CHECKING:
    from ortools.sat.python.cp_model import CpModel, IntVar

SWAP_SHARE = 0.7  # of a permutation's moves. The others reverse a stretch, or move one item.
TRANSFER_SHARE = 0.5  # of the moves in an array that a constraint names
SPAN = 8  # so many numbers are as far apart as two long arrays
MOST_SEPARATE = 64  # elements of an array, of which a model learns each one's weight by itself


class Structure(Parameter):
    """A parameter with a list as its value."""

    shape: tuple[int, ...]  # in which its genes are laid out
    element: Scalar  # the values that each gene stands for
    is_ordered = False
    lists_members = False  # If so, the list has the places of the genes that are 1.

    def value_in(self, genes: Sequence[int]) -> Value:
        return list(genes)

    def column(self, block: Rows) -> NDArray[Any]:
        values = (as_written(self.value_in(genes)) for genes in block.tolist())
        return np.fromiter(values, object, len(block))

    def features(self, block: Rows) -> list[FeatureGroup]:
        return [FeatureGroup(block, is_ordered=False)]


class _Arrangement(Structure):
    """A structure on the items 0 to n - 1, in which no gene can change by itself."""

    description: str  # of a valid value, for messages

    def __init__(self, items: int, size: int) -> None:
        self.shape = (items,)
        self.sizes = [size] * items
        self.element = EqualSteps(0, 1, size)

    def genes_of(self, value: Any) -> list[int]:
        is_list = isinstance(value, list) and all(type(one) is int for one in value)
        if is_list and all(0 <= one < self.width for one in value):
            genes = self._genes_of_items(value)
            if len(genes) == self.width and self.holds(np.array(genes)):
                return genes
        raise InputError(f"cannot use {value!r:.80}. Give {self.description}.")

    def _genes_of_items(self, items: list[int]) -> list[int]:
        return items

    def numbered(self, numbers: NDArray[Any]) -> Rows:
        rows = [self._numbered(number) for number in numbers.tolist()]
        return np.array(rows, np.int64).reshape(-1, self.width)

    @abstractmethod
    def _numbered(self, number: int) -> list[int]:
        """Return the genes of the value with that number."""

    def moved(self, block: Rows, marks: Rows, rng: np.random.Generator) -> Rows:
        block = block.copy()
        for rows, places in _marks_in_turn(marks):
            block[rows] = self._moved_at(block[rows], places, rng)
        return block

    @abstractmethod
    def _moved_at(self, block: Rows, places: Rows, rng: np.random.Generator) -> Rows:
        """Make one move in each row, which changes the gene at its entry of `places`."""


class Permutation(_Arrangement):
    """An order of the numbers from 0 to n - 1."""

    def __init__(self, items: int) -> None:
        super().__init__(items, items)
        self.count = math.factorial(items)
        self.middle = list(range(items))
        self.description = f"a list with each number from 0 to {items - 1} once"

    def holds(self, genes: Rows) -> bool:
        return len(np.unique(genes)) == self.width

    def _numbered(self, number: int) -> list[int]:
        left, order = list(range(self.width)), []
        while left:
            number, place = divmod(number, len(left))
            order.append(left.pop(place))
        return order

    def samples(self, count: int, rng: np.random.Generator) -> Rows:
        return rng.random((count, self.width)).argsort(axis=1)

    def _moved_at(self, block: Rows, places: Rows, rng: np.random.Generator) -> Rows:
        """Swap two items, which suits an assignment. Some moves suit a tour or a schedule."""
        here = places[:, None]
        there = (here + rng.integers(1, self.width, here.shape)) % self.width
        every, chance = np.arange(self.width), rng.random(here.shape)
        is_between = (np.minimum(here, there) <= every) & (every <= np.maximum(here, there))
        swapping = np.where(every == here, there, np.where(every == there, here, every))
        reversing = np.where(is_between, here + there - every, every)
        shifted = np.where(is_between, every + np.sign(there - here), every)
        inserting = np.where(every == there, here, shifted)
        others = np.where(chance < (1 + SWAP_SHARE) / 2, reversing, inserting)
        return np.take_along_axis(block, np.where(chance < SWAP_SHARE, swapping, others), axis=1)

    def child(self, mother: list[int], father: list[int], rng: np.random.Generator) -> list[int]:
        from deap import tools  # DEAP is slow to import, and most drivers never cross.

        if self.count == 1:
            return mother
        if rng.random() < SWAP_SHARE:
            return tools.cxUniformPartialyMatched(mother[:], father[:], indpb=0.3)[0]
        return tools.cxOrdered(mother[:], father[:])[0]

    def features(self, block: Rows) -> list[FeatureGroup]:
        """Describe which item is in each place, and which items are next to each other."""
        places = block.argsort(axis=1)
        before, after = (
            np.take_along_axis(np.roll(block, by, axis=1), places, axis=1) for by in (1, -1)
        )
        beside = np.hstack([np.minimum(before, after), np.maximum(before, after)])
        return [FeatureGroup(block, is_ordered=False), FeatureGroup(beside, is_ordered=False)]

    def add_rules(self, cp: "CpModel", genes: Sequence["IntVar"]) -> None:
        cp.add_all_different(genes)


class Subset(_Arrangement):
    """So many of the numbers from 0 to n - 1, sorted. A number's gene is 1 if it is among them."""

    lists_members = True

    def __init__(self, members: int, items: int) -> None:
        super().__init__(items, 2)
        self._members = members
        self.count = math.comb(items, members)
        self.middle = self._genes_of_items([n * items // members for n in range(members)])
        self.description = f"a list of {members} different numbers from 0 to {items - 1}"

    def value_in(self, genes: Sequence[int]) -> Value:
        return [item for item, is_member in enumerate(genes) if is_member]

    def _genes_of_items(self, items: list[int]) -> list[int]:
        return np.bincount(np.array(items, int), minlength=self.width).tolist()

    def holds(self, genes: Rows) -> bool:
        return genes.sum() == self._members and genes.max() <= 1

    def _numbered(self, number: int) -> list[int]:
        genes, wanted = [], self._members
        for later in reversed(range(self.width)):
            without_it = math.comb(later, wanted)
            genes.append(int(number >= without_it))
            if genes[-1]:
                number, wanted = number - without_it, wanted - 1
        return genes

    def samples(self, count: int, rng: np.random.Generator) -> Rows:
        return rng.permuted(np.tile(self.middle, (count, 1)), axis=1)

    def _moved_at(self, block: Rows, places: Rows, rng: np.random.Generator) -> Rows:
        """Exchange a member for a number that is none."""
        rows = np.arange(len(block))
        is_unlike = block != block[rows, places, None]
        others = (rng.random(block.shape) + is_unlike).argmax(axis=1)
        block[rows, places], block[rows, others] = block[rows, others], block[rows, places]
        return block

    def child(self, mother: list[int], father: list[int], rng: np.random.Generator) -> list[int]:
        """Keep the members that both parents have, and draw the rest from those of either."""
        claims = np.add(mother, father) + rng.random(self.width)
        return self._genes_of_items(np.argsort(-claims)[: self._members].tolist())

    def add_rules(self, cp: "CpModel", genes: Sequence["IntVar"]) -> None:
        cp.add(sum(genes) == self._members)


class Matching(_Arrangement):
    """The numbers from 0 to n - 1 in pairs, as a list of each one's partner."""

    def __init__(self, items: int) -> None:
        super().__init__(items, items)
        self.count = math.prod(range(1, items, 2))
        self.middle = [item ^ 1 for item in range(items)]
        self.description = f"a list of the partner of each number from 0 to {items - 1}"

    def holds(self, genes: Rows) -> bool:
        items = np.arange(self.width)
        return bool((genes[genes] == items).all() and (genes != items).all())

    def _numbered(self, number: int) -> list[int]:
        left, partners = list(range(self.width)), [0] * self.width
        while left:
            first = left.pop()
            number, place = divmod(number, len(left))
            second = left.pop(place)
            partners[first], partners[second] = second, first
        return partners

    def samples(self, count: int, rng: np.random.Generator) -> Rows:
        order = rng.random((count, self.width)).argsort(axis=1)
        partners = np.empty_like(order)
        np.put_along_axis(partners, order, order[:, self.middle], axis=1)
        return partners

    def _moved_at(self, block: Rows, places: Rows, rng: np.random.Generator) -> Rows:
        """Pair an item with another, and their two partners with each other."""
        rows, every = np.arange(len(block)), np.arange(self.width)
        left = block[rows, places]
        is_free = (every != places[:, None]) & (every != left[:, None])
        new = (rng.random(block.shape) + is_free).argmax(axis=1)
        right = block[rows, new]
        block[rows, places], block[rows, new] = new, places
        block[rows, left], block[rows, right] = right, left
        return block

    def child(self, mother: list[int], father: list[int], rng: np.random.Generator) -> list[int]:
        """Take each pair from a parent. Their pairs alternate in cycles, and each cycle goes whole
        to one of them."""
        child, is_done = mother[:], [False] * self.width
        for start in range(self.width):
            parent, item = (mother, father)[int(rng.integers(2))], start
            while not is_done[item]:
                for one in (item, mother[item]):
                    child[one], is_done[one] = parent[one], True
                item = father[mother[item]]
        return child

    def add_rules(self, cp: "CpModel", genes: Sequence["IntVar"]) -> None:
        cp.add_inverse(genes, genes)
        for item, partner in enumerate(genes):
            cp.add(partner != item)


class Repeated(Structure):
    """A list of several values of one kind, each chosen by itself."""

    def __init__(self, inner: Parameter, length: int) -> None:
        self._inner, self._length = inner, length
        self.count = inner.count**length
        self.sizes = inner.sizes * length
        self.middle = inner.middle * length
        self.is_ordered = inner.is_ordered
        self.keeps_sums = False  # whether some moves take from one element what another gains
        if isinstance(inner, Structure):
            self.shape, self.element = (length, *inner.shape), inner.element
            self.lists_members = inner.lists_members
        else:
            assert isinstance(inner, Scalar)
            self.shape, self.element = (length,), inner

    def _parts(self, genes: Sequence[Any]) -> Iterator[Any]:
        """Yield the genes of each element."""
        width = self._inner.width
        return (genes[first : first + width] for first in range(0, self.width, width))

    def _by_element(self, block: Rows) -> Rows:
        """Return a block with a row for each element of each row."""
        return block.reshape(-1, self._inner.width)

    def value_in(self, genes: Sequence[int]) -> Value:
        return list(map(self._inner.value_in, self._parts(genes)))

    def genes_of(self, value: Any) -> list[int]:
        if not isinstance(value, list) or len(value) != self._length:
            raise InputError(f"cannot use {value!r:.80}. Give a list of {self._length} values.")
        return list(chain.from_iterable(map(self._inner.genes_of, value)))

    def column(self, block: Rows) -> NDArray[Any]:
        elements = self._inner.column(self._by_element(block)).reshape(-1, self._length)
        return np.fromiter(map(tuple, elements.tolist()), object, len(block))

    def holds(self, genes: Rows) -> bool:
        return all(map(self._inner.holds, self._by_element(genes)))

    def numbered(self, numbers: NDArray[Any]) -> Rows:
        digits = numbers[:, None] // self._inner.count ** np.arange(self._length)
        return self._inner.numbered(digits.ravel() % self._inner.count).reshape(-1, self.width)

    def samples(self, count: int, rng: np.random.Generator) -> Rows:
        return self._inner.samples(count * self._length, rng).reshape(count, self.width)

    def moved(self, block: Rows, marks: Rows, rng: np.random.Generator) -> Rows:
        elements, their_marks = self._by_element(block).copy(), self._by_element(marks)
        marked = their_marks.any(axis=1)
        elements[marked] = self._inner.moved(elements[marked], their_marks[marked], rng)
        moved = elements.reshape(block.shape)
        if self.keeps_sums and self.is_ordered:
            return self._with_transfers(block, moved, rng)
        return moved

    def _with_transfers(self, before: Rows, after: Rows, rng: np.random.Generator) -> Rows:
        """In some rows, let another element make up for the change, if one has room for that."""
        made_up = before - (after - before).sum(axis=1, keepdims=True)
        has_room = (after == before) & (made_up >= 0) & (made_up < self.sizes[0])
        has_room &= rng.random((len(before), 1)) < TRANSFER_SHARE
        rows = np.flatnonzero(has_room.any(axis=1))
        places = (rng.random((len(rows), self.width)) + has_room[rows]).argmax(axis=1)
        after[rows, places] = made_up[rows, places]
        return after

    def child(self, mother: list[int], father: list[int], rng: np.random.Generator) -> list[int]:
        from deap import tools  # DEAP is slow to import, and most drivers never cross.

        if isinstance(self._inner, Structure):
            parents = zip(self._parts(mother), self._parts(father), strict=True)
            return [gene for pair in parents for gene in self._inner.child(*pair, rng)]
        if self._length > 2 and rng.random() < 0.5:  # Neighbouring elements often belong together.
            return tools.cxTwoPoint(mother[:], father[:])[0]
        return tools.cxUniform(mother[:], father[:], indpb=0.5)[0]

    def features(self, block: Rows) -> list[FeatureGroup]:
        groups = self._inner.features(self._by_element(block))
        if self.is_ordered and self._length <= MOST_SEPARATE:
            # Without this factor, any two long arrays would be too far apart to learn from.
            columns = (
                groups[0].columns.reshape(-1, self._length) * min(1, SPAN / self._length) ** 0.5
            )
            return [FeatureGroup(column[:, None], is_ordered=True) for column in columns.T]
        return [
            FeatureGroup(columns.reshape(-1, self._length * columns.shape[1]), is_ordered)
            for columns, is_ordered in groups
        ]

    def add_rules(self, cp: "CpModel", genes: Sequence["IntVar"]) -> None:
        for part in self._parts(genes):
            self._inner.add_rules(cp, part)


def _marks_in_turn(marks: Rows) -> Iterator[tuple[Rows, Rows]]:
    """Yield the rows that have a mark, with its place in each; then those with a second."""
    ranks = marks.cumsum(axis=1) * marks
    for rank in range(1, int(ranks.max(initial=0)) + 1):
        rows, places = np.nonzero(ranks == rank)
        yield rows, places
