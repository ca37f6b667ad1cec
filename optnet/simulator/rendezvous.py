"""The handshake before a large message: its sender asks, and its receiver answers.

The two small packets are not simulated. They take the time that an idle network needs.
"""

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.simulator.forwarding import Forwarding
from optnet.simulator.uncongested import idle_latencies
from optnet.traffic.model import LAST_CYCLE, Trace, Units


def is_rendezvous(trace: Trace, units: Units) -> Array:
    """Return a mask of the messages that cross the network, and are too large to go eagerly."""
    if len(trace.is_large):
        return trace.is_large & (trace.flits > 0) & units.rendezvous
    return trace.flits > units.most_eager_flits()


def with_handshakes(trace: Trace, fabric: Fabric, router: Forwarding) -> Trace:
    """Return the trace with the cycles of each rendezvous's round trip, a flit each way."""
    has_handshake = is_rendezvous(trace, router.settings.units)
    if not has_handshake.any():
        return trace
    round_trips = 2 * (idle_latencies(trace, fabric, router) + 1).clip(max=LAST_CYCLE // 2)
    return trace._replace(handshake=np.where(has_handshake, round_trips, 0).astype(np.int32))
