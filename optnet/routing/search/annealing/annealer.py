"""Set the annealer up from routes and phases, cool it, and read the routes back."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array, kernel, random_streams, wide
from optnet.helpers.compiling.references import by_reference
from optnet.network.fabric import Fabric
from optnet.routing.search.annealing.moves import LONGEST_MOVE, anneal
from optnet.routing.search.annealing.state import (
    LINK,
    NONE,
    POWER,
    ROUTE,
    STATUS,
    STEP,
    AnnealerState,
    next_switch,
)
from optnet.routing.tables import delivering
from optnet.traffic.phases import Phases

WORK_RATIO = 4  # The annealer does this much work while the order search does one unit.
TEMPERATURE = 0.05  # at the start
STRIPED_TEMPERATURE = 0.1  # the same, on several paths
WORK_TO_COOL = 4000  # for each route from a leaf to a LID. With less, it starts cooler.
STAGES = 24  # of the cooling; the phases are weighed anew at each
COOLING = 0.02  # the last temperature, as a share of the first
WORK_PER_STRETCH = 10_000_000  # between looks at the clock
# Parts of flows differ by less than whole ones, so the busiest link needs this to stand out.
STRIPED_POWER = 20
# The share of bandwidth that striped flows gain if all their links are busy together
ALIGNMENT = 0.1
NO_TABLES = np.empty((0, 0, 1), np.uint8)


class PhaseCost(NamedTuple):
    """One term of the annealer's cost: the time that some phases of traffic take."""

    phases: Phases
    weight: float  # of a relative change in their time


@dataclass(frozen=True)
class AnnealingCosts:
    """The weights of all that the annealer lowers.

    A weight applies to a relative change, times the number of routes from a leaf to a host.
    """

    terms: Sequence[PhaseCost]
    bandwidth: float
    load: float = 0  # of the max load under uniform traffic
    change: float = 0  # of an entry that differs from `in_use`
    in_use: Array | None = None  # [path, host, switch]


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
        self._terms = [one for one in costs.terms if len(one.phases.source)]
        self._load_weight = costs.load
        self._last_power = POWER if self._paths == 1 else STRIPED_POWER
        self._rates = fabric.channel_rates / np.median(fabric.host_rates[fabric.computes])
        self._unit = len(ports) * len(fabric.edge_switches)
        switches = fabric.switch_count
        phase_count = sum(one.phases.length for one in self._terms)
        sender_of = np.full(switches, NONE, np.int32)
        sender_of[fabric.edge_switches] = range(len(fabric.edge_switches))
        first_flow, flow_phases = self._index_flows(sender_of)
        widest = max((int(np.diff(one.phases.first).max()) for one in self._terms), default=0)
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
            first_flow=first_flow,
            flow_phases=flow_phases,
            path_pairs=np.zeros((len(fabric.channels.source), fabric.highest_port + 1), np.int32),
            counts=np.zeros((len(fabric.channels.source), phase_count), np.uint16),
            weights=np.zeros(phase_count),
            powers=np.empty(widest * self._paths + 2),
            status=np.zeros(1, STATUS),
            random=random_streams(rng),
            stamps=np.zeros(switches, np.int64),
            stack=np.empty(switches, np.int32),
            moving=np.empty(int((first_flow[:, -1] - first_flow[:, 0]).max()), np.int32),
            log=np.empty(2 * LONGEST_MOVE, STEP),
        )
        self.state.status["change_cost"] = costs.change
        self.state.status["detours"] = detours
        self.state.status["paths"] = self._paths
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
        for stage in range(STAGES):
            self._weigh_phases(POWER + (self._last_power - POWER) * stage / (STAGES - 1))
            while share < (stage + 1) / STAGES:
                until = status["work"] + min(WORK_PER_STRETCH, 1 + work / STAGES / 2)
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

    def _index_flows(self, sender_of: Array) -> tuple[Array, Array]:
        """Sort all flows by destination, and then by the sender's switch.

        Return where each such group starts, as [destination, sender], and the phase of each flow.
        """
        fabric = self._fabric
        senders = sender_of[fabric.host_switch]
        first = np.zeros((fabric.host_count * self._paths, len(fabric.edge_switches) + 1), np.int32)
        for term in self._terms:
            _count_flows(term.phases, self._paths, senders, first)
        first = first.cumsum(dtype=np.int32).reshape(first.shape)
        phases = np.empty(first[-1, -1], np.int32)
        filled = first.copy()
        offset = 0
        for term in self._terms:
            _sort_flows(term.phases, self._paths, senders, offset, filled, phases)
            offset += term.phases.length
        return first, phases

    def _link_records(self, bandwidth_weight: float) -> Array:
        """Return a record for each channel, with the prices that stand for lost bandwidth.

        A flow that meets x others on average loses about x / 2 of its rate.
        """
        fabric, rates = self._fabric, self._rates
        links = np.zeros(len(fabric.channels.source), LINK)
        destinations = fabric.host_count * self._paths
        per_pair = bandwidth_weight * self._unit / fabric.host_count / destinations
        links["slowness"] = rates**-POWER
        links["meeting_cost"] = per_pair / destinations / np.maximum(rates, 1) ** 2
        links["pair_cost"] = per_pair * np.maximum(0, -np.log(rates))
        if self._paths > 1:
            switch = fabric.channels.source
            senders = np.diff(fabric.first_host)[switch]
            degree = np.diff(fabric.channels.first)[switch]
            pairs_of_parts = destinations / degree * (self._paths - 1) / 2
            links["alignment_gain"] = ALIGNMENT * per_pair * senders / pairs_of_parts
        return links

    def _weigh_phases(self, power: float) -> None:
        """Set the weights of the phases and of the max load anew, for loads raised to `power`.

        Each weight is the slope of a norm at the present routes, so that every phase counts as its
        time does.
        """
        self.state.powers[:] = np.arange(len(self.state.powers), dtype=float) ** power
        self.state.links["phase_slowness"] = self._rates**-power
        sums = np.maximum(_power_sums(self.state), 1)
        start = 0
        for phases, weight in self._terms:
            own = sums[start : start + phases.length]
            norms = own ** (1 / power)
            slopes = norms / own / power / norms.sum()
            self.state.weights[start : start + phases.length] = weight * self._unit * slopes
            start += phases.length
        links = self.state.links
        total = max(1.0, links["slowness"] @ links["pairs"].astype(float) ** POWER)
        self.state.status["load_weight"] = self._load_weight * self._unit / total / POWER


def _by_destination(ports: Array) -> Array:
    """Turn tables of [path, host, switch] into one row for each LID, with those of a host as
    neighbours."""
    return np.array(ports.swapaxes(0, 1), order="C").reshape(-1, ports.shape[2])


@kernel
def _count_flows(phases: Phases, paths: int, senders: Array, first: Array) -> None:
    """Add each flow to `first[destination, sender + 1]`. A striped flow counts on every path."""
    for flow in range(len(phases.source)):
        for path in range(paths if phases.is_striped else 1):
            first[phases.destination[flow] * paths + path, senders[phases.source[flow]] + 1] += 1


@kernel
def _sort_flows(
    phases: Phases, paths: int, senders: Array, offset: int, filled: Array, found: Array
) -> None:
    """Write each flow's phase, plus `offset`, into `found`, at the next free place of its
    destination and sender. `filled` holds those places."""
    for phase in range(len(phases.first) - 1):
        for flow in range(phases.first[phase], phases.first[phase + 1]):
            for path in range(paths if phases.is_striped else 1):
                place = phases.destination[flow] * paths + path, senders[phases.source[flow]]
                found[filled[place]] = offset + phase
                filled[place] += 1


@kernel
def _lay_routes(state: AnnealerState) -> None:
    """Walk every route once, to count the senders, the loads, the flows in each phase and the
    pairs of paths from nothing."""
    state = by_reference(state)
    for destination, home in enumerate(state.last_switch):
        flows = state.first_flow[destination]
        for start, sender in enumerate(state.sender_of):
            switch = wide(start)
            while sender != NONE and switch != home:
                route = state.routes[destination, switch]
                route.senders += state.hosts_at[start]
                state.links[route.channel].pairs += state.hosts_at[start]
                for flow in range(flows[sender], flows[sender + 1]):
                    state.counts[route.channel, state.flow_phases[flow]] += 1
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


@kernel
def _power_sums(state: AnnealerState) -> Array:
    """Return for each phase the sum, over all channels, of a high power of the time that its
    flows take there."""
    sums = np.zeros(len(state.weights))
    for channel, counts in enumerate(state.counts):
        slowness = state.links[channel].phase_slowness
        for phase in range(len(sums)):
            sums[phase] += slowness * state.powers[counts[phase]]
    return sums
