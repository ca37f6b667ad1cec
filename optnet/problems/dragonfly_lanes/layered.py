"""`dragonfly-lanes` with one lane from end to end, the same in both directions.

No rule by classes is safe there, so it is searched pair by pair, over all shortest routes.
"""

from pathlib import Path

from optnet.errors import located
from optnet.network.groups import as_dragonfly
from optnet.problems.dragonfly_lanes.problem import DragonflyOptions, export_or_explain
from optnet.problems.lash_layers.problem import LashLayers, LashOptions
from optnet.problems.problem import Brief
from optnet.searches.space import Genome


class LayeredDragonfly(LashLayers):
    def __init__(self, options: DragonflyOptions, brief: Brief) -> None:
        lanes = min(options.lanes or options.service_levels, options.service_levels)
        super().__init__(LashOptions(kind=options.kind, fabric=options.fabric, lanes=lanes), brief)
        with located(brief.place("fabric")):
            self.fabric = as_dragonfly(self.fabric)

    def write_outputs(self, genome: Genome, folder: Path) -> list[str]:
        return export_or_explain(self.decode(genome), folder)
