"""Collectives as phases: sets of flows of one size that run at once."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise, zip_longest
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from optnet.helpers.arrays import occurrence
from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.helpers.files.rows import CsvColumns
from optnet.network.fabric import Fabric
from optnet.network.nodes import ranked_hosts
from optnet.traffic.collectives import Group, Step, Waits
from optnet.traffic.model import (
    MAX_RANKS,
    Trace,
    Units,
    check_message_count,
    connections_by,
    trace_of,
)
from optnet.traffic.placement import HostFinder
from optnet.traffic.relaying import relayed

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


def _spread(total: int, taken: int, start: float = 0.5) -> list[int]:
    """Return an even spread of `taken` numbers below `total`, from `start` of a stride in."""
    return ((np.arange(taken) + start) * total / max(1, taken)).astype(int).tolist()


def _sizes(groups: Sequence[Group]) -> list[int]:
    return [len(group.members) for group in groups]


def in_step(groups: Sequence[Group], most_phases: int, start: float = 0.5) -> Phases:
    """Return the phases of groups that go through a collective together, as a job's rails do.

    A group with fewer steps starts over. Of more than `most_phases`, an even spread is taken, which
    begins `start` of a stride in.
    """
    groups = [
        Group(members.astype(np.uint16), collective)
        for members, collective in groups
        if len(members) > 1
    ]
    counts = [group.length for group in groups]
    total = max(counts, default=0)
    taken = min(total, most_phases)
    rounds = (
        [group.step(number % count) for group, count in zip(groups, counts, strict=True)]
        for number in _spread(total, taken, start)
    )
    return phases_of(rounds, _sizes(groups))._replace(is_sample=taken < total)


def out_of_step(jobs: Sequence[Group], rng: np.random.Generator, most: int) -> Phases:
    """Return a sample of up to `most` phases of jobs that repeat a collective independently.

    Each job starts at a random step. A single job simply goes through its steps.
    """
    if len(jobs) < 2:
        return in_step(jobs, most)
    counts = [job.length for job in jobs]
    length = min(max(counts), most)
    starts = [[int(rng.integers(count)) for count in counts] for _ in range(max(1, most // length))]
    rounds = (
        [
            job.step((first + step * count // min(count, length)) % count)
            for job, first, count in zip(jobs, firsts, counts, strict=True)
        ]
        for firsts in starts
        for step in range(length)
    )
    return phases_of(rounds, _sizes(jobs))._replace(is_sample=True)


def once_each(jobs: Sequence[Group]) -> Phases:
    """Return the phases of jobs that start a collective together, and each run it once."""
    steps = (map(job.step, range(job.length)) for job in jobs)
    return phases_of(zip_longest(*steps, fillvalue=(np.empty(0), np.empty(0))), _sizes(jobs))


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
    groups: Sequence[Group], phases: Phases, units: Units, compute: int, is_whole: bool
) -> Trace:
    """Turn the phases of groups into a trace, with their message sizes and a job for each group.

    `compute` is the cycles of computing before each message. Unless `is_whole`, the phases are an
    even spread of the steps, and there is no bus bandwidth.
    """
    _check_flow_count(phases)
    collective = groups[0].collective  # The groups differ only in their steps and their windows.
    step = np.arange(phases.length, dtype=np.int32).repeat(np.diff(phases.first))
    numbers = _spread(max(group.length for group in groups), phases.length)
    sent = np.empty(len(step))
    relays = phases.source.copy()
    by_job = np.split(np.argsort(phases.job, kind="stable"), np.bincount(phases.job).cumsum())
    for group, flows in zip(groups, by_job, strict=False):
        counts = np.bincount(step[flows], minlength=phases.length).tolist()
        steps = ((number, count) for number, count in zip(numbers, counts, strict=True) if count)
        sent[flows] = np.concatenate([group.shares(number, count) for number, count in steps])
        relays[flows] = group.relays(phases.source[flows], phases.destination[flows])
    flits = np.ceil(sent * collective.flits * (1 - 1e-12))
    windows = np.array([group.collective.window for group in groups], np.int32)
    rows = _waits_by_job(phases, collective.waits, flits > units.most_eager_flits(), windows)
    trace = trace_of(phases.source, phases.destination, flits, rows, delay=compute)
    if collective.sends_in_order:
        rank = phases.job.astype(np.int64) << 16 | phases.source
        trace = trace._replace(connection=connections_by(rank, step % windows[phases.job]))
    jobs = np.zeros(len(groups), trace.jobs.dtype)
    size_bytes = collective.flits * units.flit_bytes if is_whole else 0
    jobs["bus_bytes"] = [size_bytes * collective.bus_factor(size) for size in _sizes(groups)]
    return relayed(trace._replace(job=phases.job, jobs=jobs), relays)


def trace_of_phases(phases: Phases, flits: Array | int, waits: Waits, units: Units) -> Trace:
    """Turn phases into a trace with a message for each flow, which waits as `waits` says."""
    _check_flow_count(phases)
    rows = waits_in(phases, waits, np.asarray(flits) > units.most_eager_flits())
    return trace_of(phases.source, phases.destination, flits, rows)


def _check_flow_count(phases: Phases) -> None:
    """Raise an InputError if the phases have no flow, or more than a trace can hold."""
    check_message_count(len(phases.source))
    if not len(phases.source):
        raise InputError("a collective needs two hosts or more. Use a larger fabric.")


def _waits_by_job(phases: Phases, waits: Waits, is_large: Array, windows: Array) -> Array:
    """Return the rows of `waits_in`, where each job has a window of its own."""
    if (windows == windows[0]).all():
        return waits_in(phases, waits, is_large, int(windows[0]))
    rows = []
    for window in np.unique(windows).tolist():
        has_window = (windows == window)[phases.job]
        among_those = waits_in(phases.with_flows(has_window), waits, is_large[has_window], window)
        rows.append(np.flatnonzero(has_window)[among_those])
    return np.concatenate(rows)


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
    received = np.empty(0, np.int32)  # the messages whose receivers have not sent since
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
            received = received[np.argsort(phases.destination[received], kind="stable")]
            ranks = phases.destination[received]
            start, stop = (np.searchsorted(ranks, senders, side) for side in ("left", "right"))
            waiter = np.arange(len(senders)).repeat(stop - start)
            awaited = received[start[waiter] + occurrence(waiter)]
            rows.append(np.column_stack([messages[waiter], awaited]))
            received = np.append(received[~np.isin(ranks, senders)], messages)
    return rows


def _is_one_to_one(senders: Array, receivers: Array) -> bool:
    """Whether every rank that takes part sends exactly one message and receives exactly one."""
    return np.bincount(senders).max(initial=0) < 2 and np.array_equal(
        np.sort(senders), np.sort(receivers)
    )
