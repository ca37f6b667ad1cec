"""Ask a user's function for its hops, wherever a packet can get."""

import sys
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import redirect_stdout
from typing import Any

import numpy as np

from optnet.helpers.arrays import whole_number
from optnet.helpers.errors import InputError, describe
from optnet.network.fabric import Fabric
from optnet.routing.base import Routing
from optnet.routing.by_hop import describe_packet
from optnet.routing.candidates import NO_PORT
from optnet.routing.own.fitting import as_tables
from optnet.routing.own.tabulated import TabulatedRouting
from optnet.routing.tables import MAX_LANES
from optnet.routing.walking import inputs_of

MOST_ENTRIES = 50_000_000  # hosts x (channels + switches) x lanes
# (fabric, switch, destination, came_by, lane) -> pairs of port and lane, the escape last
OwnFunction = Callable[[Fabric, int, int, int | None, int], Iterable[tuple[int, int]]]


class HopError(InputError):
    """A user's hop function has failed, or has named a hop that cannot be taken."""


def own_routing(fabric: Fabric, name: str, function: OwnFunction) -> Routing:
    """Turn a user's hop function into a routing. It becomes forwarding tables if it can, since
    those are faster and can be exported."""
    listed = tabulated(fabric, name, function)
    return as_tables(listed) or listed


def tabulated(fabric: Fabric, name: str, function: OwnFunction) -> TabulatedRouting:
    """Call a user's hop function for each destination and each buffer that a packet can reach, and
    return its answers as a routing."""
    inputs = list(zip(*(ends.tolist() for ends in inputs_of(fabric)), strict=True))
    _check_size(fabric, len(inputs))
    lists = _HopLists(fabric, len(inputs))
    found = array("i")
    starts = [(len(fabric.channels.source) + switch, 0) for switch in fabric.edge_switches.tolist()]
    with redirect_stdout(sys.stderr):  # standard output is for results
        for host, last_switch in enumerate(fabric.host_switch.tolist()):
            buffers = [*starts]
            seen = set(starts)
            for input_number, lane in buffers:
                switch, came_by = inputs[input_number]
                if switch == last_switch:
                    continue
                try:
                    answer = function(fabric, switch, host, came_by or None, lane)
                    answer = tuple(answer) if isinstance(answer, Iterator) else answer
                    number, onward = lists.register(switch, answer)
                except (Exception, SystemExit) as error:
                    what = error if isinstance(error, InputError) else describe(error)
                    place = describe_packet(fabric, host, input_number, lane)
                    raise HopError(f"{name}, {place}: {what}") from None
                found.extend((host, input_number, lane, number))
                if not onward <= seen:
                    buffers += sorted(onward - seen)
                    seen |= onward
    hosts, input_numbers, held, numbers = np.reshape(found, (-1, 4)).T
    hops = np.array([hop for one in lists.numbers for hop in reversed(one)])
    table = np.zeros((fabric.host_count, len(inputs), hops[:, 1].max() + 1), np.int32)
    table[hosts, input_numbers, held] = numbers
    first = np.cumsum([0, *map(len, lists.numbers)])
    return TabulatedRouting(fabric, name, table.reshape(len(table), -1), first, hops)


class _HopLists:
    """Numbers the distinct lists of hops that a user's function returns. Each is checked once at
    each switch."""

    def __init__(self, fabric: Fabric, inputs: int) -> None:
        self.numbers: dict[tuple[tuple[int, int], ...], int] = {((NO_PORT, 0),): 0}
        self._fabric, self._inputs = fabric, inputs
        self._known: dict[Any, tuple[int, set[tuple[int, int]]]] = {}

    def register(self, switch: int, answer: Any) -> tuple[int, set[tuple[int, int]]]:
        """Register the function's answer at a switch. Return the number of that list of hops, and
        the buffers that they lead to."""
        try:
            key = switch, *[(port, lane) for port, lane in answer]
            known = self._known.get(key)
        except (TypeError, ValueError):
            raise InputError(
                f"it returned {answer!r:.80}. Return a list of (port, lane) pairs."
            ) from None
        if known is None:
            known = self._known[key] = self._checked(switch, key[1:])
        return known

    def _checked(self, switch: int, answer: Sequence[Any]) -> tuple[int, set[tuple[int, int]]]:
        """Check that an answer's ports and lanes exist at the switch. Return the number of that
        list of hops, and the buffers that they lead to."""
        ports = [port for port, _ in self._fabric.neighbours[switch]]
        hops = []
        for port, lane in answer:
            if port not in ports:
                raise InputError(
                    f"port {port} leads to no other switch. Choose from: "
                    f"{', '.join(map(str, ports))}."
                )
            hops.append((int(port), whole_number(lane, "the lane", 0, MAX_LANES - 1)))
            _check_size(self._fabric, self._inputs * (hops[-1][1] + 1))
        number = self.numbers.setdefault(tuple(hops), len(self.numbers)) if hops else 0
        return number, {(int(self._fabric.channels.at[switch, port]), lane) for port, lane in hops}


def _check_size(fabric: Fabric, buffers: int) -> None:
    """Refuse a user's routing whose listing, of hosts x `buffers` entries, would be too large."""
    if fabric.host_count * buffers > MOST_ENTRIES:
        raise InputError(
            f"a routing of your own has a limit of {MOST_ENTRIES:,} for hosts x (channels + "
            "switches) x lanes. Use a smaller fabric."
        )
