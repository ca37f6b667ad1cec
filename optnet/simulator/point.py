"""The result of one simulation, and the statistics drawn from it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.helpers.intervals import half_width, skewed_half_width
from optnet.network.fabric import LaneChannel
from optnet.simulator.state import Statistics, Timing
from optnet.simulator.statistics import bin_latency

BATCHES = 10
# Of the latency in successive fiftieths of a run. Below the first, batches are as good as
# independent. Above the second, the run is too short to tell anything.
TRUSTED_CORRELATION, MOST_CORRELATION = 0.3, 0.75
HEAVY_USE = 0.75  # above it a link has long queues too seldom for a short run to meet them


class Timeline(NamedTuple):
    """The measured cycles in equal windows. A packet counts in the window of its delivery."""

    cycle: Array  # the middle of each window, counted from the end of the warm-up
    accepted: Array
    latency: Array
    misrouted: Array


class JobTime(NamedTuple):
    """How long one job of a trace, or one group of a collective, took. A figure that it does not
    have is NaN."""

    cycles: float
    seconds: float
    bus_bandwidth: float  # in GB/s, as nccl-tests defines it
    network_share: float  # of a training step: what an endlessly fast network would save


@dataclass(frozen=True, eq=False)
class Point:
    """The result of one simulation at one load, or of several seeds pooled.

    Loads are flits per host per cycle, and latency is cycles from creation to the tail.

    A figure that no packet contributed to is NaN. Intervals are half-widths at 95%, from the means
    of ten batches, or of the runs where it pools several seeds.
    """

    offered: float | None  # None for a trace
    cycles: int  # all that were simulated, warm-up included
    seconds: float
    waiting_cycle: list[LaneChannel]  # the buffers of a deadlock, each waiting for the next
    _measured: int = field(repr=False)
    _timing: Timing = field(repr=False)
    _rates: Array = field(repr=False)
    _statistics: Statistics = field(repr=False)
    _channel_ports: Array = field(repr=False)
    _packet_cycles: Array = field(repr=False)  # [channel]
    _lanes: int = field(repr=False)
    _cycle_ns: float = field(repr=False)
    jobs: tuple[JobTime, ...] = ()
    shortcut: float = 1  # the packets that one simulated packet stood for
    sent_bytes: int | None = None  # by a trace
    _runs: tuple["Point", ...] = field(default=(), repr=False)  # if it pools several

    @property
    def deadlock(self) -> bool:
        """Whether the simulation ended in a deadlock."""
        return bool(self.waiting_cycle)

    @property
    def completion_time(self) -> int | None:
        """The cycle at which a trace's last message arrived, or its last computing ended. It is
        None for other traffic, and after a deadlock."""
        is_complete = self.offered is None and not self.deadlock
        return round(self.cycles / self._seeds) if is_complete else None

    @property
    def completion_interval(self) -> float:
        """The half-width of the completion time's interval over the pooled seeds, or NaN for a
        single run."""
        return half_width([run.cycles for run in self._runs] if self.completion_time else [])

    @property
    def bus_bandwidth(self) -> float:
        """A collective's bus bandwidth in GB/s. Of several groups or jobs, it is the lowest."""
        return min((job.bus_bandwidth for job in self.jobs), default=math.nan)

    @property
    def network_share(self) -> float:
        """The share of its time that an endlessly fast network would save the job that takes the
        longest."""
        return max(self.jobs).network_share if self.jobs else math.nan

    @property
    def measured_cycles(self) -> int:
        """The cycles in which deliveries were counted, which leaves out the warm-up."""
        return self._measured

    @property
    def completion_seconds(self) -> float | None:
        """The completion time of a trace in simulated seconds, or None."""
        return None if self.completion_time is None else self.completion_time * self._cycle_ns / 1e9

    @property
    def accepted(self) -> float:
        """The load that was delivered, in flits per sending host per cycle."""
        return float(self._packets * self._load_per_packet / self._rates.sum())

    @property
    def latency(self) -> float:
        """The mean latency of a packet in cycles. It is NaN for a shortened run, whose buffers and
        short messages last too long."""
        return self._mean_of("latency") if self.shortcut == 1 else math.nan

    @property
    def hops(self) -> float:
        """The mean number of switch-to-switch links crossed."""
        return self._mean_of("hops")

    @property
    def longest_path(self) -> int:
        """The most links that a packet crossed."""
        return int(self._statistics.batches["most_hops"].max())

    @property
    def misrouted(self) -> float:
        """The share of packets that an adaptive routing sent the long way, locally or globally."""
        return self._mean_of("misrouted")

    @property
    def globally_misrouted(self) -> float:
        """The share of packets that an adaptive routing sent on a detour through another group or
        region."""
        return self._mean_of("globally_misrouted")

    @property
    def escape_hops(self) -> float:
        """Hops on the escape network, per packet delivered."""
        return self._mean_of("escapes")

    @property
    def timeline(self) -> Timeline:
        """The accepted load, latency and misrouting in each window of the measurement. It is empty
        for a trace."""
        windows = self._statistics.batches
        timing = self._timing
        edges = -(-np.arange(len(windows) + 1) * timing.cycles // len(windows))
        shown = (np.diff(edges) > 0) & (edges[1:] <= self._measured) & (self.offered is not None)
        windows = windows[shown]
        lengths = np.diff(edges)[shown]
        packets = np.where(windows["packets"], windows["packets"], np.nan)
        return Timeline(
            edges[1:][shown] - lengths / 2,
            windows["packets"] * timing.packet_flits / lengths / self._rates.sum() / self._seeds,
            windows["latency"] / packets,
            windows["misrouted"] / packets,
        )

    @property
    def internal_transits(self) -> float:
        """In a twin torus, the mean number of internal links crossed in passing through a node."""
        return self._mean_of("transits")

    @property
    def accepted_interval(self) -> float:
        """The half-width of the 95% interval of the accepted load."""
        if self._runs:
            return half_width([run.accepted for run in self._runs])
        if not self._has_batches:
            return math.nan
        packets = self._by_batch("packets")
        return half_width(packets / packets.mean() * self.accepted)

    @property
    def latency_interval(self) -> float:
        """The half-width of the 95% interval of the mean latency."""
        if self._runs:
            return half_width([run.latency for run in self._runs])
        return skewed_half_width(self._batch_latencies) if self._has_batches else math.nan

    def latency_percentile(self, percent: float) -> float:
        """Return the latency that this percentage of the packets stays within. It is exact below
        512 cycles, and at most 0.4% low above."""
        if not 0 <= percent <= 100:
            raise InputError(f"there is no percentile {percent}. Give 0 to 100.")
        if math.isnan(self.latency):
            return math.nan
        rank = max(1, math.ceil(self._packets * percent / 100))
        bins = np.searchsorted(self._statistics.histogram.cumsum(), [rank])
        return float(bin_latency(bins)[0])

    @property
    def accepted_by_source(self) -> Array:
        """For each host, the load that it got delivered, or NaN if it sends nothing."""
        return np.where(self._rates > 0, self._by_source * self._load_per_packet, np.nan)

    @property
    def lane_use(self) -> Array:
        """For each [channel, lane], the share of cycles in which it carried a flit."""
        sent = self._by_lane(0)
        slowness = self._packet_cycles / self._timing.packet_flits
        return sent * self._load_per_packet * slowness[:, None]

    @property
    def lane_waits(self) -> Array:
        """For each [channel, lane], the cycles that packets at the heads of queues waited for
        it."""
        return self._by_lane(1).astype(np.uint32)

    @property
    def keeps_up(self) -> bool:
        """Whether the network delivers what is offered, within 1% and the noise of the sources."""
        if self.offered is None or self.deadlock:
            return False
        expected = self.offered * self._rates.sum() / self._load_per_packet
        return bool(self._packets >= 0.99 * expected - 3 * math.sqrt(expected))

    @property
    def steady(self) -> bool:
        """Whether the network keeps up, and latency has stopped rising or drifting."""
        if not (self._has_batches and self.keeps_up) or self.latency > self._measured:
            return False
        if not self._runs and self._correlation > MOST_CORRELATION:
            return False
        early, late = np.array_split(self._batch_latencies, 2)
        # Successive differences estimate the noise without being swollen by a trend.
        noise = np.diff(self._batch_latencies).std() / math.sqrt(len(early))
        return bool(late.mean() - early.mean() <= max(0.1 * self.latency, 4 * noise))

    @property
    def is_too_short(self) -> bool:
        """Whether a longer run is needed for its intervals to hold."""
        busiest = self.lane_use.sum(axis=1).max(initial=self.accepted)
        return self.keeps_up and (self._correlation > TRUSTED_CORRELATION or busiest > HEAVY_USE)

    @property
    def _correlation(self) -> float:
        """How strongly the latency in each fiftieth of the run correlates with that in the next."""
        packets, latency = (self._by_batch(total, 50) for total in ("packets", "latency"))
        deviations = latency - packets * self.latency
        return float(deviations[1:] @ deviations[:-1] / (deviations @ deviations or 1))

    @property
    def _by_source(self) -> Array:
        """For each host, how many of its packets were delivered while measuring."""
        return self._statistics.by_source

    @property
    def _packets(self) -> int:
        """How many packets were delivered while measuring."""
        return int(self._by_source.sum())

    @property
    def _load_per_packet(self) -> float:
        """What one counted packet adds to a load, in flits per cycle."""
        cycles = self._measured * self._seeds
        return self._timing.packet_flits / cycles if cycles else math.nan

    @property
    def _seeds(self) -> int:
        """How many runs this point pools."""
        return len(self._runs) or 1

    @property
    def _has_batches(self) -> bool:
        """Whether batch means can be taken: the traffic is no trace, and every batch has
        packets."""
        return self.offered is not None and bool(self._by_batch("packets").all())

    @property
    def _batch_latencies(self) -> Array:
        """The mean latency in each batch."""
        return self._by_batch("latency") / self._by_batch("packets")

    def _by_lane(self, column: int) -> Array:
        """Return one counter for each [channel, lane]: column 0 is the packets sent, and column 1
        the cycles that they waited."""
        return self._statistics.by_lane[:, column].reshape(-1, self._lanes)[self._channel_ports]

    def _by_batch(self, total: str, count: int = BATCHES) -> Array:
        """Return the sum of the counter named `total` in each of `count` equal parts of the
        measurement."""
        return self._statistics.batches[total].reshape(count, -1).sum(axis=1)

    def _mean_of(self, total: str) -> float:
        """Return the counter named `total` per delivered packet, or NaN if there were none."""
        packets = self._packets
        return float(self._statistics.batches[total].sum() / packets) if packets else math.nan


def pooled(runs: Sequence[Point]) -> Point:
    """Combine runs that differ only in their seeds into one Point. If any has deadlocked, that run
    is returned."""
    if len(runs) == 1 or any(run.deadlock for run in runs):
        return max(runs, key=lambda run: run.deadlock)
    batches, *counts = map(np.array, zip(*(run._statistics for run in runs), strict=True))
    windows = batches[0].copy()
    for name in windows.dtype.names:
        if name == "most_hops":
            windows[name] = batches[name].max(axis=0)
        else:
            windows[name] = batches[name].sum(axis=0)
    return replace(
        runs[0],
        cycles=sum(run.cycles for run in runs),
        seconds=sum(run.seconds for run in runs),
        _measured=round(fmean(run._measured for run in runs)),
        _statistics=Statistics(windows, *(count.sum(axis=0) for count in counts)),
        _runs=tuple(runs),
        shortcut=max(run.shortcut for run in runs),
        jobs=tuple(map(JobTime._make, np.mean([run.jobs for run in runs], axis=0).tolist())),
    )
