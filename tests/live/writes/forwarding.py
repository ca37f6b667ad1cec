"""Where packets go, by the tables and the ports of one moment.

A channel is one direction of a cable between switches, numbered by the switch and port it leaves.
"""

from collections import Counter
from graphlib import CycleError, TopologicalSorter

import networkx as nx
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from tests.live.writes.hardware import NO_PORT, Port

PORTS = 256


class Links:
    """The ports that pass data, and the LIDs that can take it."""

    def __init__(self, hardware):
        count = len(hardware.switches)
        self.dropped, self.arrived = count, count + 1  # These stand for a packet's two ends.
        self.far = np.full((count, PORTS), self.dropped)  # [switch, port] -> the next switch
        self.far_port = np.zeros((count, PORTS), int)
        plugged = nx.empty_graph(count)
        for port, far in hardware.cables.items():
            if port.node in hardware.switches and far.node in hardware.switches:
                switch, other = hardware.switches[port.node], hardware.switches[far.node]
                if hardware.is_plugged(port):
                    plugged.add_edge(switch, other)
                if hardware.sends(port):
                    self.far[switch, port.number] = other
                    self.far_port[switch, port.number] = far.number

        # No manager can tend what is cut off, so only the largest part is the subnet.
        self.switches = sorted(max(nx.connected_components(plugged), key=len))
        self.hosts = [h for h in hardware.hosts if hardware.is_up(h) and h.leaf in self.switches]
        self.leaves = sorted({host.leaf for host in self.hosts})
        nodes = list(hardware.switches)
        ends = [(host.port, host.leaf, host.leaf_port) for host in self.hosts]
        ends += [(Port(nodes[switch], 0), switch, 0) for switch in self.switches]
        rows = [(lid, home, port) for end, home, port in ends for lid in hardware.lids[end]]
        self.lids, self.homes, self.exits = np.array(rows, int).reshape(-1, 3).T
        self.is_host = self.exits > 0
        hardware.make_room(self.lids.max(initial=0) + 1)


class Unicast:
    """The routes from every switch to every LID. Arrays go by [switch, place in `links.lids`]."""

    def __init__(self, hardware, links):
        self.links = links
        switches, self._columns = np.arange(links.dropped)[:, None], np.arange(len(links.lids))
        is_listed = links.lids <= hardware.tops[:, None]
        ports = np.where(is_listed, hardware.unicast[:, links.lids], NO_PORT)
        self.channels = switches * PORTS + ports
        is_home = (switches == links.homes) & (ports == links.exits)
        self.next = np.where(is_home, links.arrived, links.far.ravel()[self.channels])

        ends = np.repeat([[links.dropped], [links.arrived]], len(links.lids), axis=1)
        last = np.vstack([self.next, ends])
        for _ in range(links.dropped.bit_length()):  # Each round doubles the hops taken.
            last = last[last, self._columns]
        self.arrives = last[:-2] == links.arrived
        self.circles = last[:-2] < links.dropped

    def between_hosts(self):
        """Mark the entries that some packet from a host to a host meets."""
        met = np.zeros((self.links.dropped + 2, len(self._columns)), bool)
        met[self.links.leaves] = self.links.is_host
        while True:
            before = met.sum()
            switches, columns = np.nonzero(met[:-2])
            met[self.next[switches, columns], columns] = True
            if met.sum() == before:
                return met[:-2]

    def between_all(self):
        """Mark the entries that packets meet if the switches send and take them too."""
        met = np.zeros(self.next.shape, bool)
        met[self.links.switches] = True
        return met

    def waits(self, entries):
        """Rows of (held channel, wanted channel), for the packets that meet these entries."""
        switches, columns = np.nonzero(entries & (self.next < self.links.dropped))
        following = self.next[switches, columns]
        return np.c_[self.channels[switches, columns], self.channels[following, columns]]


class Multicast:
    """The copies of one group's packets. Any host may send, as OpenSM cannot stop it.

    A switch copies a packet to all ports of its mask but the one that it came by.
    """

    def __init__(self, masks, links):
        self._links = links
        self._ports = [[n for n in range(mask.bit_length()) if mask >> n & 1] for mask in masks]
        self.onward = {}  # for each channel that some packet takes, those that its copies take
        waiting = [channel for leaf in links.leaves for channel in self._leaving(leaf)]
        while waiting:
            if (channel := waiting.pop()) not in self.onward:
                far = links.far.flat[channel], links.far_port.flat[channel]
                self.onward[channel] = self._leaving(*far)
                waiting += self.onward[channel]
        waits = [(held, wanted) for held, onward in self.onward.items() for wanted in onward]
        self.waits = np.array(waits, int).reshape(-1, 2)
        try:
            self._last_first = list(TopologicalSorter(self.onward).static_order())
            self.circles = False
        except CycleError:
            self._last_first, self.circles = [], True

    def _leaving(self, switch, came_by=None):
        far, dropped = self._links.far[switch], self._links.dropped
        ports = [port for port in self._ports[switch] if port != came_by and far[port] != dropped]
        return [int(switch) * PORTS + port for port in ports]

    def copies(self, hosts):
        """[sender, receiver] -> the copies that arrive. It is 1 from a host to itself."""
        if self.circles:
            return np.full((len(hosts), len(hosts)), np.inf)
        visits = {}  # for a packet on each channel, how often each switch gets a copy
        for channel in self._last_first:
            visits[channel] = Counter([self._links.far.flat[channel]])
            for onward in self.onward[channel]:
                visits[channel].update(visits[onward])
        leaves = [host.leaf for host in hosts]
        from_leaf = np.eye(self._links.dropped)
        for leaf in set(leaves):
            for channel in self._leaving(leaf):
                from_leaf[leaf, list(visits[channel])] += list(visits[channel].values())
        is_listed = [host.leaf_port in self._ports[host.leaf] for host in hosts]
        copies = from_leaf[leaves][:, leaves] * is_listed
        np.fill_diagonal(copies, 1)
        return copies


def credit_loop(waits):
    """A cycle of channels that wait for each other, as (switch, port). It is empty if none."""
    channels, numbers = np.unique(waits, return_inverse=True)
    if not len(channels):
        return []
    graph = coo_array((np.ones(len(waits)), numbers.reshape(-1, 2).T), (len(channels),) * 2)
    if connected_components(graph, connection="strong")[0] == len(channels):
        return []
    cycle = nx.find_cycle(nx.DiGraph(np.unique(waits, axis=0).tolist()))
    return [divmod(held, PORTS) for held, _ in cycle]
