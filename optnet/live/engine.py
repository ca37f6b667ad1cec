"""Route the fabric of each sweep: as before if that still holds, else with the least change."""

import hashlib
import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from optnet.designs.archive import BEST, load_design, save_design
from optnet.designs.design import Design
from optnet.designs.routings import route_with
from optnet.helpers.errors import InputError
from optnet.helpers.quantities import counted
from optnet.live.options import CURRENT, EFFORT_PER_SECOND, FOUND, NEXT, STATE, EngineOptions
from optnet.live.protocol import Sweep, routing_in
from optnet.live.repairs import SubnetRepairs
from optnet.live.searching import SearchAllowance, lane_budgets, search
from optnet.live.state import EngineState, identity_of
from optnet.network.fabric import Fabric
from optnet.opensm.export.deployment import Deployment, check_deployable
from optnet.routing.by_table import TableRouting
from optnet.routing.engines.ftree import ftree
from optnet.routing.engines.updown import updown
from optnet.routing.levels import is_cluster
from optnet.routing.repair.subnet import CarriedOverRouting, host_tables, is_whole, subnets_around
from optnet.routing.repair.upload_plan import UploadPlan, plan_upload
from optnet.routing.subnet.fitting import with_manager
from optnet.routing.subnet.routing import ExtraLevel, SubnetRouting
from optnet.routing.tables import SERVICE_LEVELS
from optnet.traffic.compute_nodes import note_on_assumed

MOST_NEW_SHARE = 0.25  # with more of the fabric unknown to a routing, it is not repaired
UNCHANGED, REPAIRED, SEARCHED = "kept the tables", "repaired the tables", "searched for tables"
STEPPED = "took a step towards new tables"
SEARCHING_SHARE = 0.4  # of the time that is left in a sweep
LEAST_SECONDS = 1.5  # left in a sweep, for any search


class OfferedSubnet(NamedTuple):
    """A routing that a sweep might take, with the words for the log if it does."""

    action: str
    subnet: SubnetRouting
    reference: SubnetRouting | None = None  # what later repairs lead back to, if that changes


class SweepOutcome(NamedTuple):
    """The routing that a sweep gets, what was done to get it, and notes for the log."""

    subnet: SubnetRouting
    action: str
    notes: list[str]


class Engine:
    """Chooses the routing of each sweep, and keeps its state in the plug-in's folder."""

    def __init__(self, folder: Path, options: EngineOptions) -> None:
        self.folder, self.options = folder, options
        self.state = EngineState.load(folder)
        (folder / STATE).mkdir(exist_ok=True)
        self.change: UploadPlan | None = None  # the last, while it has steps left or is held back
        self._notes: list[str] = []
        self._deadline = math.inf
        self._repairing = SubnetRepairs()

    def prepare(self) -> None:
        """Get ready to repair the tables in use, so that the sweep after a failure is short."""
        if self.state.last and not self.state.is_under_way:
            self._repairing.prepare(self.state.last)

    def route(self, sweep: Sweep) -> SweepOutcome:
        """Return checked tables for this sweep. They may be one step of a longer change."""
        self._notes = []
        self._deadline = sweep.deadline
        if self.state.is_stale(self.folder):
            self.state, self.change = EngineState.load(self.folder), None
        sweep = sweep._replace(fabric=self._with_compute_nodes(sweep.fabric))
        if step := self._next_step(sweep):
            action, change = STEPPED, step
        else:
            action, change = self._begin_change(sweep)
        subnet = change.now if change.now.managers else _with_managers_traffic(change.now, sweep)
        if subnet.unsafe:
            raise InputError("the tables for this sweep did not pass the check.")
        self.change = change if change.goal else None
        if change.warning:
            self._notes.append(change.warning)
        self._remember(action, subnet)
        return SweepOutcome(subnet, action, self._notes)

    def _next_step(self, sweep: Sweep) -> UploadPlan | None:
        """The next step of the change under way, or None if this sweep must choose anew.

        A step is given again until the switches have taken it.
        """
        change = self.change
        if not (change and change.later) or sweep.in_force:
            return None
        if identity_of(change.now.fabric) != identity_of(sweep.fabric):
            return None
        step = next(change.later) if sweep.is_loaded else change.now
        now = replace(step, fabric=sweep.fabric, managers=())
        return (
            UploadPlan(now) if step is change.goal else UploadPlan(now, change.later, change.goal)
        )

    def _begin_change(self, sweep: Sweep) -> tuple[str, UploadPlan]:
        """Choose the routing to go to, and plan the way. Return what was done, and the plan."""
        fabric, state = sweep.fabric, self.state
        action, goal, reference = self._first_usable(sweep)
        state.reference = reference or state.reference
        loaded = routing_in(sweep.in_force, fabric) if sweep.in_force else None
        if not loaded and state.last and action != UNCHANGED:
            loaded = CarriedOverRouting(state.last, fabric).subnet()
        if not loaded:
            return action, UploadPlan(goal)
        if action == _action_of_taking(FOUND):  # Every pair keeps its SL.
            levels = {key: getattr(loaded, key) for key in ("lane_rule", "multicast_levels")}
            goal = _with_managers_traffic(replace(goal, **levels), sweep)
        change = plan_upload(loaded, goal, may_wait=sweep.is_own)
        return (f"{action}, for later sweeps" if change.goal else action), change

    def _first_usable(self, sweep: Sweep) -> OfferedSubnet:
        """The first candidate that is whole, fits the lanes and passes the deadlock check."""
        lanes = self.options.lanes_on(sweep.fabric)
        for action, subnet, reference in self._candidates(sweep.fabric, lanes):
            fits = len(subnet.lane_rule.turn_lanes) <= SERVICE_LEVELS
            is_usable = fits and subnet.lane_count <= lanes and is_whole(subnet)
            if is_usable and not (subnet := _with_managers_traffic(subnet, sweep, lanes)).unsafe:
                return OfferedSubnet(action, subnet, reference)
        raise InputError("no routing passed the check.")

    def _allowance(self, fabric: Fabric, lanes: int) -> SearchAllowance:
        """The limits of a search afresh, within the time that is left in this sweep."""
        seconds = min(self.options.seconds, self._seconds_for_a_search())
        return SearchAllowance(lanes, self.options.paths_on(fabric), seconds)

    def _seconds_for_a_search(self) -> float:
        """The most that a search may take, if this sweep is to meet its deadline."""
        left = self._deadline - time.monotonic()
        return left * SEARCHING_SHARE if left > LEAST_SECONDS else 0

    def _with_compute_nodes(self, fabric: Fabric) -> Fabric:
        """Mark the hosts that compute. If the list of them is bad, all do, and a note says so."""
        if not any(self.options.compute_nodes):
            if not self.state.last:
                logging.info("%s", note_on_assumed(fabric))
            return fabric
        try:
            return self.options.compute_nodes.applied_to(fabric)
        except InputError as error:  # The subnet needs its routes all the same.
            self._note(f"all nodes are taken to compute: {error}")
            return fabric

    def _candidates(self, fabric: Fabric, lanes: int) -> Iterator[OfferedSubnet]:
        """Yield the routings that this sweep might take, the most wanted first, unchecked."""
        state = self.state
        for offer in (Path(NEXT), FOUND):
            yield from self._offered_in(offer, fabric, lanes)
        last = (
            CarriedOverRouting(state.last, fabric)
            if state.last and not state.is_under_way
            else None
        )
        if last and not len(last.added_channels):
            yield OfferedSubnet(UNCHANGED, last.subnet())
        if self.options.routing:
            yield from self._routed_by_name(self.options.routing, fabric, lanes)
        reference = CarriedOverRouting(state.reference, fabric) if state.reference else None
        if reference and reference.new_share <= MOST_NEW_SHARE:
            if not len(reference.added_channels):
                yield OfferedSubnet("restored the tables", reference.subnet())
            # Routes that were named, or made for jobs, are not traded for a faster all-to-all.
            may_tune = not (self.options.routing or self.options.allocations)
            for subnet in self._repairs(reference, last, lanes, may_tune):
                yield OfferedSubnet(REPAIRED, subnet)
        for design in self._routed_afresh(fabric, lanes):
            yield from (OfferedSubnet(SEARCHED, one, one) for one in subnets_around(design, lanes))

    def _offered_in(self, offer: Path, fabric: Fabric, lanes: int) -> Iterator[OfferedSubnet]:
        """Yield the design in the folder `offer`, repaired if need be. Each is tried once."""
        if not (path := self.folder / offer / BEST).is_file():
            return
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        if self.state.taken.get(str(offer)) == digest:
            return
        self.state.taken[str(offer)] = digest
        with self._noting_if_unused(str(offer), lanes):
            design = load_design(path.parent).tables
            design = design.on_fabric(fabric) or design
            check_deployable(design, Deployment(lanes, one_way=self.options.one_way))
            for reference in subnets_around(design, lanes):
                if (carried := CarriedOverRouting(reference, fabric)).new_share > MOST_NEW_SHARE:
                    raise InputError("it was made for another fabric.")
                as_it_is = [] if len(carried.added_channels) else [carried.subnet()]
                for subnet in chain(as_it_is, self._repairs(carried, None, lanes, False)):
                    yield OfferedSubnet(_action_of_taking(offer), subnet, reference)

    def _routed_by_name(self, routing: str, fabric: Fabric, lanes: int) -> Iterator[OfferedSubnet]:
        """Yield the subnets that the routing of this name gives on the fabric as it is."""
        with self._noting_if_unused(routing, lanes):
            design = route_with(fabric, routing).tables
            check_deployable(design, Deployment(lanes, one_way=self.options.one_way))
            yield from (
                OfferedSubnet(f"routed by {routing}", one, one)
                for one in subnets_around(design, lanes)
            )

    @contextmanager
    def _noting_if_unused(self, name: str, lanes: int) -> Iterator[None]:
        """Wrap the yielding of candidates that the administrator asked for.

        If the block fails, or ends because none was taken, a note says why.
        """
        try:
            yield
            raise InputError(f"with multicast and the manager it exceeds {counted(lanes, 'lane')}.")
        except InputError as error:
            self._note(f"{name} is not used: {error}")

    def _repairs(
        self,
        reference: CarriedOverRouting,
        last: CarriedOverRouting | None,
        lanes: int,
        may_tune: bool,
    ) -> Iterator[SubnetRouting]:
        """Yield repaired subnets. Routes on one lane are only mended, unless it `may_tune` them."""
        effort, seconds = self.options.repair_effort, self._seconds_for_a_search()
        is_on_one_lane = reference.old.is_safe_on_any_lanes
        if seconds == 0 or (is_on_one_lane and not may_tune):
            effort = 0
        yield from self._repairing.candidates(reference, last, lanes, effort, time.time() + seconds)
        # Where --time and --timeout allow a far longer search, it may yet make the lanes suffice.
        seconds = self._allowance(reference.after, lanes).seconds
        if not is_on_one_lane and EFFORT_PER_SECOND * seconds > 2 * effort:
            effort, deadline = EFFORT_PER_SECOND * seconds, time.time() + seconds
            yield from self._repairing.candidates(reference, last, lanes, effort, deadline)

    def _routed_afresh(self, fabric: Fabric, lanes: int) -> Iterator[TableRouting]:
        """Yield wholly new routings: searched ones if there is time, and then ones by rule."""
        for budget in (budgets := lane_budgets(lanes)):
            allowance = self._allowance(fabric, budget)
            if design := search(
                fabric, allowance._replace(seconds=allowance.seconds / len(budgets))
            ):
                yield design
        if is_cluster(fabric):
            yield ftree(fabric)
        yield updown(fabric)  # This one always fits.

    def _remember(self, action: str, subnet: SubnetRouting) -> None:
        """Store the routing that this sweep gets.

        Unchanged tables are not stored again, so they keep the hosts that are only off.
        """
        if action == UNCHANGED and not self._notes:
            return
        self.state.last = replace(subnet, managers=(), services=())
        self.state.is_under_way = self.change is not None
        self.save()

    def save(self) -> None:
        """Write the state, and the routing in use as a run folder. A failure becomes a note."""
        assert self.state.last is not None
        try:
            self.state.save(self.folder)
            save_design(Design.of(host_tables(self.state.last)), self.folder / CURRENT)
        except InputError as error:  # A full disk must not stop the routing.
            self._note(str(error))

    def _note(self, text: str) -> None:
        self._notes.append(text.removesuffix("."))


def _action_of_taking(offer: Path) -> str:
    return f"took the routing in {offer}"


def _with_managers_traffic(subnet: SubnetRouting, sweep: Sweep, lanes: int = 0) -> SubnetRouting:
    """Find a safe service level for the manager's queries, and check the whole subnet with them.

    PerfMgr's polls count too. They use SL 0, which is that of multicast. The result's `unsafe`
    names what could not be made safe.
    """
    everyone = np.ones(len(sweep.fabric.end_switch), bool)
    manager, level = np.arange(len(everyone)) == sweep.manager, subnet.multicast_levels[0]
    polls = ExtraLevel(manager, everyone, level), ExtraLevel(everyone, manager, level)
    subnet = replace(subnet, services=polls if sweep.has_perfmgr else ())
    return with_manager(subnet, sweep.manager, lanes or subnet.lane_count)
