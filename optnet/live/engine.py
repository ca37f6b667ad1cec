"""Route the fabric of each sweep: as before if that still holds, else with the least change."""

import hashlib
import logging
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
from optnet.errors import InputError
from optnet.infiniband.export import Deployment, check_deployable
from optnet.live.options import CURRENT, FOUND, NEXT, STATE, EngineOptions
from optnet.live.protocol import Sweep
from optnet.live.repairs import fitted, host_tables, repairs
from optnet.live.searching import lane_budgets, search, tuned
from optnet.live.state import State
from optnet.network.fabric import Fabric
from optnet.network.traffic.compute_nodes import note_on_assumed
from optnet.quantities import counted
from optnet.routing.by_table import TableRouting
from optnet.routing.subnet import SubnetRouting
from optnet.routing.subnet_fitting import with_manager
from optnet.routing.subnet_repair import Carried, is_whole
from optnet.routing.tables import SERVICE_LEVELS
from optnet.routing.updown import updown

MOST_NEW_SHARE = 0.25  # with more of the fabric unknown to a routing, it is not repaired
UNCHANGED, REPAIRED, SEARCHED = "kept the tables", "repaired the tables", "searched for tables"


class Candidate(NamedTuple):
    action: str
    subnet: SubnetRouting
    reference: SubnetRouting | None = None  # if it brings a new one


class Outcome(NamedTuple):
    subnet: SubnetRouting
    action: str
    notes: list[str]


class Engine:
    def __init__(self, folder: Path, options: EngineOptions) -> None:
        self.folder, self.options, self.state = folder, options, State.load(folder)
        (folder / STATE).mkdir(exist_ok=True)
        self._notes: list[str] = []

    def route(self, sweep: Sweep) -> Outcome:
        """The first candidate that is whole, fits the lanes and passes the deadlock check."""
        self._notes = []
        fabric = self._with_compute_nodes(sweep.fabric)
        lanes = self.options.lanes_on(fabric)
        for action, subnet, reference in self._candidates(fabric, lanes):
            fits = len(subnet.lane_rule.turn_lanes) <= SERVICE_LEVELS
            if not (fits and subnet.lane_count <= lanes and is_whole(subnet)):
                continue
            subnet = with_manager(subnet, sweep.manager, lanes)
            if not subnet.unsafe:
                self.state.reference = reference or self.state.reference
                self._remember(action, subnet)
                return Outcome(subnet, action, self._notes)
        raise InputError("no routing passed the check.")

    def _with_compute_nodes(self, fabric: Fabric) -> Fabric:
        if not any(self.options.compute_nodes):
            if not self.state.last:
                logging.info("%s", note_on_assumed(fabric))
            return fabric
        try:
            return self.options.compute_nodes.applied_to(fabric)
        except InputError as error:  # the subnet needs its routes all the same
            self._note(f"all nodes are taken to compute: {error}")
            return fabric

    def _candidates(self, fabric: Fabric, lanes: int) -> Iterator[Candidate]:
        state = self.state
        for offer in (Path(NEXT), FOUND):
            yield from self._offered(offer, fabric, lanes)
        last = Carried(state.last, fabric) if state.last else None
        if last and not len(last.added_channels):
            yield Candidate(UNCHANGED, last.subnet())
        if self.options.routing:
            yield from self._named(self.options.routing, fabric, lanes)
        reference = state.reference and Carried(state.reference, fabric)
        if reference and reference.new_share <= MOST_NEW_SHARE:
            if not len(reference.added_channels):
                yield Candidate("restored the tables", reference.subnet())
            for subnet in self._repairs(reference, last, lanes):
                yield from (Candidate(REPAIRED, one) for one in self._tuned(subnet, lanes))
        for design in self._searched(fabric, lanes):
            yield from (Candidate(SEARCHED, one, one) for one in fitted(design, lanes))

    def _offered(self, offer: Path, fabric: Fabric, lanes: int) -> Iterator[Candidate]:
        """Each design that appears there is looked at once."""
        if not (path := self.folder / offer / BEST).is_file():
            return
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        if self.state.taken.get(str(offer)) == digest:
            return
        self.state.taken[str(offer)] = digest
        with self._passing_over(str(offer), lanes):
            design = load_design(path.parent).tables
            design = design.on_fabric(fabric) or design
            check_deployable(design, Deployment(lanes, one_way=self.options.one_way))
            for reference in fitted(design, lanes):
                if (carried := Carried(reference, fabric)).new_share > MOST_NEW_SHARE:
                    raise InputError("it was made for another fabric.")
                as_it_is = [] if len(carried.added_channels) else [carried.subnet()]
                for subnet in chain(as_it_is, self._repairs(carried, None, lanes)):
                    yield Candidate(f"took the routing in {offer}", subnet, reference)

    def _named(self, routing: str, fabric: Fabric, lanes: int) -> Iterator[Candidate]:
        with self._passing_over(routing, lanes):
            design = route_with(fabric, routing).tables
            check_deployable(design, Deployment(lanes, one_way=self.options.one_way))
            yield from (
                Candidate(f"routed by {routing}", one, one) for one in fitted(design, lanes)
            )

    @contextmanager
    def _passing_over(self, name: str, lanes: int) -> Iterator[None]:
        """Around candidates that the administrator asked for, to say why none was taken."""
        try:
            yield
            raise InputError(f"with multicast and the manager it exceeds {counted(lanes, 'lane')}.")
        except InputError as error:
            self._note(f"{name} is not used: {error}")

    def _repairs(
        self, reference: Carried, last: Carried | None, lanes: int
    ) -> Iterator[SubnetRouting]:
        def search_from(previous: TableRouting) -> TableRouting | None:
            return search(self.folder, reference.fabric, lanes, self.options.seconds, previous)

        return repairs(reference, last, lanes, search_from)

    def _tuned(self, subnet: SubnetRouting, lanes: int) -> Iterator[SubnetRouting]:
        """Routes that were named, or made for jobs, are not traded for a faster all-to-all."""
        if not (self.options.routing or self.options.allocations) and subnet.is_safe_on_any_lanes:
            design = host_tables(subnet)
            if found := tuned(self.folder, design, design.lanes, self.options.seconds):
                yield from fitted(found, lanes)
        yield subnet

    def _searched(self, fabric: Fabric, lanes: int) -> Iterator[TableRouting]:
        budgets = lane_budgets(lanes)
        for budget in budgets:
            if design := search(self.folder, fabric, budget, self.options.seconds / len(budgets)):
                yield design
        yield updown(fabric)  # which always fits

    def _remember(self, action: str, subnet: SubnetRouting) -> None:
        """Unchanged tables are not stored again, so they keep the hosts that are only off."""
        if action == UNCHANGED and not self._notes:
            return
        if self.state.last:
            before = Carried(self.state.last, subnet.fabric).subnet().ports
            changed = np.count_nonzero(before != subnet.ports)
            self._notes.insert(0, f"{changed:,} of {before.size:,} entries changed")
        self.state.last = replace(subnet, managers=())
        try:
            self.state.save(self.folder)
            save_design(Design.of(host_tables(subnet)), self.folder / CURRENT)
        except InputError as error:  # a full disk must not stop the routing
            self._note(str(error))

    def _note(self, text: str) -> None:
        self._notes.append(text.removesuffix("."))
