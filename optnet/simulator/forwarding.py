"""A routing as the simulator runs it."""

from collections.abc import Callable
from typing import Any, NamedTuple

from optnet.network.fabric import Fabric
from optnet.simulator.settings import SimulationSettings
from optnet.simulator.state import GLOBAL_LINK, HOST_LINK, LOCAL_LINK, State
from optnet.simulator.wiring import lane_flits


class Forwarding(NamedTuple):
    advance: Callable[[State, Any, int], None]  # its own copy of `engine.run_cycles`
    rule: Any  # the named tuple that its functions read; they must not write to it
    lanes: int
    settings: SimulationSettings
    own_lanes: int  # that the routing tells apart
    is_adaptive: bool = True  # whether a waiting packet is routed afresh
    outer_lanes: int | None = None
    note_rows: int = 0  # of `Network.notes`
    paths: int = 1  # over which a large message is striped

    def resolved_settings(self, fabric: Fabric) -> dict[str, Any]:
        """What it is simulated with, with no default left open."""
        settings, lanes = self.settings, self.outer_lanes or self.lanes
        flits = lane_flits(settings, self.lanes, lanes, fabric).tolist()
        return settings.model_dump(exclude={"load"}) | {
            "lanes": self.lanes,
            "outer_lanes": self.outer_lanes,
            "input_speedup": settings.chosen("input_speedup"),
            "buffer_flits": flits[LOCAL_LINK],
            "global_buffer_flits": flits[GLOBAL_LINK] if fabric.is_global.any() else None,
            "injection_buffer_flits": flits[HOST_LINK],
            "arbitration": settings.chosen_arbitration,
            "allocator_rounds": settings.chosen("allocator_rounds"),
        }
