"""One simulation, from set-up to its Point."""

import time
from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric, LaneChannel
from optnet.simulator.deadlock import adaptive_deadlock, table_deadlock
from optnet.simulator.forwarding import Forwarding
from optnet.simulator.meter import add_to_meters
from optnet.simulator.point import JobTime, Point
from optnet.simulator.rendezvous import with_handshakes
from optnet.simulator.shortcut import (
    Shortcut,
    packets_of,
    rough_shortcut,
    runs_agree,
    shortcuts_for,
    with_inner_links,
)
from optnet.simulator.start import start_state, with_pattern
from optnet.simulator.state import Statistics
from optnet.simulator.striping import striped
from optnet.simulator.uncongested import times_without_network
from optnet.simulator.wiring import wire
from optnet.traffic.model import LAST_CYCLE, Pattern, Trace, Traffic, with_connections

# Python gets control back this often, to look for a deadlock and to see Ctrl-C.
PORT_CYCLES_PER_STRETCH = 20_000_000


class PatternChange(NamedTuple):
    """Another pattern takes over, this many cycles after the warm-up."""

    pattern: Pattern
    after: int


class Simulation:
    """One run of the simulator: a routed fabric under one traffic, load and seed."""

    def __init__(
        self,
        fabric: Fabric,
        router: Forwarding,
        traffic: Traffic,
        load: float,
        seed: int,
        is_rough: bool = False,
    ) -> None:
        """Set the run up. If it `is_rough`, a trace is shortened far, and simulated only once."""
        self.fabric = fabric
        self.router = router
        self.traffic = traffic
        self.load = load
        self._asked = traffic
        self._seed = seed
        self._is_rough = is_rough
        self.seconds = 0.0
        settings = router.settings
        self._shortcut: Shortcut | None = None
        if isinstance(traffic, Trace):
            self._bytes = int(traffic.flits.sum(dtype=np.int64)) * settings.flit_bytes
            traffic = striped(with_connections(traffic), router.paths, settings.units)
            self._asked = with_inner_links(traffic, fabric, settings.node_rate)
            timed = with_handshakes(self._asked, fabric, router)
            self._shortcuts = shortcuts_for(timed, fabric, router)
            self._shortcut = (
                rough_shortcut(timed, fabric, router) if is_rough else next(self._shortcuts)
            )
            self.traffic = self._shortcut.trace
        outer_lanes = router.outer_lanes or router.lanes
        self.wiring = wire(fabric, settings, router.links_on(fabric), router.lanes, outer_lanes)
        self.state = start_state(self.wiring, router, self.traffic, load, seed)

    @property
    def now(self) -> int:
        """The cycle that the simulation has reached."""
        return int(self.state.counters["now"][0])

    def advance(self, until: int) -> None:
        """Run the compiled loop up to the cycle `until`, and add the time that it took to
        `seconds`."""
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
        """Simulate to the end, or until a deadlock shows, and return the result. `change` switches
        to another pattern on the way."""
        timing = self.state.timing
        cycle = []
        if change is not None:
            cycle = self.run_until(timing.warmup + change.after)
            self.state = with_pattern(self.state, change.pattern, self.load)
        point = add_to_meters(self.point(cycle or self.run_until(timing.warmup + timing.cycles)))
        return point if self._is_rough else self._confirmed(point)

    def _confirmed(self, point: Point) -> Point:
        """Repeat a shortened run with ever more packets until it can be trusted, and return the
        last result. Any other run's `point` is returned as it is."""
        times: list[Array | None] = []
        while self._shortcut and self._shortcut.factor > 1:
            times.append(None if point.deadlock else np.array([job.cycles for job in point.jobs]))
            if runs_agree(times, self._shortcut, self.router.is_adaptive):
                break
            self._shortcut = next(self._shortcuts)
            self.traffic = self._shortcut.trace
            self.state = start_state(self.wiring, self.router, self.traffic, self.load, self._seed)
            point = add_to_meters(self.point(self.run_until(LAST_CYCLE)))
        return point

    def point(self, cycle: list[LaneChannel]) -> Point:
        """Return the result of the simulation so far. `cycle` is the ring of its deadlock, or
        empty."""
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
            statistics = self._true_statistics(cycles / measured)
            measured = cycles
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
        """Return a shortened run's statistics, scaled up to the true packets. Its true time is so
        many times `longer`.

        Each source gets its own count, since short messages were not scaled like long ones.
        """
        trace = self._asked
        counted = self.state.statistics
        assert isinstance(trace, Trace)
        packets = packets_of(trace, self.router.settings.packet_flits)
        by_source = np.zeros_like(counted.by_source)
        by_source[:] = np.bincount(trace.source, packets, len(by_source))
        batches = counted.batches.copy()
        more = packets.sum() / max(1, counted.histogram.sum())
        for total in ("packets", "hops", "transits", "misrouted", "globally_misrouted", "escapes"):
            batches[total] = np.rint(batches[total] * more)
        by_lane = counted.by_lane.astype(np.int64)
        by_lane[:, 0] = by_lane[:, 0] * longer
        return counted._replace(batches=batches, by_source=by_source, by_lane=by_lane)

    def _job_times(self) -> tuple[JobTime, ...]:
        """Return the true time, bus bandwidth and network share of each job of a finished trace."""
        trace, shortcut = self._asked, self._shortcut
        assert isinstance(trace, Trace) and shortcut is not None
        ends = shortcut.true_times(self.state.sources.job_ends)
        alone = np.full(len(ends), np.nan)
        if trace.jobs["is_training"].any():
            alone = times_without_network(trace, self.fabric)
        seconds = ends * self.router.settings.cycle_ns / 1e9
        bus_bytes = np.where(trace.jobs["bus_bytes"], trace.jobs["bus_bytes"], np.nan)
        rates = bus_bytes / seconds.clip(1e-30) / 1e9
        shares = (1 - alone / ends.clip(1)).clip(0)
        return tuple(map(JobTime, *(one.tolist() for one in (ends, seconds, rates, shares))))

    def waiting_cycle(self) -> list[LaneChannel]:
        """Look for a deadlock now, and return its ring of channels and lanes, or an empty list."""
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
        """Tell whether the traffic is a trace, and all its messages have finished."""
        messages = len(self.state.sources.messages)
        return messages > 0 and self.state.counters["finished_messages"][0] == messages
