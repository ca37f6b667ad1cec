"""The problems by name."""

from functools import partial

from pydantic import create_model

from optnet.helpers.errors import InputError
from optnet.helpers.outputs import Output
from optnet.helpers.user_code.registry import Plugins, Registry
from optnet.problems.campaign_problem import ProblemKind, TrafficOptions
from optnet.problems.problem import Problem, ProblemOptions
from optnet.problems.user_problem import UserProblem

PROBLEMS = Registry(
    "problem",
    {
        "lash-layers": "optnet.problems.lash_layers.kind:LASH_LAYERS",
        "dragonfly-lanes": "optnet.problems.dragonfly_lanes.kind:DRAGONFLY_LANES",
        "ndt-ports": "optnet.problems.ndt_ports.problem:NDT_PORTS",
        "froots-layers": "optnet.problems.froots_layers:FROOTS_LAYERS",
        "adaptive-tuning": "optnet.problems.adaptive_tuning:ADAPTIVE_TUNING",
        "rank-placement": "optnet.problems.rank_placement.problem:RANK_PLACEMENT",
        "intermediate-nodes": "optnet.problems.intermediate_nodes.problem:INTERMEDIATE_NODES",
        "added-cables": "optnet.problems.added_cables:ADDED_CABLES",
        "parameters": "optnet.problems.parameters.problem:PARAMETERS",
        "cabling": "optnet.problems.cabling.problem:CABLING",
    },
)


def find_problem(plugins: Plugins, kind: object) -> ProblemKind:
    """Look up the `kind` of a campaign's [problem] table, which may name a user's own class."""
    if kind is None:
        raise InputError(
            f"no kind of problem is given. Choose from: {', '.join(PROBLEMS.names())}."
        )
    found = plugins.find(PROBLEMS, str(kind))
    if isinstance(found, ProblemKind):
        return found
    problem = PROBLEMS.checked_class(found, str(kind), Problem)
    return ProblemKind(_with_traffic(problem.Options), ("max-load",), partial(UserProblem, problem))


def _with_traffic(options: type[ProblemOptions]) -> type[ProblemOptions]:
    """Add the keys of the campaign's traffic to a user's, unless they mean something else there."""
    keys = {field.alias or name for name, field in options.model_fields.items()}
    if keys & {"traffic", "mapping"} or options.model_config.get("extra") != "forbid":
        return options
    if options is ProblemOptions:
        return TrafficOptions
    return create_model(options.__name__, __base__=(options, TrafficOptions))


def built_in_kind(kind: str) -> ProblemKind | None:
    """The built-in problem of that name. It is None for a user's own, whose code is not loaded."""
    return find_problem(Plugins(), kind) if PROBLEMS.is_built_in(kind) else None


def outputs_of(kind: str) -> tuple[type[Output], ...]:
    """The classes of the outputs that a run of this problem stores."""
    found = built_in_kind(kind)
    return found.outputs if found else ()


def title_of(kind: str) -> str:
    """What a run of this problem finds, for the heading of its report."""
    found = built_in_kind(kind)
    return found.title if found and found.title else kind
