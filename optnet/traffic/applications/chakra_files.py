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
from optnet.traffic.applications.chakra_format import (
    COLLECTIVE_NODE,
    COLLECTIVE_TYPES,
    COMPUTE_NODE,
    RECEIVE_NODE,
    SEND_NODE,
    nodes_of,
)
from optnet.traffic.applications.chakra_groups import Group, Groups
from optnet.traffic.applications.operations import (
    AT_ONCE,
    COMPUTE,
    ON_DELIVERY,
    OPERATION,
    RECEIVE,
    SEND,
    Operations,
    check_operation_count,
)
from optnet.traffic.applications.rank_files import files_of_ranks, missing_rank
from optnet.traffic.collectives import COLLECTIVES
from optnet.traffic.model import NO_PROCESSOR
from optnet.traffic.phases import once_each, waits_in

_KIND = list(OPERATION.names or ()).index("kind")
LARGEST = 2**50  # of a size, a time or a tag; the tags of collectives come after it
# Chakra gives these the size of the whole vector, of which a message holds one rank's share.
_SIZED_AS_A_WHOLE = ("all-reduce", "reduce-scatter", "all-to-all", "scatter")


class _Call(NamedTuple):
    """One rank's part in a collective."""

    operation: int  # that of its node, which its messages wait for
    name: str
    size: int


def read_chakra(path: Path, tflops: float | None = None) -> Operations:
    reader = _Reader(files_of_ranks(path), tflops)
    for rank in range(len(reader.files)):
        reader.read_rank(rank)
    return reader.operations()


class _Reader:
    def __init__(self, files: list[Path], tflops: float | None) -> None:
        self.files, self._tflops, self._lacks_a_rate = files, tflops, ""
        self._groups = Groups(files[0], len(files))
        self._peerless: dict[int, Group] = {}  # sends and receives, by number
        self._rows: list[tuple[int, ...]] = []  # as in OPERATION
        self._names: list[tuple[int, bytes]] = []
        self._waits: list[int] = []  # in pairs
        # By process group and rank, in the order of the file
        self._calls: dict[Any, dict[int, list[_Call]]] = defaultdict(lambda: defaultdict(list))

    def read_rank(self, rank: int) -> None:
        numbers: dict[int, int] = {}
        needs: list[tuple[int, int]] = []
        controls: list[tuple[int, int]] = []
        streams: dict[int, int] = {}
        for node, attributes in nodes_of(self.files[rank], rank):
            number = len(self._names)
            self._names.append((node.id, node.name))
            if numbers.setdefault(node.id, number) != number:
                raise InputError(f"{self._describe(number, rank)} has its id twice. Keep one.")
            needs += [(number, earlier) for earlier in node.data_deps]
            controls += [(number, earlier) for earlier in node.ctrl_deps]
            # PyTorch also lists the calls that launch a transfer. They only take time.
            is_launch = attributes.get(b"is_cpu_op") and b"comm_size" not in attributes
            kind = COMPUTE_NODE if is_launch else node.type
            self._rows.append(self._row(kind, node.duration_micros, attributes, rank))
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
        for later, earlier in (*waits, *self._in_turn(streams, waits)):
            self._waits += later, 2 * earlier + 1

    def _in_turn(
        self, streams: dict[int, int], waits: list[tuple[int, int]]
    ) -> Iterator[tuple[int, int]]:
        """A stream runs its nodes in the order of the file, as far as their dependencies allow.
        Sends and receives in a row are one group of NCCL's, which runs together."""
        graph = nx.DiGraph((earlier, later) for later, earlier in waits if streams)
        graph.add_nodes_from(streams)
        runs: dict[int, list[list[int]]] = defaultdict(lambda: [[], []])  # the last two
        with suppress(nx.NetworkXUnfeasible):  # the circle is named later
            for number in filter(streams.__contains__, nx.lexicographical_topological_sort(graph)):
                before, last = runs[streams[number]]
                if not (
                    last and all(self._rows[one][_KIND] != COMPUTE for one in (number, last[0]))
                ):
                    before, last = runs[streams[number]] = [last, []]
                last.append(number)
                yield from ((number, earlier) for earlier in before)

    def _row(
        self, of_type: int, micros: int, attributes: dict[bytes, Any], rank: int
    ) -> tuple[int, ...]:
        if of_type not in (SEND_NODE, RECEIVE_NODE):
            takes = 1000 * micros or self._by_operations(attributes, rank)
            on_gpu = not attributes.get(b"is_cpu_op")
            processor = int(on_gpu) if of_type == COMPUTE_NODE else NO_PROCESSOR
            return (
                min(takes, LARGEST) * (of_type != COLLECTIVE_NODE),
                0,
                rank,
                0,
                processor,
                COMPUTE,
                0,
            )
        kind, key = (SEND, b"comm_dst") if of_type == SEND_NODE else (RECEIVE, b"comm_src")
        if key not in attributes:
            self._peerless[len(self._rows)] = self._groups.of(attributes, rank)
        peer = self._whole(attributes, key, rank) if key in attributes else 0
        if peer >= len(self.files):
            raise missing_rank(self.files[0], peer, self._describe(-1, rank))
        tag = self._whole(attributes, b"comm_tag", rank) if b"comm_tag" in attributes else 0
        return (
            self._whole(attributes, b"comm_size", rank),
            tag,
            rank,
            peer,
            NO_PROCESSOR,
            kind,
            ON_DELIVERY,
        )

    def _by_operations(self, attributes: dict[bytes, Any], rank: int) -> int:
        """In nanoseconds."""
        count = attributes.get(b"num_ops")
        if not (isinstance(count, int | float) and 0 < count < math.inf):
            return 0
        if self._tflops is None:
            self._lacks_a_rate = self._lacks_a_rate or self._describe(-1, rank)
        return round(count / (self._tflops or math.inf) / 1e3)

    def _name_peers(self, nodes: Array) -> None:
        """PyTorch's converter writes none. In a group of two, it is the other."""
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
        with located(str(self.files[0])):
            return self._groups.members(group)

    def _add_call(self, attributes: dict[bytes, Any], rank: int) -> None:
        name = COLLECTIVE_TYPES[self._whole(attributes, b"comm_type", rank, len(COLLECTIVE_TYPES))]
        size = 0 if name == "barrier" else self._whole(attributes, b"comm_size", rank)
        call = _Call(len(self._names) - 1, name, size)
        self._calls[self._groups.of(attributes, rank)][rank].append(call)

    def _whole(
        self, attributes: dict[bytes, Any], key: bytes, rank: int, past: int = LARGEST
    ) -> int:
        value = attributes.get(key)
        if not isinstance(value, int) or not 0 <= value < past:
            raise InputError(
                f"{self._describe(-1, rank)} has no usable {key.decode()}. Give it that attribute."
            )
        return value

    def _describe(self, number: int, rank: int) -> str:
        node, name = self._names[number]
        return (
            f"{self.files[rank]}: node {node} {name.decode(errors='replace')!r:.60} of rank {rank}"
        )

    def operations(self) -> Operations:
        collectives = self._collectives()
        sizes = [(calls[0].name, len(calls)) for calls in collectives]
        messages = sum(COLLECTIVES[name].messages(ranks) for name, ranks in sizes)
        with located(str(self.files[0])):
            check_operation_count(len(self._rows) + 2 * messages)
        nodes, waits = np.array(self._rows, OPERATION), np.array(self._waits, int).reshape(-1, 2)
        self._name_peers(nodes)
        tables, owners, all_waits, count = [nodes], [np.arange(len(nodes))], [waits], len(nodes)
        ends = np.arange(len(nodes))
        for number, calls in enumerate(collectives):
            table, owner, inner = _spelt_out(calls, nodes, count, LARGEST + number)
            ends[owner[-len(calls) :]] = count + len(table) - len(calls) + np.arange(len(calls))
            count += len(table)
            tables.append(table)
            owners.append(owner)
            all_waits.append(inner)
        waits[:, 1] = 2 * ends[waits[:, 1] // 2] + 1
        owned = np.concatenate(owners)

        def describe(operation: int) -> str:
            return self._describe(owned[operation], nodes["rank"][owned[operation]])

        return Operations(
            len(self.files),
            np.concatenate(tables),
            np.concatenate(all_waits),
            describe,
            self._lacks_a_rate,
        )

    def _collectives(self) -> list[tuple[_Call, ...]]:
        """The nth calls of a group's ranks belong together. No name means all ranks."""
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
    collective = COLLECTIVES[name]
    phases = once_each(collective, [np.arange(ranks)])
    return phases.source, phases.destination, waits_in(phases, collective.waits)


def _spelt_out(
    calls: tuple[_Call, ...], nodes: Array, first: int, tag: int
) -> tuple[Array, Array, Array]:
    """The sends, the receives and each rank's end, numbered from `first`; the node that each
    belongs to; and what they wait for."""
    name, members = calls[0].name, np.arange(len(calls))
    senders, receivers, in_steps = _messages_of(name, len(calls))
    starts, sizes = np.array([(call.operation, call.size) for call in calls]).T
    member, count = np.concatenate([senders, receivers, members]), len(senders)
    ranks, table = nodes["rank"][starts], np.zeros(len(member), OPERATION)
    table["kind"] = np.repeat([SEND, RECEIVE, COMPUTE], [count, count, len(calls)])
    table["rank"], table["peer"][: 2 * count] = ranks[member], ranks[np.append(receivers, senders)]
    table["tag"], table["processor"], table["ends"] = tag, NO_PROCESSOR, AT_ONCE
    table["size"][:count] = -(-sizes[senders] // (len(calls) if name in _SIZED_AS_A_WHOLE else 1))
    numbers = first + np.arange(len(member))
    waits = [
        np.column_stack([numbers, starts[member]]),
        in_steps + np.array([first, first + count]),
        np.column_stack([first + 2 * count + member[: 2 * count], numbers[: 2 * count]]),
    ]
    return table, starts[member], np.concatenate(waits) * [1, 2] + [0, 1]
