"""`lash-layers` routes for collectives, or for lanes and load; afresh, or from earlier tables."""

from optnet.errors import InputError, located
from optnet.loading import load_fabric
from optnet.problems.lash_layers.collectives.problem import Collectives, suits
from optnet.problems.lash_layers.options import LashOptions
from optnet.problems.lash_layers.problem import LashLayers
from optnet.problems.lash_layers.repair import Repair
from optnet.problems.problem import Problem, ProblemContext, ProblemKind


def _create(options: LashOptions, context: ProblemContext) -> Problem:
    with located(context.place("fabric")):
        fabric = load_fabric(options.fabric, context.folder, link_rates=context.link_rates)
    if suits(options, context, fabric):
        return Collectives(options, context, fabric)
    if options.weights:
        raise InputError(
            f"{context.place('weights')}: only the search for slowdown or bandwidth on a cluster, "
            "or with detours, has weights. Remove them."
        )
    return (LashLayers if options.previous is None else Repair)(options, context, fabric)


LASH_LAYERS = ProblemKind(LashOptions, ("lanes",), _create, "genetic")
