"""The part of a CP-SAT model that chooses minimal routes."""

from collections.abc import Iterable

from ortools.sat.python import cp_model

from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.routing.search.random_tables import nearer_channels


class HopChoices(dict[tuple[int, int], dict[int, cp_model.IntVar]]):
    """The Booleans that choose each switch's next hop to some hosts, among the channels that
    lead nearer. They are keyed by [destination, switch][channel]."""

    def __init__(self, cp: cp_model.CpModel, fabric: Fabric, hosts: Iterable[int]) -> None:
        """Add the Booleans for the routes to `hosts` to the model `cp`. Exactly one holds at
        each switch."""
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
        """The Booleans of those table entries that have a choice."""
        return [taken for hops in self.values() if len(hops) > 1 for taken in hops.values()]

    def hint(self, ports: Array) -> None:
        """Suggest the hops of the table `ports` to the solver as a first solution."""
        for (host, switch), hops in self.items():
            present = self._channels.at[switch, ports[host, switch]]
            if len(hops) > 1:
                for channel, taken in hops.items():
                    self._cp.add_hint(taken, bool(channel == present))

    def chosen(self, solver: cp_model.CpSolver, ports: Array) -> Array:
        """Return a copy of the table `ports`, with the hops of the solver's solution."""
        ports = ports.copy()
        for (host, switch), hops in self.items():
            channel = next(channel for channel, taken in hops.items() if solver.value(taken))
            ports[host, switch] = self._channels.port[channel]
        return ports
