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
from optnet.network.fabric import Fabric
from optnet.network.nodes import nodes_of
from optnet.network.spec_grammar import Spec
from optnet.traffic.collectives import Collective, CollectiveKind, Step
from optnet.traffic.model import NO_PROCESSOR, Trace, Units, check_message_count, trace_of

COUNTS = {"k": 1e3, "m": 1e6, "b": 1e9, "g": 1e9, "t": 1e12}
USUAL_TFLOPS = 400.0
VALUE_BYTES = 2
WIDTH_PER_LAYER = 128  # of a model whose layers are not given
EXPERT_SHARE = 2 / 3  # of the parameters
EXPERTS_PER_TOKEN = 2
BUCKETS = 4  # The gradients are reduced in this many parts.
MOST_RING_STEPS = 8  # for each bucket
PHASES = 32  # When the exchanges are counted, they share this many phases by their bytes.
Exchange = tuple[Array, Array | float]  # the rank that each sends to, and the bytes


class TrainingJob:
    """The shape of a training job, and the bytes that its ranks exchange in one step."""

    def __init__(self, spec: Spec, node_size: int, ranks: int) -> None:
        """Read the job from its spec. Without `data`, it takes as many of the ranks as it can."""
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
        self.stage_ranks = np.arange(self.tensor * self.data)
        check_message_count(self.ranks * 2 * (self.microbatches + BUCKETS) * (2 + self.expert))

    def _shifted(self, stride: int, size: int, by: int = 1) -> Array:
        """Return, for each rank of a stage, the member of its group that is `by` further on.

        A group is a ring of `size` ranks that lie `stride` apart.
        """
        place = self.stage_ranks // stride % size
        return self.stage_ranks + ((place + by) % size - place) * stride

    def exchanges_of_a_pass(self) -> Iterator[Exchange]:
        """Yield the exchanges within a stage in one forward or backward pass of a microbatch.

        Each layer has two all-reduces in the tensor groups, and sends its tokens to the experts and
        back.
        """
        tensor, expert = self.tensor, self.expert
        moved = 2 * self._layers * self.activations
        if tensor > 1:
            yield self._shifted(1, tensor), moved * 2 * (tensor - 1) / tensor
        for by in range(1, expert):
            targets = self._shifted(tensor, expert, by)
            shares = self._popularity / self._popularity.sum()
            there, back = (
                shares[ranks // tensor % expert] for ranks in (targets, self.stage_ranks)
            )
            yield targets, moved * EXPERTS_PER_TOKEN / tensor * (there + back) / 2

    def gradient_rings(self) -> Iterator[tuple[Exchange, int]]:
        """Yield each ring all-reduce of the gradients, as its exchange and its number of steps.

        An expert's gradients go only to the ranks that hold copies of it.
        """
        of_experts = EXPERT_SHARE if self.expert > 1 else 0
        for spacing, share in ((1, 1 - of_experts), (self.expert, of_experts)):
            if share and (size := self.data // spacing) > 1:
                sent = self._gradients * share * 2 * (size - 1) / size
                yield (self._shifted(self.tensor * spacing, size), sent), 2 * (size - 1)

    def phases(self) -> list[Step]:
        """Return the job's exchanges as phases to count, each repeated in proportion to its bytes.

        The one inside the tensor groups counts no more than the largest other, since it mostly
        stays inside nodes.
        """
        every = np.arange(self.ranks)
        width = len(self.stage_ranks)
        passes = 2 * self.microbatches
        exchanges = [(to, passes * np.mean(size)) for to, size in self.exchanges_of_a_pass()]
        exchanges += [(to, np.mean(size)) for (to, size), _ in self.gradient_rings()]
        steps = [(every, every - every % width + np.tile(to, self.stages)) for to, _ in exchanges]
        sizes = [size for _, size in exchanges]
        if self.stages > 1:
            steps += [(every[:-width], every[width:]), (every[width:], every[:-width])]
            sizes += [self.microbatches * self.activations / self.tensor] * 2
        if self.tensor > 1 and len(sizes) > 1:
            sizes[0] = min(sizes[0], max(sizes[1:]))
        times = (math.ceil(PHASES * size / sum(sizes)) for size in sizes)
        return [step for step, count in zip(steps, times, strict=True) for _ in range(count)]


def _counted_steps(spec: Spec, fabric: Fabric, flit_bytes: int) -> Collective:
    """Return a training step as a collective whose steps are the phases that are counted."""
    node_size = nodes_of(fabric).usual_size
    phases = cache(lambda ranks: TrainingJob(spec, node_size, ranks).phases())
    return Collective(
        length=lambda ranks: len(phases(ranks)),
        step=lambda ranks, number: phases(ranks)[number],
        by_nodes=True,
    )


def _ranks_taken(spec: Spec, fabric: Fabric, offered: int) -> int:
    """Return how many of the offered ranks the training job uses."""
    return TrainingJob(spec, nodes_of(fabric).usual_size, offered).ranks


def _training_trace(spec: Spec, fabric: Fabric, jobs: Sequence[Array], units: Units) -> Trace:
    """Build the trace of one training step, with its computing, on the hosts of each job."""
    entries = _TraceBuilder(units)
    for hosts in jobs:
        job = TrainingJob(spec, nodes_of(fabric).usual_size, len(hosts))
        _add_training_step(job, hosts, entries)
        entries.job += 1
    return entries.trace()


TRAINING = CollectiveKind(
    "training:tensor=8,pipeline=4,data=16,parameters=70b",
    (
        *("tensor", "data", "pipeline", "expert", "parameters", "layers", "sequence"),
        *("microbatches", "skew", "ranks", "phases"),
    ),
    build=_counted_steps,
    is_striped=False,
    own_trace=_training_trace,
    ranks_taken=_ranks_taken,
)


class _TraceBuilder:
    """Collects the entries of a training trace, which are added a stage's ranks at a time."""

    def __init__(self, units: Units) -> None:
        self.units = units
        self.job = 0  # the job that new entries belong to
        self._count = 0
        self._columns: list[Sequence[Array]] = []
        self._waits: list[Array] = []

    def add(
        self, sources: Array, targets: Array, size: Array | float, cycles: float, after: list[Array]
    ) -> Array:
        """Add an entry from each source to its target, and return the entries' numbers.

        Each waits for its counterpart in every array of `after`, computes for `cycles`, and then
        sends `size` bytes. With a size of 0 it only computes.
        """
        numbers = self._count + np.arange(len(sources), dtype=np.int32)
        self._count += len(sources)
        flits = np.ceil(size / self.units.flit_bytes)
        self._columns.append(np.broadcast_arrays(sources, targets, flits, round(cycles), self.job))
        for earlier in after:
            self.wait(numbers, earlier)
        return numbers

    def wait(self, later: Array, earlier: Array) -> None:
        """Let each entry in `later` wait for its counterpart in `earlier`."""
        self._waits.append(np.column_stack([later, earlier]))

    def exchange(
        self, hosts: Array, exchange: Exchange, share: float, after: list[Array]
    ) -> list[Array]:
        """Add the messages of `share` of an exchange. Return those each rank sends, and receives.

        A message starts when both its ends have finished `after`. A rank goes on when it has both
        sent and received.
        """
        targets, size = exchange
        sent = self.add(
            hosts, hosts[targets], size * share, 0, [*after, *(one[targets] for one in after)]
        )
        return [sent, sent[np.argsort(targets)]]

    def trace(self) -> Trace:
        """Return the trace of all the entries that have been added."""
        check_message_count(self._count)
        source, destination, flits, delay, job = map(
            np.concatenate, zip(*self._columns, strict=True)
        )
        if not flits.any():
            raise InputError("a job of one rank sends nothing. Give it more.")
        trace = trace_of(source, destination, flits, np.concatenate(self._waits), delay=delay)
        jobs = np.zeros(self.job, trace.jobs.dtype)
        jobs["is_training"] = True
        no_work = np.zeros(self._count, np.int32)
        return trace._replace(
            work=no_work,
            processor=no_work + NO_PROCESSOR,
            job=job.astype(np.uint16),
            jobs=jobs,
            is_striped=False,  # NCCL uses the base LID alone.
        )


def _order_of_passes(job: TrainingJob, stage: int) -> list[tuple[int, int]]:
    """Return a pipeline stage's passes in order, each as its direction and its microbatch.

    The direction is 1 for forward and -1 for backward. The order is "one forward, one backward"
    (Narayanan et al., 2021).
    """
    later_stages = job.stages - 1 - stage

    def position(one_pass: tuple[int, int]) -> float:
        """Return a pass's sort key. A backward one lags by a microbatch for each later stage."""
        way, batch = one_pass
        return batch if way > 0 else batch + later_stages + 0.5

    passes = [(way, batch) for batch in range(job.microbatches) for way in (1, -1)]
    return sorted(passes, key=position)


def _add_training_step(job: TrainingJob, ranks: Array, entries: _TraceBuilder) -> None:
    """Add the computing and the messages of one training step on `ranks` to the trace.

    The last backward pass goes bucket by bucket, and each bucket's all-reduce runs beside the rest
    of it. A send to the next stage does not hold up its sender.
    """
    units = entries.units
    stages = ranks[: job.ranks].reshape(job.stages, -1)
    forward = job.operations / ((units.tflops or USUAL_TFLOPS) * 1e3) / units.cycle_ns
    exchanges = list(job.exchanges_of_a_pass())
    gradient_rings = list(job.gradient_rings())
    starts: dict[tuple[int, int, int], Array] = {}
    arrivals = {}
    for stage, hosts in enumerate(stages):
        done: list[Array] = []
        reduced: list[Array] = []
        for way, batch in _order_of_passes(job, stage):
            is_last = (way, batch) == (-1, job.microbatches - 1)
            pieces = BUCKETS if is_last else 1
            cycles = forward if way > 0 else 2 * forward
            readies = []
            for _ in range(pieces):
                done = [entries.add(hosts, hosts, 0, cycles / pieces, done)]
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
            for exchange, steps in gradient_rings:
                merged = min(steps, MOST_RING_STEPS)
                for _ in range(merged):
                    reduced = entries.exchange(hosts, exchange, 1 / BUCKETS / merged, reduced)
    for key, arrival in arrivals.items():
        entries.wait(starts[key], arrival)
