"""The regular shapes that a fabric may be known to have."""

import math
from dataclasses import dataclass

import numpy as np

from optnet.helpers.arrays import Immutable
from optnet.helpers.compiling.kernels import Array


@dataclass(frozen=True)
class Grid:
    """A torus or mesh. Switches are numbered with the first coordinate running fastest."""

    radices: tuple[int, ...]
    wraps: bool

    @property
    def switch_count(self) -> int:
        return math.prod(self.radices)

    def coordinates(self) -> Array:
        """Return the coordinates of all switches, as an array by [switch, dimension]."""
        switches = np.arange(self.switch_count)
        return np.stack(np.unravel_index(switches, self.radices, order="F"), axis=1)

    def switch_at(self, coordinates: Array) -> Array:
        """Return the switch at each row of coordinates, which wrap round at the edges."""
        return np.ravel_multi_index(tuple(coordinates.T), self.radices, mode="wrap", order="F")


@dataclass(frozen=True)
class Dragonfly:
    """The division of a dragonfly's switches into groups."""

    groups: tuple[int, ...]  # of each switch, counted from 0

    @property
    def switch_count(self) -> int:
        return len(self.groups)


@dataclass(frozen=True, eq=False)
class TwinTorus(Immutable):
    """A torus whose node v is two cards, the switches 2v and 2v + 1, and a link between them.

    Port 2i of a node leads the plus way in dimension i, and port 2i + 1 the minus way.
    """

    radices: tuple[int, ...]
    cards: Array  # [node, port] -> 0 or 1; a single row stands for all nodes

    @property
    def grid(self) -> Grid:
        """The torus that the nodes form, each with its two cards taken as one."""
        return Grid(self.radices, wraps=True)

    @property
    def node_count(self) -> int:
        return math.prod(self.radices)

    @property
    def switch_count(self) -> int:
        return 2 * self.node_count

    def card_ports(self, hosts: int = 1) -> Array:
        """Return, by [node, port], the number that each torus port has on its own card.

        On a card the hosts and the internal link take the first ports.
        """
        second = self.cards.cumsum(axis=1, dtype=int)
        return hosts + 1 + np.where(self.cards, second, np.arange(1, second.shape[1] + 1) - second)


@dataclass(frozen=True)
class Plain:
    """Marks a generated fabric as having no other layout, even if it looks like a dragonfly."""

    switch_count: int


Layout = Grid | Dragonfly | TwinTorus | Plain
