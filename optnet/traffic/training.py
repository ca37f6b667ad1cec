"""One step of training a transformer, with tensor, data, pipeline and expert parallelism.

Rank t + T(d + Dp) has the place t of T in its tensor group, d of D in its data group, and the
stage p. An expert group is E neighbours in a data group. Collectives of one pass that repeat the
same messages are sent as one, with the bytes of all.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.network.spec_grammar import Family, Spec
from optnet.traffic.collectives import Collective, Step
from optnet.traffic.model import NO_PROCESSOR, Trace, Units, check_message_count, trace_of

TRAINING = Family(
    "training:tensor=8,pipeline=4,data=16,parameters=70b",
    (
        *("tensor", "data", "pipeline", "expert", "parameters", "layers", "sequence"),
        *("microbatches", "skew", "ranks", "phases"),
    ),
)
COUNTS = {"k": 1e3, "m": 1e6, "b": 1e9, "g": 1e9, "t": 1e12}
USUAL_TFLOPS = 400.0
VALUE_BYTES = 2
WIDTH_PER_LAYER = 128  # of a model whose layers are not given
EXPERT_SHARE, EXPERTS_PER_TOKEN = 2 / 3, 2  # of the parameters
BUCKETS, MOST_RING_STEPS = 4, 8  # of the gradients; for each bucket
PHASES = 32  # that the exchanges share, by their bytes, when they are counted
Exchange = tuple[Array, Array | float]  # the rank that each sends to, and the bytes


class Training:
    def __init__(self, spec: Spec, node_size: int, ranks: int) -> None:
        """It takes as many of the ranks as it can, unless the spec gives `data`."""
        self.tensor, self.stages = (
            spec.integer("tensor", min(node_size, ranks)),
            spec.integer("pipeline", 1),
        )
        self.expert, model = spec.integer("expert", 1), self.tensor * self.stages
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
        tokens, width = spec.integer("sequence", 4096), math.sqrt(parameters / 12 / layers)
        self.operations = 2 * parameters / model * tokens  # of a forward pass
        self.activations = tokens * width * VALUE_BYTES
        self._gradients, self._layers = parameters / model * VALUE_BYTES, layers / self.stages
        skew = 0 if spec.options.get("skew") == "0" else spec.amount("skew", 0.5, {})
        self._popularity = np.arange(1.0, self.expert + 1) ** -skew
        self.stage_ranks = np.arange(self.tensor * self.data)
        check_message_count(self.ranks * 2 * (self.microbatches + BUCKETS) * (2 + self.expert))

    def _shifted(self, stride: int, size: int, by: int = 1) -> Array:
        """Within groups of so many ranks, a stride apart."""
        place = self.stage_ranks // stride % size
        return self.stage_ranks + ((place + by) % size - place) * stride

    def of_a_pass(self) -> Iterator[Exchange]:
        """Each layer has two all-reduces, and sends its tokens to the experts and back."""
        tensor, expert, moved = self.tensor, self.expert, 2 * self._layers * self.activations
        if tensor > 1:
            yield self._shifted(1, tensor), moved * 2 * (tensor - 1) / tensor
        for by in range(1, expert):
            targets, shares = (
                self._shifted(tensor, expert, by),
                self._popularity / self._popularity.sum(),
            )
            there, back = (
                shares[ranks // tensor % expert] for ranks in (targets, self.stage_ranks)
            )
            yield targets, moved * EXPERTS_PER_TOKEN / tensor * (there + back) / 2

    def rings(self) -> Iterator[tuple[Exchange, int]]:
        """The gradients' all-reduces, with their steps. An expert's go only to its copies."""
        of_experts = EXPERT_SHARE * (self.expert > 1)
        for spacing, share in ((1, 1 - of_experts), (self.expert, of_experts)):
            if share and (size := self.data // spacing) > 1:
                sent = self._gradients * share * 2 * (size - 1) / size
                yield (self._shifted(self.tensor * spacing, size), sent), 2 * (size - 1)

    def phases(self) -> list[Step]:
        """Each exchange as often as its bytes call for. One inside the tensor groups counts no more
        than the largest other, since it mostly stays inside nodes."""
        every, width = np.arange(self.ranks), len(self.stage_ranks)
        exchanges = [(to, 2 * self.microbatches * np.mean(size)) for to, size in self.of_a_pass()]
        exchanges += [(to, np.mean(size)) for (to, size), _ in self.rings()]
        steps = [(every, every - every % width + np.tile(to, self.stages)) for to, _ in exchanges]
        sizes = [size for _, size in exchanges]
        if self.stages > 1:
            steps += [(every[:-width], every[width:]), (every[width:], every[:-width])]
            sizes += [self.microbatches * self.activations / self.tensor] * 2
        if self.tensor > 1 and len(sizes) > 1:
            sizes[0] = min(sizes[0], max(sizes[1:]))
        times = (math.ceil(PHASES * size / sum(sizes)) for size in sizes)
        return [step for step, count in zip(steps, times, strict=True) for _ in range(count)]


def counted_training(spec: Spec, node_size: int) -> Collective:
    phases = cache(lambda ranks: Training(spec, node_size, ranks).phases())
    return Collective(lambda n: len(phases(n)), lambda n, at: phases(n)[at], by_nodes=True)


def training_trace(spec: Spec, node_size: int, jobs: Sequence[Array], units: Units) -> Trace:
    entries = _Entries(units)
    for hosts in jobs:
        _add_step(Training(spec, node_size, len(hosts)), hosts, entries)
        entries.job += 1
    return entries.trace()


class _Entries:
    """Of a trace under way. They are added a stage's ranks at a time."""

    def __init__(self, units: Units) -> None:
        self.units, self.job, self._count = units, 0, 0
        self._columns: list[Sequence[Array]] = []
        self._waits: list[Array] = []

    def add(
        self, sources: Array, targets: Array, size: Array | float, cycles: float, after: list[Array]
    ) -> Array:
        numbers = self._count + np.arange(len(sources), dtype=np.int32)
        self._count += len(sources)
        flits = np.ceil(size / self.units.flit_bytes)
        self._columns.append(np.broadcast_arrays(sources, targets, flits, round(cycles), self.job))
        for earlier in after:
            self.wait(numbers, earlier)
        return numbers

    def wait(self, later: Array, earlier: Array) -> None:
        self._waits.append(np.column_stack([later, earlier]))

    def exchange(
        self, hosts: Array, exchange: Exchange, share: float, after: list[Array]
    ) -> list[Array]:
        """Both ends must be ready. A rank goes on when it has sent and received."""
        targets, size = exchange
        sent = self.add(
            hosts, hosts[targets], size * share, 0, [*after, *(one[targets] for one in after)]
        )
        return [sent, sent[np.argsort(targets)]]

    def trace(self) -> Trace:
        check_message_count(self._count)
        source, destination, flits, delay, job = map(
            np.concatenate, zip(*self._columns, strict=True)
        )
        if not flits.any():
            raise InputError("a job of one rank sends nothing. Give it more.")
        trace = trace_of(source, destination, flits, np.concatenate(self._waits), delay=delay)
        jobs = np.zeros(self.job, trace.jobs.dtype)
        jobs["is_training"], no_work = True, np.zeros(self._count, np.int32)
        return trace._replace(
            work=no_work,
            processor=no_work + NO_PROCESSOR,
            job=job.astype(np.uint16),
            jobs=jobs,
            interleaves=True,
            splits_above=math.inf,  # NCCL uses the base LID alone
        )


def _order_of_passes(job: Training, stage: int) -> list[tuple[int, int]]:
    """One forward, one backward (Narayanan et al., 2021), as ways, 1 or -1, and batches."""
    count, ahead = job.microbatches, job.stages - 1 - stage
    passes = [(way, batch) for batch in range(count) for way in (1, -1)]
    return sorted(passes, key=lambda one: one[1] + (ahead + 0.5) * (one[0] < 0))


def _add_step(job: Training, ranks: Array, entries: _Entries) -> None:
    """The last backward pass goes bucket by bucket, and each bucket's all-reduce runs beside the
    rest of it. A send to the next stage holds nothing up on its own."""
    units, stages = entries.units, ranks[: job.ranks].reshape(job.stages, -1)
    forward = job.operations / ((units.tflops or USUAL_TFLOPS) * 1e3) / units.cycle_ns
    exchanges, rings = list(job.of_a_pass()), list(job.rings())
    starts, arrivals = dict[tuple[int, ...], Array](), {}
    for stage, hosts in enumerate(stages):
        done, reduced = list[Array](), list[Array]()
        for way, batch in _order_of_passes(job, stage):
            is_last = (way, batch) == (-1, job.microbatches - 1)
            pieces, readies = BUCKETS if is_last else 1, []
            for _ in range(pieces):
                done = [
                    entries.add(hosts, hosts, 0, forward * (1 if way > 0 else 2) / pieces, done)
                ]
                starts.setdefault((stage, way, batch), done[0])
                for exchange in exchanges:
                    done = entries.exchange(hosts, exchange, 1 / pieces, done)
                readies.append(done)
            if 0 <= stage + way < job.stages:
                size = job.activations / job.tensor
                arrivals[stage + way, way, batch] = entries.add(
                    hosts, stages[stage + way], size, 0, done
                )
        for ready in readies:
            reduced += ready
            for exchange, steps in rings:
                merged = min(steps, MOST_RING_STEPS)
                for _ in range(merged):
                    reduced = entries.exchange(hosts, exchange, 1 / BUCKETS / merged, reduced)
    for key, arrival in arrivals.items():
        entries.wait(starts[key], arrival)
