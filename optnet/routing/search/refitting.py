"""The search that fits repaired routes back into their layers, changing as little as will do."""

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.routing.by_table import TableRouting
from optnet.routing.completion import repair_routes
from optnet.routing.engines.first_fit import UNPLACED
from optnet.routing.layering import Layering, fit_layers
from optnet.routing.search.base import StepBudget
from optnet.routing.search.layers import LayeringSearch, layering_of
from optnet.routing.search.orders.cover import SPARING
from optnet.routing.search.orders.restoring import restore_hops, restore_layers
from optnet.routing.search.orders.search import NO_CAP, OrderSearch
from optnet.routing.search.orders.seeding import orders_of
from optnet.routing.search.task import SearchTask
from optnet.routing.tables import MAX_LANES

TRIES = 3
MINIMAL_WORK_PER_ENTRY = 1000  # spent on keeping routes minimal, before detours are allowed


class RefitSearch(LayeringSearch):
    """Completes the tables in use, and then moves routes until they fit the lanes again."""

    _completed_ports: Array

    def __init__(self, fabric: Fabric, task: SearchTask) -> None:
        """Settle the lanes to fit into: those that the task gives, or else as many as are in
        use."""
        super().__init__(fabric, task)
        assert task.in_use is not None
        self._in_use = task.in_use
        levels = task.in_use.levels
        self._levels = np.zeros((fabric.host_count,) * 2, np.uint8) if levels is None else levels
        self.lanes = min(task.lanes or task.in_use.lane_count, task.most_lanes or MAX_LANES)

    def prepare(
        self, work: float, rng: np.random.Generator, given: TableRouting | None = None
    ) -> Layering:
        """Send broken routes the shortest way round, on as many layers as they then need."""
        fabric = self.fabric
        if given is not None:
            self._completed_ports = given.ports
            return layering_of(given)
        ports, broken = repair_routes(fabric, self._in_use.ports[0])
        self._completed_ports = ports
        start = Layering(ports, self._known_levels())
        if not start.on(fabric).cycle:
            return start
        moved = broken[:, fabric.host_switch]
        preferred = np.where(moved | moved.T, UNPLACED, self._levels).astype(np.uint8)
        return fit_layers(fabric, ports, preferred)

    def divide_work(self, work: float) -> list[float]:
        """Return three equal steps, each of which is a try of its own."""
        return [work / TRIES] * TRIES

    def step(self, tables: Layering, budget: StepBudget, rng: np.random.Generator) -> Layering:
        """Try once to fit the completed routes into the lanes. If that fails, or `tables` fit
        already, return `tables` themselves."""
        if tables.layer_count <= self.lanes and not tables.on(self.fabric).cycle:
            return tables
        ports = self._completed_ports
        attempts = [(True, budget.work)]
        if self._in_use.were_minimal:
            attempts.insert(0, (False, min(budget.work, MINIMAL_WORK_PER_ENTRY * ports.size)))
        for detours, work in attempts:
            orders = self._old_orders(rng)
            search = OrderSearch(self.fabric, self.demand.flows, ports, orders, detours, rng)
            if search.run(NO_CAP, SPARING, work, budget.deadline):
                restore_hops(search.cover, ports)
                layers = search.layers()
                if layers is not None:
                    restore_layers(search.cover, layers, self._levels)
                return Layering(search.ports(), layers)
        return tables

    def _known_levels(self) -> Array:
        """Return the level in use of each pair of hosts. Those of a new host get 0."""
        return np.where(self._levels == UNPLACED, 0, self._levels).astype(np.uint8)

    def _old_orders(self, rng: np.random.Generator) -> Array:
        """Return a channel order for each lane, which the intact ones of the old routes climb."""
        remains = Layering(self._in_use.ports[0], self._known_levels()).on(self.fabric)
        orders = orders_of(remains, rng)
        return np.resize(orders, (self.lanes, orders.shape[1]))
