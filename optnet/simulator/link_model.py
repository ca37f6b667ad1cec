"""The delay and the buffer of each link. They follow from the fabric and the settings alone."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.sparse import csgraph, csr_array

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric
from optnet.network.groups import channels_between_groups
from optnet.simulator.settings import LONGEST_DELAY, SimulationSettings

# A port's memory covers the round trip of its credits, so it grows in step with the link's delay,
# through these two points.
USUAL_DELAY, USUAL_PORT_FLITS = 10, 128
LONG_DELAY, LONG_PORT_FLITS = 100, 512


@dataclass(frozen=True, eq=False)
class LinkModel:
    """The delay and the buffer size of every link. Delays are in cycles, and buffers in flits per
    lane. A host's link takes one cycle."""

    delays: Array  # [channel]
    buffer_flits: Array  # [channel]
    injection_flits: int  # on a link from a host

    def with_delays(self, delays: Array) -> "LinkModel":
        """Return a copy with the same buffers and these delays, rounded to whole cycles of at least
        one."""
        return replace(self, delays=np.rint(delays).clip(1).astype(np.int64))


@lru_cache(maxsize=8)
def link_model(
    fabric: Fabric, settings: SimulationSettings, lanes: int, outer_lanes: int
) -> LinkModel:
    """Work out each link's delay and buffer size. A buffer that cannot hold a packet is refused.

    A twin torus's internal links have `lanes`, and all other links `outer_lanes`.
    """
    delays = link_delays(fabric, settings)
    by_delay = _port_flits(delays) // np.where(fabric.is_internal, lanes, outer_lanes)
    given = settings.chosen("buffer_flits")
    flits = np.full(len(delays), given) if given else by_delay
    if given_for_global := settings.chosen("global_buffer_flits"):
        flits = np.where(channels_between_groups(fabric), given_for_global, flits)
    elif (settings.global_link_delay or 0) > settings.link_delay:
        # These links were made long on purpose, and their buffers have a setting of their own.
        flits = np.where(channels_between_groups(fabric), np.maximum(flits, by_delay), flits)
    usual_injection = given or USUAL_PORT_FLITS // outer_lanes
    injection = settings.chosen("injection_buffer_flits") or usual_injection
    if (smallest := flits.min(initial=injection)) < settings.packet_flits:
        raise InputError(
            f"a port's memory gives each of {lanes} lanes {smallest} flits, less than a packet "
            f"of {settings.packet_flits}. Set the buffer sizes, or use shorter packets."
        )
    return LinkModel(delays, flits, injection)


def link_delays(fabric: Fabric, settings: SimulationSettings) -> Array:
    """Return each channel's delay in cycles, from the fabric's own delays and the settings."""
    delays = np.full(len(fabric.channels.source), settings.link_delay, float)
    if settings.fabric_delays:
        own = fabric.channel_delays
        cycles = own["cycles"] + own["ns"].astype(float) / settings.cycle_ns
        delays = np.where(cycles > 0, np.rint(cycles).clip(1), delays)
    if settings.global_link_delay is not None:
        delays[channels_between_groups(fabric)] = settings.global_link_delay
    if delays.max(initial=0) > LONGEST_DELAY:
        raise InputError(
            f"the link {fabric.describe_channel(int(delays.argmax()))} takes {delays.max():,.0f} "
            f"cycles, and the limit is {LONGEST_DELAY:,}. Check the unit of its delay or length, "
            "lengthen the cycle, or give one link delay for all."
        )
    return delays.astype(np.int64)


@lru_cache(maxsize=2)
def quickest_trips(fabric: Fabric, links: LinkModel, router_delay: int) -> Array:
    """Return the cycles that a flit needs from each switch to each, in an idle network."""
    graph = _graph_of_hops(fabric, links.delays + router_delay)
    if len(np.unique(graph.data)) < 2:
        return fabric.distances * np.float32(graph.data.max(initial=0))
    trips = np.empty(graph.shape, np.float32)
    # SciPy answers in doubles, so ask for a few rows at a time.
    for rows in np.array_split(np.arange(len(trips)), 1 + len(trips) // 1024):
        trips[rows] = csgraph.dijkstra(graph, indices=rows)
    return trips


@lru_cache(maxsize=8)
def longest_trip(fabric: Fabric, settings: SimulationSettings) -> int:
    """Estimate the most cycles that any packet needs on its quickest way through an idle
    network."""
    graph = _graph_of_hops(fabric, link_delays(fabric, settings) + settings.router_delay)
    # The switch farthest from any other is at, or near, the end of a longest way.
    farthest = csgraph.dijkstra(graph, indices=0).argmax()
    times = csgraph.dijkstra(graph, indices=farthest)
    return int(times[np.isfinite(times)].max()) + settings.router_delay + settings.packet_flits


def _graph_of_hops(fabric: Fabric, cycles: Array) -> csr_array:
    """Return the graph of the switches, weighted by each channel's `cycles`. Parallel links count
    as one, with their mean."""
    channels = fabric.channels
    graph = csr_array((cycles, (channels.source, channels.target)), shape=fabric.adjacency.shape)
    graph.data = graph.data / fabric.adjacency.data  # Those of parallel links were added up.
    return graph


def _port_flits(delays: Array) -> Array:
    """Return the memory of a port in flits, for each of these link delays. A longer link has
    more."""
    longer = (delays - USUAL_DELAY).clip(0)
    growth = longer * (LONG_PORT_FLITS - USUAL_PORT_FLITS) // (LONG_DELAY - USUAL_DELAY)
    return USUAL_PORT_FLITS + growth
