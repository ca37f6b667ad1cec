"""The kind `dragonfly-lanes`, whose keys choose between two problems."""

from optnet.helpers.errors import located
from optnet.network.groups import as_dragonfly
from optnet.problems.campaign_problem import CampaignProblem, ProblemKind
from optnet.problems.context import ProblemContext
from optnet.problems.dragonfly_lanes.problem import DragonflyLanes, DragonflyOptions
from optnet.problems.lash_layers.kind import LASH_LAYERS, create_layered_problem
from optnet.problems.lash_layers.options import LashOptions


def create_problem(options: DragonflyOptions, context: ProblemContext) -> CampaignProblem:
    """Build the search over rules by classes of routes, unless no such rule can be safe.

    None is if each pair keeps one lane from end to end, the same in both directions. That case is
    searched pair by pair, over all shortest routes, as `lash-layers` does.
    """
    if options.lane_changes or not options.equal_levels:
        return DragonflyLanes(options, context)
    lanes = min(options.lanes or options.service_levels, options.service_levels)
    with located(context.place("fabric")):
        fabric = as_dragonfly(context.read_fabric(options.fabric))
    layered = LashOptions(kind=options.kind, fabric=options.fabric, lanes=lanes, export=True)
    return create_layered_problem(layered, context, fabric)


DRAGONFLY_LANES = ProblemKind(
    DragonflyOptions,
    ("throughput",),
    create_problem,
    "genetic",
    outputs=LASH_LAYERS.outputs,
    title="Routes and lanes",
)
