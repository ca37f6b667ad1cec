"""What CP-SAT is asked: the best design of all, or a better one near a given design."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from ortools.sat.python import cp_model

from optnet.evaluators.builtin import LANES, MAX_LOAD
from optnet.evaluators.objective import Objective
from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.problems.lash_layers.layer_model import LayerModel
from optnet.routing.layering import Layering
from optnet.searches.space import Criterion, Model

LARGEST_WHOLE_MODEL = 15_000  # routes, or pairs, times layers
FREE_ROUTES = 300  # in a neighbourhood
FREE_PAIRS = 300


@dataclass(frozen=True)
class LayerSubproblems:
    """Builds the CP-SAT models of minimal routes in layers, for one fabric and its demands."""

    fabric: Fabric
    demand: Array  # whose max load is to be lowered
    cap: int | None = None  # on the max load under `capped_demand`
    capped_demand: Array | None = None

    def whole(
        self,
        base: Layering,
        layer_count: int,
        goal: Objective | None,
        later: Sequence[tuple[Objective, str | None]] = (),
    ) -> Model | None:
        """Build the model of all designs on so many layers, or return None if it would be too
        large.

        It minimises `goal`, which is the lanes or the max load. Without one it seeks any design
        within the limits. `later` are what to minimise after that, each with the label that it
        proves.
        """
        hosts = self.fabric.host_count
        if hosts * max(self.fabric.switch_count, hosts // 2) * layer_count > LARGEST_WHOLE_MODEL:
            return None
        model = LayerModel(self.fabric, base, layer_count, range(hosts))
        for a, b in self._pairs(np.ones((hosts, hosts), bool)):
            model.free_pair(a, b)
        sought = [goal, *(objective for objective, _ in later)]
        expressions = {}
        is_capped = self.capped_demand is self.demand
        if MAX_LOAD in sought or is_capped:
            most = math.ceil(self.demand.sum() / self.fabric.channel_rates.min(initial=1))
            if is_capped and self.cap:
                most = min(most, self.cap)
            peak = model.cp.new_int_var(0, most, "")
            for load in model.loads(self.demand):
                model.cp.add(load <= peak)
            expressions[MAX_LOAD] = cp_model.LinearExpr.sum([peak])
        if not is_capped:
            self._keep_the_cap(model)
        if LANES in sought:
            expressions[LANES] = model.layers_used()
        if goal:
            model.cp.minimize(expressions[goal])
        criteria = [Criterion(expressions[objective], label) for objective, label in later]
        return replace(model.finish(), later=criteria)

    def fewer_layers(self, base: Layering, rng: np.random.Generator) -> Model:
        """Build a model near `base` that moves as many pairs as possible out of the last layer."""
        layers = base.layer_matrix()
        last = base.layer_count - 1
        stragglers = rng.permutation(np.argwhere(np.triu(layers == last)))
        model, free = self._neighbourhood(base, last, stragglers.ravel())
        free[tuple(stragglers[:FREE_PAIRS].T)] = True
        # Pairs near the first straggler are the likeliest to be in its way.
        switches = self.fabric.host_switch
        away = self.fabric.distances[switches[stragglers[0]]][:, switches].min(axis=0)
        nearness = np.add.outer(away, away) + 2 * rng.random(layers.shape)
        free.flat[np.argsort(nearness, axis=None)[: 2 * FREE_PAIRS]] = True
        left_out = [model.free_pair(a, b, may_stay_out=True) for a, b in self._pairs(free)]
        model.keep_other_pairs()
        self._keep_the_cap(model)
        model.cp.minimize(sum(literal for literal in left_out if literal is not None))
        model.hint_base()
        return model.finish()

    def lower_load(self, base: Layering, layer_count: int, rng: np.random.Generator) -> Model:
        """Build a model near `base` that leaves as little load as possible at the present peak."""
        channels = self.fabric.channels
        design = base.on(self.fabric)
        loads = design.loads_under(self.demand) / self.fabric.channel_rates
        peak = math.ceil(loads.max())
        hottest = rng.choice(np.flatnonzero(loads == loads.max()))
        users = np.flatnonzero(base.ports[:, channels.source[hottest]] == channels.port[hottest])
        candidates = np.concatenate([rng.permutation(users)[:3], rng.permutation(len(base.ports))])
        model, free = self._neighbourhood(base, layer_count, candidates)
        for a, b in self._pairs(free):
            model.free_pair(a, b)
        model.keep_other_pairs()
        if self.capped_demand is not self.demand:
            self._keep_the_cap(model)
        target = peak - max(1, peak // 20)
        overs = [model.cp.new_int_var(0, peak - target, "") for _ in loads]
        highest = model.cp.new_int_var(0, peak - target, "")
        for load, over in zip(model.loads(self.demand), overs, strict=True):
            model.cp.add(load <= target + over)
            model.cp.add(over <= highest)
        model.cp.minimize(sum(overs) + len(overs) * highest)
        model.hint_base()
        return model.finish()

    def _keep_the_cap(self, model: LayerModel) -> None:
        """Require every load to be within the cap, if there is one."""
        if self.cap is not None and self.capped_demand is not None:
            for load in model.loads(self.capped_demand):
                model.cp.add(load <= self.cap)

    def _neighbourhood(
        self, base: Layering, layer_count: int, hosts: Array
    ) -> tuple[LayerModel, Array]:
        """Start a model in which the routes to the first few of `hosts` are free. Return it with
        a mask of their pairs."""
        chosen = list(dict.fromkeys(hosts.tolist()))[: max(2, FREE_ROUTES // len(base.ports))]
        free = np.zeros((len(base.ports),) * 2, bool)
        free[chosen] = True
        return LayerModel(self.fabric, base, layer_count, chosen), free

    def _pairs(self, free: Array) -> list[list[int]]:
        """List the pairs of hosts on different switches that the mask `free` has either way
        round."""
        switches = self.fabric.host_switch
        return np.argwhere(np.triu((free | free.T) & (switches[:, None] != switches))).tolist()
