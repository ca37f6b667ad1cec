"""Run a stream of jobs, first come, first served, and count what they share."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from optnet.designs.design import Design
from optnet.helpers.compiling.kernels import Array
from optnet.helpers.intervals import half_width
from optnet.network.nodes import nodes_of
from optnet.routing.engines.partitions import JobPartition
from optnet.workflows.allocate.allocators import Allocator, offered_hosts
from optnet.workflows.allocate.jobs import Job


@dataclass(eq=False)
class StartedJob:
    """A job that has been given hosts, and the loads that it puts on the channels.

    The loads are those of each host sending to all the others, at its full rate.
    """

    job: Job
    started: float
    partition: JobPartition
    channels: Array  # that its routes use
    loads: Array  # on those
    slowdown: float = 0  # the mean over its run, once that has ended

    @property
    def hosts(self) -> Array:
        """The hosts that the job uses. Its partition may hold more."""
        return self.partition.hosts[: self.job.size]

    @property
    def ends(self) -> float:
        """The time at which the job ends."""
        return self.started + self.job.duration

    @property
    def slowdown_alone(self) -> float:
        """How much its busiest channel would slow the job if no other job ran. It is at least 1."""
        return float(self.loads.max(initial=1))


class Occupancy(NamedTuple):
    """The jobs that run during a stretch of time in which none starts or ends."""

    start: float
    end: float
    running: tuple[StartedJob, ...]
    design: Design  # the routing meanwhile, which has been checked for deadlock


def states_of(allocator: Allocator, jobs: Sequence[Job]) -> Iterator[Occupancy]:
    """Start the jobs in their order as soon as there is room, and yield each stretch of time."""
    waiting = deque(jobs)
    running: list[StartedJob] = []
    now = jobs[0].submitted
    while waiting or running:
        while waiting and waiting[0].submitted <= now:
            if (partition := allocator.take(waiting[0].size)) is None:
                break
            running.append(_started(waiting.popleft(), now, partition, allocator.design))
        submitted = [waiting[0].submitted] if waiting and waiting[0].submitted > now else []
        then = min([*submitted, *(one.ends for one in running)])
        yield Occupancy(now, then, tuple(running), allocator.design)
        now = then
        for ended in [one for one in running if one.ends <= now]:
            allocator.release(ended.partition)
            running.remove(ended)


def _started(job: Job, now: float, partition: JobPartition, design: Design) -> StartedJob:
    """Check the routing that a job starts under, and work out the job's loads on the channels."""
    if fault := design.fault():
        raise RuntimeError(f"the routing for job {job.name}: {fault}")
    fabric, hosts = design.fabric, partition.hosts[: job.size]
    demand = np.zeros(design.tables.ports.shape, np.float32)
    demand[hosts] = np.bincount(
        fabric.host_switch[hosts], fabric.host_rates[hosts], fabric.switch_count
    )
    if not (nodes := nodes_of(fabric)).are_single:  # A node's own adapters need no link.
        for host in hosts.tolist():
            own = np.intersect1d(nodes.adapters[nodes.of_host[host]], hosts)
            np.subtract.at(demand[host], fabric.host_switch[own], fabric.host_rates[own])
    loads = design.routing.loads_under(demand.clip(0)) / fabric.channel_rates / max(1, job.size - 1)
    return StartedJob(job, now, partition, np.flatnonzero(loads), loads[loads > 0])


class Replay(NamedTuple):
    """What became of one stream of jobs under one method of allocation."""

    figures: dict[str, float]
    jobs: list[StartedJob]
    midway: Occupancy  # the state in which the middle job starts
    full_until: float  # after which the machine only drains


def replay(states: Iterator[Occupancy], jobs: Sequence[Job]) -> Replay:
    """Go through a stream's states, and work out its waiting time, slowdowns and shared links.

    The figures lack the utilisation, which `over_one_window` adds.
    """
    started: dict[StartedJob, None] = {}
    shared = 0
    last_start = 0.0
    midway = None
    for state in states:
        channels = state.design.fabric.channels
        loads, users = np.zeros((2, len(channels.source)))
        for one in state.running:
            loads[one.channels] += one.loads
            users[np.minimum(one.channels, channels.reverse[one.channels])] += 1
        for one in state.running:
            share = (state.end - state.start) / one.job.duration
            one.slowdown += share * loads[one.channels].max(initial=1)
            started[one] = None
            last_start = max(last_start, one.started)
        shared = max(shared, int((users > 1).sum()))
        if midway is None and 2 * len(started) > len(jobs):
            midway = state
    assert midway is not None
    first = jobs[0].submitted
    all_wait_from_the_start = jobs[-1].submitted == first and last_start > first
    end = last_start if all_wait_from_the_start else state.end
    work = [one.job.size * one.job.duration for one in started]
    figures = {
        "waiting_time": fmean(one.started - one.job.submitted for one in started),
        "shared_links": shared,
        "slowdown": fmean([one.slowdown for one in started], work),
        "slowdown_alone": fmean([one.slowdown_alone for one in started], work),
    }
    return Replay(figures, list(started), midway, end)


def over_one_window(replays: Sequence[Replay]) -> Iterator[Replay]:
    """Add the utilisation to several methods' replays of one stream, over the same time for all.

    The window ends when the first method has no job left to start, if all wait from the beginning,
    and else when it has finished: draining says nothing of a method.
    """
    start, end = replays[0].jobs[0].job.submitted, min(one.full_until for one in replays)
    offered = (end - start) * len(offered_hosts(replays[0].midway.design.fabric))
    for run in replays:
        used = sum(one.job.size * max(0, min(one.ends, end) - one.started) for one in run.jobs)
        yield run._replace(figures={"utilisation": used / offered} | run.figures)


def mean_figures(runs: Sequence[Replay]) -> dict[str, Any]:
    """Average the figures of several streams, with `intervals`. Of shared links, take the most."""
    values = {key: [run.figures[key] for run in runs] for key in runs[0].figures}
    shared = values.pop("shared_links")
    intervals = {key: half_width(one) for key, one in values.items()} if len(runs) > 1 else {}
    means = {key: fmean(one) for key, one in values.items()}
    return means | {"shared_links": max(shared), "intervals": intervals}
