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


class RouteChoices(NamedTuple):
    """The broken routes of a torus, the intermediate nodes that each may take, and the tables."""

    channels: Channels
    ports: Array
    first_host: Array
    destination: Array  # [route]
    source: Array
    first_choice: Array  # The nodes of route r are choices[first_choice[r]:first_choice[r + 1]].
    choices: Array


class RouteLoads(NamedTuple):
    """The intermediate nodes that are chosen, and the loads that follow from them."""

    via: Array  # [destination, switch] -> the intermediate node, or DIRECT
    flow: Array  # [destination, switch]: its own, and what goes through it as an intermediate node
    loads: Array  # [channel]


def count_loads(routes: RouteChoices, via: Array, demand: Array) -> RouteLoads:
    """Count the load of every channel, if routes go through the nodes `via`."""
    state = RouteLoads(via.copy(), np.zeros(demand.shape), np.zeros(len(routes.channels.source)))
    _add_all_flows(routes, state, demand)
    return state


def balance_choices(
    routes: RouteChoices, state: RouteLoads, chosen: Array, tries: int, rng: np.random.Generator
) -> Array:
    """Return better choices than `chosen`, after up to `tries` random changes. `state` follows.

    The power of the loads that is lowered rises as the search goes on.
    """
    chosen = chosen.copy()
    for power in POWERS[rng.integers(len(POWERS)) :]:
        scale = state.loads.max() or 1.0
        _try_other_nodes(
            routes, state, chosen, tries // len(POWERS), power, scale, random_streams(rng)
        )
    return chosen


@kernel
def _add_all_flows(routes: RouteChoices, state: RouteLoads, demand: Array) -> None:
    """Add the flow of every pair in `demand` to the loads in `state`."""
    for destination, source in np.ndindex(len(demand), demand.shape[1]):
        flow = float(demand[destination, source])
        state.flow[destination, source] += flow
        _add_flow(routes, state, destination, source, flow, 1, 1.0)


@kernel
def _try_other_nodes(
    routes: RouteChoices,
    state: RouteLoads,
    chosen: Array,
    tries: int,
    power: int,
    scale: float,
    random: Array,
) -> None:
    """Give random routes another node, and keep each change that does not raise the cost.

    The cost is the sum of the loads to that `power`. A tie is taken too, which lets the search
    drift across plateaus.
    """
    for _ in range(tries):
        route = random_below(random, 0, len(chosen))
        destination, source = routes.destination[route], routes.source[route]
        first = routes.first_choice[route]
        flow = state.flow[destination, source]
        count = routes.first_choice[route + 1] - first
        choice = random_below(random, 0, 1 + random_below(random, 0, count))  # mostly a short one
        change = _add_flow(routes, state, destination, source, -flow, power, scale)
        state.via[destination, source] = routes.choices[first + choice]
        if change + _add_flow(routes, state, destination, source, flow, power, scale) <= 0:
            chosen[route] = choice
        else:
            _add_flow(routes, state, destination, source, -flow, 1, 1.0)
            state.via[destination, source] = routes.choices[first + chosen[route]]
            _add_flow(routes, state, destination, source, flow, 1, 1.0)


@inlined
def _add_flow(
    routes: RouteChoices,
    state: RouteLoads,
    destination: int,
    source: int,
    flow: float,
    power: int,
    scale: float,
) -> float:
    """Add `flow` along one route, through its intermediate nodes. Return the change in cost.

    The cost is the sum of each load over `scale`, to that `power`.
    """
    channels = routes.channels
    switch = wide(source)
    change = 0.0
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
