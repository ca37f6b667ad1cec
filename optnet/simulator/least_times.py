"""The times of a trace that no routing can go below."""

from typing import NamedTuple

from optnet.network.fabric import Fabric
from optnet.simulator.forwarding import Forwarding
from optnet.simulator.shortcut import with_inner_links
from optnet.simulator.uncongested import times_without_network, uncongested_times
from optnet.traffic.model import Trace


class LeastTimes(NamedTuple):
    """Estimates of the cycles until the last job ends."""

    uncongested: float  # if messages met only on the hosts' own links
    without_network: float  # if whatever leaves a node arrived at once


def least_times(trace: Trace, fabric: Fabric, router: Forwarding) -> LeastTimes:
    """Play a trace on networks that are better than any routing can make this one.

    Messages share their senders' links in one play, and their receivers' links in another. A host
    that many send to, such as a popular expert, is slow in the second.
    """
    trace = with_inner_links(trace, fabric, router.settings.node_rate)
    at_receivers = trace._replace(
        source=trace.destination, destination=trace.source, connection=trace.connection[:0]
    )
    plays = (uncongested_times(one, fabric, router).max() for one in (trace, at_receivers))
    return LeastTimes(float(max(plays)), float(times_without_network(trace, fabric).max()))
