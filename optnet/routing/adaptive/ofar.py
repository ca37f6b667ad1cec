"""OFAR (García et al., 2015): any switch may misroute a packet, on lanes that have no order.

What keeps it from deadlock is the escape network, which a packet may take whenever it has nowhere
else to go. OFAR-L has no local misroutes once a packet has left its source group.

The escape network carries very little, so a network that fills up would slow to its pace.
Congestion management prevents that, by holding back the hosts' packets before buffers are full.
"""

from functools import cached_property, partial

import numpy as np

from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric, LaneChannel
from optnet.routing.adaptive import ofar_choice, ofar_rule
from optnet.routing.adaptive.escape_networks import escape_network
from optnet.routing.adaptive.ofar_rule import OfarRule
from optnet.routing.base import check_lanes_given
from optnet.routing.by_hop import HopRouting
from optnet.routing.engines.dragonfly.intact import intact_dragonfly
from optnet.routing.parameters import LANES_GIVEN, RoutingKind, RoutingParameter, Values, one_of
from optnet.routing.tables import distinct_destinations, uniform_ports
from optnet.routing.walking import Walks
from optnet.simulator.forwarding import Forwarding
from optnet.simulator.settings import SimulationSettings
from optnet.simulator.state import GLOBAL_LINK, LOCAL_LINK

ORDINARY_LANES = 3
_PERCENTAGES = (10, 30, 50, 70, 80, 90, 100)
PARAMETERS = {
    "threshold": one_of("relative", "fixed"),
    "local": RoutingParameter(90, _PERCENTAGES, most=100),
    "global": RoutingParameter(90, _PERCENTAGES, most=100),
    "minimum": RoutingParameter(0, (0, 10, 25, 50, 75), most=100),
    "trigger": one_of("granted", "busy"),
    "policy": one_of("mixed", "current"),
    "congestion": one_of("base", "none", "escape"),
    "bubble": RoutingParameter(2, (1, 2), least=1, only_with=(("congestion", "base"),)),
    "ceiling": RoutingParameter(20, (20, 50, 80), most=99, only_with=(("congestion", "escape"),)),
    "escape": one_of("embedded", "physical", "tree", "none", tuned=False),
    "ways": RoutingParameter(2, least=1, most=2),
    "lanes": LANES_GIVEN,
    "global_lanes": RoutingParameter(2, least=1, most=15),
}


class Ofar(HopRouting):
    """The routing OFAR or OFAR-L on a dragonfly, with its escape network."""

    rule: OfarRule
    _dragonfly: Fabric
    is_adaptive = True
    walk = ofar_rule.walk
    advance = ofar_choice.advance

    @property
    def given_fabric(self) -> Fabric:
        """The dragonfly without the links of a physical escape ring."""
        return self._dragonfly

    def on_lanes(self, lanes: int) -> "Ofar":
        """Build OFAR again with that many lanes, and its other parameters unchanged."""
        return _ofar(self.name, self._dragonfly, {**self.values, "lanes": lanes})

    @cached_property
    def _walks(self) -> Walks:
        """The result of following the escape hops from everywhere, since a packet can get anywhere.

        Its escape hop is the same by whichever link it came, and no other hop leads onto the escape
        network, so one link stands for all of a switch.
        """
        fabric = self.fabric
        channels = self.fabric.channels
        if not len(self.rule.escape_ports):
            hosts = distinct_destinations(fabric, self.rule.tables.minimal)
            return self.walked(targets=hosts, starts=np.arange(len(channels.source)) * self.lanes)
        into = channels.reverse[np.unique(channels.source, return_index=True)[1]]
        return self.walked(starts=into * self.lanes)

    @cached_property
    def _cycle(self) -> tuple[LaneChannel, ...]:
        """A cycle of dependencies that can deadlock, or an empty tuple. Plain rings, in which no
        chain of waits forks or joins, do not count if a bubble keeps them moving."""
        held, wanted = self.dependencies.edges()
        on_escape = np.isin(held, wanted)
        is_rings = all(len(set(ends[on_escape])) == on_escape.sum() for ends in (held, wanted))
        return () if self.rule.escape_bubble and is_rings else super()._cycle

    def forwarding(self, settings: SimulationSettings) -> Forwarding:
        """Return OFAR as the simulator runs it, after checking that the buffers have room for its
        bubbles."""
        rule = self.rule
        forwarding = super().forwarding(settings)
        flits = forwarding.links_on(self.fabric).buffer_flits.min()
        needed = (1 + rule.escape_bubble) * settings.packet_flits
        if flits < needed:
            raise InputError(
                f"OFAR's bubble needs buffers of {needed} flits, and the smallest has {flits}. "
                "Enlarge the buffers, or shorten the packets."
            )
        # A packet that had to leave more room than a buffer has could never be injected.
        bubble = min(rule.injection_bubble, int(flits) // settings.packet_flits - 1)
        return forwarding._replace(rule=rule._replace(injection_bubble=bubble))


def _ofar(name: str, fabric: Fabric, values: Values) -> Ofar:
    """Build `ofar` or `ofar-l`, as `name` says, on a dragonfly with these values of the
    parameters."""
    dragonfly, tables = intact_dragonfly(fabric)
    kind = values["escape"]
    has_own_lane = kind in ("embedded", "tree")
    if values["congestion"] == "escape" and not has_own_lane:
        raise InputError("congestion=escape needs an embedded escape network. Use congestion=base.")
    escape_lanes = 1 if has_own_lane else 0
    lanes = values["lanes"] or ORDINARY_LANES + escape_lanes
    check_lanes_given(lanes, 1 + escape_lanes)
    fabric, ports, exits = escape_network(dragonfly, kind, values["ways"])
    link = uniform_ports(fabric)
    ends = (fabric.channels.source, fabric.channels.port)
    link[ends] = np.where(fabric.is_global, GLOBAL_LINK, LOCAL_LINK)
    rule = OfarRule(
        tables,
        link,
        local_lanes=lanes - escape_lanes,
        global_lanes=min(lanes - escape_lanes, values["global_lanes"]),
        misroutes_locally=name == "ofar",
        mixed=values["policy"] == "mixed",
        eager=values["trigger"] == "busy",
        relative=values["threshold"] == "relative",
        local_limit=values["local"],
        global_limit=values["global"],
        least_fullness=values["minimum"],
        injection_bubble=values["bubble"] if values["congestion"] == "base" else 0,
        escape_ceiling=values["ceiling"] if values["congestion"] == "escape" else 100,
        escape_ports=ports,
        escape_exits=exits,
        escape_lane=lanes - 1 if has_own_lane else 0,
        escape_bubble=1 if kind in ("embedded", "physical") else 0,
    )
    return Ofar(fabric, name, rule, lanes, values={**values, "lanes": lanes}, _dragonfly=dragonfly)


OFAR = RoutingKind(partial(_ofar, "ofar"), PARAMETERS)
# Without local misroutes, one local link can jam a whole group, so hosts must be held back sooner.
OFAR_L = RoutingKind(
    partial(_ofar, "ofar-l"), PARAMETERS | {"bubble": PARAMETERS["bubble"]._replace(default=3)}
)
