"""A routing as the simulator runs it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.network.groups import channels_between_groups
from optnet.simulator.link_model import LinkModel, link_model
from optnet.simulator.settings import SimulationSettings
from optnet.simulator.state import SimulationState


class Forwarding(NamedTuple):
    """A routing as the simulator runs it: its compiled loop, the data that the loop reads, its
    lanes and the settings."""

    advance: Callable[[SimulationState, Any, int], None]  # its own copy of `engine.run_cycles`
    rule: Any  # the named tuple that its functions read; they must not write to it
    lanes: int
    settings: SimulationSettings
    own_lanes: int  # that the routing tells apart
    is_adaptive: bool = True  # whether a waiting packet is routed afresh
    outer_lanes: int | None = None
    note_rows: int = 0  # of `Network.notes`
    paths: int = 1  # over which a large message is striped
    links: LinkModel | None = None  # if they are not as the fabric and the settings have them

    def links_on(self, fabric: Fabric) -> LinkModel:
        """Return the delays and buffers of the fabric's links, as this forwarding is simulated with
        them."""
        outer_lanes = self.outer_lanes or self.lanes
        return self.links or link_model(fabric, self.settings, self.lanes, outer_lanes)

    def resolved_settings(self, fabric: Fabric) -> dict[str, Any]:
        """Return all settings of the simulation as a dict, with every default filled in. Where
        links differ by their own delays, the figures are those of the shortest."""
        settings = self.settings
        links = self.links_on(fabric)
        is_global = np.zeros(len(links.delays), bool)
        if settings.global_link_delay or settings.chosen("global_buffer_flits"):
            is_global = channels_between_groups(fabric)
        is_usual = ~is_global & ~fabric.is_internal
        return settings.model_dump(exclude={"load"}) | {
            "lanes": self.lanes,
            "outer_lanes": self.outer_lanes,
            "input_speedup": settings.chosen("input_speedup"),
            "link_delay": _least(links.delays[is_usual]) or settings.link_delay,
            "global_link_delay": _least(links.delays[is_global]),
            "longest_link_delay": int(links.delays.max(initial=0)) or None,
            "buffer_flits": _least(links.buffer_flits[is_usual]) or links.injection_flits,
            "global_buffer_flits": _least(links.buffer_flits[is_global]),
            "injection_buffer_flits": links.injection_flits,
            "arbitration": settings.chosen_arbitration,
            "allocator_rounds": settings.chosen("allocator_rounds"),
        }


def _least(values: Array) -> int | None:
    """Return the smallest value, or None for an empty array."""
    return int(values.min()) if len(values) else None
