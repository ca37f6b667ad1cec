"""Every routing by name: the tables of `optnet.routing`, and the simulator's adaptive ones."""

from optnet.errors import InputError, suggest
from optnet.evaluators.simulator.adaptive.definition import Values
from optnet.evaluators.simulator.adaptive.registry import ADAPTIVE, find_adaptive
from optnet.network.fabric import Fabric
from optnet.network.options import Family, Spec
from optnet.routing.adaptive_design import AdaptiveDesign
from optnet.routing.design import Design
from optnet.routing.dragonfly.terrain import terrain_of
from optnet.routing.engines import TABLE_ROUTINGS, route_by_table
from optnet.routing.tables import Routing, one_lane

ROUTINGS = (*TABLE_ROUTINGS, *ADAPTIVE)


def route_with(fabric: Fabric, routing: str) -> Design:
    """Route a fabric in one of the ways that `optnet list` names.

    A dragonfly routing finds the groups first, and the design's fabric has them marked.
    """
    name = routing_name(routing)
    if name in TABLE_ROUTINGS:
        return route_by_table(fabric, routing)
    if name not in ADAPTIVE:
        mend = "Name one at a time." if "," in name else suggest(name, [*ROUTINGS, "a run folder"])
        raise InputError(f"unknown routing '{name}'. {mend}")
    return adaptive_design(fabric, name, adaptive_values(routing))


def routing_name(routing: str) -> str:
    return routing.partition(":")[0].strip().lower()


def adaptive_values(routing: str) -> Values:
    """All the parameters of a spec such as `ofar:local=70`, with the defaults filled in."""
    name = routing_name(routing)
    parameters = find_adaptive(name).parameters
    example = ",".join(f"{key}={known.default}" for key, known in list(parameters.items())[:2])
    spec = Spec(routing, {name: Family(f"{name}:{example}", tuple(parameters))}, "routing")
    return {key: parameter.read(spec, key) for key, parameter in parameters.items()}


def adaptive_design(fabric: Fabric, name: str, values: Values) -> AdaptiveDesign:
    terrain = terrain_of(fabric)
    guard = find_adaptive(name).safeguard(terrain, values)
    minimal = Routing(terrain.routes.ports, one_lane(guard.fabric))
    return AdaptiveDesign(guard.fabric, minimal, name, values, terrain, guard)
