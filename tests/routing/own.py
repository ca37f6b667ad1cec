"""Hop functions as users write them, beside the manual's."""

from tests.manual import blocks
from tests.support import ROOT, far_ends

MANUAL = dict(blocks(ROOT / "docs/adaptive.md"))["python"]
exec(MANUAL, _manual := {})
dimension_order, west_first = _manual["dimension_order"], _manual["west_first"]


def nearer(fabric, switch, destination):
    hops = fabric.distances[fabric.host_switch[destination]]
    return [port for port, other in fabric.neighbours[switch] if hops[other] < hops[switch]]


def minimal(fabric, switch, destination, came_by, lane):
    return [(nearer(fabric, switch, destination)[0], 0)]


def by_the_way_in(fabric, switch, destination, came_by, lane):
    """On rising lanes, by ports that no forwarding table can hold."""
    ports = nearer(fabric, switch, destination)
    return [(ports[(came_by or 0) % len(ports)], 0 if came_by is None else lane + 1)]


def datelines(fabric, switch, destination, came_by, lane):
    """Dimension order on a torus, always the plus way. Lane 1 starts at the dateline."""
    places, goal = fabric.coordinates, fabric.coordinates[fabric.host_switch[destination]]
    axis = next(n for n, place in enumerate(places[switch]) if place != goal[n])
    size, links = 1 + max(place[axis] for place in places), dict(fabric.neighbours[switch])
    ahead = (places[switch][axis] + 1) % size
    port = next(port for port, other in links.items() if places[other][axis] == ahead)
    goes_on = came_by and places[links[came_by]][axis] != places[switch][axis]
    return [(port, int(ahead == 0 or bool(goes_on and lane)))]


def asked_route(function, fabric, source, destination):
    """The (switch, port, lane) of each hop, by the escapes."""
    switch, came_by, lane, hops = int(fabric.host_switch[source]), None, 0, []
    while switch != fabric.host_switch[destination]:
        port, lane = function(fabric, switch, destination, came_by, lane)[-1]
        hops.append((switch, port, lane))
        switch, came_by = far_ends(fabric)[switch, port]
    return hops
