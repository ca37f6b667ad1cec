"""One improving step: fit the routes into fewer layers, or lower their max load."""

from dataclasses import dataclass

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.routing.engines.updown import updown_order
from optnet.routing.layering import Layering, fit_layers
from optnet.routing.search.orders.cover import COVERING, LOWERING_LOAD
from optnet.routing.search.orders.search import OrderSearch
from optnet.routing.search.orders.seeding import compact_switch_order, orders_of

CAP_STEP = 0.01  # the share by which the cap on the load is lowered at a time
# A near miss is worth carrying into the next step if at most this share of the pairs is left.
NEAR_MISS = 0.03


@dataclass(frozen=True)
class LayerImprover:
    """Runs the search over channel orders once, for a given amount of work."""

    fabric: Fabric
    demand: Array  # whole numbers
    detours: bool
    work: float
    deadline: float
    rng: np.random.Generator

    def fewer_layers(self, start: Layering, cap: int, fewest: int) -> Layering:
        """Drop layers, down to `fewest`, for as long as all pairs can be covered with a max load
        within `cap`. Return the last layering that was reached."""
        search, best = self._order_search(start), start
        while search.run(cap, COVERING, self.work, self.deadline):
            best = Layering(search.ports(), search.layers())
            if search.layer_count <= fewest:
                return best
            search.drop_layer()
        # The pairs that are left go into a layer of their own, and the next step starts there.
        if search.status["uncovered"] <= NEAR_MISS * len(start.ports) ** 2 + 1:
            search.force_loads(cap, self.deadline)
            if search.peak_load <= cap:
                attempt = fit_layers(self.fabric, search.ports(), search.layers())
                if attempt.layer_count <= best.layer_count:
                    return attempt
        return best

    def lower_load(self, start: Layering, layers: int, floor: float) -> Layering:
        """Lower the max load step by step, down to `floor`, on up to `layers` layers. Return the
        last layering that was reached."""
        search, best = self._order_search(start, layers), start
        peak = search.peak_load
        # The last part of the work takes any gain, however small.
        for cut, work in ((CAP_STEP, self.work * 0.7), (0, self.work)):
            while peak > max(floor, 1):
                cap = int(max(floor, min(peak - 1, peak * (1 - cut))))
                # A slow link may always carry one pair, even if that is above a tiny cap.
                if (
                    not search.run(cap, LOWERING_LOAD, work, self.deadline)
                    or search.peak_load >= peak
                ):
                    break
                best = Layering(search.ports(), search.layers())
                peak = search.peak_load
        return best

    def _order_search(self, start: Layering, layers: int = 0) -> OrderSearch:
        """Set the search up from `start`. If that has fewer than `layers`, up*/down* orders from
        random roots are added."""
        fabric = self.fabric
        orders = list(orders_of(start.on(fabric), self.rng))
        for root in self.rng.integers(fabric.switch_count, size=max(0, layers - len(orders))):
            orders.append(updown_order(fabric, compact_switch_order(fabric, root, self.rng)))
        return OrderSearch(
            fabric, self.demand, start.ports, np.array(orders), self.detours, self.rng
        )
