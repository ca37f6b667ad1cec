"""The problems by name."""

from optnet.errors import InputError
from optnet.plugins import Catalogue, Plugins
from optnet.problems.problem import Problem

PROBLEMS = Catalogue(
    "problem",
    {
        "lash-layers": "optnet.problems.lash_layers.problem:LashLayers",
        "dragonfly-lanes": "optnet.problems.dragonfly_lanes.problem:DragonflyLanes",
        "ndt-ports": "optnet.problems.ndt_ports.problem:NdtPorts",
        "froots-layers": "optnet.problems.froots_layers:FrootsLayers",
        "adaptive-tuning": "optnet.problems.adaptive_tuning:AdaptiveTuning",
    },
)


def find_problem(plugins: Plugins, kind: object) -> type[Problem]:
    if kind is None:
        raise InputError(
            f"no kind of problem is given. Choose from: {', '.join(PROBLEMS.names())}."
        )
    return plugins.find_class(PROBLEMS, str(kind), Problem)
