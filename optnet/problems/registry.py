"""The problems by name."""

from optnet.errors import InputError
from optnet.plugins.registry import Plugins, Registry
from optnet.problems.problem import Problem, ProblemKind

PROBLEMS = Registry(
    "problem",
    {
        "lash-layers": "optnet.problems.kinds:LASH_LAYERS",
        "dragonfly-lanes": "optnet.problems.kinds:DRAGONFLY_LANES",
        "ndt-ports": "optnet.problems.ndt_ports.problem:NdtPorts",
        "froots-layers": "optnet.problems.froots_layers:FrootsLayers",
        "adaptive-tuning": "optnet.problems.adaptive_tuning:AdaptiveTuning",
        "rank-placement": "optnet.problems.rank_placement.problem:RANK_PLACEMENT",
        "intermediate-nodes": "optnet.problems.intermediate_nodes.problem:IntermediateNodes",
        "added-cables": "optnet.problems.added_cables:AddedCables",
        "parameters": "optnet.problems.parameters.problem:PARAMETERS",
        "cabling": "optnet.problems.cabling.problem:Cabling",
    },
)


def find_problem(plugins: Plugins, kind: object) -> ProblemKind:
    if kind is None:
        raise InputError(
            f"no kind of problem is given. Choose from: {', '.join(PROBLEMS.names())}."
        )
    if isinstance(found := plugins.find(PROBLEMS, str(kind)), ProblemKind):
        return found
    problem = PROBLEMS.checked_class(found, str(kind), Problem)
    return ProblemKind(problem.Options, problem.default_objectives, problem)
