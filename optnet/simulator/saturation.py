"""The search for the load at which a network saturates."""

import math
from collections.abc import Callable
from itertools import pairwise

from optnet.simulator.keeping_up import LoadTrial

PEAK_PROBES = 9
MOST_TRIALS, ROUGH_TRIALS = 24, 7
NARROWEST = 1.03  # the ratio of the loads that end the search: one kept up, and one not
# The share of itself by which a sustained load may be off, even in the mean over many seeds. The
# search ends up to 3% too low, and a run of limited length lets about 1% too much pass.
RESOLUTION = 0.02
GENTLE_OVERLOAD = 1.15  # the ratio of the offered load to what the slowest sources get
LOWEST_PROBE = 1e-3
KEEPING_UP = 0.95
KNEE_RESOLUTION = 1.15
PEAK_RESOLUTION = 1.02  # the ratio of two offered loads that are not worth a probe between


def sustained_load(try_load: Callable[[float], LoadTrial], limit: float, share: float = 1) -> float:
    """Search for the highest offered load that every source keeps up with. A `share` below 1 makes
    a rougher search, with fewer trials.

    No load above `limit` can be kept up. With all the trials, the answer is known to within
    `RESOLUTION` of itself.
    """
    trials = [try_load(limit)]
    if trials[0].keeps_up:
        return limit
    most = MOST_TRIALS if share == 1 else max(2, round(ROUGH_TRIALS * share))
    while True:
        high = min(trial.load for trial in trials if not trial.keeps_up)
        # What every source got under a higher load, it can have when only that is offered.
        delivered = max((trial.slowest for trial in trials if trial.slowest < high), default=0)
        kept = max((trial.load for trial in trials if trial.keeps_up), default=0)
        low = max(kept, delivered)
        is_resolved = high <= NARROWEST * low or high < LOWEST_PROBE * limit
        if is_resolved or len(trials) == most:
            # A load may pass with a shortfall that was too small to be sure of.
            return delivered
        trials.append(try_load(_next_load(trials, low, high)))


def _next_load(trials: list[LoadTrial], low: float, high: float) -> float:
    """Choose the next load to try, between `low`, which can be sustained, and `high`, which cannot.

    The answer mostly lies near what the mean source got at the limit. So start there, and go on in
    growing steps until one would pass the middle of the range that is left.
    """
    middle = math.sqrt(max(low, high / 4) * high)
    last = trials[-1]
    least_step = NARROWEST - 1e-9  # so that rounding asks for no further trial
    if len(trials) == 1:
        return min(max(last.mean, low * least_step, high / 32), max(middle, high / least_step))
    step = least_step ** (2 ** (len(trials) - 2))
    if last.keeps_up:
        return min(last.load * step, middle)
    is_level = math.isclose(last.slowest, trials[-2].slowest, rel_tol=NARROWEST - 1)
    if (is_level and last.slowest > high / 4) or last.slowest * GENTLE_OVERLOAD > last.load:
        # The network does not collapse, so it is likely to carry no more than it did.
        return low * least_step
    return max(min(last.mean, last.load / step), middle)


def probes_around_knee(accepted_at: Callable[[float], float]) -> dict[float, float]:
    """Bracket the load at which the network stops keeping up, to within `KNEE_RESOLUTION`.

    Return the accepted load at each offered load that was tried.
    """
    probes = {1.0: accepted_at(1.0)}
    low = max(probes[1.0], LOWEST_PROBE)
    high = 1.0
    while high / low > KNEE_RESOLUTION:
        middle = math.sqrt(low * high)
        probes[middle] = accepted_at(middle)
        if probes[middle] > KEEPING_UP * middle:
            low = middle
        else:
            high = middle
    return probes


def peak_throughput(accepted_at: Callable[[float], float]) -> float:
    """Search for the highest accepted load over all offered loads.

    That is not the accepted load at offered load 1, because some routings collapse past saturation.
    The search brackets the load at which the network stops keeping up, and then halves the wider
    gap beside the best probe so far.
    """
    probes = probes_around_knee(accepted_at)
    while len(probes) < PEAK_PROBES:
        best = max(probes, key=probes.__getitem__)
        # No offered load below the best accepted load can beat it.
        floor = min(best, max(probes[best], LOWEST_PROBE))
        loads = sorted({floor, *(load for load in probes if load > floor)})
        gaps = [gap for gap in pairwise(loads) if best in gap]
        low, high = max(gaps, key=lambda gap: gap[1] / gap[0], default=(best, best))
        if high / low < PEAK_RESOLUTION:
            break
        middle = math.sqrt(low * high)
        probes[middle] = accepted_at(middle)
    return max(probes.values())


def rough_peak(accepted_at: Callable[[float], float], share: float) -> float:
    """Estimate the highest accepted load cheaply, from that share of the probes of
    `peak_throughput`.

    Short runs collapse little, so the peak is near what the first probe accepts.
    """
    load = 1.0
    best = 0.0
    for probe in range(max(2, round(PEAK_PROBES * share))):
        accepted = accepted_at(load)
        best = max(best, accepted, LOWEST_PROBE)
        keeps_up = accepted > KEEPING_UP * load
        step = 1.25 if keeps_up or probe == 0 else 1.04
        load = min(math.sqrt(best), best * step, 1)
    return best
