"""The part of a CP-SAT model that chooses minimal routes."""

from collections.abc import Iterable

from ortools.sat.python import cp_model

from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.routing.search.random_tables import nearer_channels


class Hops(dict[tuple[int, int], dict[int, cp_model.IntVar]]):
    """[destination, switch][channel] -> whether it is the one taken, of those that come nearer"""

    def __init__(self, cp: cp_model.CpModel, fabric: Fabric, hosts: Iterable[int]) -> None:
        self._cp, self._channels = cp, fabric.channels
        for host in hosts:
            for switch in range(fabric.switch_count):
                if choices := nearer_channels(fabric, switch, host).tolist():
                    is_free = len(choices) > 1
                    taken = [
                        cp.new_bool_var("") if is_free else cp.new_constant(1) for _ in choices
                    ]
                    self[host, switch] = dict(zip(choices, taken, strict=True))
                    cp.add_exactly_one(taken)

    @property
    def decisions(self) -> list[cp_model.IntVar]:
        return [taken for hops in self.values() if len(hops) > 1 for taken in hops.values()]

    def hint(self, ports: Array) -> None:
        for (host, switch), hops in self.items():
            present = self._channels.at[switch, ports[host, switch]]
            for channel, taken in hops.items() if len(hops) > 1 else ():
                self._cp.add_hint(taken, bool(channel == present))

    def chosen(self, solver: cp_model.CpSolver, ports: Array) -> Array:
        """A copy of the table, with the hops of a solution."""
        ports = ports.copy()
        for (host, switch), hops in self.items():
            channel = next(channel for channel, taken in hops.items() if solver.value(taken))
            ports[host, switch] = self._channels.port[channel]
        return ports
