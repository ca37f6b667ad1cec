"""What every routing offers, and the abilities that only some have."""

from abc import ABC, abstractmethod
from dataclasses import FrozenInstanceError
from enum import Enum
from functools import cached_property
from typing import Any, ClassVar, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from optnet.helpers.arrays import Immutable
from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric, LaneChannel
from optnet.routing.deadlock.dependencies import DependencyGraph
from optnet.simulator.forwarding import Forwarding
from optnet.simulator.settings import SimulationSettings

DEADLOCK = "can deadlock"
NO_CONFIGURATION = "only the designs of ndt-ports have a port configuration"
MOST_LANES_GIVEN = 16


class RoutingAbility(Enum):
    """Something that only some routings offer. Every routing can be simulated, and checked for
    deadlock."""

    LOADS = "loads that can be counted"
    TABLES = "forwarding tables"
    CROSSINGS = "port configuration"


class Routing(Immutable, ABC):
    """The way that packets take through one fabric. A routing cannot be changed once it is
    built."""

    fabric: Fabric
    kind: ClassVar[str]  # its name in stored files

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise FrozenInstanceError(f"cannot assign to '{name}'")

    def __repr__(self) -> str:
        return f"{type(self).__name__} on {self.fabric}"

    def why_unable(self, ability: RoutingAbility) -> str | None:
        """Return why this routing lacks an ability, or None if it has it."""
        return NO_CONFIGURATION if ability is RoutingAbility.CROSSINGS else None

    def can(self, ability: RoutingAbility) -> bool:
        """Tell whether this routing has an ability."""
        return self.why_unable(ability) is None

    def require(self, ability: RoutingAbility) -> None:
        """Raise an InputError with the reason, unless this routing has the ability."""
        if reason := self.why_unable(ability):
            remedy = "Simulate it instead" if ability is RoutingAbility.LOADS else "Use another"
            raise InputError(f"{reason}. {remedy}.")

    @abstractmethod
    def forwarding(self, settings: SimulationSettings) -> Forwarding:
        """Return this routing as the simulator runs it under these settings. One that can deadlock
        may be simulated too."""

    @abstractmethod
    def stored(self) -> dict[str, Any]:
        """Return the arrays, plain JSON values and fabric from which `registry.restored` makes this
        routing again."""

    @abstractmethod
    def on_fabric(self, fabric: Fabric) -> "Routing | None":
        """Return this routing with that fabric's names and addresses, or None if it was made for
        another cabling."""

    @property
    @abstractmethod
    def lanes(self) -> int:
        """How many lanes the ports need: all up to the highest that a route takes."""

    def on_base_lids(self) -> "Routing":
        """Return the routing with only its first path to each host, which is what software gets
        that does not stripe."""
        return self

    @abstractmethod
    def on_lanes(self, lanes: int) -> "Routing":
        """Return this routing spread over that many lanes in all. Each of its own lanes becomes a
        block of them."""

    @property
    @abstractmethod
    def dependencies(self) -> DependencyGraph:
        """The graph of which channels and lanes wait for which under this routing."""

    @cached_property
    def _cycle(self) -> tuple[LaneChannel, ...]:
        """A cycle of the dependency graph, or an empty tuple. It is searched for only once."""
        return tuple(self.dependencies.find_cycle())

    @property
    def cycle(self) -> list[LaneChannel]:
        """Channels that can wait for each other in a ring. The list is empty if the routing cannot
        deadlock."""
        return list(self._cycle)

    @property
    def described_cycle(self) -> list[str]:
        """The members of `cycle` in words, for a message."""
        return [member.describe(self.fabric) for member in self.cycle]

    @abstractmethod
    def incompleteness(self) -> str | None:
        """Return a sentence about the routes that do not arrive, or None if all do."""

    def fault(self) -> str | None:
        """Return why this routing must not be used, or None if it is complete and deadlock-free."""
        return self.incompleteness() or (DEADLOCK if self.cycle else None)

    def described(self, fault: str) -> str:
        """Return the text of a fault, with the cycle's channels added if it is a deadlock."""
        return f"{fault} ({'; '.join(self.described_cycle)})" if fault == DEADLOCK else fault

    def require_complete(self) -> None:
        """Raise an InputError unless every route arrives. Call this before compiled code follows
        routes to their ends."""
        if fault := self.incompleteness():
            raise InputError(f"{fault}. Only a complete routing can be measured.")

    @property
    @abstractmethod
    def route_lengths(self) -> Array:
        """For each [destination, switch], the mean number of links from there, or -1 if a route
        never arrives."""

    @abstractmethod
    def loads_under(self, demand: ArrayLike | None = None) -> Array:
        """Return a new array with each channel's load under a demand [destination, source switch].
        By default every pair of hosts counts as 1."""

    def max_load(self, demand: ArrayLike | None = None) -> float:
        """Return the load of the busiest channel under a demand, by default all pairs. A link of
        half the usual rate counts double."""
        return float((self.loads_under(demand) / self.fabric.channel_rates).max(initial=0))

    def stretch(self) -> float:
        """Return the mean length of a route, relative to that of a shortest route."""
        fabric = self.fabric
        senders = np.bincount(fabric.host_switch[fabric.computes], minlength=fabric.switch_count)
        shortest = np.einsum("s,st,t", senders, fabric.distances, senders)
        return float(self.loads_under().sum() / shortest) if shortest else 1.0


def check_lanes_given(lanes: int, needed: int) -> None:
    """Refuse a number of lanes that is less than a routing needs, or more than a user may give."""
    most = max(needed, MOST_LANES_GIVEN)
    if not needed <= lanes <= most:
        raise InputError(f"it takes from {needed} to {most} lanes here. Change the number.")
