"""The routings that a sweep might take, the most wanted first."""

import hashlib
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from optnet.designs.archive import BEST, load_design
from optnet.designs.routings import route_with
from optnet.helpers.errors import InputError
from optnet.helpers.quantities import counted
from optnet.live.layout import FOUND, NEXT
from optnet.live.offers import UnmetNeedError, check_drains, check_paths
from optnet.live.options import EFFORT_PER_SECOND, EngineOptions
from optnet.live.protocol import Sweep
from optnet.live.quality import Quality
from optnet.live.repairs import SubnetRepairs
from optnet.live.searching import SearchAllowance, lane_budgets, search
from optnet.live.state import EngineState
from optnet.network.drained_fabric import drained_like, whole_of
from optnet.network.fabric import Fabric
from optnet.opensm.export.deployment import Deployment, check_deployable
from optnet.routing.by_table import TableRouting
from optnet.routing.engines.ftree import ftree
from optnet.routing.engines.updown import updown
from optnet.routing.levels import is_cluster
from optnet.routing.repair.subnet import CarriedOverRouting, is_whole, subnets_around
from optnet.routing.subnet.fitting import with_manager
from optnet.routing.subnet.routing import ExtraLevel, SubnetRouting
from optnet.routing.tables import SERVICE_LEVELS
from optnet.traffic.cluster_traffic import ClusterTraffic

MOST_NEW_SHARE = 0.25  # with more of the fabric unknown to a routing, it is not repaired
SEARCHING_SHARE = 0.4  # of the time that is left in a sweep
LEAST_SECONDS = 1.5  # left in a sweep, for any search

UNCHANGED, RESTORED = "kept the tables", "restored the tables"
REPAIRED, SEARCHED = "repaired the tables", "searched for tables"
IMPROVED = "took faster tables"
TOOK_NEXT, TOOK_FOUND = (f"took the routing in {offer}" for offer in (NEXT, FOUND))


class OfferedSubnet(NamedTuple):
    """A routing that a sweep might take, with the words for the log if it does."""

    action: str
    subnet: SubnetRouting
    reference: SubnetRouting | None = None  # what later repairs lead back to, if that changes


@dataclass
class Candidates:
    """Offers routings for one sweep. Its fabric is the one without the drained parts."""

    folder: Path
    options: EngineOptions
    state: EngineState
    repairing: SubnetRepairs
    sweep: Sweep
    quality: Quality
    improved: SubnetRouting | None = None  # found since the last sweep, to replace those in use

    @property
    def fabric(self) -> Fabric:
        return self.sweep.fabric

    @property
    def lanes(self) -> int:
        return self.options.lanes_on(self.fabric)

    def first_usable(self) -> OfferedSubnet:
        """The first candidate that is whole, fits the lanes and passes the deadlock check."""
        for offered in self._in_order():
            if subnet := self.checked(offered.subnet):
                return offered._replace(subnet=subnet)
        raise InputError("no routing passed the check.")

    def checked(self, subnet: SubnetRouting) -> SubnetRouting | None:
        """The subnet with the manager's traffic, or None if it may not be loaded."""
        fits = len(subnet.lane_rule.turn_lanes) <= SERVICE_LEVELS
        if not (fits and subnet.lane_count <= self.lanes and is_whole(subnet)):
            return None
        subnet = with_managers_traffic(subnet, self.sweep, self.lanes)
        return None if subnet.unsafe else subnet

    def _in_order(self) -> Iterator[OfferedSubnet]:
        """Yield the routings that this sweep might take, the most wanted first, unchecked."""
        state, fabric = self.state, self.fabric
        yield from self._offered_in(Path(NEXT), TOOK_NEXT)
        yield from self._offered_in(FOUND, TOOK_FOUND)
        for action, known in ((IMPROVED, self.improved), (UNCHANGED, state.last)):
            if known and not len((carried := CarriedOverRouting(known, fabric)).added_channels):
                yield OfferedSubnet(action, carried.subnet())
        if self.options.routing:
            yield from self._routed_by_name(self.options.routing)
        reference = CarriedOverRouting(state.reference, fabric) if state.reference else None
        if reference and reference.new_share <= MOST_NEW_SHARE:
            if not len(reference.added_channels):
                yield OfferedSubnet(RESTORED, reference.subnet())
            last = CarriedOverRouting(state.last, fabric) if state.last else None
            # Routes that were named are not traded for a faster all-to-all.
            for subnet in self._repairs(reference, last, may_tune=not self.options.routing):
                yield OfferedSubnet(REPAIRED, subnet)
        for design in self._routed_afresh():
            for subnet in subnets_around(design, self.lanes):
                yield OfferedSubnet(SEARCHED, subnet, subnet)

    def _offered_in(self, offer: Path, action: str) -> Iterator[OfferedSubnet]:
        """Yield the design in the folder `offer`, repaired if need be.

        Each is tried once, unless it waits for a drain or for more LIDs.
        """
        if digest := digest_if_new(self.folder, offer, self.state):
            self.state.taken[str(offer)] = digest
        elif not (str(offer) in self.state.waiting and (self.folder / offer / BEST).is_file()):
            return
        fabric, lanes = self.fabric, self.lanes
        with self._noting_if_unused(str(offer)):
            design = load_design(self.folder / offer).tables
            as_in_run = drained_like(whole_of(fabric), design.fabric)
            design = design.on_fabric(fabric) or design.on_fabric(as_in_run) or design
            if action == TOOK_NEXT:
                check_drains(design, fabric, self.options.drained)
                check_paths(design, fabric)
            check_deployable(design, Deployment(lanes, one_way=self.options.one_way))
            for reference in subnets_around(design, lanes):
                if (carried := CarriedOverRouting(reference, fabric)).new_share > MOST_NEW_SHARE:
                    raise InputError("it was made for another fabric.")
                as_it_is = [] if len(carried.added_channels) else [carried.subnet()]
                for subnet in chain(as_it_is, self._repairs(carried, None, may_tune=False)):
                    yield OfferedSubnet(action, subnet, reference)

    def _routed_by_name(self, routing: str) -> Iterator[OfferedSubnet]:
        """Yield the subnets that the routing of this name gives on the fabric as it is."""
        with self._noting_if_unused(routing):
            design = route_with(self.fabric, routing).tables
            check_paths(design, self.fabric)
            check_deployable(design, Deployment(self.lanes, one_way=self.options.one_way))
            for subnet in subnets_around(design, self.lanes):
                yield OfferedSubnet(f"routed by {routing}", subnet, subnet)

    @contextmanager
    def _noting_if_unused(self, name: str) -> Iterator[None]:
        """Wrap the yielding of candidates that the administrator asked for.

        If the block fails, or ends because none was taken, the state keeps the reason.
        """
        self.state.unused.pop(name, None)
        self.state.waiting = [other for other in self.state.waiting if other != name]
        try:
            yield
            lanes = counted(self.lanes, "lane")
            raise InputError(f"with multicast and the manager it exceeds {lanes}.")
        except InputError as error:
            self.state.unused[name] = str(error)
            if isinstance(error, UnmetNeedError):
                self.state.waiting.append(name)

    def _repairs(
        self, reference: CarriedOverRouting, last: CarriedOverRouting | None, may_tune: bool
    ) -> Iterator[SubnetRouting]:
        """Yield repaired subnets. Routes on one lane are only mended, unless it `may_tune` them."""

        def repairs(effort: float, seconds: float) -> Iterator[SubnetRouting]:
            deadline, traffic = time.time() + seconds, self.quality.traffic
            return self.repairing.candidates(reference, last, self.lanes, effort, deadline, traffic)

        effort, seconds = self.options.repair_effort, self._seconds_for_a_search()
        is_on_one_lane = reference.old.is_safe_on_any_lanes
        if seconds == 0 or (is_on_one_lane and not may_tune):
            effort = 0
        yield from repairs(effort, seconds)
        # Where --time and --timeout allow a far longer search, it may yet make the lanes suffice.
        seconds = self._allowance(self.lanes).seconds
        if not is_on_one_lane and EFFORT_PER_SECOND * seconds > 2 * effort:
            yield from repairs(EFFORT_PER_SECOND * seconds, seconds)

    def _routed_afresh(self) -> Iterator[TableRouting]:
        """Yield wholly new routings: searched ones if there is time, and then ones by rule."""
        budgets = lane_budgets(self.lanes)
        traffic = ClusterTraffic(self.options.software)  # Jobs are tuned for between sweeps.
        for budget in budgets:
            allowance = self._allowance(budget)
            allowance = allowance._replace(seconds=allowance.seconds / len(budgets))
            if design := search(self.fabric, allowance, traffic):
                yield design
        if is_cluster(self.fabric):
            yield ftree(self.fabric)
        yield updown(self.fabric)  # This one always fits.

    def _allowance(self, lanes: int) -> SearchAllowance:
        """The limits of a search afresh, within the time that is left in this sweep."""
        seconds = min(self.options.seconds, self._seconds_for_a_search())
        return SearchAllowance(lanes, self.options.paths_on(self.fabric), seconds)

    def _seconds_for_a_search(self) -> float:
        """The most that a search may take, if this sweep is to meet its deadline."""
        left = self.sweep.deadline - time.monotonic()
        return left * SEARCHING_SHARE if left > LEAST_SECONDS else 0


def digest_if_new(folder: Path, offer: Path, state: EngineState) -> str:
    """The digest of the routing in the folder `offer`, or "" if there is none that is untried."""
    if not (path := folder / offer / BEST).is_file():
        return ""
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    return "" if state.taken.get(str(offer)) == digest else digest


def with_managers_traffic(subnet: SubnetRouting, sweep: Sweep, lanes: int = 0) -> SubnetRouting:
    """Find a safe service level for the manager's queries, and check the whole subnet with them.

    PerfMgr's polls count too. They use SL 0, which is that of multicast. The result's `unsafe`
    names what could not be made safe.
    """
    everyone = np.ones(len(sweep.fabric.end_switch), bool)
    manager, level = np.arange(len(everyone)) == sweep.manager, subnet.multicast_levels[0]
    polls = ExtraLevel(manager, everyone, level), ExtraLevel(everyone, manager, level)
    subnet = replace(subnet, services=polls if sweep.has_perfmgr else ())
    return with_manager(subnet, sweep.manager, lanes or subnet.lane_count)
