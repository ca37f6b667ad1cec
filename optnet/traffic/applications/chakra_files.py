"""Chakra's execution traces (MLCommons)."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError, located
from optnet.traffic.applications.chakra_collectives import Call, message_count, spelt_out
from optnet.traffic.applications.chakra_format import (
    COLLECTIVE_NODE,
    COLLECTIVE_TYPES,
    COMPUTE_NODE,
    RECEIVE_NODE,
    SEND_NODE,
    read_nodes,
)
from optnet.traffic.applications.chakra_groups import Group, ProcessGroups, group_named_by
from optnet.traffic.applications.operations import (
    COMPUTE,
    ON_DELIVERY,
    ON_RECEIPT,
    OPERATION,
    RECEIVE,
    SEND,
    Operations,
    check_operation_count,
)
from optnet.traffic.applications.rank_files import files_of_ranks, missing_rank, no_messages_error
from optnet.traffic.applications.scheduling import large_sends, schedule_of, unbuffered
from optnet.traffic.communicator import Communicator
from optnet.traffic.model import NO_PROCESSOR, Units
from optnet.traffic.schedule import Recording, Schedule

_CPU, _GPU = range(2)  # the processors of a rank
_KIND = list(OPERATION.names or ()).index("kind")
LARGEST = 2**50  # This bounds a size, a time or a tag. The tags of collectives come after it.
_Matched = tuple[tuple[Call, ...], Communicator | None]


def read_chakra(path: Path, units: Units) -> tuple[Recording, int]:
    """Read the Chakra files of all ranks, given one. Return the recording and the rank count."""
    reader = _ChakraReader(path, units)
    for rank in range(len(reader.files)):
        reader.read_rank(rank)
    return reader, len(reader.files)


class _ChakraReader(Recording):
    """Collects the nodes of each rank's Chakra file, and then turns them into a schedule."""

    def __init__(self, path: Path, units: Units) -> None:
        self.files = files_of_ranks(path)
        self._path = path
        self._units = units
        self._lacks_a_rate = ""
        self._groups = ProcessGroups(self.files[0], len(self.files))
        self._peerless: dict[int, Group] = {}  # the sends and receives that name no peer, by number
        self._sends: dict[Group, list[int]] = defaultdict(list)  # their numbers
        self._rows: list[tuple[int, ...]] = []  # as in OPERATION
        self._names: list[tuple[int, bytes]] = []
        self._waits: list[int] = []  # in pairs
        # The calls of collectives are kept by process group and rank, in the order of the file.
        self._calls: dict[Any, dict[int, list[Call]]] = defaultdict(partial(defaultdict, list))

    def read_rank(self, rank: int) -> None:
        """Read one rank's file, and record its nodes, dependencies and calls of collectives."""
        numbers: dict[int, int] = {}
        needs: list[tuple[int, int]] = []
        controls: list[tuple[int, int]] = []
        streams: dict[int, int] = {}
        for node, attributes in read_nodes(self.files[rank], rank):
            number = len(self._names)
            self._names.append((node.id, node.name))
            if numbers.setdefault(node.id, number) != number:
                raise InputError(f"{self._describe(number, rank)} has its id twice. Keep one.")
            needs += [(number, earlier) for earlier in node.data_deps]
            controls += [(number, earlier) for earlier in node.ctrl_deps]
            # PyTorch also lists the calls that launch a transfer. They only take time.
            is_launch = attributes.get(b"is_cpu_op") and b"comm_size" not in attributes
            kind = COMPUTE_NODE if is_launch else node.type
            self._rows.append(self._operation_row(kind, node.duration_micros, attributes, rank))
            if kind == COLLECTIVE_NODE:
                self._add_call(attributes, rank)
            if b"stream" in attributes and not attributes.get(b"is_cpu_op"):
                streams[number] = attributes[b"stream"]
        for number, earlier in needs:
            if earlier not in numbers:
                raise InputError(
                    f"{self._describe(number, rank)} depends on node {earlier}, which the file "
                    "lacks. Give the whole trace."
                )
        # Beside data_deps, ctrl_deps are the callers of a node, which end after it.
        waits = [
            (later, numbers[earlier]) for later, earlier in needs or controls if earlier in numbers
        ]
        for later, earlier in (*waits, *self._stream_order(streams, waits)):
            self._waits += later, 2 * earlier + 1

    def _stream_order(
        self, streams: dict[int, int], waits: list[tuple[int, int]]
    ) -> Iterator[tuple[int, int]]:
        """Yield the pairs of (later, earlier) node that make each stream run its nodes in turn.

        A stream follows the order of the file, as far as the dependencies in `waits` allow. Sends
        and receives in a row are one group of NCCL's, which runs together.
        """
        graph = nx.DiGraph((earlier, later) for later, earlier in waits if streams)
        graph.add_nodes_from(streams)
        runs: dict[int, list[list[int]]] = defaultdict(lambda: [[], []])  # the last two
        with suppress(nx.NetworkXUnfeasible):  # The circle is reported later.
            for number in filter(streams.__contains__, nx.lexicographical_topological_sort(graph)):
                before, last = runs[streams[number]]
                joins_group = bool(last) and all(
                    self._rows[one][_KIND] != COMPUTE for one in (number, last[0])
                )
                if not joins_group:
                    before, last = runs[streams[number]] = [last, []]
                last.append(number)
                yield from ((number, earlier) for earlier in before)

    def _operation_row(
        self, of_type: int, micros: int, attributes: dict[bytes, Any], rank: int
    ) -> tuple[int, ...]:
        """Return the fields of an OPERATION for the node just read: a send, receive or computation.

        The node of a collective becomes a computation of no time, which its messages wait for.
        """
        if of_type not in (SEND_NODE, RECEIVE_NODE):
            takes = 1000 * micros or self._nanoseconds_by_operations(attributes, rank)
            nanoseconds = 0 if of_type == COLLECTIVE_NODE else min(takes, LARGEST)
            processor = NO_PROCESSOR
            if of_type == COMPUTE_NODE:
                processor = _CPU if attributes.get(b"is_cpu_op") else _GPU
            return nanoseconds, 0, rank, 0, processor, COMPUTE, 0
        kind, key = (SEND, b"comm_dst") if of_type == SEND_NODE else (RECEIVE, b"comm_src")
        if kind == SEND:
            self._sends[group_named_by(attributes)].append(len(self._rows))
        if key not in attributes:
            self._peerless[len(self._rows)] = self._groups.group_of(attributes, rank)
        peer = self._whole_attribute(attributes, key, rank) if key in attributes else 0
        if peer >= len(self.files):
            raise missing_rank(self.files[0], peer, self._describe(-1, rank))
        tag = 0
        if b"comm_tag" in attributes:
            tag = self._whole_attribute(attributes, b"comm_tag", rank)
        size = self._whole_attribute(attributes, b"comm_size", rank)
        return size, tag, rank, peer, NO_PROCESSOR, kind, ON_DELIVERY

    def _nanoseconds_by_operations(self, attributes: dict[bytes, Any], rank: int) -> int:
        """Return the time that a node's `num_ops` take at the rank's rate, or 0 if it has none.

        If no rate was given, return 0 and remember the node, so that a simulation can refuse it.
        """
        count = attributes.get(b"num_ops")
        if not (isinstance(count, int | float) and 0 < count < math.inf):
            return 0
        if self._units.tflops is None:
            self._lacks_a_rate = self._lacks_a_rate or self._describe(-1, rank)
        return round(count / (self._units.tflops or math.inf) / 1e3)

    def _fill_in_peers(self, nodes: Array) -> None:
        """Set the peer of each send or receive that names none to the other rank of its group.

        PyTorch's converter writes no peers. A group that is not of two ranks raises an InputError.
        """
        for number, group in self._peerless.items():
            rank = nodes["rank"][number]
            if len(members := self._members(group)) != 2:
                key = "comm_dst" if nodes["kind"][number] == SEND else "comm_src"
                raise InputError(
                    f"{self._describe(number, rank)} has no usable {key}, and its group has "
                    f"{len(members)} ranks, so its peer cannot be told. Give it that attribute."
                )
            nodes["peer"][number] = sum(members) - rank

    def _members(self, group: Group) -> list[int]:
        """Return the ranks of a process group, with the trace's name in any error."""
        with located(str(self.files[0])):
            return self._groups.members(group)

    def _add_call(self, attributes: dict[bytes, Any], rank: int) -> None:
        """Record the node just read as this rank's next call of a collective in its group."""
        code = self._whole_attribute(attributes, b"comm_type", rank, len(COLLECTIVE_TYPES))
        name = COLLECTIVE_TYPES[code]
        size = 0 if name == "barrier" else self._whole_attribute(attributes, b"comm_size", rank)
        call = Call(len(self._names) - 1, name, size)
        self._calls[self._groups.group_of(attributes, rank)][rank].append(call)

    def _whole_attribute(
        self, attributes: dict[bytes, Any], key: bytes, rank: int, past: int = LARGEST
    ) -> int:
        """Return a node's attribute, which must be a whole number from 0 to below `past`."""
        value = attributes.get(key)
        if not isinstance(value, int) or not 0 <= value < past:
            raise InputError(
                f"{self._describe(-1, rank)} has no usable {key.decode()}. Give it that attribute."
            )
        return value

    def _describe(self, number: int, rank: int) -> str:
        """Return the file, id, name and rank of a node, for messages. -1 is the node just read."""
        node, name = self._names[number]
        return (
            f"{self.files[rank]}: node {node} {name.decode(errors='replace')!r:.60} of rank {rank}"
        )

    def schedule(self, world: Communicator | None) -> Schedule:
        units = self._units
        operations, relays = self._operations(world)
        if (operations.table["kind"] == COMPUTE).all():
            raise no_messages_error(self._path)
        is_large = large_sends(operations, units.most_eager_bytes())
        waits_for_receiver = unbuffered(operations, is_large & units.rendezvous)
        operations.table["ends"][waits_for_receiver] = ON_RECEIPT
        schedule = schedule_of(operations, waits_for_receiver, relays)
        # Chakra records NCCL, which uses the base LID alone.
        return schedule._replace(is_striped=False)

    def _relays_of_sends(self, nodes: Array, world: Communicator | None) -> Array:
        """Return, for each node, the rank whose adapter sends it, or else its own rank."""
        relays = nodes["rank"].copy()
        if world is None:
            return relays
        for group, numbers in self._sends.items():
            ends = nodes["rank"][numbers], nodes["peer"][numbers]
            with located(str(self.files[0])):
                members = np.union1d(np.concatenate(ends), self._groups.known_members(group))
            senders, receivers = np.searchsorted(members, ends)
            relays[numbers] = members[world.split(members).relays(senders, receivers)]
        return relays

    def _operations(self, world: Communicator | None) -> tuple[Operations, Array]:
        """Return the operations of all ranks, with each collective as its sends and receives.

        Also return the rank whose adapter each operation uses.
        """
        matched = self._matched_calls(world)
        messages = sum(message_count(calls, communicator) for calls, communicator in matched)
        with located(str(self.files[0])):
            check_operation_count(len(self._rows) + 2 * messages)
        nodes = np.array(self._rows, OPERATION)
        waits = np.array(self._waits, int).reshape(-1, 2)
        self._fill_in_peers(nodes)
        tables = [nodes]
        all_relays = [self._relays_of_sends(nodes, world)]
        owners = [np.arange(len(nodes))]
        all_waits = [waits]
        count = len(nodes)
        ends = np.arange(len(nodes))
        for number, (calls, communicator) in enumerate(matched):
            table, owner, inner, relays = spelt_out(
                calls, communicator, nodes, count, LARGEST + number
            )
            all_relays.append(relays)
            ends[owner[-len(calls) :]] = count + len(table) - len(calls) + np.arange(len(calls))
            count += len(table)
            tables.append(table)
            owners.append(owner)
            all_waits.append(inner)
        waits[:, 1] = 2 * ends[waits[:, 1] // 2] + 1
        owned = np.concatenate(owners)

        def describe(operation: int) -> str:
            """Return the file, name and rank of the node that an operation belongs to."""
            return self._describe(owned[operation], nodes["rank"][owned[operation]])

        operations = Operations(
            len(self.files),
            np.concatenate(tables),
            np.concatenate(all_waits),
            describe,
            self._lacks_a_rate,
        )
        return operations, np.concatenate(all_relays)

    def _matched_calls(self, world: Communicator | None) -> list[_Matched]:
        """Return the calls of each collective, one for each rank of its group, and its nodes.

        The nth calls of a group's ranks belong together. If they differ, raise an InputError.
        """
        found: list[_Matched] = []
        for group, by_rank in self._calls.items():
            ranks = self._members(group)
            busiest = max(ranks, key=lambda rank: len(by_rank[rank]))
            for rank in ranks:
                names = [call.name for call in by_rank[rank]]
                for turn, call in enumerate(by_rank[busiest]):
                    if names[turn : turn + 1] != [call.name]:
                        raise InputError(
                            f"{self._describe(call.operation, busiest)} is unmatched: rank {rank} "
                            f"does not join this {call.name}. Give all ranks the same collectives."
                        )
            communicator = world.split(np.array(ranks)) if world else None
            turns = zip(*(by_rank[rank] for rank in ranks), strict=True)
            found += [(calls, communicator) for calls in turns]
        return found
