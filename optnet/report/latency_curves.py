"""The curves of latency against load that a report simulates for the result and its baselines.

They are most of a report's work. So they run in threads while the rest of the page is made, equal
designs are simulated once, and the runs that look for the knee of a curve are points of it too.
"""

import math
import sys
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import NamedTuple

from optnet.designs.design import Design
from optnet.designs.simulating import set_up, sweep
from optnet.helpers.errors import InputError
from optnet.simulator.point import Point
from optnet.simulator.saturation import KEEPING_UP, KNEE_RESOLUTION
from optnet.simulator.settings import SimulationSettings
from optnet.traffic.model import Traffic

SHARES_OF_PEAK = (0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 1, 1.15)
HIGHEST_SHARE_SHOWN = 1.25  # A probe beyond that would squeeze the rest of its curve.
NEAR_ENOUGH = 0.08  # the share by which a probe's load may miss a wanted one, and stand for it
LOWEST_LOAD = 1e-4
PILOT_LOAD = 0.1
# The knee mostly lies near this multiple of the load that would fill the pilot's busiest link,
# since that link was busy partly by chance, and since other flows gain when it is full.
KNEE_OVER_FULL_LINK = 1.3
# A simulation needs Python's lock now and then. It must not wait long for the thread that draws.
SWITCH_INTERVAL = 1e-4


class LatencyCurves(NamedTuple):
    """The simulated points of each design, by its name."""

    points: dict[str, list[Point]]  # by rising load
    left_out: dict[str, str]  # why a baseline could not be simulated


class _CurveUnderWay(NamedTuple):
    """The probes that belong to a curve, and its other points, which may still be simulated."""

    probes: list[Point]
    others: list[Future[Point]]


@contextmanager
def simulating_curves(
    designs: Mapping[str, Design],
    traffic_for: Callable[[Design], Traffic],
    settings: SimulationSettings,
    seed: int,
    jobs: int,
) -> Iterator[Callable[[], LatencyCurves]]:
    """Start to simulate a curve for each design, and yield a function that waits for them all.

    The first design is the result. If it cannot be simulated, that function raises the InputError.
    Names that share one Design object share its curve. With one job nothing runs beside the caller,
    so the curves are finished before this yields.
    """
    pool = ThreadPoolExecutor(jobs)

    def start_curve(design: Design) -> _CurveUnderWay:
        """Find a design's knee, and hand the other loads of its curve to the threads."""
        traffic = traffic_for(design)
        setup = set_up(design, settings)

        def simulate(load: float) -> Point:
            return next(sweep(setup, traffic, [_rounded(load)], seed, 1))

        probes = _probes_around_knee(simulate)
        peak = max(one.accepted for one in probes)
        shown = [one for one in probes if _load_of(one) <= HIGHEST_SHARE_SHOWN * peak]
        missing = _missing_loads(peak, [_load_of(one) for one in shown])
        # High loads take longest. They go first, so that the threads end at about the same time.
        return _CurveUnderWay(shown, [pool.submit(simulate, load) for load in reversed(missing)])

    def wait_for_curves() -> LatencyCurves:
        """Wait for every simulation, and gather the points by design."""
        curves = LatencyCurves({}, {})
        for name, design in designs.items():
            try:
                probes, others = started[id(design)].result()
                points = probes + [one.result() for one in others]
            except InputError as error:
                if not curves.points:
                    raise
                curves.left_out[name] = str(error)
            else:
                curves.points[name] = sorted(points, key=_load_of)
        return curves

    usual_interval = sys.getswitchinterval()
    sys.setswitchinterval(SWITCH_INTERVAL)
    try:
        distinct = {id(design): design for design in designs.values()}
        started = {key: pool.submit(start_curve, design) for key, design in distinct.items()}
        if jobs == 1:
            wait(started.values())
            pool.shutdown()
        yield wait_for_curves
    finally:
        sys.setswitchinterval(usual_interval)
        pool.shutdown(cancel_futures=True)


def _probes_around_knee(simulate: Callable[[float], Point]) -> list[Point]:
    """Simulate loads until the highest that the network keeps up with is closely bracketed.

    Overloaded runs cost most and show least. So this starts from a guess, which a pilot run at a
    low load gives, and not from the highest load.
    """
    probes = [simulate(PILOT_LOAD)]
    low, high = LOWEST_LOAD, math.inf  # The knee lies between them.
    step = KNEE_RESOLUTION
    while True:
        last = probes[-1]
        if last.accepted > KEEPING_UP * _load_of(last):
            low = _load_of(last)
        else:
            high = _load_of(last)
            low = max(low, last.accepted)
        if low >= 1 or high - LOWEST_LOAD <= KNEE_RESOLUTION * low:
            return probes
        if high < math.inf:
            load = math.sqrt(low * high)
        elif len(probes) == 1:
            busiest_link = last.lane_use.sum(axis=1).max(initial=LOWEST_LOAD)
            load = KNEE_OVER_FULL_LINK * low / float(busiest_link)
        else:
            load = low * step
            if len(probes) > 2:  # The guess was far too low.
                step *= step
        probes.append(simulate(load))


def _missing_loads(peak: float, probed: list[float]) -> list[float]:
    """The loads, in rising order, that a curve with that peak needs besides the `probed` ones."""
    wanted = sorted({_rounded(share * peak) for share in SHARES_OF_PEAK})
    for load in probed:
        near = [one for one in wanted if abs(load - one) <= NEAR_ENOUGH * one]
        if near:
            wanted.remove(min(near, key=lambda one: abs(load - one)))
    return wanted


def _rounded(load: float) -> float:
    """The nearest load of four decimals that can be offered."""
    return round(min(max(load, LOWEST_LOAD), 1.0), 4)


def _load_of(point: Point) -> float:
    """The offered load of a point, which a pattern always has."""
    assert point.offered is not None
    return point.offered
