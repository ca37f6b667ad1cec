"""Fail each cable and each switch in turn, repair the routes, and rank what is lost."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from optnet.designs.design import Design
from optnet.helpers.compiling.kernels import Array, kernel
from optnet.helpers.errors import InputError
from optnet.helpers.parallel.pool import Pool, Resources
from optnet.network.fabric import Channels, Fabric
from optnet.routing.by_table import TableRouting
from optnet.routing.levels import is_cluster
from optnet.routing.repair.repairer import Repairer, RepairResult
from optnet.traffic.phases import notes_on_sample
from optnet.workflows.what_if.counting import LossCounter, MovedRoutes
from optnet.workflows.what_if.rerouting import REPAIRING, Rerouting

SAMPLED_FLOWS = 300_000  # of the all-to-all
MOST_WORK = 10**11  # table entries, over all failures
BATCH = 16  # Failures that need no search are handed to a thread so many at a time.
DIGITS = 9  # Figures are rounded, so that the order of a sum never decides a rank.


class Outage(NamedTuple):
    """One cable or switch that fails."""

    name: str
    dead_channels: Array
    switch: int | None = None


NOTHING = Outage("nothing", np.empty(0, int))


class Loss(NamedTuple):
    """The figures that are left after an outage, once the routes are repaired."""

    name: str
    hosts_cut_off: int
    max_load: float
    slowdown: float
    fits_lanes: bool  # whether the mended routes are safe on their old lanes
    is_searched: bool = False  # whether a search has changed the mended routes


class DrainCost(NamedTuple):
    """What it costs to take some parts out of use."""

    parts: list[str]
    before: Loss
    after: Loss  # once the routes are repaired with the plug-in's effort
    changed_entries: int  # in the switches that stay in use
    # For each further failure that would cut hosts off, the drained parts that are then used again
    back_in_use: dict[str, list[str]]
    # On a cluster, the slowdowns before and after of the all-to-alls other than shift, by name
    other_patterns: dict[str, tuple[float, float]]

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {"before": self.before._asdict(), "after": self.after._asdict()}


class RankedLosses(NamedTuple):
    """What `what-if` finds. The lists of links and switches have the worst first."""

    now: Loss  # with nothing lost
    links: list[Loss]
    switches: list[Loss]
    effort: float  # of each repair
    # The worst link, and the worst switch that cuts no host off, as the plug-in would repair them.
    # Each is listed only if the plug-in's search changes it.
    in_plugin: list[Loss]
    drain: DrainCost | None = None  # With one, all the other figures are of the drained fabric.

    def to_json(self) -> dict[str, Any]:
        lists = {"links": self.links, "switches": self.switches, "in_plugin": self.in_plugin}
        listed = {key: [loss._asdict() for loss in losses] for key, losses in lists.items()}
        drain = {"drain": self.drain.to_json()} if self.drain else {}
        return {**drain, "now": self.now._asdict(), "effort": self.effort, **listed}


def all_to_all(fabric: Fabric) -> str:
    """The name of the traffic whose slowdown `what-if` counts."""
    return f"shift:rails=no,phases={_counted_phases(fabric)}"


def notes_on_slowdown(fabric: Fabric) -> list[str]:
    """Say so if the slowdown is counted on only some of the all-to-all's phases."""
    return notes_on_sample("The slowdown", _counted_phases(fabric), int(fabric.computes.sum()))


def _counted_phases(fabric: Fabric) -> int:
    """The most phases of the all-to-all on which this fabric's slowdown is counted."""
    return math.ceil(SAMPLED_FLOWS / fabric.host_count)


def check_size(fabric: Fabric) -> None:
    """Refuse a fabric on which trying every failure would take hours."""
    failures = len(fabric.links) + fabric.switch_count
    if failures * fabric.host_count * fabric.switch_count > MOST_WORK:
        raise InputError(
            f"{fabric}: past the limit of {MOST_WORK:.0e} for failures x hosts x switches. "
            "Use a part of the fabric."
        )


def complete_tables(design: Design) -> TableRouting:
    """Return the design's forwarding tables. Raise an InputError if it has none, or has gaps."""
    routing = design.tables
    if gap := routing.incompleteness():
        raise InputError(
            f"{gap}. If the tables are older than the cabling, repair them first with "
            "optnet route --from."
        )
    return routing


def link_outages(fabric: Fabric) -> list[Outage]:
    """The failure of each row of `fabric.links`."""
    reverse = fabric.channels.reverse
    return [
        Outage(fabric.describe_channel(channel), np.array([channel, reverse[channel]]))
        for channel in fabric.link_channels
    ]


def switch_outages(fabric: Fabric) -> list[Outage]:
    """The failure of each switch, with all its links."""
    channels, outages = fabric.channels, []
    for switch, name in enumerate(fabric.switch_names):
        leaving = np.arange(channels.first[switch], channels.first[switch + 1])
        outages.append(Outage(name, np.append(leaving, channels.reverse[leaving]), switch))
    return outages


class OutageStudy:
    """Repairs one complete routing after any outage, and measures it. Threads may share it."""

    def __init__(self, routing: TableRouting, rerouting: Rerouting = REPAIRING) -> None:
        self.fabric, self.repairer = routing.fabric, Repairer(routing)
        self.rerouting = rerouting
        self._is_by_name = rerouting.routes_each_failure(self.fabric)
        assert self.repairer.mender is not None
        self.mender = self.repairer.mender
        checks_lanes = not self.repairer.needs_one_lane_only
        phase_count = _counted_phases(self.fabric)
        self._counter = LossCounter(routing, self.mender, phase_count, checks_lanes)

    def outages(self) -> list[Outage]:
        """The failures to be ranked: those of each link, and then those of each switch."""
        return link_outages(self.fabric) + switch_outages(self.fabric)

    def loss_after(self, outage: Outage, effort: float) -> Loss:
        """Repair the routes after an outage with that effort, and return their figures."""
        is_lost = lost_switches(self.fabric, outage)
        computes = self.fabric.computes
        cut_off = int(computes[is_lost[self.fabric.host_switch]].sum())
        if computes.sum() - cut_off < 2:
            return Loss(outage.name, cut_off, 0, 1, True)
        repaired, fits_lanes = self.repaired_after(outage, is_lost, effort)
        if isinstance(repaired, RepairResult):
            return self.loss_of(outage, cut_off, repaired)
        max_load = round(self._counter.max_load(repaired), DIGITS)
        slowdown = round(self._counter.slowdown(repaired), DIGITS)
        return Loss(outage.name, cut_off, max_load, slowdown, fits_lanes)

    def loss_of(self, outage: Outage, cut_off: int, repaired: RepairResult) -> Loss:
        """Return the figures of the routes that a whole repair has made after an outage."""
        max_load = round(repaired.routing.max_load(), DIGITS)
        slowdown = round(self._counter.slowdown_of(repaired.routing), DIGITS)
        return Loss(
            outage.name, cut_off, max_load, slowdown, repaired.fits_lanes, repaired.is_searched
        )

    def repaired_after(
        self, outage: Outage, is_lost: Array, effort: float
    ) -> tuple[MovedRoutes | RepairResult, bool]:
        """Repair the routes among the switches that are not lost, and say if they fit their lanes.

        Where the repair's first step settles the tables, only that step is taken, and only the
        routes that it moves are returned.
        """
        channels, repairer = self.fabric.channels, self.repairer
        is_dead = is_lost[channels.source] | is_lost[channels.target]
        is_dead[outage.dead_channels] = True
        mended = self.mender.mend(np.flatnonzero(is_dead), is_lost)
        if mended is not None:
            moved = self._counter.moved_routes(mended, is_lost)
            fits_lanes = repairer.needs_one_lane_only or self._counter.fits_lanes(moved)
            if self._is_by_name:
                is_settled = not len(moved.after.row)  # Routes that all still work are kept.
            else:
                is_settled = repairer.keeps_mended_tables(effort, fits_lanes)
            if is_settled:
                return moved, fits_lanes
        remains = self.fabric.without_links(np.flatnonzero(is_dead[self.fabric.link_channels]))
        result = self.routes_on(remains.part(~is_lost) if is_lost.any() else remains, effort)
        return result, result.fits_lanes

    def routes_on(self, remains: Fabric, effort: float) -> RepairResult:
        """The routes that replace the broken ones, on what an outage has left of the fabric."""
        if self._is_by_name:
            return self.rerouting.routes_on(remains, self.repairer, effort)
        return self.rerouting.repaired(remains, self.repairer, effort)


def lost_switches(fabric: Fabric, outage: Outage) -> Array:
    """[switch] -> whether it fails, or is cut off from the part with most computing hosts"""
    is_dead = np.zeros(len(fabric.channels.source), bool)
    is_dead[outage.dead_channels] = True
    part = _connected_parts(fabric.channels, is_dead)
    is_alive = fabric.computes & (fabric.host_switch != outage.switch)
    is_lost = part != np.bincount(part[fabric.host_switch[is_alive]], minlength=1).argmax()
    if outage.switch is not None:
        is_lost[outage.switch] = True
    return np.asarray(is_lost)


@kernel
def _connected_parts(channels: Channels, is_dead: Array) -> Array:
    """[switch] -> the lowest switch that it can still reach"""
    part, queue = np.full(len(channels.at), -1), np.empty(len(channels.at), np.int64)
    for first in range(len(part)):
        if part[first] >= 0:
            continue
        part[first] = queue[0] = first
        done, found = 0, 1
        while done < found:
            switch = queue[done]
            done += 1
            for channel in range(channels.first[switch], channels.first[switch + 1]):
                peer = channels.target[channel]
                if part[peer] < 0 and not is_dead[channel]:
                    part[peer], queue[found] = first, peer
                    found += 1
    return part


def ranked_losses(
    design: Design,
    effort: float,
    jobs: int,
    watch: Callable[[str, float], None],
    rerouting: Rerouting = REPAIRING,
) -> RankedLosses:
    """Rank the loss of every link and switch of a design, each repaired with that effort."""
    return rank_outages(OutageStudy(complete_tables(design), rerouting), effort, jobs, watch)


def rank_outages(
    study: OutageStudy, effort: float, jobs: int, watch: Callable[[str, float], None]
) -> RankedLosses:
    """Measure each of a study's outages, once it is repaired with that effort.

    Losses are ranked by the hosts cut off. Then comes the slowdown on a cluster, where the max
    load misleads, and the max load elsewhere.
    """
    pool, on_cluster = Pool(study, Resources(jobs)), is_cluster(study.fabric)

    def measured(outages: list[Outage], effort: float, doing: str) -> list[Loss]:
        size = 1 if effort else BATCH
        calls = [(outages[first : first + size], effort) for first in range(0, len(outages), size)]
        losses: list[Loss] = []
        for batch in pool.map(_losses_after, calls, threads=True):
            assert isinstance(batch, list)
            losses += batch
            watch(doing, len(losses) / len(outages))
        return losses

    def harm(pair: tuple[Outage, Loss]) -> tuple[float, ...]:
        _, loss = pair
        if on_cluster:
            return loss.hosts_cut_off, loss.slowdown, loss.max_load
        return loss.hosts_cut_off, loss.max_load, loss.slowdown

    outages = study.outages()
    losses = measured(outages, effort, "Failing each cable and switch")
    pairs = sorted(zip(outages, losses, strict=True), key=harm, reverse=True)
    links = [(outage, loss) for outage, loss in pairs if outage.switch is None]
    switches = [(outage, loss) for outage, loss in pairs if outage.switch is not None]
    in_plugin = []
    plugins_effort = study.rerouting.plugins_effort
    if effort == 0 and plugins_effort:
        worst = []
        for kind in (links, switches):
            worst += [outage for outage, loss in kind if not loss.hosts_cut_off][:1]
        searched = measured(worst, plugins_effort, "Repairing the worst as the plug-in does")
        in_plugin = [loss for loss in searched if loss.is_searched]
    now = study.loss_after(NOTHING, 0)
    return RankedLosses(
        now, [loss for _, loss in links], [loss for _, loss in switches], effort, in_plugin
    )


def _losses_after(study: OutageStudy, outages: Sequence[Outage], effort: float) -> list[Loss]:
    """Measure a batch of outages, as one task for a thread."""
    return [study.loss_after(outage, effort) for outage in outages]
