"""The adaptive routings by name. Each is imported when it is asked for."""

from pkgutil import resolve_name

from optnet.evaluators.simulator.adaptive.definition import AdaptiveRouting

ADAPTIVE = {
    "valiant": "optnet.evaluators.simulator.adaptive.valiant:VALIANT",
    "ugal": "optnet.evaluators.simulator.adaptive.ugal:UGAL",
    "pb": "optnet.evaluators.simulator.adaptive.pb:PB",
    "ofar": "optnet.evaluators.simulator.adaptive.ofar:OFAR",
    "ofar-l": "optnet.evaluators.simulator.adaptive.ofar_l:OFAR_L",
}


def find_adaptive(name: str) -> AdaptiveRouting:
    return resolve_name(ADAPTIVE[name])
