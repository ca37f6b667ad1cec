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
    _cycles: list[int] = field(default_factory=list)  # appending is safe from several threads
    waits: Array | None = None  # [channel, lane], in the last simulation

    @property
    def cycles(self) -> int:
        return sum(self._cycles)


_running: list[Meter] = []


@contextmanager
def metered() -> Iterator[Meter]:
    _running.append(meter := Meter())
    try:
        yield meter
    finally:
        _running.pop()


def report(point: Point) -> Point:
    for meter in _running:
        meter._cycles.append(round(point.cycles / point.shortcut))
        meter.waits = point.lane_waits
    return point
