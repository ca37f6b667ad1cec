"""One simulation, from set-up to its Point."""

import time
from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric, LaneChannel
from optnet.simulator.deadlock import adaptive_deadlock, table_deadlock
from optnet.simulator.forwarding import Forwarding
from optnet.simulator.meter import report
from optnet.simulator.point import JobTime, Point
from optnet.simulator.shortcut import (
    Shortcut,
    packets_of,
    runs_agree,
    shortcuts_for,
    with_inner_links,
)
from optnet.simulator.start import start_state, with_pattern
from optnet.simulator.state import Statistics
from optnet.simulator.striping import striped
from optnet.simulator.uncongested import times_without_network
from optnet.simulator.wiring import wire
from optnet.traffic.model import LAST_CYCLE, Pattern, Trace, Traffic

# Python gets control back this often, to look for a deadlock and to see Ctrl-C.
PORT_CYCLES_PER_STRETCH = 20_000_000


class PatternChange(NamedTuple):
    """Another pattern takes over, this many cycles after the warm-up."""

    pattern: Pattern
    after: int


class Simulation:
    def __init__(
        self, fabric: Fabric, router: Forwarding, traffic: Traffic, load: float, seed: int
    ) -> None:
        self.fabric, self.router, self.traffic, self.load = fabric, router, traffic, load
        self._asked, self._seed, self.seconds = traffic, seed, 0.0
        settings, lanes = router.settings, (router.lanes, router.outer_lanes or router.lanes)
        self._shortcut: Shortcut | None = None
        if isinstance(traffic, Trace):
            self._bytes = int(traffic.flits.sum(dtype=np.int64)) * settings.flit_bytes
            traffic = striped(traffic, router.paths, settings.units)
            self._asked = with_inner_links(traffic, fabric, settings.node_rate)
            self._shortcuts = shortcuts_for(self._asked, fabric, router)
            self._shortcut = next(self._shortcuts)
            self.traffic = self._shortcut.trace
        self.wiring = wire(fabric, settings, router.links_on(fabric), *lanes)
        self.state = start_state(self.wiring, router, self.traffic, load, seed)

    @property
    def now(self) -> int:
        return int(self.state.counters["now"][0])

    def advance(self, until: int) -> None:
        if self.now == 0 and not self.router.advance.signatures:  # type: ignore[attr-defined]
            self.router.advance(self.state, self.router.rule, 0)  # load the code off the clock
        started = time.perf_counter()
        self.router.advance(self.state, self.router.rule, until)
        self.seconds += time.perf_counter() - started

    def run_until(self, end: int) -> list[LaneChannel]:
        """Simulate up to a cycle, the end of a trace or a deadlock; return the deadlock's ring."""
        stretch = max(500, PORT_CYCLES_PER_STRETCH // len(self.wiring.ports))
        cycle: list[LaneChannel] = []
        while self.now < end and not cycle and not self._trace_finished():
            self.advance(min(end, self.now + stretch))
            cycle = self.waiting_cycle()
        return cycle

    def run(self, change: PatternChange | None = None) -> Point:
        """Simulate to the end, or until a deadlock shows."""
        timing, cycle = self.state.timing, []
        if change is not None:
            cycle = self.run_until(timing.warmup + change.after)
            self.state = with_pattern(self.state, change.pattern, self.load)
        point = report(self.point(cycle or self.run_until(timing.warmup + timing.cycles)))
        return self._confirmed(point)

    def _confirmed(self, point: Point) -> Point:
        """Repeat a shortened run with more packets, until it can be trusted."""
        times: list[Array | None] = []
        while self._shortcut and self._shortcut.factor > 1:
            times.append(None if point.deadlock else np.array([job.cycles for job in point.jobs]))
            if runs_agree(times, self._shortcut, self.router.is_adaptive):
                break
            self._shortcut = next(self._shortcuts)
            self.traffic = self._shortcut.trace
            self.state = start_state(self.wiring, self.router, self.traffic, self.load, self._seed)
            point = report(self.point(self.run_until(LAST_CYCLE)))
        return point

    def point(self, cycle: list[LaneChannel]) -> Point:
        state = self.state
        is_trace = isinstance(self.traffic, Trace)
        is_late = state.counters["last_delivery"][0] > LAST_CYCLE
        if is_trace and not cycle and (is_late or not self._trace_finished()):
            raise InputError(
                f"the trace runs past the limit of {LAST_CYCLE:,} cycles. Shorten it, lower the "
                "scale of its computing, or lengthen the cycle."
            )
        if is_trace:
            cycles = measured = int(state.counters["last_delivery"][0]) if not cycle else self.now
        else:
            cycles = self.now
            measured = max(0, self.now - state.timing.warmup)
        jobs = self._job_times() if is_trace and not cycle else ()
        factor = self._shortcut.factor if self._shortcut else 1
        cycles = round(max(job.cycles for job in jobs) if jobs else cycles * factor)
        statistics = state.statistics
        if jobs and factor > 1:
            statistics, measured = self._true_statistics(cycles / measured), cycles
        return Point(
            offered=None if is_trace else self.load,
            cycles=cycles,
            jobs=jobs,
            shortcut=float(factor),
            sent_bytes=self._bytes if is_trace else None,
            seconds=self.seconds,
            waiting_cycle=cycle,
            _measured=measured,
            _timing=state.timing,
            _rates=self.fabric.computes if isinstance(self.traffic, Trace) else self.traffic.rate,
            _statistics=statistics,
            _channel_ports=self.wiring.channel_ports,
            _packet_cycles=self.wiring.ports["packet_cycles"][self.wiring.channel_ports],
            _lanes=self.wiring.lanes,
            _cycle_ns=self.router.settings.cycle_ns,
        )

    def _true_statistics(self, longer: float) -> Statistics:
        """Count the true packets of a shortened run, whose true time is so many times `longer`.

        Each source gets its own, since short messages were not scaled like long ones.
        """
        trace, counted = self._asked, self.state.statistics
        assert isinstance(trace, Trace)
        packets = packets_of(trace, self.router.settings.packet_flits)
        by_source = np.zeros_like(counted.by_source)
        by_source[:] = np.bincount(trace.source, packets, len(by_source))
        batches, more = counted.batches.copy(), packets.sum() / max(1, counted.histogram.sum())
        for total in ("packets", "hops", "transits", "misrouted", "globally_misrouted", "escapes"):
            batches[total] = np.rint(batches[total] * more)
        by_lane = counted.by_lane.astype(np.int64)
        by_lane[:, 0] = by_lane[:, 0] * longer
        return counted._replace(batches=batches, by_source=by_source, by_lane=by_lane)

    def _job_times(self) -> tuple[JobTime, ...]:
        trace, shortcut = self._asked, self._shortcut
        assert isinstance(trace, Trace) and shortcut is not None
        ends = shortcut.true_times(self.state.sources.job_ends)
        alone = np.full(len(ends), np.nan)
        if trace.jobs["is_training"].any():
            alone = times_without_network(trace, self.fabric)
        seconds = ends * self.router.settings.cycle_ns / 1e9
        rates = (
            np.where(trace.jobs["bus_bytes"], trace.jobs["bus_bytes"], np.nan)
            / seconds.clip(1e-30)
            / 1e9
        )
        shares = (1 - alone / ends.clip(1)).clip(0)
        return tuple(map(JobTime, *(one.tolist() for one in (ends, seconds, rates, shares))))

    def waiting_cycle(self) -> list[LaneChannel]:
        network, lanes = self.state.network, self.wiring.lanes
        advance, rule = self.router.advance, self.router.rule
        if self.router.is_adaptive:
            ring = adaptive_deadlock(self.state, lambda copy, until: advance(copy, rule, until))
        else:
            ring = table_deadlock(self.state)
        if not len(ring):
            return []
        channels = np.searchsorted(self.wiring.channel_ports, network.ports["peer"][ring // lanes])
        return [LaneChannel(int(c), int(n)) for c, n in zip(channels, ring % lanes, strict=True)]

    def _trace_finished(self) -> bool:
        messages = len(self.state.sources.messages)
        return messages > 0 and self.state.counters["finished_messages"][0] == messages
