"""What the annealer pays for a flow or a load on a link.

A phase is as slow as its busiest link. A maximum gives a search no slope to follow, so a norm with
a high power stands in for it. Each price is that norm's slope at the present routes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array, kernel, wide
from optnet.helpers.compiling.references import by_reference
from optnet.routing.search.annealing.state import (
    AnnealerState,
    drop_traffic_in_hand,
    price_of_one_more,
    take_in_hand,
)

# The more flows share a link, the less one of them adds, and the higher the power must be for the
# busiest link to stand out. For n flows it is POWER_FOR_ONE_FLOW x n ** POWER_GROWTH.
POWER_FOR_ONE_FLOW, POWER_GROWTH, HIGHEST_POWER = 5, 0.7, 20
# A link that is no busier than some link of its phase must be does not slow the phase. It costs
# only this share, for the queues that it causes, which leaves the other terms free to use it.
SHARE_BELOW_BOUND = 0.1
FIRST_LOAD_POWER = 6  # With a low power at first, loads even out before their peaks are cut.
NEGLIGIBLE_PRICE, PROHIBITIVE_PRICE = 1e-20, 1e9  # These keep prices within single precision.


class PhaseTerm(NamedTuple):
    """One term of the annealer's cost: the time that some phases of traffic take."""

    weight: float  # of a relative change in their time
    # [phase] -> a lower bound on the flows of its busiest link, over that link's rate
    least_flows: Array


class LoadTerm(NamedTuple):
    """One term of the annealer's cost: the load of the busiest link under some demand."""

    weight: float  # of a relative change in that load
    demand: Array  # [host, sender], where the senders are the switches with hosts
    last_power: int
    is_striped: bool = True  # or it takes the base LIDs alone


def with_phase_prices(
    state: AnnealerState, terms: Sequence[PhaseTerm], rates: Array, unit: float
) -> AnnealerState:
    """Return the state with its phases priced for the present routes.

    `rates` are the different rates of the links. A weight of 1 makes a term worth `unit`.
    """
    busiest = state.counts.max(axis=0, initial=0).astype(np.int64)
    first_price = np.append(0, (busiest + busiest // 4 + 4).cumsum())
    links_with = np.zeros((len(rates), first_price[-1]), np.int32)
    _count_links(state.counts, state.links["rate_number"].copy(), first_price, links_with)
    prices = np.empty(links_with.shape, np.float32)
    start = 0
    for weight, least_flows in terms:
        firsts = first_price[start : start + len(least_flows) + 1]
        own = slice(firsts[0], firsts[-1])
        slopes = _slopes_of_norms(links_with[:, own], firsts - firsts[0], least_flows, rates)
        prices[:, own] = (weight * unit * slopes).clip(NEGLIGIBLE_PRICE, PROHIBITIVE_PRICE)
        start += len(least_flows)
    return state._replace(prices=prices, first_price=first_price.astype(np.uint32))


def _slopes_of_norms(links_with: Array, first: Array, least_flows: Array, rates: Array) -> Array:
    """Return the share by which one flow more lengthens a term's phases in all.

    Both it and `links_with` are [rate, first[phase] + the flows that a link has].
    """
    phase = np.arange(len(least_flows)).repeat(np.diff(first))
    flows = np.arange(len(phase)) - first[phase]
    power = np.clip(POWER_FOR_ONE_FLOW * least_flows.mean() ** POWER_GROWTH, 2, HIGHEST_POWER)

    def cost_of(counts: Array) -> Array:
        raised = (counts / rates[:, None] / least_flows[phase]) ** power
        return raised - (1 - SHARE_BELOW_BOUND) * raised.clip(max=1)

    costs = cost_of(flows)
    sums = 1 + np.add.reduceat((links_with * costs).sum(axis=0), first[:-1])
    norms = least_flows * sums ** (1 / power)
    slopes = norms / sums / power / norms.sum()
    return slopes[phase] * (cost_of(flows + 1) - costs)


@kernel
def _count_links(counts: Array, rate_number: Array, first_price: Array, links_with: Array) -> None:
    """Count the links of each rate that have so many flows in a phase, laid out as prices are."""
    for channel in range(len(counts)):
        found = links_with[rate_number[channel]]
        for phase in range(counts.shape[1]):
            found[np.uint64(first_price[phase] + wide(counts[channel, phase]))] += 1


def set_load_prices(
    state: AnnealerState, terms: Sequence[LoadTerm], unit: float, progress: float
) -> None:
    """Price the loads for the present routes, when the share `progress` of the run is over."""
    prices = state.load_prices
    last_powers = np.array([term.last_power for term in terms])
    prices["power"] = np.rint(FIRST_LOAD_POWER + (last_powers - FIRST_LOAD_POWER) * progress)
    times = state.loads * state.links["slowness"][:, None]
    highest = times.max(axis=0, initial=0)
    prices["scale"] = 1 / np.where(highest > 0, highest, 1)
    sums = ((times * prices["scale"]) ** prices["power"]).sum(axis=0).clip(1)
    prices["weight"] = np.array([term.weight for term in terms]) * unit / sums / prices["power"]


@kernel
def route_costs(state: AnnealerState) -> Array:
    """Return what each route, as [destination, sender], adds to the cost of phases and loads."""
    state = by_reference(state)
    costs = np.zeros((len(state.last_switch), len(state.sending_switches)), np.float32)
    slopes = np.empty(state.loads.shape)
    for channel, link in enumerate(state.links):
        for number, price in enumerate(state.load_prices):
            scale = link.slowness * price.scale
            raised = (state.loads[channel, number] * scale) ** (price.power - 1)
            slopes[channel, number] = price.weight * price.power * scale * raised
    for destination, home in enumerate(state.last_switch):
        for sender, start in enumerate(state.sending_switches):
            drop_traffic_in_hand(state)
            flows = take_in_hand(state, destination, sender, 0)
            switch, cost = wide(start), 0.0
            while switch != home:
                channel = state.routes[destination, switch].channel
                counts = state.counts[channel]
                prices = state.prices[state.links[channel].rate_number]
                for index in range(flows):
                    phase = state.moving[index]
                    cost += price_of_one_more(state, prices, phase, wide(counts[phase]) - 1)
                for number, price in enumerate(state.load_prices):
                    cost += price.moving * slopes[channel, number]
                switch = wide(state.channels.target[channel])
            costs[destination, sender] = cost
    return costs
