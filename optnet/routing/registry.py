"""Every routing by name. Each is imported when it is asked for."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from optnet.helpers.user_code.registry import Plugins, Registry
from optnet.network.fabric import Fabric
from optnet.network.spec_grammar import Family, Spec
from optnet.routing.base import Routing
from optnet.routing.parameters import LANES_GIVEN, RoutingKind, Values

ROUTINGS = Registry(
    "routing",
    {
        "minhop": "optnet.routing.engines.minhop:minhop",
        "updown": "optnet.routing.engines.updown:updown",
        "provisional": "optnet.routing.engines.provisional:provisional",
        "lash": "optnet.routing.engines.lash:lash",
        "dfsssp": "optnet.routing.engines.dfsssp:dfsssp",
        "ftree": "optnet.routing.engines.ftree:ftree",
        "dor": "optnet.routing.engines.dor:dor",
        "dort": "optnet.routing.engines.dort:dort",
        "froots": "optnet.routing.engines.froots:froots",
        "intermediate": "optnet.routing.local_rerouting.intermediate:through_nearest_nodes",
        "d3r": "optnet.routing.engines.dragonfly.schemes:D3R",
        "d3r-3": "optnet.routing.engines.dragonfly.schemes:D3R_3",
        "dla": "optnet.routing.engines.dragonfly.schemes:DLA",
        "min": "optnet.routing.engines.dragonfly.schemes:MIN",
        "adaptive": "optnet.routing.adaptive.multipath:adaptive",
        "ecmp": "optnet.routing.adaptive.multipath:ecmp",
        "spray": "optnet.routing.adaptive.multipath:spray",
        "valiant": "optnet.routing.adaptive.valiant:VALIANT",
        "ugal": "optnet.routing.adaptive.ugal:UGAL",
        "pb": "optnet.routing.adaptive.pb:PB",
        "ofar": "optnet.routing.adaptive.ofar:OFAR",
        "ofar-l": "optnet.routing.adaptive.ofar:OFAR_L",
    },
)
# What makes a stored routing again, by its kind. One that its spec describes needs no entry.
_RESTORERS = {
    "named": "optnet.routing.registry:_by_its_spec",
    "tables": "optnet.routing.by_table:TableRouting.restored",
    "froots": "optnet.routing.engines.froots:FrootsRouting.restored",
    "twin-torus": "optnet.routing.engines.twin:TwinRouting.restored",
    "intermediate": "optnet.routing.local_rerouting.intermediate:IntermediateRouting.restored",
    "tabulated": "optnet.routing.own.tabulated:TabulatedRouting.restored",
}


def routing_name(spec: str) -> str:
    """Return the name at the start of a spec such as `ofar:local=70`, in lower case."""
    return spec.partition(":")[0].strip().lower()


def routing_kind(name: str) -> RoutingKind:
    """Look a routing up by name, and return how to build it and which parameters it takes."""
    found = Plugins().find(ROUTINGS, name)
    if isinstance(found, RoutingKind):
        return found
    return RoutingKind(lambda fabric, _: found(fabric), {})


def values_in(spec: str) -> Values:
    """Read the values of all a routing's parameters from its spec, with the defaults filled in."""
    name = routing_name(spec)
    parameters = {"lanes": LANES_GIVEN, **routing_kind(name).parameters}
    read = Spec(spec, {name: Family(f"{name}:lanes=4", tuple(parameters))}, "routing")
    return {key: parameter.read(read, key) for key, parameter in parameters.items()}


def build_routing(fabric: Fabric, name: str, values: Values) -> Routing:
    """Build the named routing with these values of its parameters, and spread it over more lanes if
    they ask for that."""
    kind = routing_kind(name)
    routing = kind.build(fabric, {key: values[key] for key in kind.parameters})
    if values["lanes"] and "lanes" not in kind.parameters:
        return routing.on_lanes(values["lanes"])
    return routing


def named_routing(fabric: Fabric, spec: str) -> Routing:
    """Build the routing that a spec such as `ofar:local=70` names.

    A dragonfly routing finds the groups first, and its fabric has them marked.
    """
    return build_routing(fabric, routing_name(spec), values_in(spec))


def restored(stored: Mapping[str, Any]) -> Routing:
    """Make a routing again from its stored values, whose `kind` says of which class it is."""
    return resolve_name(_RESTORERS[stored["kind"]])(stored)


def _by_its_spec(stored: Mapping[str, Any]) -> Routing:
    """Build a stored routing anew from its spec. Only a built-in name is accepted."""
    if not ROUTINGS.is_built_in(routing_name(stored["spec"])):  # a stored file never runs code
        raise KeyError(stored["spec"])
    return named_routing(stored["fabric"], stored["spec"])
