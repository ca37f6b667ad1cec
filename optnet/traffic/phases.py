"""Collectives as phases: sets of flows of one size that run at once."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import pairwise, zip_longest
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.helpers.files.rows import CsvColumns
from optnet.network.fabric import Fabric
from optnet.network.nodes import ranked_hosts
from optnet.traffic.collectives import Collective, Step, Waits
from optnet.traffic.model import (
    MAX_RANKS,
    Trace,
    Units,
    check_message_count,
    connections_by,
    trace_of,
)
from optnet.traffic.placement import HostFinder

MOST_FLOWS = 4_000_000  # Past this, phases are sampled.
MOST_PHASES = 60_000
JOB_PHASES = 600  # the fewest over which the slowdown of jobs is averaged
PERMUTATIONS = 300
PHASE_FLITS = 64  # of a message, in a simulation


class Phases(NamedTuple):
    """A collective as a series of phases, each a set of flows between hosts that run at once."""

    first: Array  # phase p has the flows first[p]:first[p + 1]
    source: Array
    destination: Array
    job: Array  # [flow]; a job's phase is as slow as its own slowest flow
    senders: Array  # [flow] -> how many equal flows from its source's switch it stands for
    job_sizes: Array  # [job] -> the number of its ranks
    is_sample: bool = False  # whether these are only some of the phases
    is_striped: bool = True  # whether a flow is spread over all of a host's paths

    @property
    def length(self) -> int:
        """The number of phases."""
        return len(self.first) - 1

    def with_flows(self, is_kept: Array) -> "Phases":
        """Return the phases with only the flows of that mask. A phase that has none is dropped."""
        return self._replace(
            first=np.unique(np.append(0, is_kept.cumsum())[self.first]),
            source=self.source[is_kept],
            destination=self.destination[is_kept],
            job=self.job[is_kept],
            senders=self.senders[is_kept],
        )


def _step_on_hosts(collective: Collective, group: Array, number: int) -> Step:
    """Return the senders and the receivers of one step, as members of `group`."""
    senders, receivers = collective.step(len(group), number)
    return group[senders], group[receivers]


def phases_of(rounds: Iterable[Sequence[Step]], job_sizes: Sequence[int]) -> Phases:
    """Build phases from `rounds`, each of which holds the senders and receivers of every job."""
    by_round = list(rounds)
    parts = [flows for one in by_round for flows in one]
    lengths = np.array([len(sources) for sources, _ in parts], np.int64)
    source, destination = (
        np.concatenate(
            [np.empty(0, np.uint16), *(one[end] for one in parts)],
            dtype=np.uint16,
            casting="unsafe",
        )
        for end in range(2)
    )
    jobs = np.tile(np.arange(len(job_sizes), dtype=np.uint16), len(by_round)).repeat(lengths)
    first = np.append(0, lengths.cumsum())[:: max(1, len(job_sizes))].copy()
    senders = np.ones(len(source), np.uint16)
    return Phases(first, source, destination, jobs, senders, np.array(job_sizes, np.int64))


def in_step(
    collective: Collective, groups: Sequence[Array], most_phases: int, start: float = 0.5
) -> Phases:
    """Return the phases of groups that go through a collective together, as a job's rails do.

    A group with fewer steps starts over. Of more than `most_phases`, an even spread is taken, which
    begins `start` of a stride in.
    """
    groups = [hosts.astype(np.uint16) for hosts in groups if len(hosts) > 1]
    counts = [collective.length(len(hosts)) for hosts in groups]
    total = max(counts, default=0)
    taken = min(total, most_phases)
    numbers = ((np.arange(taken) + start) * total / max(1, taken)).astype(int).tolist()
    rounds = (
        [
            _step_on_hosts(collective, hosts, number % count)
            for hosts, count in zip(groups, counts, strict=True)
        ]
        for number in numbers
    )
    return phases_of(rounds, list(map(len, groups)))._replace(is_sample=taken < total)


def out_of_step(
    collective: Collective, jobs: Sequence[Array], rng: np.random.Generator, most: int
) -> Phases:
    """Return a sample of up to `most` phases of jobs that repeat a collective independently.

    Each job starts at a random step. A single job simply goes through its steps.
    """
    if len(jobs) < 2:
        return in_step(collective, jobs, most)
    counts = [collective.length(len(hosts)) for hosts in jobs]
    length = min(max(counts), most)
    starts = [[int(rng.integers(count)) for count in counts] for _ in range(max(1, most // length))]
    rounds = (
        [
            _step_on_hosts(collective, hosts, (first + step * count // min(count, length)) % count)
            for hosts, first, count in zip(jobs, firsts, counts, strict=True)
        ]
        for firsts in starts
        for step in range(length)
    )
    return phases_of(rounds, list(map(len, jobs)))._replace(is_sample=True)


def once_each(collective: Collective, jobs: Sequence[Array]) -> Phases:
    """Return the phases of jobs that start a collective together, and each run it once."""
    steps = (
        map(partial(_step_on_hosts, collective, job), range(collective.length(len(job))))
        for job in jobs
    )
    return phases_of(zip_longest(*steps, fillvalue=(np.empty(0), np.empty(0))), [*map(len, jobs)])


def thinned(phases: Phases, most: int, rng: np.random.Generator) -> Phases:
    """Return at most `most` of the phases, drawn at random and kept in order."""
    is_kept = rng.permutation(phases.length) < most
    kept = phases.with_flows(is_kept.repeat(np.diff(phases.first)))
    return kept._replace(is_sample=not is_kept.all())


def affordable_phases(ranks: int, flows: int = MOST_FLOWS) -> int:
    """Return how many phases, with a flow from each rank, make up a budget of `flows`."""
    return min(MOST_PHASES, math.ceil(flows / max(1, ranks)))


def notes_on_sample(figure: str, phases: int, ranks: int) -> list[str]:
    """Return a note for the user if `figure` counts fewer phases than the all-to-all has."""
    if phases >= ranks - 1:
        return []
    return [
        f"{figure} is counted on an even spread of {phases:,} of the all-to-all's {ranks - 1:,} "
        "phases."
    ]


def random_permutations(fabric: Fabric) -> Phases:
    """Return a fixed set of phases, each a random permutation of the computing hosts."""
    hosts = ranked_hosts(fabric)
    rng = np.random.default_rng(1)
    rounds = ([(hosts, hosts[rng.permutation(len(hosts))])] for _ in range(PERMUTATIONS))
    return phases_of(rounds, [len(hosts)])


def read_phases(table: CsvColumns, finder: HostFinder, path: object) -> Phases:
    """Build phases from a table of phase, source and destination, in order of their first rows."""
    flows = defaultdict(list)
    names = table["phase"]
    if "" in names:
        place = table.place(names.index(""))
        raise InputError(f"{place}: the phase is missing. Name it in every row.")
    for name, *ends in zip(names, *finder.ends_in(table), strict=True):
        flows[name].append(ends)
    if not 0 < len(flows) <= MOST_PHASES:
        raise InputError(f"{path}: it has {len(flows):,} phases. Give from 1 to {MOST_PHASES:,}.")
    return phases_of(([tuple(np.array(pairs).T)] for pairs in flows.values()), [1])


def trace_of_collective(
    collective: Collective, phases: Phases, units: Units, compute: int, is_whole: bool
) -> Trace:
    """Turn a collective's phases into a trace, with its message sizes and a job for each group.

    `compute` is the cycles of computing before each message. Unless `is_whole`, the phases are a
    sample of the steps: then all have the size of the middle step, and there is no bus bandwidth.
    """
    sizes = phases.job_sizes.tolist()
    flows = np.diff(phases.first)
    sent = np.empty(len(phases.source))
    step = np.arange(phases.length, dtype=np.int32).repeat(flows)
    for size in set(sizes):
        length = collective.length(size)
        has_size = (phases.job_sizes == size)[phases.job]
        numbers = range(phases.length) if is_whole else [length // 2] * phases.length
        sent[has_size] = np.array([collective.share(size, n) for n in numbers])[step[has_size]]
    flits = np.ceil(sent * collective.flits * (1 - 1e-12))
    trace = trace_of_phases(phases, flits, collective.waits, units, compute, collective.window)
    if collective.sends_in_order:
        rank = phases.job.astype(np.int64) << 16 | phases.source
        trace = trace._replace(connection=connections_by(rank, step % collective.window))
    jobs = np.zeros(len(sizes), trace.jobs.dtype)
    size_bytes = collective.flits * units.flit_bytes if is_whole else 0
    jobs["bus_bytes"] = [size_bytes * collective.bus_factor(size) for size in sizes]
    return trace._replace(job=phases.job, jobs=jobs)


def trace_of_phases(
    phases: Phases,
    flits: Array | int,
    waits: Waits,
    units: Units,
    compute: int = 0,
    window: int = 1,
) -> Trace:
    """Turn phases into a trace with a message for each flow, which waits as `waits` says."""
    check_message_count(len(phases.source))
    if not len(phases.source):
        raise InputError("a collective needs two hosts or more. Use a larger fabric.")
    rows = waits_in(phases, waits, np.asarray(flits) > units.most_eager_flits(), window)
    return trace_of(phases.source, phases.destination, flits, rows, delay=compute)


def waits_in(phases: Phases, waits: Waits, is_large: ArrayLike = False, window: int = 1) -> Array:
    """Return the dependencies among the phases' flows, as rows of a flow and one that it waits for.

    `waits` gives the rule. A large message goes in lockstep, and also waits until its receiver has
    reached the same step. The phases are dealt among `window` series, which run side by side and
    do not wait for each other.
    """
    rows = [np.empty((0, 2), np.int32)]
    if waits is Waits.NOTHING or (waits is Waits.IF_LARGE and not np.any(is_large)):
        return rows[0]
    spans = list(pairwise(phases.first.tolist()))
    for series in range(min(window, phases.length - window)):  # Any others have a single phase.
        rows += _waits_in_series(phases, spans[series::window], waits, is_large)
    return np.concatenate(rows)


def _waits_in_series(
    phases: Phases, spans: Sequence[tuple[int, int]], waits: Waits, is_large: ArrayLike
) -> list[Array]:
    """Return the rows of `waits_in` for one series, whose phases hold these spans of the flows."""
    rows = []
    received: dict[int, list[int]] = defaultdict(list)
    last_sent, last_received = np.full((2, MAX_RANKS), -1, np.int32)
    is_ring = np.all(is_large) and all(
        _is_one_to_one(phases.source[first:end], phases.destination[first:end])
        for first, end in spans
    )
    for first, end in spans:
        senders, receivers = phases.source[first:end], phases.destination[first:end]
        messages = np.arange(first, end, dtype=np.int32)
        large = np.broadcast_to(is_large, phases.job.shape)[first:end]
        in_lockstep = large | (waits is Waits.LOCKSTEP)
        for ranks, applies in ((senders, in_lockstep), (receivers, large)):
            if applies.any():
                for earlier in (last_sent[ranks], last_received[ranks]):
                    rows.append(np.column_stack([messages, earlier])[applies & (earlier >= 0)])
        last_sent[senders] = last_received[receivers] = messages
        # Large messages round a ring wait for their one receive already.
        if waits is Waits.RECEIVES and not is_ring:
            sent = enumerate(senders.tolist(), first)
            pairs = [(message, earlier) for message, rank in sent for earlier in received[rank]]
            rows.append(np.array(pairs, np.int32).reshape(-1, 2))
            received |= {rank: [] for rank in senders.tolist()}
            for message, rank in enumerate(receivers.tolist(), first):
                received[rank].append(message)
    return rows


def _is_one_to_one(senders: Array, receivers: Array) -> bool:
    """Whether every rank that takes part sends exactly one message and receives exactly one."""
    return np.bincount(senders).max(initial=0) < 2 and np.array_equal(
        np.sort(senders), np.sort(receivers)
    )
