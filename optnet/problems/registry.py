"""The problems by name."""

from functools import partial

from optnet.helpers.errors import InputError
from optnet.helpers.outputs import Output
from optnet.helpers.user_code.registry import Plugins, Registry
from optnet.problems.campaign_problem import CampaignProblem, ProblemKind
from optnet.problems.problem import Problem
from optnet.problems.user_problem import UserProblem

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
    if issubclass(problem, CampaignProblem):
        return ProblemKind(
            problem.Options, problem.default_objectives, problem, outputs=problem.outputs
        )
    return ProblemKind(
        problem.Options, UserProblem.default_objectives, partial(UserProblem, problem)
    )


def outputs_of(kind: str) -> tuple[type[Output], ...]:
    """The classes of the outputs that a run of this problem stores. No user's code is loaded."""
    return find_problem(Plugins(), kind).outputs if PROBLEMS.is_built_in(kind) else ()
