"""Each broken route in turn takes the node that adds least to a high power of the links' loads."""

from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import (
    Array,
    inlined,
    kernel,
    random_below,
    random_streams,
    wide,
)
from optnet.network.fabric import Channels
from optnet.routing.local_rerouting.broken_routes import DIRECT

POWERS = (4, 8, 16, 32)


class Routes(NamedTuple):
    channels: Channels
    ports: Array
    first_host: Array
    destination: Array  # [route]
    source: Array
    first_choice: Array  # the nodes of route r are choices[first_choice[r]:first_choice[r + 1]]
    choices: Array


class Loaded(NamedTuple):
    via: Array  # [destination, switch]
    flow: Array  # [destination, switch]: its own, and what goes through it as an intermediate node
    loads: Array


def loaded(routes: Routes, via: Array, demand: Array) -> Loaded:
    state = Loaded(via.copy(), np.zeros(demand.shape), np.zeros(len(routes.channels.source)))
    _add_all(routes, state, demand)
    return state


def balanced(
    routes: Routes, state: Loaded, chosen: Array, tries: int, rng: np.random.Generator
) -> Array:
    chosen = chosen.copy()
    for power in POWERS[rng.integers(len(POWERS)) :]:
        scale = state.loads.max() or 1.0
        _choose(routes, state, chosen, tries // len(POWERS), power, scale, random_streams(rng))
    return chosen


@kernel
def _add_all(routes: Routes, state: Loaded, demand: Array) -> None:
    for destination, source in np.ndindex(len(demand), demand.shape[1]):
        flow = float(demand[destination, source])
        state.flow[destination, source] += flow
        _add(routes, state, destination, source, flow, 1, 1.0)


@kernel
def _choose(
    routes: Routes,
    state: Loaded,
    chosen: Array,
    tries: int,
    power: int,
    scale: float,
    random: Array,
) -> None:
    """A tie is taken too, which lets it drift across plateaus."""
    for _ in range(tries):
        route = random_below(random, 0, len(chosen))
        destination, source = routes.destination[route], routes.source[route]
        first, flow = routes.first_choice[route], state.flow[destination, source]
        count = routes.first_choice[route + 1] - first
        choice = random_below(random, 0, 1 + random_below(random, 0, count))  # mostly a short one
        change = _add(routes, state, destination, source, -flow, power, scale)
        state.via[destination, source] = routes.choices[first + choice]
        if change + _add(routes, state, destination, source, flow, power, scale) <= 0:
            chosen[route] = choice
        else:
            _add(routes, state, destination, source, -flow, 1, 1.0)
            state.via[destination, source] = routes.choices[first + chosen[route]]
            _add(routes, state, destination, source, flow, 1, 1.0)


@inlined
def _add(
    routes: Routes,
    state: Loaded,
    destination: int,
    source: int,
    flow: float,
    power: int,
    scale: float,
) -> float:
    channels, switch, change = routes.channels, wide(source), 0.0
    while True:
        node = wide(state.via[destination, switch])
        ports = routes.ports[wide(destination) if node == DIRECT else wide(routes.first_host[node])]
        while channels.at[switch, ports[switch]] >= 0:
            channel = channels.at[switch, ports[switch]]
            change -= (state.loads[channel] / scale) ** power
            state.loads[channel] += flow
            change += (state.loads[channel] / scale) ** power
            switch = wide(channels.target[channel])
        if node == DIRECT:
            return change
        state.flow[destination, node] += flow
