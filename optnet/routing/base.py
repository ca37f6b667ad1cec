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
    """Every routing can be simulated, and checked for deadlock."""

    LOADS = "loads that can be counted"
    TABLES = "forwarding tables"
    CROSSINGS = "port configuration"


class Routing(Immutable, ABC):
    """The way of packets through one fabric."""

    fabric: Fabric
    kind: ClassVar[str]  # its name in stored files

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise FrozenInstanceError(f"cannot assign to '{name}'")

    def __repr__(self) -> str:
        return f"{type(self).__name__} on {self.fabric}"

    def why_unable(self, ability: RoutingAbility) -> str | None:
        """None for an ability that it has."""
        return NO_CONFIGURATION if ability is RoutingAbility.CROSSINGS else None

    def can(self, ability: RoutingAbility) -> bool:
        return self.why_unable(ability) is None

    def require(self, ability: RoutingAbility) -> None:
        if reason := self.why_unable(ability):
            remedy = "Simulate it instead" if ability is RoutingAbility.LOADS else "Use another"
            raise InputError(f"{reason}. {remedy}.")

    @abstractmethod
    def forwarding(self, settings: SimulationSettings) -> Forwarding:
        """As the simulator runs it. One that can deadlock may be simulated."""

    @abstractmethod
    def stored(self) -> dict[str, Any]:
        """Arrays, plain JSON and a fabric, from which its kind makes it again."""

    @abstractmethod
    def on_fabric(self, fabric: Fabric) -> "Routing | None":
        """With that fabric's names and addresses, or None if it is not made for it."""

    @property
    @abstractmethod
    def lanes(self) -> int:
        """The lanes that ports need: all up to the highest that a route takes."""

    def on_base_lids(self) -> "Routing":
        """As it is for software that does not stripe."""
        return self

    @abstractmethod
    def on_lanes(self, lanes: int) -> "Routing":
        """Each of its lanes becomes a block of that many in all."""

    @property
    @abstractmethod
    def dependencies(self) -> DependencyGraph: ...

    @cached_property
    def _cycle(self) -> tuple[LaneChannel, ...]:
        return tuple(self.dependencies.find_cycle())

    @property
    def cycle(self) -> list[LaneChannel]:
        """Channels that can wait for each other in a ring; empty if it cannot deadlock."""
        return list(self._cycle)

    @property
    def described_cycle(self) -> list[str]:
        return [member.describe(self.fabric) for member in self.cycle]

    @abstractmethod
    def incompleteness(self) -> str | None: ...

    def fault(self) -> str | None:
        """Why it must not be used, or None if it is complete and deadlock-free."""
        return self.incompleteness() or (DEADLOCK if self.cycle else None)

    def described(self, fault: str) -> str:
        return f"{fault} ({'; '.join(self.described_cycle)})" if fault == DEADLOCK else fault

    def require_complete(self) -> None:
        """Before compiled code follows routes to their ends."""
        if fault := self.incompleteness():
            raise InputError(f"{fault}. Only a complete routing can be measured.")

    @property
    @abstractmethod
    def route_lengths(self) -> Array:
        """[destination, switch] -> the mean links from there, or -1 if a route never arrives"""

    @abstractmethod
    def loads_under(self, demand: ArrayLike | None = None) -> Array:
        """[channel] -> its share of a demand [destination, source switch], or of all host pairs.
        It is the caller's copy."""

    def max_load(self, demand: ArrayLike | None = None) -> float:
        """A link of half the usual rate counts double."""
        return float((self.loads_under(demand) / self.fabric.channel_rates).max(initial=0))

    def stretch(self) -> float:
        """The mean length of a route, relative to that of a shortest route."""
        fabric = self.fabric
        senders = np.bincount(fabric.host_switch[fabric.computes], minlength=fabric.switch_count)
        shortest = np.einsum("s,st,t", senders, fabric.distances, senders)
        return float(self.loads_under().sum() / shortest) if shortest else 1.0


def check_lanes_given(lanes: int, needed: int) -> None:
    most = max(needed, MOST_LANES_GIVEN)
    if not needed <= lanes <= most:
        raise InputError(f"it takes from {needed} to {most} lanes here. Change the number.")
