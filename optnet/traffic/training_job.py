"""What a transformer's ranks exchange under tensor, data, pipeline and expert parallelism.

Rank t + T(d + Dp) has the place t of T in its tensor group, d of D in its data group, and the
stage p. An expert group is E neighbours in a data group. Collectives of one pass that repeat the
same messages are sent as one, with the bytes of all.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.network.spec_grammar import Spec
from optnet.traffic.all_to_all import NCCL_ALL_TO_ALL, PAIRWISE
from optnet.traffic.collectives import Collective, Step
from optnet.traffic.communicator import Communicator
from optnet.traffic.model import check_message_count

COUNTS = {"k": 1e3, "m": 1e6, "b": 1e9, "g": 1e9, "t": 1e12}
VALUE_BYTES = 2
WIDTH_PER_LAYER = 128  # of a model whose layers are not given
EXPERT_SHARE = 2 / 3  # of the parameters
EXPERTS_PER_TOKEN = 2
BUCKETS = 4  # The gradients are reduced in this many parts.
PHASES = 32  # When the exchanges are counted, they share this many phases by their bytes.
MOST_PHASES = 256


class Messages(NamedTuple):
    """Messages between the ranks of a job, in the order of their senders."""

    senders: Array
    receivers: Array
    size: Array  # in bytes
    relays: Array  # the rank whose adapter sends each

    @staticmethod
    def joined(parts: Sequence["Messages"]) -> "Messages":
        """Return the messages of all parts as one."""
        messages = Messages(*map(np.concatenate, zip(*parts, strict=True)))
        return messages.where(np.argsort(messages.senders, kind="stable"))

    def where(self, chosen: Array | slice) -> "Messages":
        """Return the messages that a mask, an index or a slice chooses."""
        return Messages(*(column[chosen] for column in self))


class Exchange(NamedTuple):
    """A collective that all groups of one kind run, as rounds of messages.

    A round may have several parts. In one part no rank sends twice or receives twice.
    """

    rounds: list[list[Messages]]
    window: int = 1  # the rounds that a rank has under way at once

    def in_windows(self) -> Iterator[Messages]:
        """Yield the messages of each window."""
        for first in range(0, len(self.rounds), self.window):
            rounds = self.rounds[first : first + self.window]
            yield Messages.joined([part for parts in rounds for part in parts])


class TrainingJob:
    """The shape of a training job, and the bytes that its ranks exchange in one step."""

    def __init__(
        self, spec: Spec, node_size: int, ranks: int, world: Communicator | None = None
    ) -> None:
        """Read the job from its spec. Without `data`, it takes as many of the ranks as it can.

        `world` has the nodes of the ranks, if any share one.
        """
        self.tensor = spec.integer("tensor", min(node_size, ranks))
        self.stages = spec.integer("pipeline", 1)
        self.expert = spec.integer("expert", 1)
        model = self.tensor * self.stages  # the ranks that hold one copy of the model
        self.data = spec.integer("data", max(1, ranks // (model * self.expert)) * self.expert)
        self.ranks = model * self.data
        if self.ranks > ranks or self.data % self.expert:
            raise InputError(
                f"tensor x pipeline x data is {self.ranks:,}, for {ranks:,} ranks. Make that no "
                "more, and data a multiple of expert."
            )
        parameters = spec.amount("parameters", 7e9, COUNTS)
        layers = spec.integer(
            "layers", max(1, round((parameters / 12 / WIDTH_PER_LAYER**2) ** (1 / 3)))
        )
        self.microbatches = spec.integer("microbatches", 2 * self.stages)
        tokens = spec.integer("sequence", 4096)
        width = math.sqrt(parameters / 12 / layers)
        self.operations = 2 * parameters / model * tokens  # of a forward pass
        self.activations = tokens * width * VALUE_BYTES
        self._gradients = parameters / model * VALUE_BYTES
        self._layers = layers / self.stages
        skew = 0 if spec.options.get("skew") == "0" else spec.amount("skew", 0.5, {})
        self._popularity = np.arange(1.0, self.expert + 1) ** -skew
        self.stage_size = self.tensor * self.data
        self._world = (
            world.split(np.arange(self.ranks)) if world else Communicator.apart(self.ranks)
        )
        check_message_count(self.ranks * 2 * (self.microbatches + BUCKETS) * (2 + self.expert))

    def _groups(self, stride: int, size: int) -> list[tuple[Array, Communicator]]:
        """Split the ranks into groups of `size` that lie `stride` apart, each with its nodes."""
        groups = np.arange(self.ranks).reshape(-1, size, stride).swapaxes(1, 2).reshape(-1, size)
        return [(ranks, self._world.split(ranks)) for ranks in groups]

    def _ring(self, stride: int, size: int, sent: float) -> Exchange:
        """Return the exchange in which each rank passes `sent` bytes on round its group's rings."""
        inside: list[Messages] = []
        between: list[Messages] = []
        for ranks, communicator in self._groups(stride, size):
            for found, links in zip((inside, between), communicator.rings(), strict=True):
                senders, receivers = ranks[links.senders], ranks[links.receivers]
                found.append(Messages(senders, receivers, sent * links.shares, senders))
        return Exchange([[Messages.joined(inside), Messages.joined(between)]])

    def _tokens(self, sent: float) -> Exchange:
        """Return the all-to-all in which a rank sends `sent` bytes to the experts and gets them
        back. Where ranks share nodes it is NCCL's, and else it goes pair by pair."""
        algorithm = NCCL_ALL_TO_ALL if self._world.shares_nodes else PAIRWISE
        shares = self._popularity / self._popularity.sum()
        groups = [
            (ranks, algorithm.among(communicator))
            for ranks, communicator in self._groups(self.tensor, self.expert)
        ]

        def of_group(ranks: Array, collective: Collective, number: int) -> Messages:
            senders, receivers = collective.step(self.expert, number)
            size = sent * (shares[receivers] + shares[senders]) / 2
            relays = collective.relays(senders, receivers)
            return Messages(ranks[senders], ranks[receivers], size, ranks[relays])

        rounds = [
            [Messages.joined([of_group(*group, number) for group in groups])]
            for number in range(self.expert - 1)
        ]
        return Exchange(rounds, max(collective.window for _, collective in groups))

    def exchanges_of_a_pass(self) -> Iterator[Exchange]:
        """Yield the exchanges within the stages in one forward or backward pass of a microbatch.

        Each layer has two all-reduces in the tensor groups, and sends its tokens to the experts and
        back.
        """
        tensor = self.tensor
        moved = 2 * self._layers * self.activations
        if tensor > 1:
            yield self._ring(1, tensor, moved * 2 * (tensor - 1) / tensor)
        if self.expert > 1:
            yield self._tokens(moved * EXPERTS_PER_TOKEN / tensor)

    def gradient_rings(self) -> Iterator[tuple[Exchange, int]]:
        """Yield each ring all-reduce of the gradients, as its exchange and its number of steps.

        An expert's gradients go only to the ranks that hold copies of it.
        """
        of_experts = EXPERT_SHARE if self.expert > 1 else 0
        for spacing, share in ((1, 1 - of_experts), (self.expert, of_experts)):
            if share and (size := self.data // spacing) > 1:
                sent = self._gradients * share * 2 * (size - 1) / size
                yield self._ring(self.tensor * spacing, size, sent), 2 * (size - 1)

    def to_next_stage(self, way: int) -> Messages:
        """Return the sends of one microbatch along the pipeline: 1 is forward, and -1 backward."""
        stages = np.arange(self.stages)[::way]
        senders, receivers = stages[:-1], stages[1:]
        size = np.full(len(senders), self.activations / self.tensor)
        return Messages.joined(
            [
                Messages(
                    ranks[senders], ranks[receivers], size, ranks[nodes.relays(senders, receivers)]
                )
                for ranks, nodes in self._groups(self.stage_size, self.stages)
            ]
        )

    def phases(self) -> list[Step]:
        """Return the messages between nodes as phases to count, each repeated in proportion to the
        bytes of its flows.

        Unless ranks are known to share nodes, the exchange inside the tensor groups counts no more
        than the largest other, since it mostly stays inside nodes.
        """
        passes = 2 * self.microbatches
        exchanges = [(one, passes) for one in self.exchanges_of_a_pass()]
        exchanges += [(ring, 1) for ring, _ in self.gradient_rings()]
        if self.stages > 1:
            sends = (Exchange([[self.to_next_stage(way)]]) for way in (1, -1))
            exchanges += [(one, self.microbatches) for one in sends]
        node = self._world.node
        steps, sizes, of_windows = [], [], []
        for exchange, repeats in exchanges:
            for messages in exchange.in_windows():
                sent = messages.where(node[messages.senders] != node[messages.receivers])
                if len(sent.senders):
                    steps.append((sent.relays, sent.receivers))
                    sizes.append(repeats * float(sent.size.mean()))
                    if exchange.window > 1:
                        of_windows.append(sizes[-1])
        if not steps:
            return [(np.empty(0, int), np.empty(0, int))]
        if self.tensor > 1 and len(sizes) > 1 and not self._world.shares_nodes:
            sizes[0] = min(sizes[0], max(sizes[1:]))
        # A window has many small flows, which would count far too much if they were rounded up.
        count = min(MOST_PHASES, max(PHASES, sum(sizes) / min(of_windows, default=math.inf)))
        times = (math.ceil(count * size / sum(sizes)) for size in sizes)
        return [step for step, repeats in zip(steps, times, strict=True) for _ in range(repeats)]
