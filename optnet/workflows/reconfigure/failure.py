"""The links or the switch that fail, and the fabric that is left."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError, located
from optnet.network.connectivity import links_to_fail, stranded_switches
from optnet.network.fabric import Fabric
from optnet.network.naming import find_link, find_switch
from optnet.routing.by_table import TableRouting
from optnet.routing.repair.change import NEW, FabricChange
from optnet.routing.tables import NO_ROUTE, uniform_ports


@dataclass(frozen=True, eq=False)
class Failure:
    """All that has failed in `fabric` by some cycle. The fabric that is left is `remains`."""

    fabric: Fabric
    remains: Fabric
    switch: int | None = None
    cycle: int = 0  # after the first failure
    earlier: tuple["Failure", ...] = ()  # each with all that has failed by its cycle

    @property
    def sequence(self) -> tuple["Failure", ...]:
        """The earlier failures and then this one, in the order in which they happen."""
        return *self.earlier, self

    @cached_property
    def without_dead_links(self) -> Fabric:
        """The remains, with a failed switch left in so that all keep their numbers."""
        links = self.fabric.links
        dead = np.isin(self.fabric.channels.at[links[:, 0], links[:, 1]], self.dead_channels)
        return self.with_surviving_senders.without_links(np.flatnonzero(dead))

    @cached_property
    def with_surviving_senders(self) -> Fabric:
        """The whole fabric, in which the hosts of a failing switch send and receive nothing.

        So the load is the same before the failure and after it.
        """
        return replace(
            self.fabric, computes=self.fabric.computes & (self.fabric.host_switch != self.switch)
        )

    def on_whole_fabric(self, design: TableRouting) -> TableRouting:
        """Renumber a layered routing of the remains as the whole fabric is numbered."""
        change = FabricChange(design.fabric, self.fabric)
        rule = design.lane_rule
        classes = rule.source_class[change.old_host], rule.target_class[change.old_host]
        ports = design.ports[np.ix_(change.old_host, change.old_switch)]
        ports[change.old_host == NEW] = NO_ROUTE
        ports[:, change.old_switch == NEW] = 1  # Any port of a dead switch drops packets.
        return TableRouting(
            self.fabric,
            ports,
            rule._replace(
                source_class=classes[0],
                target_class=classes[1],
                port_kind=uniform_ports(self.fabric),
            ),
        )

    @cached_property
    def dead_channels(self) -> Array:
        """The numbers of the whole fabric's channels that the remains lack."""
        channels, left = self.fabric.channels, self.remains.channels
        switches = np.delete(
            np.arange(self.fabric.switch_count), [] if self.switch is None else self.switch
        )
        return np.setdiff1d(
            np.arange(len(channels.source)), channels.at[switches[left.source], left.port]
        )


def failure_of(
    fabric: Fabric,
    links: int | None,
    switch: str | None,
    seed: int,
    named: Sequence[str] = (),
    interval: int = 0,
) -> Failure:
    """Choose what fails: so many random `links`, the `named` ones, or a `switch`.

    A switch is given by its name, or as `random`. By default one link fails. Links fail `interval`
    cycles apart, unless a name ends in @CYCLE.
    """
    rng = np.random.default_rng(seed)
    if sum(map(bool, (links, switch, named))) > 1:
        raise InputError(
            "give random links, named links or a switch to fail, and only one of them."
        )
    if switch:
        return _switch_failure(fabric, switch, rng)
    failing = [] if named else links_to_fail(fabric, links or 1, rng).tolist()
    cycles = [turn * interval for turn in range(len(failing) + len(named))]
    for turn, text in enumerate(named):
        timed = re.fullmatch(r"(.*)@\s*(\d{1,9})\s*", text)
        if timed:
            cycles[turn] = int(timed[2])
        with located("--fail-link"):
            failing.append(find_link(fabric, timed[1] if timed else text))
            if failing[-1] in failing[:-1]:
                raise InputError(f"'{text}' names a link twice. Keep one.")
            if len(stranded_switches(fabric.without_links(np.array(failing)))):
                raise InputError(f"the loss of '{text}' would split the fabric. Leave it out.")
    steps = [
        Failure(
            fabric,
            fabric.without_links(np.compress(np.array(cycles) <= cycle, failing)),
            None,
            cycle - min(cycles),
        )
        for cycle in sorted(set(cycles))
    ]
    return replace(steps[-1], earlier=tuple(steps[:-1]))


def _switch_failure(fabric: Fabric, name: str, rng: np.random.Generator) -> Failure:
    """The failure of the named switch, or of a random one, which must not split the fabric."""
    is_random = name == "random" and name not in fabric.switch_names
    if is_random:
        numbers = rng.permutation(fabric.switch_count).tolist()
    else:
        numbers = [find_switch(fabric, name)]
    for number in numbers:
        remains = fabric.without_switch(number)
        if remains.computes.any() and not len(stranded_switches(remains)):
            return Failure(fabric, remains, number)
    raise InputError(
        f"the loss of '{name}' would split the fabric, or leave no host. Fail another."
    )
