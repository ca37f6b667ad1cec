"""Random designs and random changes. All keep their routes free of loops and their layers safe."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.routing.engines.first_fit import UNPLACED
from optnet.routing.engines.minhop import nearer
from optnet.routing.layering import Layering, fit_layers
from optnet.routing.tables import empty_table

LARGEST_GRAFT = 0.25  # the share of destinations that a child may take from its father


def nearer_channels(fabric: Fabric, switch: int, destination: int) -> Array:
    """Return the channels out of `switch` that lead nearer to the host `destination`."""
    hops, channels = fabric.distances[fabric.host_switch[destination]], fabric.channels
    leaving = np.arange(*channels.first[switch : switch + 2])
    return leaving[hops[channels.target[leaving]] < hops[switch]]


def random_routes(fabric: Fabric, rng: np.random.Generator) -> Array:
    """Draw a table of minimal routes."""
    channels, ports = fabric.channels, empty_table(fabric)
    for host, home in enumerate(fabric.host_switch):
        offered = rng.permutation(np.flatnonzero(nearer(fabric, home)))
        switches, first = np.unique(channels.source[offered], return_index=True)
        ports[host, switches] = channels.port[offered[first]]
    return ports


def draw_route(
    fabric: Fabric, ports: Array, source: int, destination: int, rng: np.random.Generator
) -> None:
    """Write a random shortest route from the host `source` to `destination` into `ports`."""
    switch = fabric.host_switch[source]
    while switch != fabric.host_switch[destination]:
        channel = rng.choice(nearer_channels(fabric, switch, destination))
        ports[destination, switch] = fabric.channels.port[channel]
        switch = fabric.channels.target[channel]


def random_grafts(fabric: Fabric, rng: np.random.Generator) -> Array:
    """Draw the destination hosts whose routes a child takes from its father."""
    hosts = rng.permutation(fabric.host_count)
    return hosts[: rng.integers(1, 2 + int(LARGEST_GRAFT * len(hosts)))]


def random_layering(fabric: Fabric, rng: np.random.Generator) -> Layering:
    """Draw minimal routes, and layer them first-fit in a random order of the hosts."""
    return fit_layers(fabric, random_routes(fabric, rng), ends=rng.permutation(fabric.host_count))


def mutated(fabric: Fabric, layering: Layering, rng: np.random.Generator) -> Layering:
    """Return a copy in which one random pair has random shortest routes and, if it fits, a
    random layer."""
    ports = layering.ports.copy()
    layers = layering.layer_matrix()
    a, b = rng.integers(fabric.host_count, size=2)
    draw_route(fabric, ports, a, b, rng)
    draw_route(fabric, ports, b, a, rng)
    layers[a, b] = layers[b, a] = rng.integers(layering.layer_count)
    return _refitted(fabric, ports, layers, np.array([a, b]), rng)


def with_one_hop_changed(fabric: Fabric, layering: Layering, rng: np.random.Generator) -> Layering:
    """Return a copy in which one table entry has another hop of a minimal route.

    That is the smallest change of the loads, whereas a random pair often has no other route. If no
    entry has a choice, the result is that of `mutated`.
    """
    channels, ports = fabric.channels, layering.ports.copy()
    for host in rng.permutation(fabric.host_count):
        is_other = channels.port != ports[host, channels.source]
        if len(others := np.flatnonzero(nearer(fabric, fabric.host_switch[host]) & is_other)):
            draw = rng.choice(others)
            ports[host, channels.source[draw]] = channels.port[draw]
            return _refitted(fabric, ports, layering.layer_matrix(), np.array([host]), rng)
    return mutated(fabric, layering, rng)


def crossed(
    fabric: Fabric, mother: Layering, father: Layering, rng: np.random.Generator
) -> Layering:
    """Return the mother's layering, with the father's routes to some random destinations."""
    grafts = random_grafts(fabric, rng)
    ports = mother.ports.copy()
    layers = mother.layer_matrix()
    ports[grafts] = father.ports[grafts]
    layers[grafts], layers[:, grafts] = UNPLACED, UNPLACED
    return _refitted(fabric, ports, layers, grafts, rng)


def _refitted(
    fabric: Fabric, ports: Array, layers: Array, changed: Array, rng: np.random.Generator
) -> Layering:
    """Layer `ports` first-fit, keeping to `layers` where that is safe. The `changed` hosts go
    last, so that it is their pairs that give way."""
    others = rng.permutation(np.setdiff1d(np.arange(fabric.host_count), changed))
    return fit_layers(fabric, ports, layers, np.concatenate([others, np.unique(changed)]))


def every_table(fabric: Fabric) -> Iterator[Array]:
    """List every table of minimal routes."""
    every_entry = product(range(fabric.host_count), range(fabric.switch_count))
    entries = [(host, switch) for host, switch in every_entry if switch != fabric.host_switch[host]]
    choices = [
        fabric.channels.port[nearer_channels(fabric, switch, host)].tolist()
        for host, switch in entries
    ]
    for chosen in product(*choices):
        ports = empty_table(fabric)
        ports[tuple(np.array(entries, int).reshape(-1, 2).T)] = chosen
        yield ports


def every_layering(fabric: Fabric, most_layers: int) -> Iterator[Layering]:
    """List every table of minimal routes with every partition of the pairs into layers, those
    with the fewest layers first. They need not be safe."""
    a, b = np.nonzero(np.triu(fabric.host_switch[:, None] != fabric.host_switch))
    for layer_count in range(1, min(most_layers, max(1, len(a))) + 1):
        for ports in every_table(fabric):
            for partition in _partitions(len(a), layer_count):
                layers = np.zeros((fabric.host_count,) * 2, np.uint8)
                layers[a, b] = layers[b, a] = partition
                yield Layering(ports, layers)


def _partitions(items: int, parts: int) -> Iterator[list[int]]:
    """List each way to label `items` things with exactly `parts` labels, once. A label first
    appears after all lower ones have."""
    labels = [0] * (items - parts + 1) + list(range(1, parts)) if items else []
    while True:
        yield labels
        highest = np.maximum.accumulate(labels).tolist() if labels else []
        raisable = (
            n for n in range(items - 1, 0, -1) if labels[n] <= min(highest[n - 1], parts - 2)
        )
        place = next(raisable, None)
        if place is None:
            return
        missing = list(range(max(highest[place - 1], labels[place] + 1) + 1, parts))
        labels = [
            *labels[:place],
            labels[place] + 1,
            *[0] * (items - place - 1 - len(missing)),
            *missing,
        ]
