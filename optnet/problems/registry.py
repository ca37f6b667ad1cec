"""The problems by name."""

from pkgutil import resolve_name

from optnet.errors import InputError, suggest
from optnet.problems.problem import Problem

PROBLEMS = {
    "lash-layers": "optnet.problems.lash_layers.problem:LashLayers",
    "dragonfly-lanes": "optnet.problems.dragonfly_lanes.problem:DragonflyLanes",
    "ndt-ports": "optnet.problems.ndt_ports.problem:NdtPorts",
}


def find_problem(kind: object) -> type[Problem]:
    name = str(kind).lower().replace("_", "-")
    if name not in PROBLEMS:
        cause = "no kind of problem is given" if kind is None else f"unknown problem '{kind}'"
        raise InputError(f"{cause}. {suggest(name, PROBLEMS)}")
    return resolve_name(PROBLEMS[name])
