"""What a drain costs, and what each further failure would cost while it lasts."""

from collections.abc import Callable

import numpy as np

from optnet.designs.design import Design
from optnet.network.drains import Drain, drain
from optnet.network.nodes import is_aggregation
from optnet.routing.by_table import TableRouting
from optnet.routing.congestion import slowdown
from optnet.routing.levels import is_cluster
from optnet.routing.repair.drained_routes import on_drained_fabric
from optnet.routing.repair.repairer import Repairer, RepairResult
from optnet.traffic.software import AT_ONCE, WINDOW, AllToAllPattern
from optnet.traffic.workload import Workload
from optnet.workflows.what_if.losses import (
    NOTHING,
    DrainCost,
    Loss,
    Outage,
    OutageStudy,
    RankedLosses,
    complete_tables,
    lost_switches,
    rank_outages,
)
from optnet.workflows.what_if.rerouting import Rerouting


def ranked_losses_when_drained(
    design: Design,
    done: Drain,
    effort: float,
    jobs: int,
    watch: Callable[[str, float], None],
    rerouting: Rerouting,
) -> RankedLosses:
    """Drain a design's routes as the plug-in would, and rank the failures of what is left in use.

    `done` is a drain of the design's fabric.
    """
    routing = complete_tables(design)
    watch("Draining", 0)
    repaired = _drained_routes(routing, done, rerouting)
    study = DrainedStudy(repaired.routing, done, rerouting)
    losses = rank_outages(study, effort, jobs, watch)
    is_changed = repaired.routing.path_ports != routing.path_ports
    cost = DrainCost(
        parts=list(dict.fromkeys(one.name for one in done.parts if one.is_drained)),
        before=OutageStudy(routing).loss_after(NOTHING, 0)._replace(name="before"),
        after=losses.now._replace(
            name="drained", fits_lanes=repaired.fits_lanes, is_searched=repaired.is_searched
        ),
        changed_entries=int(is_changed[..., ~done.is_dead_end].sum()),
        back_in_use={
            outage.name: names
            for outage in study.outages()
            if (names := _refused_parts(study.drain_after(outage)))
        },
        other_patterns=_other_patterns(routing, repaired.routing),
    )
    return losses._replace(drain=cost)


def _other_patterns(before: TableRouting, after: TableRouting) -> dict[str, tuple[float, float]]:
    """Count what a drain costs the software that does not send pair by pair."""

    def slowdown_of(pattern: AllToAllPattern, routing: TableRouting) -> float:
        return slowdown(routing, Workload(pattern.served).phases_on(routing.fabric))

    patterns = (WINDOW, AT_ONCE) if is_cluster(before.fabric) else ()
    return {one.name: (slowdown_of(one, before), slowdown_of(one, after)) for one in patterns}


def _drained_routes(routing: TableRouting, done: Drain, rerouting: Rerouting) -> RepairResult:
    """Return the routes as they are if they avoid the drained parts, and else the new ones."""
    if unchanged := on_drained_fabric(routing, done.fabric):
        return RepairResult(unchanged, fits_lanes=True)
    return rerouting.routes_on(done.fabric, Repairer(routing), rerouting.plugins_effort)


def _refused_parts(done: Drain | None) -> list[str]:
    """Name the parts that a drain has had to leave in use."""
    return list(dict.fromkeys(one.name for one in done.parts if one.refusal)) if done else []


class DrainedStudy(OutageStudy):
    """A study of a drained fabric, in which a drained part is used again if hosts need it."""

    def __init__(self, routing: TableRouting, done: Drain, rerouting: Rerouting) -> None:
        super().__init__(routing, rerouting)
        self._drain = done
        self._host_switches = np.unique(self.fabric.host_switch[~is_aggregation(self.fabric)])

    def outages(self) -> list[Outage]:
        """The failures of what is in use. A drained switch or its last link would not be missed."""
        is_dead_end, channels = self._drain.is_dead_end, self.fabric.channels

        def is_in_use(outage: Outage) -> bool:
            if outage.switch is not None:
                return not is_dead_end[outage.switch]
            return not is_dead_end[channels.source[outage.dead_channels]].any()

        return list(filter(is_in_use, super().outages()))

    def loss_after(self, outage: Outage, effort: float) -> Loss:
        again = self.drain_after(outage)
        if again is None or not _refused_parts(again):
            return super().loss_after(outage, effort)
        cut_off = int(self.fabric.computes.sum() - again.fabric.computes.sum())
        if again.fabric.computes.sum() < 2:
            return Loss(outage.name, cut_off, 0, 1, True)
        return self.loss_of(outage, cut_off, self.routes_on(again.fabric, effort))

    def drain_after(self, outage: Outage) -> Drain | None:
        """Drain anew what an outage leaves of the whole fabric, as the plug-in does at each sweep.

        Return None if the outage cuts no host off but for those of a failed switch itself.
        """
        is_cut_off = lost_switches(self.fabric, outage)
        if outage.switch is not None:
            is_cut_off[outage.switch] = False
        if not is_cut_off[self._host_switches].any():
            return None
        whole, ours = self._drain.whole, self.fabric.channels
        is_dead = np.zeros(len(whole.channels.source), bool)
        dead = outage.dead_channels
        is_dead[whole.channels.at[ours.source[dead], ours.port[dead]]] = True
        is_dead |= whole.channels.source == outage.switch
        is_dead |= is_dead[whole.channels.reverse]
        is_lost = lost_switches(whole, outage._replace(dead_channels=np.flatnonzero(is_dead)))
        remains = whole.without_links(np.flatnonzero(is_dead[whole.link_channels])).part(~is_lost)
        return drain(remains, [found.part for found in self._drain.parts])
