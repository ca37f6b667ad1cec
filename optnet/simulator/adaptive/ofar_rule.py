"""OFAR's parameters, and the rule that its compiled functions read."""

from collections.abc import Callable
from typing import Any, NamedTuple

from optnet.compiled import Array
from optnet.errors import InputError
from optnet.routing.dragonfly.avoidance import DeadlockAvoidance, escape_network
from optnet.routing.dragonfly.intact import DragonflyTables, IntactDragonfly
from optnet.simulator.adaptive.definition import AdaptiveSetup, Parameter, Values, one_of
from optnet.simulator.forwarding import Router
from optnet.simulator.settings import SimulationSettings
from optnet.simulator.state import GLOBAL_LINK, LOCAL_LINK
from optnet.simulator.wiring import lane_flits

_PERCENTAGES = (10, 30, 50, 70, 80, 90, 100)
PARAMETERS = {
    "threshold": one_of("relative", "fixed"),
    "local": Parameter(90, _PERCENTAGES, most=100),
    "global": Parameter(90, _PERCENTAGES, most=100),
    "minimum": Parameter(0, (0, 10, 25, 50, 75), most=100),
    "trigger": one_of("granted", "busy"),
    "policy": one_of("mixed", "current"),
    "congestion": one_of("none", "base", "escape"),
    "bubble": Parameter(2, (1, 2), least=1, only_with=(("congestion", "base"),)),
    "ceiling": Parameter(20, (20, 50, 80), most=99, only_with=(("congestion", "escape"),)),
    "escape": one_of("embedded", "physical", "tree", "none", tuned=False),
    "ways": Parameter(2, least=1, most=2),
    "lanes": Parameter(3, least=1, most=15),
    "global_lanes": Parameter(2, least=1, most=15),
}


class Ofar(NamedTuple):
    tables: DragonflyTables
    local_lanes: int
    global_lanes: int
    misroutes_locally: bool
    mixed: bool
    eager: bool
    relative: bool
    local_limit: int  # percent
    global_limit: int
    least_fullness: int
    injection_bubble: int  # packets of room that injection must leave
    escape_ceiling: int  # percent; at 100 injection is never held
    has_escape: bool
    escape_ports: Array  # [destination, switch]
    escape_exits: Array  # [switch] -> the numbers of its ports on the escape network, then zeros
    escape_lane: int  # of an embedded network; a physical ring has all the lanes, and 0 here
    escape_bubble: int


def avoidance(dragonfly: IntactDragonfly, values: Values) -> DeadlockAvoidance:
    if values["congestion"] == "escape" and values["escape"] not in ("embedded", "tree"):
        raise InputError("congestion=escape needs an embedded escape network. Use congestion=base.")
    return escape_network(dragonfly, values["escape"], values["ways"], values["lanes"])


def ofar_router(
    advance: Any, misroutes_locally: bool
) -> Callable[[AdaptiveSetup, SimulationSettings], Router]:
    def router(setup: AdaptiveSetup, settings: SimulationSettings) -> Router:
        values, escape = setup.parameters, setup.avoidance
        rule = Ofar(
            setup.tables,
            local_lanes=values["lanes"],
            global_lanes=min(values["lanes"], values["global_lanes"]),
            misroutes_locally=misroutes_locally,
            mixed=values["policy"] == "mixed",
            eager=values["trigger"] == "busy",
            relative=values["threshold"] == "relative",
            local_limit=values["local"],
            global_limit=values["global"],
            least_fullness=values["minimum"],
            injection_bubble=values["bubble"] if values["congestion"] == "base" else 0,
            escape_ceiling=values["ceiling"] if values["congestion"] == "escape" else 100,
            has_escape=values["escape"] != "none",
            escape_ports=escape.ports,
            escape_exits=escape.exits,
            escape_lane=0 if values["escape"] == "physical" else values["lanes"],
            escape_bubble=int(values["escape"] in ("embedded", "physical")),
        )
        _check_settings(rule, setup, settings)
        return Router(advance, rule, setup.lanes, settings)

    return router


def _check_settings(rule: Ofar, setup: AdaptiveSetup, settings: SimulationSettings) -> None:
    sizes = lane_flits(settings, setup.lanes, setup.lanes, setup.avoidance.fabric)
    flits = sizes[[LOCAL_LINK, GLOBAL_LINK]].min()
    needed = (1 + max(rule.escape_bubble, rule.injection_bubble)) * settings.packet_flits
    if flits < needed:
        raise InputError(
            f"OFAR's bubble needs buffers of {needed} flits, and the smallest has {flits}. "
            "Enlarge the buffers, or shorten the packets."
        )
    if settings.chosen_rounds == 1 and not rule.eager:
        raise InputError(
            "OFAR misroutes a packet that lost a round, so with one round it never would. "
            "Allow two allocator rounds, or use trigger=busy."
        )
