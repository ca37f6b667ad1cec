"""One step of training a transformer as traffic: its trace, and the phases that are counted."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric
from optnet.network.nodes import nodes_of
from optnet.network.spec_grammar import Spec
from optnet.traffic.collectives import Collective, CollectiveKind, Group
from optnet.traffic.communicator import Communicator
from optnet.traffic.model import NO_PROCESSOR, Trace, Units, check_message_count, trace_of
from optnet.traffic.relaying import relayed
from optnet.traffic.training_job import BUCKETS, Exchange, Messages, TrainingJob

USUAL_TFLOPS = 400.0
MOST_RING_STEPS = 8  # for each bucket
NO_ENTRY = -1


def _counted_steps(spec: Spec, fabric: Fabric, flit_bytes: int) -> Collective:
    """Return a training step as a collective whose steps are the phases that are counted."""
    node_size = nodes_of(fabric).usual_size

    def on_nodes(world: Communicator | None) -> Collective:
        phases = cache(lambda ranks: TrainingJob(spec, node_size, ranks, world).phases())
        return Collective(
            length=lambda ranks: len(phases(ranks)),
            step=lambda ranks, number: phases(ranks)[number],
            by_nodes=True,
            on_nodes=lambda _, communicator: on_nodes(communicator),
        )

    return on_nodes(None)


def _ranks_taken(spec: Spec, fabric: Fabric, offered: int) -> int:
    """Return how many of the offered ranks the training job uses."""
    return TrainingJob(spec, nodes_of(fabric).usual_size, offered).ranks


def _training_trace(spec: Spec, fabric: Fabric, jobs: Sequence[Group], units: Units) -> Trace:
    """Build the trace of one training step, with its computing, on the hosts of each job."""
    entries = _TraceBuilder(units)
    for hosts, collective in jobs:
        job = TrainingJob(spec, nodes_of(fabric).usual_size, len(hosts), collective.communicator)
        entries.start_job(hosts, job.stage_size)
        _add_training_step(job, entries)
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
    """Collects the entries of a training trace, which are added a stage's ranks at a time.

    What a stage has done is a list of arrays, each with an entry or NO_ENTRY for each of its ranks.
    """

    def __init__(self, units: Units) -> None:
        self.units = units
        self._jobs = 0
        self._hosts = np.empty(0, int)
        self._stage_size = 0
        self._count = 0
        self._columns: list[Sequence[Array]] = []
        self._waits: list[Array] = []

    def start_job(self, hosts: Array, stage_size: int) -> None:
        """Let the entries that follow belong to a new job, whose ranks run on `hosts`."""
        self._jobs += 1
        self._hosts = hosts
        self._stage_size = stage_size

    def compute(self, stage: int, cycles: float, after: list[Array]) -> Array:
        """Let each rank of a stage compute once it has finished `after`. Return those entries."""
        ranks = stage * self._stage_size + np.arange(self._stage_size)
        return self._add(Messages(ranks, ranks, np.zeros(len(ranks)), ranks), cycles, after)

    def send(self, stage: int, messages: Messages, after: list[Array]) -> Array:
        """Add those of the messages that a stage sends, one from each rank, and return them."""
        return self._add(self._sent_by(stage, messages), 0, after)

    def exchange(
        self, stage: int, exchange: Exchange, share: float, after: list[Array]
    ) -> list[Array]:
        """Add `share` of a stage's part in an exchange, and return what its ranks then wait for.

        The first window of rounds starts behind `after`, and each later round behind the one a
        window before it.
        """
        finished = [after] * min(exchange.window, len(exchange.rounds))
        for number, parts in enumerate(exchange.rounds):
            turn = number % exchange.window
            finished[turn] = self._add_round(stage, parts, share, finished[turn])
        if len(finished) == 1:
            return finished[0]
        return [self.compute(stage, 0, [entries for one in finished for entries in one])]

    def _add_round(
        self, stage: int, parts: list[Messages], share: float, after: list[Array]
    ) -> list[Array]:
        """Add the messages of one round, and return those that each rank sends and receives.

        A message starts when both its ends have finished `after`.
        """
        done = []
        for part in parts:
            messages = self._sent_by(stage, part)
            if not len(messages.senders):
                continue
            ends = messages.senders % self._stage_size, messages.receivers % self._stage_size
            awaited = [entries[end] for end in ends for entries in after]
            sent = self._add(messages._replace(size=messages.size * share), 0, awaited)
            for end in ends:
                done.append(np.full(self._stage_size, NO_ENTRY, np.int32))
                done[-1][end] = sent
        return done

    def _sent_by(self, stage: int, messages: Messages) -> Messages:
        """Return those of a job's messages whose senders are in that stage."""
        bounds = np.searchsorted(messages.senders, np.array([stage, stage + 1]) * self._stage_size)
        return messages.where(slice(*bounds))

    def _add(self, messages: Messages, cycles: float, after: list[Array]) -> Array:
        """Add an entry for each message, and return the entries' numbers.

        Each waits for its counterpart in every array of `after`, computes for `cycles`, and then
        sends its bytes, if it has any.
        """
        senders, receivers, size, relays = messages
        numbers = self._count + np.arange(len(senders), dtype=np.int32)
        self._count += len(senders)
        hosts = self._hosts[senders], self._hosts[receivers], self._hosts[relays]
        flits = np.ceil(size / self.units.flit_bytes)
        self._columns.append(np.broadcast_arrays(*hosts, flits, round(cycles), self._jobs - 1))
        for earlier in after:
            self.wait(numbers, earlier)
        return numbers

    def wait(self, later: Array, earlier: Array) -> None:
        """Let each entry in `later` wait for its counterpart in `earlier`."""
        self._waits.append(np.column_stack([later, earlier])[earlier != NO_ENTRY])

    def trace(self) -> Trace:
        """Return the trace of all the entries that have been added."""
        check_message_count(self._count)
        source, destination, relays, flits, delay, job = map(
            np.concatenate, zip(*self._columns, strict=True)
        )
        if not flits.any():
            raise InputError("a job of one rank sends nothing. Give it more.")
        trace = trace_of(source, destination, flits, np.concatenate(self._waits), delay=delay)
        jobs = np.zeros(self._jobs, trace.jobs.dtype)
        jobs["is_training"] = True
        no_work = np.zeros(self._count, np.int32)
        trace = trace._replace(
            work=no_work,
            processor=no_work + NO_PROCESSOR,
            job=job.astype(np.uint16),
            jobs=jobs,
            is_striped=False,  # NCCL uses the base LID alone.
        )
        return relayed(trace, relays)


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


def _add_training_step(job: TrainingJob, entries: _TraceBuilder) -> None:
    """Add the computing and the messages of one training step to the trace.

    The last backward pass goes bucket by bucket, and each bucket's all-reduce runs beside the rest
    of it. A send to the next stage does not hold up its sender.
    """
    units = entries.units
    forward = job.operations / ((units.tflops or USUAL_TFLOPS) * 1e3) / units.cycle_ns
    exchanges = list(job.exchanges_of_a_pass())
    gradient_rings = list(job.gradient_rings())
    along_pipeline = {way: job.to_next_stage(way) for way in (1, -1) if job.stages > 1}
    starts: dict[tuple[int, int, int], Array] = {}
    arrivals = {}
    for stage in range(job.stages):
        done: list[Array] = []
        reduced: list[Array] = []
        for way, batch in _order_of_passes(job, stage):
            is_last = (way, batch) == (-1, job.microbatches - 1)
            pieces = BUCKETS if is_last else 1
            cycles = forward if way > 0 else 2 * forward
            readies = []
            for _ in range(pieces):
                done = [entries.compute(stage, cycles / pieces, done)]
                starts.setdefault((stage, way, batch), done[0])
                for exchange in exchanges:
                    done = entries.exchange(stage, exchange, 1 / pieces, done)
                readies.append(done)
            if 0 <= stage + way < job.stages:
                arrivals[stage + way, way, batch] = entries.send(stage, along_pipeline[way], done)
        for ready in readies:
            reduced += ready
            for exchange, steps in gradient_rings:
                merged = min(steps, MOST_RING_STEPS)
                for _ in range(merged):
                    reduced = entries.exchange(stage, exchange, 1 / BUCKETS / merged, reduced)
    for key, arrival in arrivals.items():
        entries.wait(starts[key], arrival)
