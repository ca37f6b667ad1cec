"""The kinds whose keys and goals choose among several problems."""

from optnet.helpers.errors import InputError, located
from optnet.network.groups import as_dragonfly
from optnet.opensm.export.outputs import Export, NotExported
from optnet.problems.campaign_problem import CampaignProblem, ProblemKind
from optnet.problems.context import ProblemContext
from optnet.problems.dragonfly_lanes.problem import DragonflyLanes, DragonflyOptions
from optnet.problems.lash_layers.beside_adaptive import BesideAdaptive
from optnet.problems.lash_layers.collectives.choosing import paths_for, suits
from optnet.problems.lash_layers.collectives.problem import Collectives
from optnet.problems.lash_layers.layers.problem import LashLayers
from optnet.problems.lash_layers.outputs import MoreLanes, Repaired
from optnet.problems.lash_layers.repair import Repair
from optnet.problems.lash_layers.tables.search import LashOptions


def _lash_layers(options: LashOptions, context: ProblemContext) -> CampaignProblem:
    """For collectives, or for lanes and load; afresh, or from earlier tables."""
    with located(context.place("fabric")):
        fabric = context.read_fabric(options.fabric)
    paths = paths_for(options, context, fabric)
    if paths > 1 or suits(options, context, fabric):
        return Collectives(options, context, fabric, paths)
    if options.weights:
        raise InputError(
            f"{context.place('weights')}: only the search for slowdown or bandwidth on a cluster, "
            "or with detours, has weights. Remove them."
        )
    return (LashLayers if options.previous is None else Repair)(options, context, fabric)


def _dragonfly_lanes(options: DragonflyOptions, context: ProblemContext) -> CampaignProblem:
    """With one lane from end to end, the same in both directions, no rule by classes is safe. So
    that is searched pair by pair, over all shortest routes."""
    if options.lane_changes or not options.equal_levels:
        return DragonflyLanes(options, context)
    lanes = min(options.lanes or options.service_levels, options.service_levels)
    with located(context.place("fabric")):
        fabric = as_dragonfly(context.read_fabric(options.fabric))
    layered = LashOptions(kind=options.kind, fabric=options.fabric, lanes=lanes, export=True)
    return LashLayers(layered, context, fabric)


_OF_TABLES = (Export, NotExported, MoreLanes, Repaired, BesideAdaptive)
LASH_LAYERS = ProblemKind(
    LashOptions, ("lanes",), _lash_layers, "genetic", outputs=_OF_TABLES, title="Routing tables"
)
DRAGONFLY_LANES = ProblemKind(
    DragonflyOptions,
    ("throughput",),
    _dragonfly_lanes,
    "genetic",
    outputs=_OF_TABLES,
    title="Routes and lanes",
)
