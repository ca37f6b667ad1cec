"""`dragonfly-lanes` with one lane from end to end, the same in both directions.

No rule by classes is safe there, so it is searched pair by pair, over all shortest routes.
"""

from optnet.errors import located
from optnet.network.groups import as_dragonfly
from optnet.problems.dragonfly_lanes.problem import DragonflyOptions
from optnet.problems.lash_layers.problem import LashLayers, LashOptions
from optnet.problems.problem import Brief


class LayeredDragonfly(LashLayers):
    def __init__(self, options: DragonflyOptions, brief: Brief) -> None:
        lanes = min(options.lanes or options.service_levels, options.service_levels)
        super().__init__(
            LashOptions(kind=options.kind, fabric=options.fabric, lanes=lanes, export=True), brief
        )
        with located(brief.place("fabric")):
            self.fabric = as_dragonfly(self.fabric)
