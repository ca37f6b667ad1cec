"""The search for the load at which a network saturates."""

import math
from collections.abc import Callable
from itertools import pairwise

from optnet.simulator.point import Point

PEAK_PROBES = 9
SUSTAINED_PROBES = 7
LOWEST_PROBE = 1e-3
KEEPING_UP = 0.95
KNEE_RESOLUTION = 1.15
PEAK_RESOLUTION = 1.02  # the ratio of two offered loads that are not worth a probe between


def sustained_load(point_at: Callable[[float], Point], limit: float, share: float = 1) -> float:
    """The highest offered load that every source keeps up with, from that share of the probes.

    No load above `limit` can be kept up for good, though buffers may hide that in a short run.
    """
    load, best, too_high = limit, 0.0, limit
    for _ in range(max(2, round(SUSTAINED_PROBES * share))):
        point = point_at(load)
        best = max(best, point.sustained)
        too_high = load if point.sustained < load else too_high
        if too_high < PEAK_RESOLUTION * best or too_high < LOWEST_PROBE * limit:
            break
        guess = KEEPING_UP * point.accepted if load == limit else 0  # the mean source's
        load = max(guess, math.sqrt(max(best, too_high / 4) * too_high) * (guess <= best))
    return best


def peak_throughput(accepted_at: Callable[[float], float]) -> float:
    """The highest accepted load over all offered loads.

    That is not the accepted load at offered load 1, because some routings collapse past
    saturation. The search brackets the load at which the network stops keeping up, and then
    halves the wider gap beside the best probe so far.
    """
    probes = {1.0: accepted_at(1.0)}
    low, high = max(probes[1.0], LOWEST_PROBE), 1.0
    while high / low > KNEE_RESOLUTION:
        middle = math.sqrt(low * high)
        probes[middle] = accepted_at(middle)
        low, high = (middle, high) if probes[middle] > KEEPING_UP * middle else (low, middle)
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
    """From that share of the probes. Short runs collapse little, so the peak is near the first."""
    load, best = 1.0, 0.0
    for probe in range(max(2, round(PEAK_PROBES * share))):
        accepted = accepted_at(load)
        best = max(best, accepted, LOWEST_PROBE)
        keeps_up = accepted > KEEPING_UP * load
        load = min(math.sqrt(best), best * (1.25 if keeps_up or not probe else 1.04), 1)
    return best
