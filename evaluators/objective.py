"""What can be measured on a design."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from numbers import Real
from statistics import fmean
from typing import Any, Literal, TypeVar

import numpy as np

from optnet.designs.design import Design
from optnet.evaluators.known_answers import KnownAnswer
from optnet.helpers.errors import InputError
from optnet.helpers.intervals import half_width
from optnet.network.fabric import Fabric
from optnet.parameters.formulas import Formula
from optnet.parameters.texts import filled, written
from optnet.routing.base import RoutingAbility
from optnet.simulator.settings import SimulationSettings
from optnet.traffic.model import Trace, Units
from optnet.traffic.workload import Workload

Direction = Literal["min", "max"]
Result = TypeVar("Result")


class TrafficUse(Enum):
    """What an objective does with traffic."""

    NONE = auto()
    WEIGHTS = auto()  # Any traffic weights its count. Without one, all pairs count alike.
    PATTERN = auto()  # It simulates a pattern or a matrix.
    TRACE = auto()  # It simulates a trace.
    PHASES = auto()  # It counts the flows of a collective, phase by phase.
    SETTINGS = auto()  # It is a plug-in, which is told the traffic's name.


SIMULATES = (TrafficUse.PATTERN, TrafficUse.TRACE)


@dataclass(frozen=True, eq=False)
class Conditions:
    """All that a measurement depends on, besides the design."""

    settings: SimulationSettings = field(default_factory=SimulationSettings)
    workload: Workload | None = None
    load: float = 0.1  # at which latency is measured
    seed: int = 1
    fidelity: float = 1  # the share of the simulation's length that is wanted
    redraws: bool = False  # whether the seed also draws random traffic anew, and jitters a trace
    tolerates_loop: bool = False  # whether given tables are measured despite a credit loop
    # The values of the campaign's usual combination, until `for_design` puts in a design's own
    parameters: Mapping[str, Any] = field(default_factory=dict)
    varied_settings: Mapping[str, str] = field(default_factory=dict)  # texts, by key
    # These two last for one scoring: what a user's code gave, and the remarks that it made.
    results: dict[Hashable, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def for_design(self, design: Design) -> "Conditions":
        """Return fresh conditions for scoring `design`, with its own parameters and hardware."""
        parameters = {**self.parameters, **design.parameters}
        own = replace(self, parameters=parameters, results={}, notes=[])
        if not (self.varied_settings or design.hardware):
            return own
        # A user's code may pass these settings to `simulate`, where they go before the hardware.
        varied = filled(self.varied_settings, parameters)
        settings = self.settings.model_copy(update={**varied, **design.hardware})
        return replace(own, settings=settings, load=varied.get("load", self.load))

    def settings_for(self, design: Design) -> SimulationSettings:
        """The settings to simulate `design` with: long enough for it, and cut to the fidelity."""
        settings = self.settings
        with suppress(InputError):  # A function may score a twin torus too large to be built.
            settings = design.long_enough(settings)
        return settings.shortened(self.fidelity)

    def once(self, code: Hashable, design: Design, call: Callable[[], Result]) -> Result:
        """Return the result of `call`, which runs a user's `code` only the first time that it is
        asked.

        So objectives that share a function or a program share its run, for each traffic, seed and
        case of failed links.
        """
        traffic = None
        if self.workload:
            traffic = (*self.workload.settings.values(), self.workload.allocations)
        key = code, design.fabric.cabling_digest, traffic, self.seed, self.fidelity
        if key not in self.results:
            self.results[key] = call()
        return self.results[key]

    def fault_in(self, design: Design) -> str | None:
        """Why `design` must not be measured, or None: it leaves a pair unrouted, or can
        deadlock."""
        return design.routing.incompleteness() if self.tolerates_loop else design.fault()


@dataclass(frozen=True)
class Objective:
    """A figure that can be measured on a design, and what the campaign must know about it."""

    name: str
    measure: Callable[[Design, Conditions], float]
    traffic: TrafficUse = TrafficUse.NONE
    direction: Direction = "min"  # unless a goal says otherwise
    simulated: bool = False  # costly, and noisy across seeds
    needs: RoutingAbility | None = None  # of a design's routing
    needs_lengths: bool = False  # of all cables between switches
    ignores_routes: bool = False  # It is the same for all routings of a fabric.
    is_approximate: bool = False  # Then two values that are close may be in the wrong order.
    is_plugin: bool = False  # a user's code, which may hang or crash
    is_program: bool = False  # an external program, which is costly even without a seed
    formula: Formula | None = None  # if it is arithmetic on the parameters
    shortens: bool = False  # whether a lower fidelity makes it cheaper
    unit: str = ""
    weighted_unit: str = ""  # its unit under weighted traffic, if that is another
    resolution: float = 0  # the share of its value by which it may be off on every seed alike
    # Designs on which its exact value is known, for `optnet check`
    known_answers: Sequence[KnownAnswer] = field(default=(), compare=False, repr=False)

    @property
    def is_counted(self) -> bool:
        """Whether it counts all pairs of hosts alike, unless it is given traffic."""
        return self.traffic is TrafficUse.WEIGHTS

    def check_traffic(self, workload: Workload, fabric: Fabric, units: Units) -> None:
        """Refuse traffic that does not fit the fabric, or is of the wrong kind."""
        if self.traffic is TrafficUse.PHASES:
            workload.phases_on(fabric)
        elif self.traffic in SIMULATES:
            wants_trace = self.traffic is TrafficUse.TRACE
            if (
                isinstance(workload.traffic_on(fabric, units, not wants_trace), Trace)
                != wants_trace
            ):
                example = "shift" if wants_trace else "uniform"
                raise InputError(
                    f"{self.name} cannot be measured under this traffic. Use completion-time with "
                    "a trace or a collective, and throughput or latency with a pattern or matrix. "
                    f'An objective may have its own, such as traffic = "{example}".'
                )
        else:
            workload.as_given(fabric)

    def interval_of(self, values: Sequence[float]) -> float:
        """Half the width of the 95% interval for the mean of its values on several seeds."""
        return half_width(values) + self.resolution * abs(fmean(values))


class Unmeasurable(Exception):
    """An objective has no value for this design; the message says why."""


def entry_of(values: Mapping[str, Any], wanted: str | None) -> Any:
    """Pick the `wanted` field of a user's dictionary, or raise `Unmeasurable` and list its
    fields."""
    if wanted is None or wanted not in values:
        known = ", ".join(map(str, values))[:200]
        raise Unmeasurable(
            f"it gave no '{wanted}', only: {known}" if wanted else f"give a field, from: {known}"
        )
    return values[wanted]


def plain_number(value: object) -> float:
    """Turn what an objective returned into a finite Python number, or raise `Unmeasurable`.

    A whole number becomes an `int`.
    """
    number = value
    if isinstance(value, np.ndarray | np.generic) and not value.ndim:
        number = value.item()
    if isinstance(number, bool):
        raise Unmeasurable(
            f"it returned {written(number)}, not a number. Return 1 or 0 if that is meant"
        )
    if not isinstance(number, Real) or not math.isfinite(number):
        raise Unmeasurable(f"it returned {value!r:.80}, not a finite number")
    exact = float(number)
    return int(exact) if abs(exact) < 2**53 and exact.is_integer() else exact
