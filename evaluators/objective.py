"""What an objective is."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from optnet.compiled import Array
from optnet.evaluators.simulator.settings import SimulationSettings
from optnet.network.traffic.model import Traffic
from optnet.routing.design import Design

Direction = Literal["min", "max"]


@dataclass(frozen=True, eq=False)
class Conditions:
    """All that a measurement depends on, besides the design."""

    settings: SimulationSettings = field(default_factory=SimulationSettings)
    traffic: Traffic | None = None  # for simulations
    load: float = 0.1  # at which latency is measured
    demand: Array | None = None  # weights for max-load, in place of host pairs
    seed: int = 1


@dataclass(frozen=True)
class Objective:
    name: str
    measure: Callable[[Design, Conditions], float]
    direction: Direction = "min"
    simulated: bool = False  # costly, and noisy across seeds
    only_for: str | None = None  # the one kind of problem on whose designs it has a value
    foreign: bool = False  # a user's code, which may hang or crash

    def cost(self, value: float) -> float:
        return value if self.direction == "min" else -value


class Constraint(NamedTuple):
    name: str  # of an objective
    at_least: float
    at_most: float

    def excess(self, value: float) -> float:
        """Relative to the limit, so that constraints in different units can be summed."""
        limit = min(max(value, self.at_least), self.at_most)
        return abs(value - limit) / (abs(limit) or 1)


class Unmeasurable(Exception):
    """An objective has no value for this design; the message says why."""
