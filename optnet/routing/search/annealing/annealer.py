"""Set the annealer up from routes and phases, cool it, and read the routes back."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from optnet.helpers.compiling.kernels import Array, kernel, random_streams, wide
from optnet.helpers.compiling.references import by_reference
from optnet.network.fabric import Fabric
from optnet.routing.search.annealing.flows import FlowIndex
from optnet.routing.search.annealing.moves import LONGEST_MOVE, anneal
from optnet.routing.search.annealing.prices import (
    LoadTerm,
    PhaseTerm,
    route_costs,
    set_load_prices,
    with_phase_prices,
)
from optnet.routing.search.annealing.state import (
    LINK,
    LOAD_PRICE,
    NONE,
    ROUTE,
    STATUS,
    STEP,
    AnnealerState,
    drop_traffic_in_hand,
    next_switch,
    take_in_hand,
)
from optnet.routing.tables import delivering

WORK_RATIO = 4  # The annealer does this much work while the order search does one unit.
TEMPERATURE = 0.05  # at the start
STRIPED_TEMPERATURE = 0.1  # the same, on several paths
WORK_TO_COOL = 4000  # for each route from a leaf to a LID. With less, it starts cooler.
FEWEST_STAGES, MOST_STAGES = 3, 24  # of the cooling; prices are set anew at each
PRICING_SHARE = 0.25  # of the work, which limits the stages
COOLING = 0.02  # the last temperature, as a share of the first
WORK_PER_STRETCH = 10_000_000  # between looks at the clock
# The share of bandwidth that striped flows gain if all their links are busy together
ALIGNMENT = 0.1
MOST_FOCUSED = 2**20  # routes that are drawn by their cost, at each stage
NO_TABLES = np.empty((0, 0, 1), np.uint8)


@dataclass(frozen=True)
class AnnealingCosts:
    """The weights of all that the annealer lowers.

    A weight applies to a relative change, times the number of routes from a leaf to a host.
    """

    phases: Sequence[PhaseTerm]
    flows: FlowIndex  # of those phases
    loads: Sequence[LoadTerm]
    bandwidth: float
    change: float = 0  # of an entry that differs from `in_use`
    in_use: Array | None = None  # [path, host, switch]


def usual_host_rate(fabric: Fabric) -> float:
    """Return the rate that the annealer counts as 1."""
    return float(np.median(fabric.host_rates[fabric.computes]))


class Annealer:
    """One run of simulated annealing over forwarding tables, within a set of permitted turns."""

    def __init__(
        self,
        fabric: Fabric,
        ports: Array,
        permitted: Array,
        costs: AnnealingCosts,
        detours: bool,
        rng: np.random.Generator,
    ) -> None:
        """Start from `ports`, which is [path, host, switch].

        Every route in it must arrive, and those between hosts must keep to `permitted`.
        """
        self._fabric = fabric
        self._paths = len(ports)
        ports = _by_destination(ports)
        self._costs = costs
        self._rates = fabric.channel_rates / usual_host_rate(fabric)
        self._different_rates = np.unique(self._rates)
        senders = len(fabric.edge_switches)
        self._unit = len(ports) * senders
        switches, channels = fabric.switch_count, len(fabric.channels.source)
        phase_count = sum(len(term.least_flows) for term in costs.phases)
        sender_of = np.full(switches, NONE, np.int32)
        sender_of[fabric.edge_switches] = range(senders)
        most_flows_to_a_host = np.diff(costs.flows.first[:: 2 * senders]).max()
        demands = np.empty((fabric.host_count, senders, len(costs.loads)), np.float32)
        for number, load in enumerate(costs.loads):
            demands[..., number] = load.demand
        self.state = AnnealerState(
            channels=fabric.channels,
            permitted=permitted,
            last_switch=fabric.host_switch.repeat(self._paths),
            distances=fabric.distances,
            hosts_at=np.diff(fabric.first_host),
            routes=np.zeros(ports.shape, ROUTE),
            in_use=_by_destination(NO_TABLES if costs.in_use is None else costs.in_use),
            links=self._link_records(costs.bandwidth),
            sender_of=sender_of,
            sending_switches=fabric.edge_switches.astype(np.int32),
            flows=costs.flows,
            demands=demands,
            path_pairs=np.zeros((channels, fabric.highest_port + 1), np.int32),
            counts=np.zeros((channels, phase_count), np.uint16),
            prices=np.empty((0, 0), np.float32),
            first_price=np.empty(0, np.uint32),
            loads=np.zeros((channels, len(costs.loads))),
            load_prices=np.zeros(len(costs.loads), LOAD_PRICE),
            focus=np.empty(0, np.int32),
            status=np.zeros(1, STATUS),
            random=random_streams(rng),
            stamps=np.zeros(switches, np.int64),
            stack=np.empty(switches, np.int32),
            moving=np.empty(most_flows_to_a_host, np.uint16),
            log=np.empty(2 * LONGEST_MOVE, STEP),
        )
        self.state.status["change_cost"] = costs.change
        self.state.status["detours"] = detours
        self.state.status["paths"] = self._paths
        self.state.load_prices["is_striped"] = [load.is_striped for load in costs.loads]
        self.state.routes["channel"] = fabric.channels.at[np.arange(switches), ports]
        _lay_routes(self.state)

    def run(self, work: float, deadline: float) -> None:
        """Anneal until `work` is done. If the deadline is nearer than that, the temperature
        falls by the clock instead, so that the result is still cold."""
        status = self.state.status[0]
        started = time.time()
        share = 0.0  # of the work or of the time, whichever is more
        hottest = TEMPERATURE if self._paths == 1 else STRIPED_TEMPERATURE
        temperature = hottest * min(1, work / WORK_TO_COOL / self._unit)
        pricing = self._work_of_pricing()
        stages = int(np.clip(PRICING_SHARE * work / pricing, FEWEST_STAGES, MOST_STAGES))
        work = max(work - stages * pricing, work / 2)
        for stage in range(stages):
            self._set_prices(stage / (stages - 1))
            while share < (stage + 1) / stages:
                until = status["work"] + min(WORK_PER_STRETCH, 1 + work / stages / 2)
                anneal(self.state, temperature * COOLING**share, int(until))
                late = (time.time() - started) / max(1e-9, deadline - started)
                share = max(status["work"] / work, late)
            if share >= 1:
                break

    def ports(self) -> Array:
        """Return the present tables, as [path, host, switch]."""
        fabric = self._fabric
        ports = fabric.channels.port.astype(np.uint8)[self.state.routes["channel"]]
        return delivering(fabric, ports.reshape(fabric.host_count, self._paths, -1).swapaxes(0, 1))

    def _link_records(self, bandwidth_weight: float) -> Array:
        """Return a record for each channel, with the prices that stand for lost bandwidth.

        A flow that meets x others on average loses about x / 2 of its rate.
        """
        fabric, rates = self._fabric, self._rates
        links = np.zeros(len(fabric.channels.source), LINK)
        destinations = fabric.host_count * self._paths
        per_pair = bandwidth_weight * self._unit / fabric.host_count / destinations
        links["rate_number"] = np.searchsorted(self._different_rates, rates)
        links["slowness"] = 1 / rates
        links["meeting_cost"] = per_pair / destinations / np.maximum(rates, 1) ** 2
        links["pair_cost"] = per_pair * np.maximum(0, -np.log(rates))
        if self._paths > 1:
            switch = fabric.channels.source
            senders = np.diff(fabric.first_host)[switch]
            degree = np.diff(fabric.channels.first)[switch]
            pairs_of_parts = destinations / degree * (self._paths - 1) / 2
            links["alignment_gain"] = ALIGNMENT * per_pair * senders / pairs_of_parts
        return links

    def _work_of_pricing(self) -> float:
        """Estimate the work of `_set_prices`, which looks at every count, flow and route."""
        state = self.state
        return state.counts.size / 6 + 3 * len(state.flows.phases) * self._paths + 10 * self._unit

    def _set_prices(self, progress: float) -> None:
        """Price flows and loads for the present routes, and draw the routes to focus on.

        Few routes of a large fabric cross its busiest links, so an even draw would seldom hit one.
        """
        state = with_phase_prices(self.state, self._costs.phases, self._different_rates, self._unit)
        set_load_prices(state, self._costs.loads, self._unit, progress)
        running_total = route_costs(state).cumsum(dtype=float)
        marks = np.linspace(0, running_total[-1], min(self._unit, MOST_FOCUSED), endpoint=False)
        focus = np.searchsorted(running_total, marks, "right").clip(max=self._unit - 1)
        self.state = state._replace(focus=focus.astype(np.int32))


def _by_destination(ports: Array) -> Array:
    """Turn tables of [path, host, switch] into one row for each LID, with those of a host as
    neighbours."""
    return np.array(ports.swapaxes(0, 1), order="C").reshape(-1, ports.shape[2])


@kernel
def _lay_routes(state: AnnealerState) -> None:
    """Walk every route once, to count the senders, the loads, the flows in each phase and the
    pairs of paths from nothing."""
    state = by_reference(state)
    for destination, home in enumerate(state.last_switch):
        for sender, start in enumerate(state.sending_switches):
            drop_traffic_in_hand(state)
            flows = take_in_hand(state, destination, sender, 0)
            switch = wide(start)
            while switch != home:
                route = state.routes[destination, switch]
                route.senders += state.hosts_at[start]
                state.links[route.channel].pairs += state.hosts_at[start]
                for index in range(flows):
                    state.counts[route.channel, state.moving[index]] += 1
                for number, price in enumerate(state.load_prices):
                    state.loads[route.channel, number] += price.moving
                switch = next_switch(state, destination, switch)
        state.routes[destination, home].senders = len(state.last_switch)
        if state.status[0].paths == 1:
            continue
        for switch in range(len(state.sender_of)):
            channel = state.routes[destination, switch].channel
            for row in range(destination & -state.status[0].paths, destination):
                other = state.routes[row, switch].channel
                if other != channel and state.hosts_at[switch]:
                    port = state.channels.port[max(channel, other)]
                    state.path_pairs[min(channel, other), port] += 1
