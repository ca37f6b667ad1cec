"""Whether every source keeps up with one offered load.

Among a thousand sources, some always lag by chance. So those that lag most are picked from the
first half of a run, and judged only on the second. Those that were unlucky then catch up, and
those that cannot keep up fall further behind. The sources are paced, so that a link is offered
its exact share of the load, and not a few percent more or less.
"""

from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import Fabric
from optnet.simulator.forwarding import Forwarding
from optnet.simulator.meter import add_to_meters
from optnet.simulator.simulation import Simulation
from optnet.simulator.start import pace_sources
from optnet.traffic.model import LAST_CYCLE, Pattern

WINDOWS = 6  # into which the second half of a run is cut, to estimate its noise
TOLERANCE = 0.005  # the share of their load by which sources that keep up may fall short
GROUP_STEP = 4  # the slowest 1, 4, 16 and so on are each judged as a group
# A run is lengthened where one source, or all together, offer less than these loads. Else it would
# have too few packets to count.
LOAD_OF_ONE, LOAD_OF_ALL = 0.25, 12
MOST_LENGTHENING = 8
SHORTEST_TRIAL = 3000  # cycles; a shorter one would take the filling of the network for a shortfall


class _Checkpoint(NamedTuple):
    """A checkpoint at which a trial of a load may end, with the evidence that it takes to end
    there."""

    length: float  # as a multiple of the usual one
    overload: float  # a shortfall of this share of the load ends it,
    errors: float  # if it exceeds that by so many standard errors
    may_pass: bool  # whether it also ends if no group falls short


# A short run may mistake the filling of the buffers for an overload, so it must see a large one.
CHECKPOINTS = [
    _Checkpoint(1 / 2, 0.1, 3, False),
    _Checkpoint(1, 0.03, 3, True),
    _Checkpoint(2, TOLERANCE, 0.75, True),
]
ROUGH_CHECKPOINTS = [_Checkpoint(1, TOLERANCE, 3, True)]


class LoadTrial(NamedTuple):
    """The result of offering one load: whether every source kept up, and what was delivered."""

    load: float
    keeps_up: bool
    slowest: float  # the load that the slowest sources got delivered
    mean: float  # the load that the mean source got delivered


class Deadlocked(Exception):
    """The simulation ended in a deadlock, so it says nothing of the load."""


class _Shortfall(NamedTuple):
    """For each group of lagging sources, the share of its load that was not delivered. The last
    group is that of all sources."""

    shares: Array
    errors: Array

    def at_least(self, errors: float) -> Array:
        """Return a lower bound on each group's shortfall: its estimate less so many standard
        errors."""
        return self.shares - errors * self.errors

    @property
    def is_none(self) -> bool:
        """Whether no group falls short by more than the tolerance, or its standard error if that is
        larger."""
        return bool((self.shares <= np.maximum(TOLERANCE, self.errors)).all())


def try_load(
    fabric: Fabric, router: Forwarding, pattern: Pattern, load: float, seed: int, is_rough: bool
) -> LoadTrial:
    """Simulate one offered load, and tell whether every source keeps up with it.

    The run lasts about as long as the settings say. It ends sooner where the answer is plain, and
    goes on while it is in doubt, unless the trial is only to be rough.
    """
    settings = router.settings
    checkpoints = ROUGH_CHECKPOINTS
    usual_cycles = float(settings.warmup + settings.cycles)
    if not is_rough:
        lengthening = max(1, LOAD_OF_ONE / load, LOAD_OF_ALL / (load * pattern.rate.sum()))
        checkpoints = CHECKPOINTS
        usual_cycles = max(usual_cycles, SHORTEST_TRIAL) * min(lengthening, MOST_LENGTHENING)
    usual_cycles = min(usual_cycles, LAST_CYCLE / 4)
    # All deliveries are counted, from the first cycle on.
    counted = settings.model_copy(update={"warmup": 0, "cycles": LAST_CYCLE})
    counting = router._replace(settings=counted, links=router.links_on(fabric))
    simulation = Simulation(fabric, counting, pattern, load, seed)
    pace_sources(simulation.state, load)
    rates = load * pattern.rate / settings.packet_flits
    for checkpoint in checkpoints:
        shortfall = _measure_shortfall(simulation, rates, round(checkpoint.length * usual_cycles))
        is_overloaded = bool(shortfall.at_least(checkpoint.errors).max() > checkpoint.overload)
        if is_overloaded or (checkpoint.may_pass and shortfall.is_none):
            break
    add_to_meters(simulation.point([]))
    delivered = (load * (1 - shortfall.shares.clip(0, 1))).tolist()
    slowest = delivered[shortfall.at_least(errors=1).argmax()]
    return LoadTrial(load, not is_overloaded, slowest, mean=delivered[-1])


def _measure_shortfall(simulation: Simulation, rates: Array, length: int) -> _Shortfall:
    """Simulate up to the cycle `length`, and measure in the second half how far the sources that
    lagged most in the first fall short.

    `rates` are the packets that each host offers in a cycle.
    """
    sends = rates > 0
    ends = np.linspace(length // 2, max(length, length // 2 + WINDOWS), WINDOWS + 1).astype(int)
    offered = np.outer(ends, rates[sends])
    lag = offered[0] - _delivered_by(simulation, int(ends[0]))[sends]
    # The network is not to blame for the packets that a source has happened to create late.
    hosts = simulation.state.sources.hosts[sends]
    lag -= (hosts["next_creation"] - hosts["due"]) * rates[sends]
    slowest_first = np.argsort(-lag / np.sqrt(rates[sends]), kind="stable")
    missing = offered - [_delivered_by(simulation, end)[sends] for end in ends.tolist()]
    sizes = GROUP_STEP ** np.arange(int(np.log(sends.sum()) / np.log(GROUP_STEP)))
    sizes = np.append(sizes, sends.sum())

    def by_window_and_group(counts: Array) -> Array:
        """Turn running counts [time, source] into the packets [window, group] of each group of
        slowest sources."""
        return np.diff(counts, axis=0)[:, slowest_first].cumsum(axis=1)[:, sizes - 1]

    shares = by_window_and_group(missing) / by_window_and_group(offered)
    # Packets arrive whole, so a count may be off by one for each source, whatever the windows say.
    rounding = np.sqrt(sizes / 6) / by_window_and_group(offered).sum(axis=0)
    errors = np.maximum(shares.std(axis=0, ddof=1) / np.sqrt(WINDOWS), rounding)
    return _Shortfall(shares.mean(axis=0), errors)


def _delivered_by(simulation: Simulation, cycle: int) -> Array:
    """Simulate up to a cycle, and return how many packets of each source have been delivered. A
    deadlock raises Deadlocked."""
    if simulation.run_until(cycle):
        raise Deadlocked
    return simulation.state.statistics.by_source.copy()
