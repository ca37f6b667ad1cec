"""A routing as the simulator runs it."""

from collections.abc import Callable
from typing import Any, NamedTuple

from optnet.evaluators.simulator.settings import SimulationSettings
from optnet.evaluators.simulator.state import State


class Router(NamedTuple):
    advance: Callable[[State, Any, int], None]  # its own copy of `engine.run_cycles`
    rule: Any  # the named tuple that its functions read; they must not write to it
    lanes: int
    settings: SimulationSettings  # with the routing's defaults filled in
    outer_lanes: int | None = None
    note_rows: int = 0  # of `Network.notes`
