"""Simulate long messages by fewer, larger packets.

A packet stands for `factor` packets, and a cycle for as many cycles. Where few are left, delays
shrink, and buffers stay small beside a message. What the delays and the rounding add
is worked out on an uncongested network, and taken off again. Where it is not small, as with long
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
from optnet.simulator.link_model import LinkModel
from optnet.simulator.uncongested import uncongested_times

QUICK_PACKETS = 4_000_000  # so many are simulated one by one, in about a second
AFFORDABLE_PACKETS = 40_000_000
FEWEST_PACKETS, MOST_PACKETS = 24, 512  # that stand for a typical message
STEADY_PACKETS = 256  # with so many, delays may stay: adaptive routing depends on them
BUFFER_SHARE = 1 / 16  # of such a message, at most: more would hide a jam from its senders
LARGEST_ERROR = 0.04  # before it is taken off
PACKET_LIMIT = 2**33  # past this a simulation takes hours
LONGEST = LAST_CYCLE / 16  # of an uncongested run, so that a congested one fits the clock
_STREAM = 5


class Shortcut(NamedTuple):
    trace: Trace
    router: Forwarding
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
    found, total = Shortcut(trace, router), packets.sum()
    may_be_long = trace.delay.sum(dtype=float) - trace.flits.clip(max=0).sum(dtype=float) > LONGEST
    typical = _typical(packets)
    affordable = np.clip(typical * AFFORDABLE_PACKETS / max(1, total), FEWEST_PACKETS, MOST_PACKETS)
    factor = typical / int(affordable) if total > QUICK_PACKETS else 1
    if not settings.every_packet and (factor >= 2 or may_be_long):
        true = uncongested_times(trace, fabric, router)
        factor = max(factor, 2 * true.max() / LONGEST if true.max() > LONGEST else 1)
        while factor >= 2 and found.factor == 1:
            scaled = _scaled(trace, packets, factor, settings.packet_flits, seed)
            as_it_is = [router] if typical / factor >= STEADY_PACKETS else []
            for tried in (*as_it_is, _router_at(factor, typical / factor, fabric, router)):
                excess = uncongested_times(scaled, fabric, tried) * factor - true
                if (np.abs(excess) <= LARGEST_ERROR * true).all():
                    found = Shortcut(scaled, tried, factor, excess)
                    break
            factor /= 2
    if total / found.factor > PACKET_LIMIT:
        raise InputError(
            f"it sends {total:,.0f} packets, which is too much to simulate. Use a shorter trace"
            + (", or allow the shortcut for long messages." if settings.every_packet else ".")
        )
    return found


def _typical(packets: Array) -> float:
    """Three quarters of the bytes are in messages at least so long."""
    sizes = np.sort(packets)
    running = sizes.cumsum()
    return sizes[np.searchsorted(running, running[-1] / 4)]


def _router_at(factor: float, typical: float, fabric: Fabric, router: Forwarding) -> Forwarding:
    """Where credits cannot cover a round trip, the delays set a link's rate, so all stays."""
    settings, links = router.settings, router.links_on(fabric)
    flits, router_delay = settings.packet_flits, round(settings.router_delay / factor)

    def round_trip(delays: Array, router_delay: int) -> Array:
        return flits * np.ceil(2 + (2 * delays + router_delay) / flits).astype(int)

    # The hosts' links come last.
    delays, buffers = (
        np.append(links.delays, 1),
        np.append(links.buffer_flits, links.injection_flits),
    )
    if (buffers < round_trip(delays, settings.router_delay)).any():
        return router
    delays = np.rint(delays / factor).clip(1).astype(int)
    enough = round_trip(delays, router_delay).clip(int(typical * BUFFER_SHARE) * flits)
    buffers = np.minimum(buffers, enough)
    return router._replace(
        settings=settings.model_copy(update={"router_delay": router_delay}),
        links=LinkModel(delays[:-1], buffers[:-1], int(buffers[-1])),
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
