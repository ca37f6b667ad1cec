"""Simulate long messages by fewer, larger packets.

A packet stands for `factor` packets, and a cycle for as many cycles. Buffers hold as many packets
as before, and delays shrink, though a link still takes a cycle. What that and the rounding add is
worked out on an uncongested network, and taken off again. Where it is not small, as with long
chains of short messages, the factor is lowered.
"""

from typing import NamedTuple

import numpy as np

from optnet.compiling.kernels import Array
from optnet.errors import InputError
from optnet.network.fabric import Fabric
from optnet.network.nodes import nodes_of
from optnet.network.traffic.model import LAST_CYCLE, Trace
from optnet.simulator.forwarding import Forwarding
from optnet.simulator.settings import SimulationSettings
from optnet.simulator.uncongested import uncongested_times

QUICK_PACKETS = 4_000_000  # so many are simulated one by one, in about a second
AFFORDABLE_PACKETS = 40_000_000
FEWEST_PACKETS, MOST_PACKETS = 24, 256  # that stand for a typical message
LARGEST_ERROR = 0.04  # before it is taken off
PACKET_LIMIT = 2**33  # past this a simulation takes hours
LONGEST = LAST_CYCLE / 16  # of an uncongested run, so that a congested one fits the clock
_STREAM = 5


class Shortcut(NamedTuple):
    trace: Trace
    settings: SimulationSettings
    factor: float = 1
    excess: Array | float = 0  # [job] -> the true cycles that it adds


def with_inner_links(trace: Trace, fabric: Fabric, node_rate: float) -> Trace:
    """As the simulator takes it: a message inside a node has minus its cycles as its flits."""
    if trace.by_adapter or not node_rate:
        return trace
    is_inside = nodes_of(fabric).share(trace.source, trace.destination)
    cycles = np.ceil(trace.flits[is_inside] / node_rate).clip(max=LAST_CYCLE)
    flits = trace.flits.copy()
    flits[is_inside] = -cycles
    return trace._replace(flits=flits)


def shortcut_for(trace: Trace, fabric: Fabric, router: Forwarding, seed: int) -> Shortcut:
    settings = router.settings
    packets = np.ceil(trace.flits.clip(0) / settings.packet_flits)
    found, total = Shortcut(trace, settings), packets.sum()
    may_be_long = trace.delay.sum(dtype=float) - trace.flits.clip(max=0).sum(dtype=float) > LONGEST
    factor = _factor_for(packets) if total > QUICK_PACKETS else 1
    if not settings.every_packet and (factor >= 2 or may_be_long):
        true = uncongested_times(trace, fabric, settings)
        factor = max(factor, 2 * true.max() / LONGEST if true.max() > LONGEST else 1)
        while factor >= 2 and found.factor == 1:
            shrunk = _settings_at(factor, fabric, router)
            scaled = _scaled(trace, packets, factor, settings.packet_flits, seed)
            excess = uncongested_times(scaled, fabric, shrunk) * factor - true
            if (np.abs(excess) <= LARGEST_ERROR * true).all():
                found = Shortcut(scaled, shrunk, factor, excess)
            factor /= 2
    if total / found.factor > PACKET_LIMIT:
        raise InputError(
            f"it sends {total:,.0f} packets, which is too much to simulate. Use a shorter trace"
            + (", or allow the shortcut for long messages." if settings.every_packet else ".")
        )
    return found


def _factor_for(packets: Array) -> float:
    """Three quarters of the bytes are in messages at least as long as the typical one."""
    sizes = np.sort(packets)
    running = sizes.cumsum()
    typical = sizes[np.searchsorted(running, running[-1] / 4)]
    affordable = typical * AFFORDABLE_PACKETS / running[-1]
    return typical / int(np.clip(affordable, FEWEST_PACKETS, MOST_PACKETS))


def _settings_at(factor: float, fabric: Fabric, router: Forwarding) -> SimulationSettings:
    """Where credits cannot cover a round trip, the delays set a link's rate, so they stay."""
    settings, resolved = router.settings, router.resolved_settings(fabric)
    delays = {}
    for key, buffer in (
        ("link_delay", "buffer_flits"),
        ("global_link_delay", "global_buffer_flits"),
    ):
        trip = 2 * (resolved[key] + settings.packet_flits) + settings.router_delay
        if resolved[buffer] is not None and resolved[buffer] < trip:
            return settings
        delays[key] = max(1, round(resolved[key] / factor))
    return settings.model_copy(
        update=delays | {"router_delay": round(settings.router_delay / factor)}
    )


def _scaled(trace: Trace, packets: Array, factor: float, packet_flits: int, seed: int) -> Trace:
    """A host's total stays right however its messages are rounded. The seed starts each a cycle
    late or not, since the rounding has taken away whatever else a seed has shaken."""
    order = np.argsort(trace.source, kind="stable")

    def shrunk(values: Array) -> Array:
        rounded = np.empty(len(values), np.int32)
        rounded[order] = np.diff(
            np.floor(values[order].cumsum(dtype=float) / factor + 0.5), prepend=0
        )
        return rounded

    is_sent = trace.flits > 0
    flits = shrunk(packets).clip(is_sent) * packet_flits - shrunk(-trace.flits.clip(max=0)).clip(
        trace.flits < 0
    )
    late = np.random.default_rng([seed, _STREAM]).integers(2, size=len(flits), dtype=np.int32)
    return trace._replace(
        flits=flits.astype(np.int32),
        earliest=np.rint(trace.earliest / factor).astype(np.int32),
        delay=shrunk(trace.delay) + late * is_sent,
        work=shrunk(trace.work) if len(trace.work) else trace.work,
    )
