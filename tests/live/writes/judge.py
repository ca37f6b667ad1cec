"""Replay the record of a manager's writes, and judge the subnet after each one.

It shares no code with optnet. All traffic is taken to be on one lane.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tests.live.writes.forwarding import PORTS, Links, Multicast, Unicast, credit_loop
from tests.live.writes.hardware import Hardware

LOST_ROUTE = "a write took a working route away"
FORWARDING_LOOP = "a forwarding loop"
CREDIT_LOOP = "a credit loop"
CREDIT_LOOP_OF_SWITCHES = "a credit loop with the switches' own traffic"
MULTICAST_CIRCLES = "a multicast packet can circle"
UNROUTED = "a sweep left hosts without a route"
MULTICAST_MISSES = "a sweep left members without exactly one copy"


class Fault(NamedTuple):
    kind: str
    line: int  # of the record
    detail: str
    said: str  # the plug-in's last words in that sweep


@dataclass
class Verdict:
    """What happened in a stretch of the record. It has a sweep's first fault of each kind."""

    faults: list[Fault] = field(default_factory=list)
    said: list[str] = field(default_factory=list)
    sweeps: int = 0
    writes: int = 0
    entries_changed: int = 0  # for the LIDs of hosts that are up
    multicast_changes: int = 0  # of one switch's mask for one group
    multicast_cut_writes: int = 0  # after which a member lacked what it had before the sweep
    multicast_cut_seconds: float = 0
    routes_unplugged: int = 0  # from a leaf to a LID, which both stayed up
    multicast_unplugged: int = 0  # pairs of members, which both stayed up

    @property
    def kinds(self):
        return {fault.kind for fault in self.faults}


class Judge:
    """The record must begin when ibsim does, since the tables are taken to be empty then."""

    def __init__(self, net_file, record):
        self.hardware, self._record = Hardware(net_file), Path(record)
        self.members = defaultdict(set)  # hosts, by group
        self.is_sweeping, self.sweeps = False, 0
        self._verdict, self._offset, self._line, self._time = Verdict(), 0, 0, 0.0
        self._said, self._reported = "", set()
        self._loops = {}  # those that there are now, by kind
        self._due_members = {}  # those that had joined when the sweep began
        self._served, self._owed = set(), set()  # (group, sender, receiver)
        self._is_cut = False
        self._survey_links()
        self._survey_unicast()

    def verdict(self):
        """Judge the rest of the record, and return all that happened since the last verdict."""
        self.catch_up()
        verdict, self._verdict = self._verdict, Verdict()
        return verdict

    def catch_up(self):
        with self._record.open("rb") as file:
            file.seek(self._offset)
            *lines, _unfinished = file.read().split(b"\n")
        for line in lines:
            self._offset += len(line) + 1
            self._line += 1
            time, kind, text = line.decode(errors="replace").split(" ", 2)
            if self._is_cut:
                self._verdict.multicast_cut_seconds += float(time) - self._time
            self._time = float(time)
            if kind in ("unicast", "multicast", "switch", "port"):
                self._write(kind, *text.split())
            else:
                getattr(self, f"_on_{kind}")(text)

    def carried_by(self, node, port=None):
        """How many entries between hosts, and how many groups, use a switch or one cable of it."""
        self.catch_up()
        switch, hardware = self.hardware.switches[node], self.hardware
        channels = []
        for near, far in hardware.cables.items():
            if near.node == node and port in (None, near.number) and far.node in hardware.switches:
                channels.append(switch * PORTS + near.number)
                channels.append(hardware.switches[far.node] * PORTS + far.number)
        entries = np.isin(self.unicast.channels[self.unicast.between_hosts()], channels).sum()
        groups = sum(
            not group.onward.keys().isdisjoint(channels) for group in self._groups.values()
        )
        return int(entries), groups

    def _on_begin(self, _):
        self.is_sweeping, self._said, self._reported = True, "", set()
        self._due_members = {group: set(hosts) for group, hosts in self.members.items()}
        self._owe(self._served | self._owed)

    def _on_end(self, _):
        self.is_sweeping = False
        self.sweeps += 1
        self._verdict.sweeps += 1
        for kind, detail in self._loops.items():
            self._report(kind, f"at the end of the sweep, {detail}")
        links, hardware = self.links, self.hardware
        plugged = [h for h in hardware.hosts if hardware.is_plugged(h.port)]
        well = {h for h in plugged if h.port not in hardware.sick and h.leaf in links.switches}
        if inactive := well - set(links.hosts):
            self._report(UNROUTED, f"{min(inactive).name} is not Active")
        if (unrouted := self._wanted & ~self._routed).any():
            self._report(UNROUTED, self._name_routes(unrouted))
        for group, hosts in self._due_members.items():
            hosts = sorted(hosts & self.members[group])
            copies = Multicast(hardware.multicast[group], links).copies(hosts)
            if len(wrong := np.argwhere(copies != 1)):
                sender, receiver = wrong[0]
                example = f"{hosts[receiver].name} gets {copies[sender, receiver]:g}"
                detail = f"{len(wrong)} pairs of {group:#x}: {example} from {hosts[sender].name}"
                self._report(MULTICAST_MISSES, detail)
        self._owe(self._served)

    def _on_master(self, _):
        """A new master knows no members, under any engine, until the hosts join again."""
        self.members.clear()
        self._survey_multicast()
        self._owe(set())

    def _on_standby(self, _):
        """A manager that finds a master gives up its sweep."""
        self.is_sweeping = False

    def _on_said(self, text):
        self._said = text
        self._verdict.said.append(text)

    def _on_join(self, text):
        record = bytes.fromhex(text)
        guid, group = int.from_bytes(record[24:32]), int.from_bytes(record[36:38])
        self.members[group] |= {host for host in self.links.hosts if host.guid == guid}
        self._survey_multicast()

    def _on_console(self, text):
        """What a pulled cable breaks is counted, but it is no fault of the manager."""
        routed, served = self._routed, self._served
        for command in text.split(";"):
            self.hardware.carry_out(command)
        self._survey_links()
        self._survey_unicast()
        self._verdict.routes_unplugged += int(self._lost_since(routed).sum())
        self._verdict.multicast_unplugged += len(self._among_members(served - self._served))
        self._loops = self._find_loops()
        self._owe(self._served)

    def _write(self, kind, origin, route, modifier, data):
        hardware, verdict = self.hardware, self._verdict
        arrival = hardware.end_of(None if origin == "-" else origin, bytes.fromhex(route)[1:])
        if arrival is None:
            return
        switch, modifier = hardware.switches.get(arrival.node), int(modifier, 16)
        data, routed, lids = bytes.fromhex(data), self._routed, dict(hardware.lids)
        if kind == "unicast":
            changed = hardware.set_unicast(switch, modifier, data)
            verdict.entries_changed += int(np.isin(changed, self._host_lids).sum())
            is_changed = len(changed) > 0
        elif kind == "multicast":
            if is_changed := hardware.set_multicast(switch, modifier, data):
                verdict.multicast_changes += is_changed
                self._survey_multicast()
        elif kind == "switch":
            is_changed = hardware.set_top(switch, data)
        elif is_changed := hardware.set_port(arrival, modifier, data):
            hosts = set(self.links.hosts)
            self._survey_links()
            if taken_down := hosts - set(self.links.hosts):
                self._report(LOST_ROUTE, f"{min(taken_down).name} is taken down")
            if any(hardware.lids[host.port] != lids[host.port] for host in hosts):
                self._report(LOST_ROUTE, "a host that is up gets other LIDs")
        if is_changed:
            self._judge_write(routed, f"after a {kind} write to switch {switch}")
        verdict.writes += 1
        verdict.multicast_cut_writes += self._is_cut

    def _judge_write(self, routed_before, place):
        """A loop that was there already is not this write's fault. The sweep must end it."""
        self._survey_unicast()
        if (lost := self._lost_since(routed_before)).any():
            self._report(LOST_ROUTE, f"{place}, {self._name_routes(lost)}")
        before, self._loops = self._loops, self._find_loops()
        for kind in self._loops.keys() - before.keys():
            self._report(kind, f"{place}, {self._loops[kind]}")

    def _survey_links(self):
        self.links = Links(self.hardware)
        self._host_lids = self.links.lids[self.links.is_host]
        for hosts in self.members.values():  # A host that comes back has to join again.
            hosts.intersection_update(self.links.hosts)
        self._survey_multicast()

    def _survey_unicast(self):
        """Mark, by [switch, LID], the routes between hosts that are wanted and that work."""
        links = self.links
        self.unicast = Unicast(self.hardware, links)
        self._wanted = np.zeros(self.hardware.unicast.shape, bool)
        self._wanted[np.ix_(links.leaves, self._host_lids)] = True
        self._routed = self._wanted.copy()
        self._routed[:, links.lids] &= self.unicast.arrives

    def _survey_multicast(self):
        masks = self.hardware.multicast
        self._groups = {group: Multicast(masks[group], self.links) for group in list(masks)}
        self._served = set()
        for group in self._groups.keys() & self.members.keys():
            hosts = list(self.members[group])
            guids = np.array([host.guid for host in hosts], np.uint64)
            pairs = guids[np.argwhere(self._groups[group].copies(hosts) > 0)].tolist()
            self._served.update((group, sender, receiver) for sender, receiver in pairs)
        self._is_cut = not self._owed <= self._served

    def _among_members(self, pairs):
        guids = {(group, host.guid) for group, hosts in self.members.items() for host in hosts}
        return {(g, a, b) for g, a, b in pairs if (g, a) in guids and (g, b) in guids}

    def _owe(self, pairs):
        """Count multicast as cut from now on, while any of these pairs is not served."""
        self._owed = pairs
        self._is_cut = not pairs <= self._served

    def _lost_since(self, routed):
        width = routed.shape[1]  # The tables may have grown.
        return routed & self._wanted[:, :width] & ~self._routed[:, :width]

    def _find_loops(self):
        unicast, loops = self.unicast, {}
        everywhere = unicast.between_all()
        if len(circling := np.argwhere(unicast.circles & everywhere)):
            switch, column = circling[0]
            loops[FORWARDING_LOOP] = f"from switch {switch} to LID {self.links.lids[column]}"
        for number, group in self._groups.items():
            if group.circles:
                loops[MULTICAST_CIRCLES] = f"in {number:#x}, over {credit_loop(group.waits)}"
        multicast = [group.waits for group in self._groups.values()]
        if cycle := credit_loop(np.vstack([unicast.waits(everywhere), *multicast])):
            loops[CREDIT_LOOP_OF_SWITCHES] = f"over (switch, port) {cycle}"
            waits = np.vstack([unicast.waits(unicast.between_hosts()), *multicast])
            if cycle := credit_loop(waits):
                loops[CREDIT_LOOP] = f"over (switch, port) {cycle}"
        return loops

    @staticmethod
    def _name_routes(marked):
        switch, lid = np.argwhere(marked)[0]
        return f"{marked.sum()} routes, such as from switch {switch} to LID {lid}"

    def _report(self, kind, detail):
        if kind not in self._reported:
            self._reported.add(kind)
            self._verdict.faults.append(Fault(kind, self._line, detail, self._said))
