"""The cables, ports and tables of a subnet on ibsim, as they follow from what was done to it."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

DOWN, INITIALIZE, ARMED, ACTIVE = 1, 2, 3, 4
NO_PORT, FIRST_GROUP = 255, 0xC000
NODE = re.compile(r'(Switch|Ca)\s+\d+\s+"(\S+)"\s+# "(.*?)"(?: base port 0 lid (\d+))?')
CABLE = re.compile(r'\[(\d+)\](?:\((\w+)\))?\s+"(\S+)"\[(\d+)\]')
COMMAND = re.compile(r'(\w+) "(\S+)"(?:\[(\d+)\])? *(\d*)')


class Port(NamedTuple):
    """A port of a node. The node goes by ibsim's name for it, such as S-0000000000200000."""

    node: str
    number: int


class Host(NamedTuple):
    name: str
    guid: int
    port: Port
    leaf: int
    leaf_port: int


class Hardware:
    """Switches and hosts are numbered in the order of ibsim's net file."""

    def __init__(self, net_file):
        self.switches = {}  # their numbers, by their nodes
        self.hosts = []
        self.cables = {}  # the far end of each port, whether or not the cable is plugged in
        self.lids = {}  # the range of each host's port, and of each switch's port 0
        self._read(Path(net_file).read_text())
        self.states = dict.fromkeys(self.cables, INITIALIZE)
        self.sick = set()  # ports that do not answer the manager
        self.unicast = np.full((len(self.switches), 64), NO_PORT, np.uint8)  # [switch, LID]
        self.tops = np.zeros(len(self.switches), int)  # A switch drops packets for higher LIDs.
        self.multicast = defaultdict(lambda: [0] * len(self.switches))  # [group][switch] -> mask

    def _read(self, text):
        for line in text.splitlines():
            if found := NODE.match(line):
                kind, node, name, lid = found.groups()
                if kind == "Switch":
                    self.switches[node] = len(self.switches)
                    self._address(Port(node, 0), int(lid), 0)
            elif found := CABLE.match(line):
                port, far = Port(node, int(found[1])), Port(found[3], int(found[4]))
                self.cables[port] = far
                if kind == "Ca":
                    leaf = self.switches[far.node]
                    self.hosts.append(Host(name, int(found[2], 16), port, leaf, far.number))
                    self._address(port, *map(int, re.search(r"lid (\d+) lmc (\d)", line).groups()))

    def _address(self, port, lid, lmc):
        self.lids[port] = range(lid, lid + (1 << lmc) if lid else 0)

    def is_plugged(self, port):
        return self.states.get(port, DOWN) != DOWN

    def sends(self, port):
        """Whether data leaves by this port and is taken at the far end."""
        return self.states.get(port) == ACTIVE and self.states[self.cables[port]] >= ARMED

    def is_up(self, host):
        """A sick adapter does not count, since OpenSM gives it up under any engine."""
        both_ways = self.sends(host.port) and self.sends(self.cables[host.port])
        return both_ways and host.port not in self.sick

    def carry_out(self, command):
        """Follow one of the commands Unlink, ReLink and Error of ibsim's console."""
        verb, node, number, rate = COMMAND.match(command).groups()
        ports = [Port(node, int(number))] if number else [p for p in self.cables if p.node == node]
        for port in ports:
            if verb == "Unlink":
                self.states[port] = self.states[self.cables[port]] = DOWN
            elif verb == "ReLink":
                if not self.is_plugged(port):
                    self.states[port] = self.states[self.cables[port]] = INITIALIZE
            elif verb == "Error":
                self.sick = self.sick | {port} if int(rate) else self.sick - {port}
            else:
                raise ValueError(f"The judge does not know the command {command}")

    def end_of(self, origin, route):
        """The port at which a directed route arrives, or None if a cable on the way is out.

        ibsim puts a manager on the first node of the file, unless it is told another.
        """
        node = origin or next(iter(self.switches))
        arrival = Port(node, 0 if node in self.switches else 1)
        for number in route:
            if not self.is_plugged(leaving := Port(arrival.node, number)):
                return None
            arrival = self.cables[leaving]
        return arrival

    def set_unicast(self, switch, block, data):
        """Write a block of a LinearForwardingTable. Return the LIDs whose entries change."""
        first = 64 * block
        self.make_room(first + 64)
        ports = np.frombuffer(data, np.uint8)
        changed = first + np.flatnonzero(self.unicast[switch, first : first + 64] != ports)
        self.unicast[switch, first : first + 64] = ports
        return changed

    def make_room(self, lid_count):
        if (more := lid_count - self.unicast.shape[1]) > 0:
            self.unicast = np.pad(self.unicast, ((0, 0), (0, more)), constant_values=NO_PORT)

    def set_multicast(self, switch, modifier, data):
        """Write a block of a MulticastForwardingTable. Return how many masks change.

        A block has the bits of 16 ports for each of 32 groups.
        """
        shift, first = 16 * (modifier >> 28), FIRST_GROUP + 32 * (modifier & 0x1FF)
        changed = 0
        for group, bits in enumerate(np.frombuffer(data, ">u2").tolist(), first):
            if bits or group in self.multicast:
                masks = self.multicast[group]
                mask = masks[switch] & ~(0xFFFF << shift) | bits << shift
                changed += mask != masks[switch]
                masks[switch] = mask
        return changed

    def set_top(self, switch, data):
        """Write a SwitchInfo. Return whether the top of the unicast table changes."""
        before, self.tops[switch] = self.tops[switch], int.from_bytes(data[6:8])
        return before != self.tops[switch]

    def set_port(self, arrival, modifier, data):
        """Write a PortInfo. Return whether the port's state or its LIDs change."""
        port = Port(arrival.node, modifier & 0xFF) if arrival.node in self.switches else arrival
        if port in self.sick:
            return False
        before = self.states.get(port), self.lids.get(port)
        if port in self.lids:
            self._address(port, int.from_bytes(data[16:18]), data[34] & 7)
        if self.is_plugged(port):
            state, far = data[32] & 15, self.cables[port]
            if state == DOWN:  # The link trains again at once.
                self.states[port] = self.states[far] = INITIALIZE
            elif state == self.states[port] + 1 and self.states[far] >= state - 1:
                self.states[port] = state
        return before != (self.states.get(port), self.lids.get(port))
