"""Collectives as phases: sets of flows of one size that run at once."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from optnet.compiled import Array
from optnet.errors import InputError
from optnet.files.rows import Columns
from optnet.network.fabric import Fabric
from optnet.network.options import Family, Spec
from optnet.network.ranks import ORDERS, ranked_hosts, split_into_rails
from optnet.network.traffic.model import MAX_RANKS, Trace, check_message_count, trace_of
from optnet.network.traffic.placement import HostFinder

PHASED = {
    name: Family(f"{name}:flits=64,ranks=names", ("flits", "ranks", "rails", "phases", "wait"))
    for name in ("shift", "doubling", "ring")
}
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

    @property
    def length(self) -> int:
        return len(self.first) - 1


Flows = tuple[Array, Array]


def phase_count(kind: str, ranks: int) -> int:
    return {"shift": ranks - 1, "doubling": (ranks - 1).bit_length(), "ring": 1}[kind]


def flows_of(kind: str, hosts: Array, number: int) -> Flows:
    """The senders and the receivers in one phase of a collective on these hosts."""
    places = np.arange(len(hosts))
    if kind == "doubling":
        partners = places ^ (1 << number)
        return hosts[partners < len(hosts)], hosts[partners[partners < len(hosts)]]
    return hosts, hosts[(places + number + 1) % len(hosts)]


def phases_of(rounds: Iterable[Sequence[Flows]], job_sizes: Sequence[int]) -> Phases:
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


def in_step(kind: str, groups: Sequence[Array], most_phases: int, start: float = 0.5) -> Phases:
    """All groups go through the phases together, as the rails of one job do.

    Of too many phases it takes an even spread, which begins `start` of a stride in.
    """
    groups = [hosts.astype(np.uint16) for hosts in groups if len(hosts) > 1]
    counts = [phase_count(kind, len(hosts)) for hosts in groups]
    total = max(counts, default=0)
    taken = min(total, most_phases)
    numbers = ((np.arange(taken) + start) * total / max(1, taken)).astype(int).tolist()
    rounds = (
        [flows_of(kind, hosts, number % count) for hosts, count in zip(groups, counts, strict=True)]
        for number in numbers
    )
    return phases_of(rounds, list(map(len, groups)))._replace(is_sample=taken < total)


def out_of_step(kind: str, jobs: Sequence[Array], rng: np.random.Generator, most: int) -> Phases:
    """Each job goes through its phases from a random one, again and again."""
    if len(jobs) < 2:
        return in_step(kind, jobs, most)
    counts = [phase_count(kind, len(hosts)) for hosts in jobs]
    length = min(max(counts), most)
    starts = [[int(rng.integers(count)) for count in counts] for _ in range(max(1, most // length))]
    rounds = (
        [
            flows_of(kind, hosts, (first + step * count // min(count, length)) % count)
            for hosts, first, count in zip(jobs, firsts, counts, strict=True)
        ]
        for firsts in starts
        for step in range(length)
    )
    return phases_of(rounds, list(map(len, jobs)))._replace(is_sample=True)


def thinned(phases: Phases, most: int, rng: np.random.Generator) -> Phases:
    """At most so many of the phases, drawn at random."""
    is_kept, lengths = rng.permutation(phases.length) < most, np.diff(phases.first)
    flows = is_kept.repeat(lengths)
    first = np.append(0, lengths[is_kept].cumsum())
    ends = phases.source[flows], phases.destination[flows], phases.job[flows]
    return Phases(first, *ends, phases.job_sizes, not is_kept.all())


def affordable_phases(ranks: int, flows: int = MOST_FLOWS) -> int:
    return min(MOST_PHASES, math.ceil(flows / max(1, ranks)))


def rank_groups(spec: Spec, fabric: Fabric, mapped: Array) -> list[Array]:
    if (order := spec.choice("ranks", (*ORDERS, "mapping"))) == "mapping":
        return [mapped]
    hosts = ranked_hosts(fabric, order)
    by_rail = spec.choice("rails", ("yes", "no")) == "yes"
    return split_into_rails(fabric, hosts) if by_rail else [hosts]


def random_permutations(fabric: Fabric) -> Phases:
    hosts, rng = ranked_hosts(fabric), np.random.default_rng(1)
    rounds = ([(hosts, hosts[rng.permutation(len(hosts))])] for _ in range(PERMUTATIONS))
    return phases_of(rounds, [len(hosts)])


def read_phases(table: Columns, finder: HostFinder, path: object) -> Phases:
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


def trace_of_phases(phases: Phases, flits: int, lockstep: bool) -> Trace:
    """In lockstep, a host starts a phase when its last send and receive have arrived."""
    check_message_count(len(phases.source))
    if not len(phases.source):
        raise InputError("a collective needs two hosts or more. Use a larger fabric.")
    last_sent, last_received = np.full((2, MAX_RANKS), -1)
    waits = [np.empty((0, 2), int)]
    for phase in range(phases.length if lockstep else 0):
        messages = np.arange(*phases.first[phase : phase + 2])
        senders = phases.source[messages]
        for earlier in (last_sent[senders], last_received[senders]):
            waits.append(np.column_stack([messages, earlier])[earlier >= 0])
        last_sent[senders] = last_received[phases.destination[messages]] = messages
    return trace_of(phases.source, phases.destination, flits, np.concatenate(waits))
