"""A CP-SAT model of the time of a collective's phases under minimal routes on permitted turns."""

import math
from collections import defaultdict
from collections.abc import Iterable
from fractions import Fraction
from functools import cache
from itertools import product

import numpy as np
from ortools.sat.python import cp_model

from optnet.helpers.compiling.kernels import Array
from optnet.routing.congestion import flows_on_channels, paths_taken
from optnet.routing.search.annealing.safe_tables import SafeTables
from optnet.routing.search.hop_model import HopChoices
from optnet.routing.search.slowdown_bounds import least_times
from optnet.traffic.phases import Phases

FINEST_TIME = 10**6  # ticks in the time of one flow


class PhaseModel:
    """A CP-SAT model that chooses minimal routes to some hosts, so that phases of flows are
    fast."""

    def __init__(self, space: SafeTables, base: Array, free_hosts: Iterable[int]) -> None:
        """The model chooses all paths to `free_hosts`. Those to other hosts stay as in `base`."""
        self.space = space
        self.base = base
        self.fabric = space.fabric
        self.cp = cp_model.CpModel()
        self.free_hosts = sorted(set(free_hosts))
        self.hops = [HopChoices(self.cp, self.fabric, self.free_hosts) for _ in base]
        self.is_exact = True  # whether its optimum is that of all minimal routings
        self._uses = cache(self._new_uses)
        for route in product(range(len(base)), self.free_hosts, self.fabric.edge_switches.tolist()):
            self._uses(*route)

    @property
    def decisions(self) -> list[cp_model.IntVar]:
        """The Booleans that choose the hops, on all paths."""
        return [taken for hops in self.hops for taken in hops.decisions]

    def hint(self) -> None:
        """Suggest the routes of `base` to the solver as a first solution."""
        for hops, table in zip(self.hops, self.base, strict=True):
            hops.hint(table)

    def minimise_slowdown(self, phases: Phases) -> float:
        """Make the total time of `phases` the model's objective. Return the slowdown that one
        unit of it stands for."""
        fabric = self.fabric
        is_free = np.isin(phases.destination, self.free_hosts)
        tables = paths_taken(self.base, phases)
        paths = len(tables)
        ticks = self._ticks_per_flow() * paths
        costs = np.round(ticks / paths / fabric.channel_rates).astype(int)
        fixed = flows_on_channels(fabric, tables, phases, ~is_free)
        least, ideal = least_times(fabric, phases, paths)
        if len(phases.job_sizes) > 1:  # A phase then counts as its slowest job.
            self.is_exact = False
        times = []
        for phase in range(phases.length):
            users = defaultdict(list)
            flows = np.arange(*phases.first[phase : phase + 2])
            for flow, path in product(flows[is_free[flows]], range(paths)):
                ends = int(phases.destination[flow]), int(fabric.host_switch[phases.source[flow]])
                for channel, uses in self._uses(path, *ends).items():
                    users[channel].append(int(phases.senders[flow]) * uses)
            lowest = max(round(least[phase].max() * ticks), (fixed[phase] * costs).max())
            highest = lowest + int(phases.senders[flows].sum()) * paths * costs.max()
            times.append(self.cp.new_int_var(lowest, highest, ""))
            for channel, loads in users.items():
                self.cp.add((sum(loads) + fixed[phase, channel]) * costs[channel] <= times[-1])
        self.cp.minimize(sum(times))
        return float(1 / ticks / ideal.max(axis=1).sum())

    def ports(self, solver: cp_model.CpSolver) -> Array:
        """Return the tables of the solver's solution, fitted to the permitted turns."""
        pairs = zip(self.hops, self.base, strict=True)
        chosen = np.stack([hops.chosen(solver, table) for hops, table in pairs])
        return self.space.with_unused_entries(self.space.fitted(chosen), self.base)

    def _ticks_per_flow(self) -> int:
        """Return into how many ticks to cut the time of one flow, so that it takes a whole
        number of them on every link. If that is too many, the model is no longer exact."""
        rates = np.union1d(self.fabric.channel_rates, self.fabric.host_rates).tolist()
        ticks = math.lcm(*(Fraction(rate).limit_denominator(10**4).numerator for rate in rates))
        if ticks > FINEST_TIME:
            self.is_exact = False
        return min(ticks, FINEST_TIME)

    def _new_uses(self, path: int, host: int, leaf: int) -> dict[int, cp_model.IntVar]:
        """Add a literal for each channel that the route from `leaf` to `host` may take on that
        path, which holds if it does. Return them by channel."""
        channels, permitted = self.fabric.channels, self.space.start.permitted
        uses = dict(self.hops[path].get((host, leaf), {}))
        held = list(uses)
        while held:
            onward: dict[int, cp_model.IntVar] = {}
            for first in held:
                choices = self.hops[path].get((host, channels.target[first]), {})
                for second, taken in choices.items():
                    if second not in onward:
                        onward[second] = self.cp.new_bool_var("")
                    if permitted[channels.turn_base[first] + second]:
                        self.cp.add_bool_or([~uses[first], ~taken, onward[second]])
                    else:
                        self.is_exact = False  # `ports` takes such a route round the turn.
            uses |= onward
            held = list(onward)
        return uses
