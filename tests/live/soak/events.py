"""A seeded list of what happens to a subnet. It does not depend on the engine that routes."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import networkx as nx
import numpy as np

# How often each kind of event is drawn. Those of the manager each start another OpenSM.
FABRIC_KINDS = {"cable": 8, "spine": 4, "host": 3, "reboot": 2, "sick": 2, "drain": 5, "jobs": 2}
MANAGER_KINDS = {"restart": 1, "failover": 1, "stale standby": 1, "takeover": 1}
ALL_KINDS = FABRIC_KINDS | MANAGER_KINDS
MOST_AT_ONCE = {"cable": 5, "spine": 2, "host": 5, "sick": 2, "drain": 2}
_DRAINED_FIELDS = "drained", "drained_as_roots"


class Part(NamedTuple):
    """A switch, or the cable in one of its ports."""

    node: str
    port: int | None = None

    def __str__(self):
        return f'"{self.node}"' + (f"[{self.port}]" if self.port else "")


@dataclass(frozen=True)
class Situation:
    """All that is not as it was built."""

    unplugged: tuple[Part, ...] = ()
    sick: tuple[Part, ...] = ()  # adapters
    drained: tuple[Part, ...] = ()
    drained_as_roots: tuple[Part, ...] = ()  # those that the plug-in learns of by root_guid_file
    jobs: tuple[tuple[int, ...], ...] = ()  # the port GUIDs of each job's ranks


class Event(NamedTuple):
    kind: str
    name: str
    after: Situation
    part: Part | None = None


class Layout:
    """The parts of a fabric that events befall."""

    def __init__(self, hardware):
        self.hosts, switches = hardware.hosts, hardware.switches
        self._ends = hardware.cables
        self._links = [
            (near, far)
            for near, far in hardware.cables.items()
            if near < far and near.node in switches and far.node in switches
        ]
        self._graph = nx.MultiGraph((near.node, far.node) for near, far in self._links)
        self._leaves = {hardware.cables[host.port].node for host in self.hosts}
        levels = list(nx.bfs_layers(self._graph, sorted(self._leaves)))
        self.is_tree = len(levels) > 1
        self._level = {node: number for number, level in enumerate(levels) for node in level}
        self.cables = [Part(*near) for near, _ in self._links]
        self.spines = [Part(node) for level in levels[1:] for node in sorted(level)]
        self.roots = [Part(node) for node in sorted(levels[-1])][: None if self.is_tree else 1]
        self.standby = self.hosts[-1]  # A manager may run there, so it never fails.
        self.adapters = [Part(*host.port) for host in self.hosts[:-1]]

    def cables_of(self, parts):
        """The cables that go with these parts. Each is named by its greater end, a switch."""
        return {
            Part(*max(near, far))
            for near, far in self._ends.items()
            if Part(near.node) in parts or Part(*near) in parts
        }

    def stays_a_tree(self, situation):
        """Whether every two leaves still have a switch above them both."""
        gone = self.cables_of(situation.unplugged + situation.drained)
        upwards = nx.empty_graph(self._leaves, nx.DiGraph)
        for near, far in self._links:
            if Part(*far) not in gone:
                upwards.add_edge(*sorted((near.node, far.node), key=self._level.get))
        above = [nx.descendants(upwards, leaf) for leaf in self._leaves]
        return self.is_tree and all(one & other for one, other in combinations(above, 2))

    def holds_together(self, situation):
        """Whether all leaves are joined without the drained parts, and no switch is stranded."""
        for parts in (situation.unplugged, situation.unplugged + situation.drained):
            gone = self.cables_of(parts)
            graph = nx.empty_graph(node for node in self._graph if Part(node) not in parts)
            graph.add_edges_from((a.node, b.node) for a, b in self._links if Part(*b) not in gone)
            if not nx.is_connected(graph):
                return False
        return any(root not in parts for root in self.roots)


def draw_events(layout, count, seed, kinds=ALL_KINDS):
    """Return `count` events. Each round has every kind, as often as `kinds` says, shuffled."""
    drawer, events = _Drawer(layout, np.random.default_rng(seed)), []
    deck = [kind for kind, times in kinds.items() for _ in range(times)]
    while len(events) < count:
        for kind in drawer.rng.permutation(deck).tolist():
            events += drawer.draw(kind)
    return events[:count]


class _Drawer:
    def __init__(self, layout, rng):
        self.layout, self.rng, self.now = layout, rng, Situation()

    def draw(self, kind):
        """Return the events of one draw. There are none if the fabric cannot take it now."""
        layout = self.layout
        if kind in MANAGER_KINDS:
            return [Event(kind, f"a {kind}", self.now)]
        if kind == "jobs":
            return self._new_jobs()
        if kind == "drain":
            return self._drain()
        if kind == "reboot":
            busy = self.now.unplugged + self.now.sick
            part = self._one_of([one for one in layout.adapters if one not in busy])
            return [Event(kind, f"host {part} reboots", self.now, part)]
        parts = {"cable": layout.cables, "spine": layout.spines}.get(kind, layout.adapters)
        return self._fail_or_mend(kind, parts, "sick" if kind == "sick" else "unplugged")

    def _one_of(self, parts):
        return parts[self.rng.integers(len(parts))]

    def _is_time_to_mend(self, kind, broken):
        return self.rng.random() * MOST_AT_ONCE[kind] < len(broken)

    def _go_to(self, kind, name, part, **changes):
        if not self.layout.holds_together(after := replace(self.now, **changes)):
            return []
        self.now = after
        return [Event(kind, name, after, part)]

    def _fail_or_mend(self, kind, parts, field):
        listed = getattr(self.now, field)
        if self._is_time_to_mend(kind, broken := [part for part in listed if part in parts]):
            part = self._one_of(broken)
            name = f"{kind} {part} returns"
            return self._go_to(kind, name, part, **{field: _without(listed, part)})
        if not (well := [one for one in parts if one not in self.now.unplugged + self.now.sick]):
            return []
        part = self._one_of(well)
        return self._go_to(kind, f"{kind} {part} fails", part, **{field: (*listed, part)})

    def _drain(self):
        """Drain a part, and half the time pull it and put it back. Or else end a drain."""
        now, layout = self.now, self.layout
        if self._is_time_to_mend("drain", now.drained):
            part = self._one_of(now.drained)
            rest = {key: _without(getattr(now, key), part) for key in _DRAINED_FIELDS}
            return self._go_to("undrain", f"{part} is undrained", part, **rest)
        choices = [layout.roots, layout.roots, layout.spines] if layout.is_tree else []
        part = self._one_of(self._one_of([*choices, layout.cables]))
        is_out = layout.cables_of([part]) <= layout.cables_of(now.unplugged)
        if is_out or part in now.drained:  # The status would rightly ask whether it is misspelt.
            return []
        is_by_roots = part in layout.roots and self.rng.random() < 0.5
        fields = _DRAINED_FIELDS if is_by_roots else ["drained"]
        name = f"{part} is drained" + (" by the roots" if is_by_roots else "")
        events = self._go_to("drain", name, part, **{k: (*getattr(now, k), part) for k in fields})
        if events and self.rng.random() < 0.5:
            events += self._go_to(
                "pull", f"{part} is pulled", part, unplugged=(*now.unplugged, part)
            )
            events += self._go_to("put back", f"{part} is put back", part, unplugged=now.unplugged)
        return events

    def _new_jobs(self):
        """A job list comes while a spine is out. The long search tunes for it, and the spine
        returns. Or else the jobs end.
        """
        if self.now.jobs and self.rng.random() < 0.5:
            return self._go_to("jobs", "the jobs end", None, jobs=())
        guids = [host.guid for host in self.layout.hosts]
        is_scattered = self.rng.random() < 0.5
        if is_scattered:
            guids = [guids[n] for n in self.rng.permutation(len(guids))]
        jobs, largest = [], max(4, len(guids) // 3)
        while len(guids) > 1:
            size = self.rng.integers(3, largest + 1)
            jobs.append(tuple(guids[:size]))
            guids = guids[size:]

        unplugged, failure = self.now.unplugged, []
        if spines := [one for one in self.layout.spines if one not in unplugged]:
            part = self._one_of(spines)
            failure = self._go_to(
                "spine", f"spine {part} fails", part, unplugged=(*unplugged, part)
            )
        name = f"{len(jobs)} {'scattered' if is_scattered else 'packed'} jobs start"
        events = [*failure, *self._go_to("jobs", name, None, jobs=tuple(jobs))]
        events.append(Event("quiet", "the long search has time", self.now))
        if failure:
            events += self._go_to("spine", f"spine {part} returns", part, unplugged=unplugged)
        return events


def _without(parts, part):
    return tuple(one for one in parts if one != part)
