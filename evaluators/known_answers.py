"""Designs whose throughput, latency or completion time has a closed form.

All have the default hardware: packets of 8 flits, 10 cycles on a link, and 2 in a switch.
"""

from typing import NamedTuple

from optnet.designs.design import Design
from optnet.designs.loading import load_fabric
from optnet.designs.routings import design_for

TOLERANCE = 0.02  # as a share of the exact value
_PACKET_FLITS, _LINK_DELAY, _ROUTER_DELAY = 8, 10, 2


class KnownAnswer(NamedTuple):
    """A fabric, routing and traffic on which an objective's exact value is known, and why."""

    fabric: str
    routing: str
    traffic: str
    exact: float
    reason: str
    load: float = 0.1  # at which a latency is measured

    def design(self) -> Design:
        """Build the fabric and route it."""
        return design_for(load_fabric(self.fabric), self.routing)

    def __str__(self) -> str:
        return f"{self.fabric} under {self.routing}, with the traffic {self.traffic}"


def _latency(links: float, load: float) -> float:
    """The exact mean latency over so many `links`, if packets wait only at their hosts.

    Those are queues of the kind Geo/D/1.
    """
    at_the_host = load * (_PACKET_FLITS - 1) / (2 * (1 - load))
    return at_the_host + _PACKET_FLITS + 2 + _ROUTER_DELAY * (links + 1) + _LINK_DELAY * links


_ALONE = KnownAnswer("switch:16", "minhop", "neighbour", 1, "no two flows share a link")
_NEXT_GROUP = KnownAnswer(
    "dragonfly:a=4,h=2,p=2", "min", "adv+1", 1 / 8, "a group's 8 hosts share one global link"
)
_TWO_UPLINKS = KnownAnswer(
    "leafspine:leaves=8,spines=2,hosts=8",
    "adaptive",
    "tornado",
    1 / 4,
    "a leaf's 8 hosts share its 2 uplinks",
)
THROUGHPUTS = (
    _ALONE,
    KnownAnswer(
        "mesh:2,hosts=16", "minhop", "uniform", 1 / 8, "16 hosts send half of theirs over one link"
    ),
    KnownAnswer(
        "leafspine:leaves=2,spines=1,hosts=24",
        "minhop",
        "uniform",
        1 / 12,
        "24 hosts send half of theirs over one uplink",
    ),
    KnownAnswer(
        "switch:32",
        "minhop",
        "incast:percent=100",
        1 / (31 + 1 / 32),
        "31 hosts send all of theirs to one host",
    ),
    KnownAnswer("mesh:8x8", "dor", "transpose", 1 / 7, "7 flows share a link at the corner"),
    _TWO_UPLINKS,
    _NEXT_GROUP,
    KnownAnswer("fattree:k=8,n=3", "ftree", "tornado", 1, "no two flows share a link"),
    KnownAnswer("torus:32x32", "dor", "neighbour", 1, "no two flows share a link"),
    KnownAnswer(
        "dragonfly:a=8,h=4,p=4", "min", "adv+1", 1 / 32, "a group's 32 hosts share one global link"
    ),
)
TOTAL_THROUGHPUTS = (_ALONE, _TWO_UPLINKS, _NEXT_GROUP)
LATENCIES = (
    KnownAnswer(
        "switch:16", "minhop", "uniform", _latency(0, 0.01), "a packet crosses one switch", 0.01
    ),
    KnownAnswer(
        "hyperx:8x8,hosts=2",
        "dor",
        "uniform",
        _latency(1.75, 0.02),
        "a packet crosses 1.75 links in the mean, and hardly ever meets another",
        0.02,
    ),
    KnownAnswer(
        "switch:64", "minhop", "neighbour", _latency(0, 0.5), "only the hosts have queues", 0.5
    ),
    KnownAnswer(
        "torus:8x8",
        "dor",
        "neighbour",
        _latency(2, 0.3),
        "each flow has two links to itself",
        0.3,
    ),
)
# The messages are so long that the time for their first packets to arrive is well under 1%.
COMPLETION_TIMES = (
    KnownAnswer(
        "switch:16",
        "minhop",
        "all-to-all:flits=8192",
        15 * 8192,
        "each host sends 15 messages, and no two flows share a link",
    ),
    KnownAnswer(
        "fattree:k=4,n=2",
        "ftree",
        "all-to-all:flits=16384",
        15 * 16384,
        "each host sends 15 messages, and no two flows share a link",
    ),
    KnownAnswer(
        "torus:8",
        "dor",
        "all-reduce:flits=65536",
        2 * 7 * 8192,
        "a ring takes 14 steps, each with an eighth of the data",
    ),
    KnownAnswer(
        "mesh:2,hosts=2",
        "minhop",
        "all-to-all:flits=16384",
        4 * 16384,
        "4 messages cross the one link in each direction",
    ),
)
