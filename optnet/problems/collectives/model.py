"""A CP-SAT model of the time of a collective's phases under minimal routes on permitted turns."""

import math
from collections import defaultdict
from collections.abc import Iterable
from fractions import Fraction
from functools import cache

import numpy as np
from ortools.sat.python import cp_model

from optnet.compiling.kernels import Array
from optnet.network.traffic.phases import Phases
from optnet.problems.collectives.space import SafeTables
from optnet.routing.congestion import flows_on_channels
from optnet.routing.hop_model import Hops
from optnet.routing.slowdown_bounds import least_times

FINEST_TIME = 10**6  # ticks in the time of one flow


class PhaseModel:
    def __init__(self, space: SafeTables, base: Array, free_hosts: Iterable[int]) -> None:
        """The routes to `free_hosts` are chosen by the model; the others are those of `base`."""
        self.space, self.base, self.fabric = space, base, space.fabric
        self.cp, self.free_hosts = cp_model.CpModel(), sorted(set(free_hosts))
        self.hops = Hops(self.cp, self.fabric, self.free_hosts)
        self.is_exact = True  # whether its optimum is that of all minimal routings
        self._uses = cache(self._new_uses)
        for host in self.free_hosts:
            for leaf in self.fabric.homes.tolist():
                self._uses(host, leaf)

    def minimise_slowdown(self, phases: Phases) -> float:
        """Return the slowdown that one unit of the model's objective stands for."""
        fabric, is_free = self.fabric, np.isin(phases.destination, self.free_hosts)
        ticks = self._ticks_per_flow()
        costs = np.round(ticks / fabric.channel_rates).astype(int)
        fixed = flows_on_channels(fabric, self.base, phases, ~is_free)
        least, ideal = least_times(fabric, phases)
        self.is_exact &= len(phases.job_sizes) == 1  # else a phase counts as its slowest job
        times = []
        for phase in range(phases.length):
            users = defaultdict(list)
            flows = np.arange(*phases.first[phase : phase + 2])
            for flow in flows[is_free[flows]]:
                ends = int(phases.destination[flow]), int(fabric.host_switch[phases.source[flow]])
                for channel, uses in self._uses(*ends).items():
                    users[channel].append(uses)
            lowest = max(round(least[phase].max() * ticks), (fixed[phase] * costs).max())
            times.append(self.cp.new_int_var(lowest, lowest + len(flows) * costs.max(), ""))
            for channel, flags in users.items():
                self.cp.add((sum(flags) + fixed[phase, channel]) * costs[channel] <= times[-1])
        self.cp.minimize(sum(times))
        return float(1 / ticks / ideal.max(axis=1).sum())

    def ports(self, solver: cp_model.CpSolver) -> Array:
        return self.space.tidied(self.space.fitted(self.hops.chosen(solver, self.base)), self.base)

    def _ticks_per_flow(self) -> int:
        """So many that a flow takes a whole number of them on every link."""
        rates = np.union1d(self.fabric.channel_rates, self.fabric.host_rates).tolist()
        ticks = math.lcm(*(Fraction(rate).limit_denominator(10**4).numerator for rate in rates))
        self.is_exact &= ticks <= FINEST_TIME
        return min(ticks, FINEST_TIME)

    def _new_uses(self, host: int, leaf: int) -> dict[int, cp_model.IntVar]:
        """[channel] -> a literal that holds if the route from the leaf to the host takes it"""
        channels, permitted = self.fabric.channels, self.space.start.permitted
        uses = dict(self.hops.get((host, leaf), {}))
        held = list(uses)
        while held:
            onward: dict[int, cp_model.IntVar] = {}
            for first in held:
                for second, taken in self.hops.get((host, channels.target[first]), {}).items():
                    if second not in onward:
                        onward[second] = self.cp.new_bool_var("")
                    if permitted[channels.turn_base[first] + second]:
                        self.cp.add_bool_or([~uses[first], ~taken, onward[second]])
                    else:
                        self.is_exact = False  # and `ports` takes such a route round the turn
            uses |= onward
            held = list(onward)
        return uses
