"""A CP-SAT model of minimal routes in layers: whole, or free only in some pairs and trees.

Every layer gives each channel a position, and each turn that its routes take must climb.
"""

from collections import defaultdict
from collections.abc import Iterable
from fractions import Fraction
from functools import cache

import numpy as np
from ortools.sat.python import cp_model

from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.routing.engines.first_fit import UNPLACED
from optnet.routing.layering import Layering, fit_layers, pack
from optnet.routing.search.hop_model import HopChoices
from optnet.routing.trees import summarise_routes
from optnet.searches.space import Model

Literal = cp_model.IntVar


class LayerModel:
    """A CP-SAT model that chooses minimal routes to some hosts, and layers for some pairs."""

    def __init__(
        self, fabric: Fabric, base: Layering, layer_count: int, free_hosts: Iterable[int]
    ) -> None:
        """The model chooses the routes to `free_hosts`. Those to other hosts stay as in `base`."""
        self.fabric = fabric
        self.base = base
        self.layer_count = layer_count
        self.cp = cp_model.CpModel()
        self.true = self.cp.new_constant(1)
        self.free_hosts = sorted(set(free_hosts))
        self.hops = HopChoices(self.cp, fabric, self.free_hosts)
        self.pair_layers: dict[tuple[int, int], list[Literal]] = {}
        self._fits = cache(self._new_fits)
        self._climbs = cache(self._new_climbs)
        self._position = cache(self._new_position)

    def free_pair(self, a: int, b: int, may_stay_out: bool = False) -> Literal | None:
        """Let the model choose a layer for the hosts `a` and `b`.

        If the pair `may_stay_out` of all layers, return the literal that says that it does.
        """
        home = self.fabric.host_switch
        choices = [self._literal() for _ in range(self.layer_count)]
        if may_stay_out:
            choices.append(self._literal())
        self.cp.add_exactly_one(choices)
        self.pair_layers[a, b] = choices[: self.layer_count]
        for layer, chosen in enumerate(self.pair_layers[a, b]):
            self.cp.add_implication(chosen, self._fits(layer, a, int(home[b])))
            self.cp.add_implication(chosen, self._fits(layer, b, int(home[a])))
        return choices[-1] if may_stay_out else None

    def keep_other_pairs(self) -> None:
        """Require each layer's order to fit the pairs that are not free, and so stay in it.
        Pairs of a layer that is being dropped are not kept."""
        layers = np.minimum(self.base.layer_matrix(), self.layer_count)
        for a, b in self.pair_layers:
            layers[a, b] = layers[b, a] = self.layer_count
        design = Layering(self.base.ports, layers).on(self.fabric)
        lanes = design.lane_rule.lane_count
        for held, wanted in zip(*design.dependencies.edges(), strict=True):
            if (layer := held % lanes) < self.layer_count:
                self.cp.add(
                    self._position(layer, held // lanes) < self._position(layer, wanted // lanes)
                )

    def layers_used(self) -> cp_model.LinearExpr:
        """Return an expression for the number of layers that the free pairs use."""
        used = [self.true, *(self._literal() for _ in range(1, self.layer_count))]
        for choices in self.pair_layers.values():
            for chosen, is_used in zip(choices[1:], used[1:], strict=True):
                self.cp.add_implication(chosen, is_used)
        for higher, lower in zip(used[1:], used, strict=False):
            self.cp.add_implication(higher, lower)
        return cp_model.LinearExpr.sum(used)

    def loads(self, demand: Array) -> list[cp_model.LinearExpr]:
        """Return an expression for each channel's load under `demand`, over its rate and rounded
        up."""
        fabric = self.fabric
        fixed = demand.copy()
        fixed[self.free_hosts] = 0
        terms = [[round(load)] for load in summarise_routes(fabric, self.base.ports, fixed).loads]
        for host in self.free_hosts:
            arriving: dict[int, list] = defaultdict(list)
            most = demand[host].astype(int)
            for switch in np.argsort(-fabric.distances[fabric.host_switch[host]])[:-1].tolist():
                flow = cp_model.LinearExpr.sum([int(demand[host, switch]), *arriving[switch]])
                shares = []
                for channel, taken in self.hops[host, switch].items():
                    shares.append(
                        self.cp.new_int_var(0, int(min(most[switch], demand[host].sum())), "")
                    )
                    self.cp.add(shares[-1] == 0).only_enforce_if(~taken)
                    terms[channel].append(shares[-1])
                    arriving[fabric.channels.target[channel]].append(shares[-1])
                    most[fabric.channels.target[channel]] += min(most[switch], demand[host].sum())
                self.cp.add(sum(shares) == flow)
        loads = map(cp_model.LinearExpr.sum, terms)
        return list(map(self._over_rate, loads, fabric.channel_rates.tolist()))

    def _over_rate(self, load: cp_model.LinearExpr, rate: float) -> cp_model.LinearExpr:
        """Return an expression that is at least `load` divided by `rate`."""
        if rate == 1:
            return load
        ratio = Fraction(rate).limit_denominator(10**4)
        scaled = self.cp.new_int_var(0, 2**40, "")
        self.cp.add(scaled * ratio.numerator >= load * ratio.denominator)
        return scaled

    def finish(self) -> Model:
        """Return the model in the form that the driver `cpsat` takes."""
        layers = (one for choices in self.pair_layers.values() if choices[1:] for one in choices)
        return Model(self.cp, [*self.hops.decisions, *layers], self._read)

    def hint_base(self) -> None:
        """Suggest the routes and layers of `base` to the solver as a first solution."""
        self.hops.hint(self.base.ports)
        layers = self.base.layer_matrix()
        for pair, choices in self.pair_layers.items():
            for layer, chosen in enumerate(choices):
                self.cp.add_hint(chosen, bool(layers[pair] == layer))

    def _read(self, solver: cp_model.CpSolver) -> Array:
        """Return the genome of the solver's solution. Pairs that it left out are layered
        first-fit."""
        ports = self.hops.chosen(solver, self.base.ports)
        layers = self.base.layer_matrix()
        layers[layers >= self.layer_count] = UNPLACED
        for (a, b), choices in self.pair_layers.items():
            chosen = (layer for layer, literal in enumerate(choices) if solver.value(literal))
            layers[a, b] = layers[b, a] = next(chosen, UNPLACED)
        return pack(self.fabric, fit_layers(self.fabric, ports, layers))

    def _literal(self) -> Literal:
        """Add a Boolean variable to the model."""
        return self.cp.new_bool_var("")

    def _hops_from(self, host: int, switch: int) -> dict[int, Literal]:
        """Return the channels by which `switch` may forward to `host`, each with the literal
        that chooses it. A fixed route has one, which is always true."""
        channel = int(self.fabric.channels.at[switch, self.base.ports[host, switch]])
        return self.hops.get((host, switch)) or ({channel: self.true} if channel >= 0 else {})

    def _new_fits(self, layer: int, host: int, switch: int) -> Literal:
        """Add a literal that, if true, makes the route from `switch` to `host` climb in `layer`."""
        fits = self._literal()
        for channel, taken in self._hops_from(host, switch).items():
            peer = int(self.fabric.channels.target[channel])
            for onward, also_taken in self._hops_from(host, peer).items():
                self.cp.add_bool_or(
                    [~fits, ~taken, ~also_taken, self._climbs(layer, channel, onward)]
                )
            if peer != self.fabric.host_switch[host]:
                self.cp.add_bool_or([~fits, ~taken, self._fits(layer, host, peer)])
        return fits

    def _new_climbs(self, layer: int, first: int, second: int) -> Literal:
        """Add a literal that, if true, puts the channel `first` before `second` in `layer`."""
        climbs = self._literal()
        in_order = self._position(layer, first) < self._position(layer, second)
        self.cp.add(in_order).only_enforce_if(climbs)
        return climbs

    def _new_position(self, layer: int, channel: int) -> Literal:
        """Add the variable for a channel's position in a layer's order."""
        return self.cp.new_int_var(0, len(self.fabric.channels.source), "")
