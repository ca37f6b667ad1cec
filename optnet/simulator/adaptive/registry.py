"""The adaptive routings by name. Each is imported when it is asked for."""

from pkgutil import resolve_name

from optnet.simulator.adaptive.definition import AdaptiveRouting

ADAPTIVE = {
    "valiant": "optnet.simulator.adaptive.valiant:VALIANT",
    "ugal": "optnet.simulator.adaptive.ugal:UGAL",
    "pb": "optnet.simulator.adaptive.pb:PB",
    "ofar": "optnet.simulator.adaptive.ofar:OFAR",
    "ofar-l": "optnet.simulator.adaptive.ofar_l:OFAR_L",
}


def find_adaptive(name: str) -> AdaptiveRouting:
    return resolve_name(ADAPTIVE[name])
