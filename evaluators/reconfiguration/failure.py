"""What fails, and the routings for what is left."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from optnet.compiled import Array
from optnet.designs.design import Design
from optnet.errors import InputError, suggest
from optnet.network.checks import stranded_switches
from optnet.network.fabric import Fabric
from optnet.network.failures import links_to_fail
from optnet.routing.previous import NEW, PreviousRouting
from optnet.routing.tables import Routing, uniform_ports


@dataclass(frozen=True, eq=False)
class Failure:
    fabric: Fabric
    remains: Fabric
    switch: int | None = None

    @cached_property
    def senders(self) -> Fabric:
        """The hosts of a failing switch take no part, so that the load is the same throughout."""
        return replace(
            self.fabric, computes=self.fabric.computes & (self.fabric.host_switch != self.switch)
        )

    def place(self, design: Design) -> Routing:
        """A layered routing of the remains, numbered as the whole fabric is."""
        previous = PreviousRouting(design, self.fabric)
        rule = design.routing.lane_rule
        classes = rule.source_class[previous.old_host], rule.target_class[previous.old_host]
        ports = previous.loaded_ports
        ports[:, previous.old_switch == NEW] = 1  # any port of a dead switch drops
        return Routing(
            ports,
            rule._replace(
                source_class=classes[0],
                target_class=classes[1],
                port_kind=uniform_ports(self.fabric),
            ),
        )

    def dead_channels(self, design: Design) -> Array:
        return np.setdiff1d(
            np.arange(len(self.fabric.channels.source)),
            PreviousRouting(design, self.remains).old_channel,
        )


def failure_of(fabric: Fabric, links: int | None, switch: str | None, seed: int) -> Failure:
    """`switch` is a name, or `random`. By default one link fails."""
    rng = np.random.default_rng(seed)
    if switch is None:
        return Failure(fabric, fabric.without_links(links_to_fail(fabric, links or 1, rng)))
    if links:
        raise InputError("give links to fail or a switch, not both.")
    names = fabric.switch_names
    if switch not in (*names, "random"):
        raise InputError(
            f"no switch is named '{switch}'. {suggest(switch, ['random', *names[:20]])}"
        )
    for number in (
        [names.index(switch)] if switch in names else rng.permutation(len(names)).tolist()
    ):
        remains = fabric.without_switch(number)
        if remains.computes.any() and not len(stranded_switches(remains)):
            return Failure(fabric, remains, number)
    raise InputError(
        f"the loss of '{switch}' would split the fabric, or leave no host. Fail another."
    )
