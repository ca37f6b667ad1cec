"""Chakra's execution traces (MLCommons), with their collectives spelt out as messages."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError, located
from optnet.traffic import collectives
from optnet.traffic.all_to_all import PAIRWISE
from optnet.traffic.applications.chakra_format import (
    COLLECTIVE_NODE,
    COLLECTIVE_TYPES,
    COMPUTE_NODE,
    RECEIVE_NODE,
    SEND_NODE,
    read_nodes,
)
from optnet.traffic.applications.chakra_groups import Group, ProcessGroups
from optnet.traffic.applications.operations import (
    AT_ONCE,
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
from optnet.traffic.model import NO_PROCESSOR, Units
from optnet.traffic.phases import once_each, waits_in
from optnet.traffic.schedule import Schedule

_CPU, _GPU = range(2)  # the processors of a rank
_KIND = list(OPERATION.names or ()).index("kind")
LARGEST = 2**50  # This bounds a size, a time or a tag. The tags of collectives come after it.
# These are the steps that each of Chakra's collectives is taken to have.
COLLECTIVES = {
    "all-to-all": PAIRWISE,
    "all-reduce": collectives.RING_ALL_REDUCE,
    "all-gather": collectives.RING_PASS,
    "reduce-scatter": collectives.RING_PASS,
    "broadcast": collectives.BROADCAST,
    "reduce": collectives.REDUCE,
    "scatter": collectives.SCATTER,
    "gather": collectives.GATHER,
    "barrier": collectives.BARRIER,
}
# Chakra gives these the size of the whole vector, of which a message holds one rank's share.
_SIZED_AS_A_WHOLE = ("all-reduce", "reduce-scatter", "all-to-all", "scatter")


class _Call(NamedTuple):
    """One rank's part in a collective."""

    operation: int  # that of its node, which its messages wait for
    name: str
    size: int


def read_chakra(path: Path, units: Units) -> tuple[Schedule, int]:
    """Read the Chakra files of all ranks, given one. Return the schedule and the rank count."""
    reader = _ChakraReader(files_of_ranks(path), units.tflops)
    for rank in range(len(reader.files)):
        reader.read_rank(rank)
    operations = reader.operations()
    if (operations.table["kind"] == COMPUTE).all():
        raise no_messages_error(path)
    is_large = large_sends(operations, units.most_eager_bytes())
    waits_for_receiver = unbuffered(operations, is_large & units.rendezvous)
    operations.table["ends"][waits_for_receiver] = ON_RECEIPT
    schedule = schedule_of(operations, waits_for_receiver)
    # Chakra records NCCL, which uses the base LID alone.
    return schedule._replace(is_striped=False), operations.ranks


class _ChakraReader:
    """Collects the nodes of each rank's Chakra file, and then turns them into operations."""

    def __init__(self, files: list[Path], tflops: float | None) -> None:
        self.files = files
        self._tflops = tflops
        self._lacks_a_rate = ""
        self._groups = ProcessGroups(files[0], len(files))
        self._peerless: dict[int, Group] = {}  # the sends and receives that name no peer, by number
        self._rows: list[tuple[int, ...]] = []  # as in OPERATION
        self._names: list[tuple[int, bytes]] = []
        self._waits: list[int] = []  # in pairs
        # The calls of collectives are kept by process group and rank, in the order of the file.
        self._calls: dict[Any, dict[int, list[_Call]]] = defaultdict(lambda: defaultdict(list))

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
        if self._tflops is None:
            self._lacks_a_rate = self._lacks_a_rate or self._describe(-1, rank)
        return round(count / (self._tflops or math.inf) / 1e3)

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
        call = _Call(len(self._names) - 1, name, size)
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

    def operations(self) -> Operations:
        """Return the operations of all ranks, with each collective as its sends and receives."""
        matched = self._matched_calls()
        sizes = [(calls[0].name, len(calls)) for calls in matched]
        messages = sum(COLLECTIVES[name].messages(ranks) for name, ranks in sizes)
        with located(str(self.files[0])):
            check_operation_count(len(self._rows) + 2 * messages)
        nodes = np.array(self._rows, OPERATION)
        waits = np.array(self._waits, int).reshape(-1, 2)
        self._fill_in_peers(nodes)
        tables = [nodes]
        owners = [np.arange(len(nodes))]
        all_waits = [waits]
        count = len(nodes)
        ends = np.arange(len(nodes))
        for number, calls in enumerate(matched):
            table, owner, inner = _operations_of_collective(calls, nodes, count, LARGEST + number)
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

        return Operations(
            len(self.files),
            np.concatenate(tables),
            np.concatenate(all_waits),
            describe,
            self._lacks_a_rate,
        )

    def _matched_calls(self) -> list[tuple[_Call, ...]]:
        """Return the calls that make up each collective, one for each rank of its group.

        The nth calls of a group's ranks belong together. If they differ, raise an InputError.
        """
        found: list[tuple[_Call, ...]] = []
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
            found += zip(*(by_rank[rank] for rank in ranks), strict=True)
        return found


@lru_cache(maxsize=16)
def _messages_of(name: str, ranks: int) -> tuple[Array, Array, Array]:
    """Return the senders, the receivers and the dependencies of a collective's messages."""
    collective = COLLECTIVES[name]
    phases = once_each(collective, [np.arange(ranks)])
    return phases.source, phases.destination, waits_in(phases, collective.waits)


def _operations_of_collective(
    calls: tuple[_Call, ...], nodes: Array, first: int, tag: int
) -> tuple[Array, Array, Array]:
    """Spell one collective out as operations, which are numbered from `first`.

    Return their table, with the sends, the receives and then an end for each rank; the node that
    each belongs to; and the rows of what they wait for.
    """
    name = calls[0].name
    members = np.arange(len(calls))
    senders, receivers, in_steps = _messages_of(name, len(calls))
    starts, sizes = np.array([(call.operation, call.size) for call in calls]).T
    member = np.concatenate([senders, receivers, members])
    count = len(senders)
    ranks = nodes["rank"][starts]
    table = np.zeros(len(member), OPERATION)
    table["kind"] = np.repeat([SEND, RECEIVE, COMPUTE], [count, count, len(calls)])
    table["rank"] = ranks[member]
    table["peer"][: 2 * count] = ranks[np.append(receivers, senders)]
    table["tag"] = tag
    table["processor"] = NO_PROCESSOR
    table["ends"] = AT_ONCE
    table["size"][:count] = -(-sizes[senders] // (len(calls) if name in _SIZED_AS_A_WHOLE else 1))
    numbers = first + np.arange(len(member))
    waits = [
        np.column_stack([numbers, starts[member]]),
        in_steps + np.array([first, first + count]),
        np.column_stack([first + 2 * count + member[: 2 * count], numbers[: 2 * count]]),
    ]
    return table, starts[member], np.concatenate(waits) * [1, 2] + [0, 1]
