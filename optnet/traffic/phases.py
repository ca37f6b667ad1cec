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
from optnet.traffic.model import MAX_RANKS, Trace, Units, check_message_count, trace_of
from optnet.traffic.placement import HostFinder

MOST_FLOWS = 4_000_000  # past this, phases are sampled
MOST_PHASES = 60_000
JOB_PHASES = 600  # the fewest over which the slowdown of jobs is averaged
PERMUTATIONS = 300
PHASE_FLITS = 64  # of a message, in a simulation


class Phases(NamedTuple):
    first: Array  # phase p has the flows first[p]:first[p + 1]
    source: Array
    destination: Array
    job: Array  # [flow]; a job's phase is as slow as its own slowest flow
    job_sizes: Array
    is_sample: bool = False
    is_striped: bool = True  # where hosts have several paths

    @property
    def length(self) -> int:
        return len(self.first) - 1


def _on_group(collective: Collective, group: Array, number: int) -> Step:
    senders, receivers = collective.step(len(group), number)
    return group[senders], group[receivers]


def phases_of(rounds: Iterable[Sequence[Step]], job_sizes: Sequence[int]) -> Phases:
    """Each round has the flows of every job."""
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
    return Phases(first, source, destination, jobs, np.array(job_sizes, np.int64))


def in_step(
    collective: Collective, groups: Sequence[Array], most_phases: int, start: float = 0.5
) -> Phases:
    """All groups go through the phases together, as the rails of one job do.

    Of too many phases it takes an even spread, which begins `start` of a stride in.
    """
    groups = [hosts.astype(np.uint16) for hosts in groups if len(hosts) > 1]
    counts = [collective.length(len(hosts)) for hosts in groups]
    total = max(counts, default=0)
    taken = min(total, most_phases)
    numbers = ((np.arange(taken) + start) * total / max(1, taken)).astype(int).tolist()
    rounds = (
        [
            _on_group(collective, hosts, number % count)
            for hosts, count in zip(groups, counts, strict=True)
        ]
        for number in numbers
    )
    return phases_of(rounds, list(map(len, groups)))._replace(is_sample=taken < total)


def out_of_step(
    collective: Collective, jobs: Sequence[Array], rng: np.random.Generator, most: int
) -> Phases:
    """Each job goes through its phases from a random one, again and again."""
    if len(jobs) < 2:
        return in_step(collective, jobs, most)
    counts = [collective.length(len(hosts)) for hosts in jobs]
    length = min(max(counts), most)
    starts = [[int(rng.integers(count)) for count in counts] for _ in range(max(1, most // length))]
    rounds = (
        [
            _on_group(collective, hosts, (first + step * count // min(count, length)) % count)
            for hosts, first, count in zip(jobs, firsts, counts, strict=True)
        ]
        for firsts in starts
        for step in range(length)
    )
    return phases_of(rounds, list(map(len, jobs)))._replace(is_sample=True)


def once_each(collective: Collective, jobs: Sequence[Array]) -> Phases:
    """All jobs start together, and each stops after its last step."""
    steps = (
        map(partial(_on_group, collective, job), range(collective.length(len(job)))) for job in jobs
    )
    return phases_of(zip_longest(*steps, fillvalue=(np.empty(0), np.empty(0))), [*map(len, jobs)])


def thinned(phases: Phases, most: int, rng: np.random.Generator) -> Phases:
    """At most so many of the phases, drawn at random."""
    is_kept, lengths = rng.permutation(phases.length) < most, np.diff(phases.first)
    flows = is_kept.repeat(lengths)
    first = np.append(0, lengths[is_kept].cumsum())
    ends = phases.source[flows], phases.destination[flows], phases.job[flows]
    return Phases(first, *ends, phases.job_sizes, not is_kept.all(), phases.is_striped)


def affordable_phases(ranks: int, flows: int = MOST_FLOWS) -> int:
    return min(MOST_PHASES, math.ceil(flows / max(1, ranks)))


def notes_on_sample(figure: str, phases: int, ranks: int) -> list[str]:
    """Say so if a figure counts no more than so many phases of an all-to-all that has more."""
    if phases >= ranks - 1:
        return []
    return [
        f"{figure} is counted on an even spread of {phases:,} of the all-to-all's {ranks - 1:,} "
        "phases."
    ]


def random_permutations(fabric: Fabric) -> Phases:
    hosts, rng = ranked_hosts(fabric), np.random.default_rng(1)
    rounds = ([(hosts, hosts[rng.permutation(len(hosts))])] for _ in range(PERMUTATIONS))
    return phases_of(rounds, [len(hosts)])


def read_phases(table: CsvColumns, finder: HostFinder, path: object) -> Phases:
    """Phases come in the order of their first rows."""
    flows, names = defaultdict(list), table["phase"]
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
    """Each group is a job. Unless the phases are whole, they are a sample of its steps."""
    sizes, flows = phases.job_sizes.tolist(), np.diff(phases.first)
    sent = np.empty(len(phases.source))
    step = np.arange(phases.length, dtype=np.int32).repeat(flows)
    for size in set(sizes):
        length, is_its = collective.length(size), (phases.job_sizes == size)[phases.job]
        numbers = range(phases.length) if is_whole else [length // 2] * phases.length
        sent[is_its] = np.array([collective.share(size, n) for n in numbers])[step[is_its]]
    flits = np.ceil(sent * collective.flits * (1 - 1e-12))
    trace = trace_of_phases(phases, flits, collective.waits, units, compute)
    jobs = np.zeros(len(sizes), trace.jobs.dtype)
    size_bytes = collective.flits * units.flit_bytes * is_whole
    jobs["bus_bytes"] = [size_bytes * collective.bus_factor(size) for size in sizes]
    return trace._replace(job=phases.job, jobs=jobs)


def trace_of_phases(
    phases: Phases, flits: Array | int, waits: Waits, units: Units, compute: int = 0
) -> Trace:
    check_message_count(len(phases.source))
    if not len(phases.source):
        raise InputError("a collective needs two hosts or more. Use a larger fabric.")
    rows = waits_in(phases, waits, np.asarray(flits) > units.most_eager_flits)
    return trace_of(phases.source, phases.destination, flits, rows, delay=compute)


def waits_in(phases: Phases, waits: Waits, is_large: ArrayLike = False) -> Array:
    """Rows of a message and one that it waits for. A large one goes in lockstep, and also waits
    until its receiver has reached its step."""
    rows, received = [np.empty((0, 2), np.int32)], defaultdict[int, list[int]](list)
    last_sent, last_received = np.full((2, MAX_RANKS), -1, np.int32)
    runs_free = waits is Waits.NOTHING or (waits is Waits.IF_LARGE and not np.any(is_large))
    is_ring = np.all(is_large) and all(
        _is_one_to_one(phases.source[first:end], phases.destination[first:end])
        for first, end in pairwise(phases.first.tolist())
    )
    for first, end in () if runs_free else pairwise(phases.first.tolist()):
        senders, receivers = phases.source[first:end], phases.destination[first:end]
        messages, large = (
            np.arange(first, end, dtype=np.int32),
            np.broadcast_to(is_large, phases.job.shape)[first:end],
        )
        in_lockstep = large | (waits is Waits.LOCKSTEP)
        for ranks, applies in ((senders, in_lockstep), (receivers, large)):
            for earlier in (last_sent[ranks], last_received[ranks]) if applies.any() else ():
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
    return np.concatenate(rows)


def _is_one_to_one(senders: Array, receivers: Array) -> bool:
    return np.bincount(senders).max(initial=0) < 2 and np.array_equal(
        np.sort(senders), np.sort(receivers)
    )
