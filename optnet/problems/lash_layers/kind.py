"""`lash-layers` routes afresh, or repairs an earlier routing."""

from optnet.problems.lash_layers.problem import LashLayers, LashOptions
from optnet.problems.lash_layers.repair import Repair
from optnet.problems.problem import Problem, ProblemContext, ProblemKind


def _create(options: LashOptions, context: ProblemContext) -> Problem:
    return (LashLayers if options.previous is None else Repair)(options, context)


LASH_LAYERS = ProblemKind(LashOptions, ("lanes",), _create)
