"""`dragonfly-lanes` assigns lanes by classes of routes, or where that cannot be, pair by pair."""

from optnet.errors import located
from optnet.loading import load_fabric
from optnet.network.groups import as_dragonfly
from optnet.problems.dragonfly_lanes.problem import DragonflyLanes, DragonflyOptions
from optnet.problems.lash_layers.options import LashOptions
from optnet.problems.lash_layers.problem import LashLayers
from optnet.problems.problem import Problem, ProblemContext, ProblemKind


class LayeredDragonfly(LashLayers):
    """One lane from end to end, the same in both directions. No rule by classes is safe there, so
    it is searched over all shortest routes."""

    def __init__(self, options: DragonflyOptions, context: ProblemContext) -> None:
        lanes = min(options.lanes or options.service_levels, options.service_levels)
        with located(context.place("fabric")):
            fabric = load_fabric(options.fabric, context.folder, link_rates=context.link_rates)
            fabric = as_dragonfly(fabric)
        layered = LashOptions(kind=options.kind, fabric=options.fabric, lanes=lanes, export=True)
        super().__init__(layered, context, fabric)


def _create(options: DragonflyOptions, context: ProblemContext) -> Problem:
    by_class = options.lane_changes or not options.equal_levels
    return (DragonflyLanes if by_class else LayeredDragonfly)(options, context)


DRAGONFLY_LANES = ProblemKind(DragonflyOptions, ("throughput",), _create, "genetic")
