"""What fails, and the routings for what is left."""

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
from optnet.routing.repair.previous import NEW, PreviousRouting
from optnet.routing.tables import uniform_ports


@dataclass(frozen=True, eq=False)
class Failure:
    fabric: Fabric
    remains: Fabric
    switch: int | None = None
    cycle: int = 0  # after the first failure
    earlier: tuple["Failure", ...] = ()  # each with all that has failed by its cycle

    @property
    def sequence(self) -> tuple["Failure", ...]:
        return *self.earlier, self

    @cached_property
    def cut(self) -> Fabric:
        """The remains, numbered as the whole fabric is."""
        links = self.fabric.links
        dead = np.isin(self.fabric.channels.at[links[:, 0], links[:, 1]], self.dead_channels)
        return self.senders.without_links(np.flatnonzero(dead))

    @cached_property
    def senders(self) -> Fabric:
        """The hosts of a failing switch take no part, so that the load is the same throughout."""
        return replace(
            self.fabric, computes=self.fabric.computes & (self.fabric.host_switch != self.switch)
        )

    def place(self, design: TableRouting) -> TableRouting:
        """A layered routing of the remains, numbered as the whole fabric is."""
        previous = PreviousRouting(design, self.fabric)
        rule = design.lane_rule
        classes = rule.source_class[previous.old_host], rule.target_class[previous.old_host]
        ports = previous.loaded_ports[0]
        ports[:, previous.old_switch == NEW] = 1  # any port of a dead switch drops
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
    """So many random `links`, or the `named` ones, or a `switch`: a name, or `random`.

    By default one link fails. Links fail `interval` cycles apart, unless a name ends in @CYCLE.
    """
    rng = np.random.default_rng(seed)
    if sum(map(bool, (links, switch, named))) > 1:
        raise InputError(
            "give random links, named links or a switch to fail, and only one of them."
        )
    if switch:
        return _of_a_switch(fabric, switch, rng)
    failing = [] if named else links_to_fail(fabric, links or 1, rng).tolist()
    cycles = [turn * interval for turn in range(len(failing) + len(named))]
    for turn, text in enumerate(named):
        timed = re.fullmatch(r"(.*)@\s*(\d{1,9})\s*", text)
        cycles[turn] = int(timed[2]) if timed else cycles[turn]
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


def _of_a_switch(fabric: Fabric, name: str, rng: np.random.Generator) -> Failure:
    is_random = name == "random" and name not in fabric.switch_names
    for number in (
        rng.permutation(fabric.switch_count).tolist() if is_random else [find_switch(fabric, name)]
    ):
        remains = fabric.without_switch(number)
        if remains.computes.any() and not len(stranded_switches(remains)):
            return Failure(fabric, remains, number)
    raise InputError(
        f"the loss of '{name}' would split the fabric, or leave no host. Fail another."
    )
