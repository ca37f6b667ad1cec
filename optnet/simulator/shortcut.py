"""Simulate long messages by fewer packets, where that is seen to give the same time.

A packet stands for `factor` packets, and a cycle for as many cycles. The network stays as it is,
since routings that look at queues depend on its buffers and delays. A message keeps enough packets
to fill the buffers on its way, or all that it has, so it causes the jams that it truly would.

What is wrong then is that delays, buffers and short messages last `factor` times too long. The
time of a chain of messages grows in proportion to that, and a trace takes as long as its longest
chain, so the error is convex in the factor. A run is therefore off by at most a third of its
difference from one with four times the factor. Contention can also make a time jump at the
smallest change, which a third run between those two shows. Until three runs agree the factor is
halved, and in the end every packet is simulated.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric
from optnet.network.nodes import nodes_of
from optnet.simulator.forwarding import Forwarding
from optnet.simulator.uncongested import uncongested_times
from optnet.traffic.model import LAST_CYCLE, Trace

QUICK_PACKETS = 30_000_000  # so many are simulated one by one, in some seconds
PACKET_LIMIT = 2**33  # past this a simulation takes hours
LONGEST = LAST_CYCLE / 2  # of an uncongested run, so that a congested one fits the clock

# The first run that may be accepted has about so many packets, within these for a typical message.
AFFORDABLE_PACKETS = 24_000_000
FEWEST_PACKETS, MOST_PACKETS = 64, 1024
KEPT_PACKETS = 64  # of any message that has so many: they fill four buffers of the usual size
LEAST_FACTOR = 4  # below it the runs together save too little
MOST_ADDED = 0.03  # of the time, to an uncongested run and to any host's link

AGREEING_RUNS = 3
COARSEST = 2 ** (AGREEING_RUNS - 1)  # times the factor of the run that is accepted
# These are the shares of the time by which those runs may differ.
TOLERANCE = 0.01
ADAPTIVE_TOLERANCE = 0.005  # such times scatter, so that runs more often agree by chance
COSTLY_TOLERANCE, COSTLY_PACKETS = 0.025, 100_000_000  # where one more run would take minutes
JOB_TOLERANCE = 0.03  # for a job that does not end last

ROUGH_PACKETS = 200_000  # of a rough run, unless a typical message then has too few


class Shortcut(NamedTuple):
    """A trace as it is simulated. With a factor of 1 it is the trace itself."""

    trace: Trace
    packets: float
    factor: float = 1
    excess: Array | float = 0  # [job] -> the true cycles that it adds to an uncongested run

    def true_times(self, job_ends: Array) -> Array:
        """Convert the cycles at which jobs ended in this shortened run to cycles of the true
        trace."""
        return job_ends * self.factor - self.excess


def with_inner_links(trace: Trace, fabric: Fabric, node_rate: float) -> Trace:
    """Return the trace with its messages inside a node marked for the simulator: their flits become
    minus the cycles that they take."""
    if trace.by_adapter or not node_rate:
        return trace
    is_inside = nodes_of(fabric).share(trace.source, trace.destination)
    cycles = np.ceil(trace.flits[is_inside] / node_rate).clip(max=LAST_CYCLE)
    flits = trace.flits.copy()
    flits[is_inside] = -cycles
    return trace._replace(flits=flits)


def packets_of(trace: Trace, packet_flits: int) -> Array:
    """Return, for each message, how many packets it sends through the network."""
    return np.ceil(trace.flits.clip(0) / packet_flits)


def shortcuts_for(trace: Trace, fabric: Fabric, router: Forwarding) -> Iterator[Shortcut]:
    """Yield the versions of a trace to simulate until `runs_agree`, from the most shortened. The
    last has every packet, and is refused if those are too many."""
    settings = router.settings
    total = packets_of(trace, settings.packet_flits).sum()
    if not settings.every_packet and (total > QUICK_PACKETS or _may_be_long(trace, total, router)):
        yield from _Shortener(trace, fabric, router).runs()
    if total > PACKET_LIMIT:
        if settings.every_packet:
            ending = ". Use a shorter trace, or allow the shortcut for long messages."
        else:
            ending = ", and fewer do not give the same time. Use a shorter trace."
        raise InputError(f"it sends {total:,.0f} packets, which is too much to simulate{ending}")
    yield Shortcut(trace, total)


def rough_shortcut(trace: Trace, fabric: Fabric, router: Forwarding) -> Shortcut:
    """Return a version of the trace that is quick to simulate, and that no other run confirms."""
    return _Shortener(trace, fabric, router).rough()


def rough_packets(trace: Trace, packet_flits: int) -> float:
    """Estimate the packets of the trace's `rough_shortcut`."""
    packets = packets_of(trace, packet_flits)
    return float(np.ceil(packets / _rough_factor(packets)).sum())


def _rough_factor(packets: Array) -> float:
    """Return the factor by which a rough run shortens messages of so many packets."""
    most = _typical_message_packets(packets) / FEWEST_PACKETS
    return float(max(1, min(most, packets.sum() / ROUGH_PACKETS)))


def runs_agree(times: Sequence[Array | None], last: Shortcut, is_adaptive: bool) -> bool:
    """Tell whether the last three shortened runs give nearly the same times, or have all
    deadlocked, so that the last can be trusted.

    `times` has each job's true cycles for each run so far, or None for one that deadlocked.
    """
    if len(times) < AGREEING_RUNS:
        return False
    completed = [one for one in times[-AGREEING_RUNS:] if one is not None]
    if len(completed) < AGREEING_RUNS:
        return not completed
    by_job = np.array(completed)
    whole = by_job.max(axis=1)
    tolerance = ADAPTIVE_TOLERANCE if is_adaptive else TOLERANCE
    if last.packets > COSTLY_PACKETS:
        tolerance = COSTLY_TOLERANCE
    jobs_agree = (np.ptp(by_job, axis=0) <= JOB_TOLERANCE * by_job[-1]).all()
    return bool(np.ptp(whole) <= tolerance * whole[-1] and jobs_agree)


def _may_be_long(trace: Trace, packets: float, router: Forwarding) -> bool:
    """Tell whether the trace could outlast the simulator's clock, if nothing in it ran at once."""
    waiting = trace.earliest.max(initial=0) + trace.delay.sum(dtype=float)
    waiting += trace.handshake.sum(dtype=float)
    inside_nodes = -trace.flits.clip(max=0).sum(dtype=float)
    return bool(waiting + inside_nodes + packets * router.settings.packet_flits > LONGEST)


class _Shortener:
    """Chooses the factors by which one trace is shortened, and scales the trace by them."""

    def __init__(self, trace: Trace, fabric: Fabric, router: Forwarding) -> None:
        self._trace = trace
        self._fabric = fabric
        self._router = router
        self._packet_flits = router.settings.packet_flits
        self._packets = packets_of(trace, self._packet_flits)
        self._typical_length = _typical_message_packets(self._packets)
        self._uncongested = uncongested_times(trace, fabric, router)
        self._by_source = np.argsort(trace.source, kind="stable")

    def runs(self) -> Iterator[Shortcut]:
        """Yield shortened versions of the trace, from the coarsest, or none if no factor is
        safe."""
        factors = self._factors()
        while factors and not self._adds_little(factors[0]):
            factors.pop(0)
        if not factors:
            return
        coarser = [factors[0] * 2**power for power in range(AGREEING_RUNS - 1, 0, -1)]
        kept = self._kept_packets(factors[0])
        for factor in (*coarser, *factors):
            shortcut = self._shortened_by(factor, kept)
            if shortcut.packets > PACKET_LIMIT:
                return
            yield shortcut

    def rough(self) -> Shortcut:
        """Return the trace shortened as far as a rough run allows, or as the clock demands."""
        factor = max(_rough_factor(self._packets), float(self._uncongested.max()) / LONGEST)
        if factor == 1:
            return Shortcut(self._trace, self._packets.sum())
        return self._shortened_by(factor, kept=1)

    def _factors(self) -> list[float]:
        """Return the factors of shortening whose runs may be accepted, from the largest."""
        total = self._packets.sum()
        to_fit_the_clock = self._uncongested.max() / LONGEST
        factor = 0.0
        if total > QUICK_PACKETS:
            affordable = self._typical_length * AFFORDABLE_PACKETS / total
            # A typical message has a whole number of packets in every run.
            packets = np.clip(affordable, FEWEST_PACKETS, MOST_PACKETS) // COARSEST * COARSEST
            factor = self._typical_length / packets
        is_long = to_fit_the_clock > 1
        factors = []
        while factor >= (2 * to_fit_the_clock if is_long else LEAST_FACTOR):
            factors.append(float(factor))
            factor /= 2
        return [*factors, float(to_fit_the_clock)] if is_long else factors

    def _kept_packets(self, factor: float) -> int:
        """Return the number of packets below which no message is shortened, given the first factor
        that may be accepted.

        It is the same in all runs that are compared, or they would stretch a short message equally,
        and agree on a wrong time. It leaves the coarsest run's typical message alone.
        """
        coarsest = round(self._typical_length / factor / COARSEST)
        return int(np.clip(coarsest, FEWEST_PACKETS // COARSEST, KEPT_PACKETS))

    def _adds_little(self, factor: float) -> bool:
        """Tell whether shortening by this factor adds only a few percent to the uncongested time,
        and to any host's link.

        Short messages that last far too long can take a fixed share of a link in every run, or hide
        another chain in every run. Comparing runs would show neither.
        """
        kept = self._kept_packets(factor)
        trace = self._trace
        added = (self._scaled_packets(factor, kept) * factor - self._packets) * self._packet_flits
        busiest = max(np.bincount(end, added).max() for end in (trace.source, trace.destination))
        if busiest > MOST_ADDED * self._uncongested.max():
            return False
        return bool(
            (
                np.abs(self._shortened_by(factor, kept).excess) <= MOST_ADDED * self._uncongested
            ).all()
        )

    def _shortened_by(self, factor: float, kept: int) -> Shortcut:
        """Return the trace shortened by `factor`, with no message cut below `kept` packets."""
        trace = self._trace
        packets = self._scaled_packets(factor, kept)
        inside = self._scaled_cycles(-trace.flits.clip(max=0), factor)
        inside[(trace.flits < 0) & (inside < 1)] = 1  # or it would cease to be a message
        # The few cycles by which a seed shakes a message stay, or all seeds would run alike.
        before_sending = np.maximum(
            np.rint(trace.delay / factor), trace.delay.clip(max=self._packet_flits)
        )
        is_sent = trace.flits > 0
        delay = np.where(
            is_sent, before_sending, self._scaled_cycles(np.where(is_sent, 0, trace.delay), factor)
        )
        scaled = trace._replace(
            flits=(packets * self._packet_flits - inside).astype(np.int32),
            earliest=np.rint(trace.earliest / factor).astype(np.int32),
            delay=delay.astype(np.int32),
            handshake=np.rint(trace.handshake / factor).astype(np.int32),
            work=self._scaled_cycles(trace.work, factor) if len(trace.work) else trace.work,
        )
        uncongested = uncongested_times(scaled, self._fabric, self._router)
        return Shortcut(scaled, packets.sum(), factor, uncongested * factor - self._uncongested)

    def _scaled_packets(self, factor: float, kept: int) -> Array:
        """Return each message's packets divided by `factor`, but at least `kept`, or all that it
        has if those are fewer."""
        return np.maximum(np.rint(self._packets / factor), self._packets.clip(max=kept))

    def _scaled_cycles(self, cycles: Array, factor: float) -> Array:
        """Divide each message's cycles by `factor`, and round them. Rounding the running total
        keeps the sum of a host's many short times right."""
        totals = np.floor(cycles[self._by_source].cumsum(dtype=float) / factor + 0.5)
        scaled = np.empty(len(cycles), np.int32)
        scaled[self._by_source] = np.diff(totals, prepend=0)
        return scaled


def _typical_message_packets(packets: Array) -> float:
    """Return the length in packets of a typical message: three quarters of the bytes are in
    messages at least so long."""
    sizes = np.sort(packets)
    running = sizes.cumsum()
    return sizes[np.searchsorted(running, running[-1] / 4)]
