"""Route the fabric of each sweep, starting from the tables that the switches hold."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from optnet.helpers.errors import InputError
from optnet.helpers.quantities import counted
from optnet.live.candidates import (
    IMPROVED,
    REPAIRED,
    RESTORED,
    SEARCHED,
    TOOK_NEXT,
    UNCHANGED,
    Candidates,
    OfferedSubnet,
    digest_if_new,
    with_managers_traffic,
)
from optnet.live.choice import (
    ADOPTED,
    MENDED,
    better_of_own_and_running,
    pinned_unless_repair_harms,
    with_levels_of,
)
from optnet.live.current import CurrentRun
from optnet.live.drains import (
    DrainedParts,
    warning_of_waiting,
    with_links_still_in_use,
)
from optnet.live.improving import can_match_ftree, goes_up_then_down, improved
from optnet.live.layout import FOUND, NEXT, STATE
from optnet.live.options import EngineOptions
from optnet.live.protocol import Sweep
from optnet.live.quality import Quality
from optnet.live.repairs import SubnetRepairs
from optnet.live.running import differs_from, is_worth_keeping, with_likely_tree
from optnet.live.state import EngineState, identity_of
from optnet.live.status import DrainFacts
from optnet.network.drains import Drain
from optnet.network.fabric import Fabric
from optnet.opensm.speed_support import notes_on_speeds
from optnet.routing.by_table import TableRouting
from optnet.routing.levels import is_cluster
from optnet.routing.paths import lids_per_host
from optnet.routing.repair.multicast_tree import links_between_hosts, with_tree_kept
from optnet.routing.repair.subnet import (
    CarriedOverRouting,
    carried_to,
    host_tables,
    subnets_around,
)
from optnet.routing.repair.transitions import is_safe_change
from optnet.routing.repair.upload_plan import AT_RISK, HELD, UploadPlan, plan_upload, with_paths
from optnet.routing.subnet.routing import SubnetRouting
from optnet.traffic.compute_nodes import note_on_assumed

STEPPED = "took a step towards new tables"
ADVICE_ON_ONE_LANE = (
    "since working routes had to move at once. That ends with this sweep. If jobs report "
    "timeouts now, this is why; drain a cable before you pull it"
)
ADVICE_ON_LANES = (
    "since tables on several lanes cannot change in steps. Open connections keep their old SLs, "
    "so restart the jobs that report timeouts"
)


class SweepOutcome(NamedTuple):
    """The routing that a sweep gets, what was done to get it, and what the log says of it."""

    subnet: SubnetRouting  # of the whole fabric, drained parts too
    action: str
    notes: list[str]  # on this sweep alone
    warnings: list[str]  # on what the administrator should mend
    cleared: SubnetRouting | None  # has gaps for the entries to empty before `subnet` is written
    drains: list[DrainFacts]


class Engine:
    """Chooses the routing of each sweep, and keeps its state in the plug-in's folder."""

    def __init__(self, folder: Path, options: EngineOptions) -> None:
        self.folder, self.options = folder, options
        self.state = EngineState.load(folder)
        (folder / STATE).mkdir(exist_ok=True)
        self.change: UploadPlan | None = None  # the last, while it has steps left or is held back
        self.goal: SubnetRouting | None = None  # of the last sweep, without the drained parts
        self._change_was_for = ("", "")  # the identities of its whole and its drained fabric
        self._improved: SubnetRouting | None = None
        self._compared = ""  # the identity of the fabric that `improve` has last looked at
        self._needs_thorough_look = False  # whether the cables or jobs have changed since
        self._notes: list[str] = []
        self._warnings: list[str] = []
        self._drained = DrainedParts(folder, options.drained)
        self._current = CurrentRun(folder, options)
        self._repairing = SubnetRepairs()

    @property
    def is_pinned(self) -> bool:
        """Whether the administrator has chosen the routing, so that no better one replaces it."""
        is_offered = self.state.has_taken_next and not self.options.long_seconds
        return bool(self.options.routing) or is_offered

    def prepare(self) -> None:
        """Get ready to repair the tables in use, so that the sweep after a failure is short."""
        if self.state.last and not self.change:
            self._repairing.prepare(self.state.last)

    def note_new_jobs(self) -> None:
        self._needs_thorough_look = True

    def improve(self, must_stop: Callable[[], bool] = lambda: False) -> bool:
        """Find faster tables for the next sweep, if `ftree` might beat those in use on a cluster.

        Return whether there are such. This takes a moment, so it is done between sweeps, and once
        after each change of the fabric or the jobs. If it `must_stop`, the next call starts again.
        Hosts come and go all the time, so they cause no search unless optnet's `ftree` is ahead.
        """
        goal, is_thorough = self.goal, self._needs_thorough_look
        if not goal or self.change or self.is_pinned:
            return False
        identity = identity_of(goal.fabric)
        if identity == self._compared and not is_thorough:
            return False
        if not (is_cluster(goal.fabric) and goal.is_safe_on_any_lanes):
            self._compared, self._needs_thorough_look = identity, False
            return False
        in_use = host_tables(goal).on_one_lane()
        quality = Quality(goal.fabric, self.options)

        def beside_tree(tables: TableRouting) -> TableRouting:
            if tables is in_use or goes_up_then_down(tables):
                return tables
            kept = with_tree_kept(next(subnets_around(tables, 1)), goal.tree, lambda _: True)
            return host_tables(kept).on_one_lane()

        effort = self.options.repair_effort
        found = improved(in_use, quality, effort, is_thorough, must_stop, beside_tree)
        if found is None:
            return False
        self._compared, self._needs_thorough_look = identity, False
        if found is in_use:
            return False
        self._improved = with_levels_of(goal, next(subnets_around(found, 1)))
        return True

    def route(self, sweep: Sweep) -> SweepOutcome:
        """Return checked tables for this sweep. They may be one step of a longer change."""
        self._notes, self._warnings = [], []
        if self.state.is_stale(self.folder):
            self.state, self.change, self._improved = EngineState.load(self.folder), None, None
        if not self.goal:
            for note in notes_on_speeds(sweep.fabric):
                logging.warning("%s", note)
        fabric = self._with_compute_nodes(sweep.fabric)
        sweep = sweep._replace(fabric=fabric)
        drained = self._drained.applied_to(fabric, sweep.root_guid_file)
        self._warnings += self._drained.warnings
        running = sweep.running.working_routing_of(fabric) if sweep.running else None
        identities = identity_of(fabric), drained.fabric.cabling_digest
        if identities == self._change_was_for and (step := self._next_step(sweep)):
            action, change = STEPPED, step
        else:
            action, change = self._begin_change(sweep, drained, running)
        subnet = carried_to(change.now, fabric)
        if not subnet.managers:
            subnet = with_managers_traffic(subnet, sweep)
        if subnet.unsafe:
            raise InputError("the tables for this sweep did not pass the check.")
        self.change, self._change_was_for = change if change.goal else None, identities
        is_held = change.warning == HELD
        if (self.state.is_changing, bool(self.state.held)) != (bool(self.change), is_held):
            self.state.is_changing = bool(self.change)
            self.state.held = subnet if is_held else None
            self.save()
        drains = self._drained.facts(drained, [subnet, running] if running else [subnet], is_held)
        self._describe(change, subnet, running, drains)
        cleared = carried_to(change.cleared, fabric) if change.cleared else None
        self._store_current(drained, drains, sweep.root_guid_file)
        self._warnings += [f"{name} is not used: {why}" for name, why in self.state.unused.items()]
        warnings = [text.removesuffix(".") for text in self._warnings]
        return SweepOutcome(subnet, action, self._notes, warnings, cleared, drains)

    def _next_step(self, sweep: Sweep) -> UploadPlan | None:
        """The next step of the change under way, or None if this sweep must choose anew.

        A step is given again until the switches have taken it.
        """
        change = self.change
        if not (change and change.later and sweep.running):
            return None
        if digest_if_new(self.folder, Path(NEXT), self.state):
            return None
        held, given = sweep.running.routing_of(sweep.fabric), carried_to(change.now, sweep.fabric)
        if np.array_equal(held.ports, given.ports):
            change = change.advanced()
        elif is_safe_change(held, given):
            change = UploadPlan(change.now, change.later, change.goal)
        else:
            return None
        # The manager's traffic is checked anew for each step.
        return change._replace(now=replace(change.now, managers=()))

    def _begin_change(
        self, sweep: Sweep, drained: Drain, running: SubnetRouting | None
    ) -> tuple[str, UploadPlan]:
        """Choose the routing to go to, and plan the way. Return what was done, and the plan."""
        state, usable = self.state, drained.fabric
        last = CarriedOverRouting(state.last, sweep.fabric).subnet() if state.last else None
        is_foreign = running is not None and (not last or differs_from(running, last))
        if running and last and not is_foreign:
            running = with_levels_of(last, running)
        elif running and state.held:
            held = CarriedOverRouting(state.held, sweep.fabric).subnet()
            if not differs_from(running, held):
                running = with_levels_of(held, running)
        candidates = Candidates(
            self.folder,
            self.options,
            state,
            self._repairing,
            sweep._replace(fabric=usable),
            Quality(usable, self.options),
            self._improved,
        )
        self._improved = None
        facts = dict(state.taken), dict(state.unused)
        if not (self.folder / NEXT).exists():
            state.unused.pop(NEXT, None)
        # The library knows the tree only if the switches hold the last answer from this folder.
        is_own_step = running is not None and state.is_changing and running.tree.any()
        if not running or (is_foreign and is_own_step):
            offered = candidates.first_usable()
        elif self.is_pinned:
            offered = pinned_unless_repair_harms(candidates, running, is_foreign)
        else:
            offered = better_of_own_and_running(candidates, running, is_foreign, self._keeping_tree)
        state.has_taken_next |= offered.action == TOOK_NEXT
        if reason := state.unused.pop(str(FOUND), None):
            self._notes.append(f"{FOUND} is not used: {reason.removesuffix('.')}")
        replaces_foreign = is_foreign and offered.action != ADOPTED
        if running and replaces_foreign and not running.tree.any() and is_worth_keeping(running):
            # The earlier manager's tree runs until hosts join again, so the steps leave it room.
            likely = with_likely_tree(carried_to(running, usable))
            running = replace(running, tree=CarriedOverRouting(likely, sweep.fabric).tree())
        if running:
            offered = offered._replace(subnet=self._keeping_tree(offered, running, candidates))
        self._remember(offered, has_news=facts != (state.taken, state.unused))
        if not running:
            return offered.action, UploadPlan(offered.subnet)
        change = _plan(sweep, drained, running, offered.subnet)
        return (f"{offered.action}, for later sweeps" if change.goal else offered.action), change

    def _keeping_tree(
        self, offered: OfferedSubnet, running: SubnetRouting, candidates: Candidates
    ) -> SubnetRouting:
        """The offered routing with the running multicast tree, unless its routes lose by that.

        On a cluster they may lose, as long as `ftree` can be matched beside that tree.
        """
        routes, quality = offered.subnet.between_hosts(), candidates.quality

        def is_as_good(kept: SubnetRouting) -> bool:
            if self.is_pinned or offered.action == TOOK_NEXT:
                return False
            theirs = kept.between_hosts()
            return not quality.is_better(routes, theirs) or can_match_ftree(theirs, quality)

        tree = CarriedOverRouting(running, candidates.fabric).tree()
        return with_tree_kept(offered.subnet, tree, is_as_good)

    def _with_compute_nodes(self, fabric: Fabric) -> Fabric:
        """Mark the hosts that compute. If the list of them is bad, all do, with a warning."""
        if not any(self.options.compute_nodes):
            if not self.state.last:
                logging.info("%s", note_on_assumed(fabric))
            return fabric
        try:
            return self.options.compute_nodes.applied_to(fabric)
        except InputError as error:  # The subnet needs its routes all the same.
            self._warnings.append(f"all nodes are taken to compute: {error}")
            return fabric

    def _describe(
        self,
        change: UploadPlan,
        subnet: SubnetRouting,
        running: SubnetRouting | None,
        drains: list[DrainFacts],
    ) -> None:
        """Note what the log must say of this sweep's change, besides its entries."""
        if change.warning == AT_RISK:
            advice = ADVICE_ON_LANES if change.is_at_once else ADVICE_ON_ONE_LANE
            self._notes.append(f"{AT_RISK}, {advice}")
        elif change.warning:
            self._warnings.append(warning_of_waiting(drains) or change.warning)
        if running and running.tree.any() and not np.array_equal(running.tree, subnet.tree):
            old, new = (links_between_hosts(subnet.fabric, one.tree) for one in (running, subnet))
            joined, left = int((new & ~old).sum()) // 2, int((old & ~new).sum()) // 2
            if joined or left:
                self._notes.append(
                    f"the multicast tree takes {counted(joined, 'new link')} and leaves {left}"
                )

    def _remember(self, offered: OfferedSubnet, has_news: bool) -> None:
        """Store the routing that this sweep goes to.

        Unchanged tables are not stored again, so they keep the hosts that are only off.
        """
        state, self.goal = self.state, offered.subnet
        state.reference = offered.reference or state.reference
        self._needs_thorough_look |= offered.action in (REPAIRED, RESTORED, MENDED, SEARCHED)
        if offered.action not in (UNCHANGED, IMPROVED):
            self._compared = ""
        last = state.last
        if last and offered.action == UNCHANGED:
            tree = CarriedOverRouting(last, self.goal.fabric).tree()
            if np.array_equal(tree, self.goal.tree):
                if has_news:
                    self.save()
                return
        state.last = replace(offered.subnet, managers=(), services=())
        self.save()

    def _store_current(self, drained: Drain, drains: list[DrainFacts], root_guid_file: str) -> None:
        """Write the goal of this sweep as a run folder. A failure becomes a warning."""
        assert self.goal is not None
        try:
            self._current.store(self.goal, drained, drains, root_guid_file)
        except InputError as error:  # A full disk must not stop the routing.
            self._warnings.append(str(error))

    def save(self) -> None:
        """Write the state. A failure becomes a warning."""
        assert self.state.last is not None
        try:
            self.state.save(self.folder)
        except InputError as error:  # A full disk must not stop the routing.
            self._warnings.append(str(error))


def _plan(sweep: Sweep, drained: Drain, running: SubnetRouting, goal: SubnetRouting) -> UploadPlan:
    """Plan the way from the running tables to the goal.

    A drained link may carry routes on the way only while the running tables still use it, since
    afterwards the administrator is told that it is safe to pull.
    """
    assert sweep.running is not None
    fabric = with_links_still_in_use(drained, running)
    goal = with_paths(carried_to(goal, fabric), lids_per_host(fabric))
    inactive = sweep.running.inactive_channels(fabric)
    return plan_upload(carried_to(running, fabric), goal, sweep.is_own, inactive)
