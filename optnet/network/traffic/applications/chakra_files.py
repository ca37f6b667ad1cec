"""Chakra's execution traces (MLCommons), with their collectives spelt out as messages."""

from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from optnet.compiling.kernels import Array
from optnet.errors import InputError, located
from optnet.network.traffic.applications.chakra_format import (
    COLLECTIVE_NODE,
    COLLECTIVE_TYPES,
    COMPUTE_NODE,
    RECEIVE_NODE,
    SEND_NODE,
    nodes_of,
)
from optnet.network.traffic.applications.operations import (
    AT_ONCE,
    COMPUTE,
    ON_DELIVERY,
    OPERATION,
    RECEIVE,
    SEND,
    Operations,
    check_operation_count,
)
from optnet.network.traffic.applications.rank_files import files_of_ranks, missing_rank
from optnet.network.traffic.collectives import COLLECTIVES
from optnet.network.traffic.model import NO_PROCESSOR
from optnet.network.traffic.phases import once_each, waits_in

LARGEST = 2**50  # of a size, a time or a tag; the tags of collectives come after it
# Chakra gives these the size of the whole vector, of which a message holds one rank's share.
_SIZED_AS_A_WHOLE = ("all-reduce", "reduce-scatter", "all-to-all", "scatter")


class _Call(NamedTuple):
    """One rank's part in a collective."""

    operation: int  # that of its node, which its messages wait for
    name: str
    size: int


def read_chakra(path: Path) -> Operations:
    reader = _Reader(files_of_ranks(path))
    for rank in range(len(reader.files)):
        reader.read_rank(rank)
    return reader.operations()


class _Reader:
    def __init__(self, files: list[Path]) -> None:
        self.files = files
        self._rows: list[tuple[int, ...]] = []  # as in OPERATION
        self._names: list[tuple[int, bytes]] = []
        self._waits: list[int] = []  # in pairs
        # By process group and rank, in the order of the file
        self._calls: dict[Any, dict[int, list[_Call]]] = defaultdict(lambda: defaultdict(list))

    def read_rank(self, rank: int) -> None:
        numbers: dict[int, int] = {}
        needs: list[tuple[int, int]] = []
        for node, attributes in nodes_of(self.files[rank], rank):
            number = len(self._names)
            self._names.append((node.id, node.name))
            if numbers.setdefault(node.id, number) != number:
                raise InputError(f"{self._describe(number, rank)} has its id twice. Keep one.")
            needs += [(number, earlier) for earlier in node.data_deps]
            # PyTorch also lists the calls that launch a transfer. They only take time.
            is_launch = attributes.get(b"is_cpu_op") and b"comm_size" not in attributes
            kind = COMPUTE_NODE if is_launch else node.type
            self._rows.append(self._row(kind, node.duration_micros, attributes, rank))
            if kind == COLLECTIVE_NODE:
                self._add_call(attributes, rank)
        for number, earlier in needs:
            if earlier not in numbers:
                raise InputError(
                    f"{self._describe(number, rank)} depends on node {earlier}, which the file "
                    "lacks. Give the whole trace."
                )
            self._waits += number, 2 * numbers[earlier] + 1

    def _row(
        self, of_type: int, micros: int, attributes: dict[bytes, Any], rank: int
    ) -> tuple[int, ...]:
        if of_type not in (SEND_NODE, RECEIVE_NODE):
            takes = min(1000 * micros, LARGEST) * (of_type != COLLECTIVE_NODE)
            on_gpu = not attributes.get(b"is_cpu_op")
            processor = int(on_gpu) if of_type == COMPUTE_NODE else NO_PROCESSOR
            return takes, 0, rank, 0, processor, COMPUTE, 0
        kind, key = (SEND, b"comm_dst") if of_type == SEND_NODE else (RECEIVE, b"comm_src")
        peer, size = self._whole(attributes, key, rank), self._whole(attributes, b"comm_size", rank)
        if peer >= len(self.files):
            raise missing_rank(self.files[0], peer, self._describe(-1, rank))
        tag = self._whole(attributes, b"comm_tag", rank) if b"comm_tag" in attributes else 0
        return size, tag, rank, peer, NO_PROCESSOR, kind, ON_DELIVERY

    def _add_call(self, attributes: dict[bytes, Any], rank: int) -> None:
        name = COLLECTIVE_TYPES[self._whole(attributes, b"comm_type", rank, len(COLLECTIVE_TYPES))]
        size = 0 if name == "barrier" else self._whole(attributes, b"comm_size", rank)
        call = _Call(len(self._names) - 1, name, size)
        self._calls[attributes.get(b"pg_name")][rank].append(call)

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
            len(self.files), np.concatenate(tables), np.concatenate(all_waits), describe
        )

    def _collectives(self) -> list[tuple[_Call, ...]]:
        """The nth calls of a group's ranks belong together. No name means all ranks."""
        found: list[tuple[_Call, ...]] = []
        for group, by_rank in self._calls.items():
            ranks = list(by_rank) if group else range(len(self.files))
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
