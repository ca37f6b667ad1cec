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
    return trace.flits > units.most_eager_flits(trace.usual_eager_bytes)


def with_handshakes(trace: Trace, fabric: Fabric, router: Forwarding) -> Trace:
    """Return the trace with each rendezvous starting a round trip later than it otherwise could."""
    has_handshake = is_rendezvous(trace, router.settings.units)
    if not has_handshake.any():
        return trace
    round_trips = np.where(has_handshake, 2 * idle_latencies(trace, fabric, router), 0)
    earliest, delay = (
        np.minimum(cycles + round_trips, LAST_CYCLE + 1).astype(np.int32)
        for cycles in (trace.earliest, trace.delay)
    )
    return trace._replace(earliest=earliest, delay=delay)
