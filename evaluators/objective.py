"""What can be measured on a design."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Literal

from optnet.compiling.kernels import Array
from optnet.designs.design import Design
from optnet.network.traffic.workload import Workload
from optnet.routing.base import Ability
from optnet.simulator.settings import SimulationSettings

Direction = Literal["min", "max"]


class TrafficUse(Enum):
    """What an objective does with traffic."""

    NONE = auto()
    WEIGHTS = auto()  # any traffic weights its count; without one, all pairs count alike
    PATTERN = auto()  # it simulates a pattern or a matrix
    TRACE = auto()  # it simulates a trace
    PHASES = auto()  # it counts the flows of a collective, phase by phase
    SETTINGS = auto()  # a plug-in, which is told the traffic's name


@dataclass(frozen=True, eq=False)
class Conditions:
    """All that a measurement depends on, besides the design."""

    settings: SimulationSettings = field(default_factory=SimulationSettings)
    workload: Workload | None = None
    load: float = 0.1  # at which latency is measured
    seed: int = 1
    demand: Array | None = None  # a plug-in problem's own weights, where there is no workload
    fidelity: float = 1  # the share of the simulation's length that is wanted
    redraws: bool = False  # whether the seed also draws random traffic anew, and jitters a trace
    tolerates_loop: bool = False  # in tables that are measured as they were given

    def fault_in(self, design: Design) -> str | None:
        return design.routing.incompleteness() if self.tolerates_loop else design.fault()


@dataclass(frozen=True)
class Objective:
    name: str
    measure: Callable[[Design, Conditions], float]
    traffic: TrafficUse = TrafficUse.NONE
    direction: Direction = "min"  # unless a goal says otherwise
    simulated: bool = False  # costly, and noisy across seeds
    needs: Ability | None = None  # of a design's routing
    is_plugin: bool = False  # a user's code, which may hang or crash
    shortens: bool = False  # whether a lower fidelity makes it cheaper
    unit: str = ""
    weighted_unit: str = ""  # under traffic, if that is another


class Unmeasurable(Exception):
    """An objective has no value for this design; the message says why."""
