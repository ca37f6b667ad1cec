"""What the simulations within a measurement cost, and where their packets waited.

Simulations report here by themselves, so those of a user's objective count too.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from optnet.helpers.compiling.kernels import Array
from optnet.simulator.point import Point


@dataclass
class Meter:
    """Adds up the cycles of the simulations that run while it is active, and keeps the last one's
    waiting times."""

    _cycles: list[int] = field(default_factory=list)  # appending is safe from several threads
    waits: Array | None = None  # [channel, lane], in the last simulation

    @property
    def cycles(self) -> int:
        """The cycles that were simulated in all. A shortened run counts those that it really
        ran."""
        return sum(self._cycles)


_running: list[Meter] = []


@contextmanager
def metered() -> Iterator[Meter]:
    """Yield a Meter that counts all simulations which end meanwhile."""
    _running.append(meter := Meter())
    try:
        yield meter
    finally:
        _running.pop()


def add_to_meters(point: Point) -> Point:
    """Add a finished simulation to every active Meter, and return its Point unchanged."""
    for meter in _running:
        meter._cycles.append(round(point.cycles / point.shortcut))
        meter.waits = point.lane_waits
    return point
