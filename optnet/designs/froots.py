"""The design of FRoots: tables, and for each switch a layer that does without it."""

from dataclasses import dataclass

import numpy as np

from optnet.arrays import whole_numbers
from optnet.compiled import Array
from optnet.designs.design import Design
from optnet.network.fabric import Fabric
from optnet.routing.froots import UNCOVERED, froots_routing, greedy_leaves, layer_count, layer_ports
from optnet.routing.tables import Routing
from optnet.store.documents import Record


@dataclass(frozen=True, eq=False)
class FrootsDesign(Design):
    leaf_layers: Array  # [switch] -> the layer in which it is a leaf, or UNCOVERED
    kind = "froots"

    def __post_init__(self) -> None:
        whole_numbers(self.leaf_layers, "leaf_layers", (self.fabric.switch_count,), int, UNCOVERED)
        super().__post_init__()

    @property
    def lanes(self) -> int:
        """A layer needs its lane even if it is only there for a failure."""
        return layer_count(self.leaf_layers)

    @property
    def uncovered(self) -> list[str]:
        return [self.fabric.switch_names[n] for n in np.flatnonzero(self.leaf_layers == UNCOVERED)]

    def record(self) -> Record:
        facts, arrays = super().record()
        return Record(facts, arrays | {"leaf_layers": self.leaf_layers})

    @classmethod
    def from_record(cls, record: Record) -> "FrootsDesign":
        tables = Design.from_record(record)
        return cls(tables.fabric, tables.routing, record.arrays["leaf_layers"])

    def fallback(self, failed_switch: int) -> Routing | None:
        layer, rule = self.leaf_layers[failed_switch], self.routing.lane_rule
        if layer == UNCOVERED:
            return None
        on_its_lane = rule._replace(turn_lanes=np.full_like(rule.turn_lanes, layer))
        return Routing(layer_ports(self.fabric, self.leaf_layers == layer), on_its_lane)


def froots(fabric: Fabric, leaf_layers: Array | None = None) -> FrootsDesign:
    leaves = greedy_leaves(fabric) if leaf_layers is None else leaf_layers
    return FrootsDesign(fabric, froots_routing(fabric, leaves), leaves)
