"""The curves of latency against load that a report simulates for the result and its baselines.

They are most of a report's work. So they run in threads while the rest of the page is made, equal
designs are simulated once, and the runs that look for the knee of a curve are points of it too.
Their work is limited, so a large fabric gets fewer points, and then fewer curves. No run is made
shorter, since that would change its figures. Work is counted and not timed, so that a run folder
gives the same page on every machine.
"""

import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from optnet.designs.design import Design
from optnet.designs.simulating import SimulationSetup, set_up, sweep
from optnet.helpers.errors import InputError
from optnet.simulator.point import Point
from optnet.simulator.saturation import KEEPING_UP, KNEE_RESOLUTION
from optnet.simulator.settings import SimulationSettings
from optnet.traffic.model import Traffic

# Latency hardly changes at low loads, so the points lie closer together towards the peak.
SHARES_OF_PEAK = (0.1, 0.35, 0.6, 0.8, 0.9, 1, 1.15)
FEW_SHARES_OF_PEAK = (0.1, 0.5, 0.8, 1)
HIGHEST_SHARE_SHOWN = 1.25  # A probe beyond that would squeeze the rest of its curve.
NEAR_ENOUGH = 0.08  # the share by which a probe's load may miss a wanted one, and stand for it
LOWEST_LOAD = 1e-4
PILOT_LOAD = 0.1
# The knee mostly lies near this multiple of the load that would fill the pilot's busiest link,
# since that link was busy partly by chance, and since other flows gain when it is full.
KNEE_OVER_FULL_LINK = 1.3
# The hops of packets that all curves may take together, which is about 20 s of one core
MOST_WORK = 200e6
HOSTS_IN_CACHE = 1000  # On more hosts a hop takes longer, about by the root of their number.
HOPS_AT_HOSTS = 2  # from the source, and to the destination
FURTHER_PROBES = 1  # the runs at the peak that finding the knee adds to a curve, in the mean
# A simulation needs Python's lock now and then. It must not wait long for the thread that draws.
SWITCH_INTERVAL = 1e-4


class LatencyCurves(NamedTuple):
    """The simulated points of each design, by its name."""

    points: dict[str, list[Point]]  # by rising load
    left_out: dict[str, str]  # why a baseline could not be simulated
    too_slow: list[str]  # the baselines whose curves did not fit into MOST_WORK
    has_few_points: bool  # whether the curves have only FEW_SHARES_OF_PEAK


class _Pilot(NamedTuple):
    """The first run of a design, at a low load, and what is needed to go on from it."""

    point: Point
    simulate: Callable[[float], Point]  # at another load
    work_at_peak: float  # of one run at the highest load that it is likely to carry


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
    The others follow by importance, since the last are left out if the work is too much. Names that
    share one Design object share its curve. With one job nothing runs beside the caller, so the
    curves are finished before this yields.
    """
    pool = ThreadPoolExecutor(jobs)

    def run_pilot(design: Design) -> _Pilot:
        """Simulate a design at a low load, and estimate the work of a run at its peak."""
        traffic = traffic_for(design)
        setup = set_up(design, settings)

        def simulate(load: float) -> Point:
            return next(sweep(setup, traffic, [_rounded(load)], seed, 1))

        point = simulate(PILOT_LOAD)
        return _Pilot(point, simulate, _work_at_peak(point, setup))

    def start_curve(pilot: _Pilot, shares: Sequence[float]) -> _CurveUnderWay:
        """Find a design's knee, and hand the other loads of its curve to the threads."""
        probes = _probes_around_knee(pilot.point, pilot.simulate)
        peak = max(one.accepted for one in probes)
        shown = [one for one in probes if _load_of(one) <= HIGHEST_SHARE_SHOWN * peak]
        missing = _missing_loads(peak, shares, [_load_of(one) for one in shown])
        # High loads take longest. They go first, so that the threads end at about the same time.
        others = [pool.submit(pilot.simulate, load) for load in reversed(missing)]
        return _CurveUnderWay(shown, others)

    def start_curves() -> tuple[dict[int, Future[_CurveUnderWay]], Sequence[float]]:
        """Wait for the pilots, and start the curves that fit. Return them by their design's id,
        with the shares of the peak that they get."""
        flown = {key: one.result() for key, one in pilots.items() if one.exception() is None}
        count, shares = _affordable([pilot.work_at_peak for pilot in flown.values()])
        chosen = list(flown)[:count]
        return {key: pool.submit(start_curve, flown[key], shares) for key in chosen}, shares

    def wait_for_curves() -> LatencyCurves:
        """Wait for every simulation, and gather the points by design."""
        started, shares = starting.result()
        curves = LatencyCurves({}, {}, [], has_few_points=shares == FEW_SHARES_OF_PEAK)
        for name, design in designs.items():
            try:
                pilots[id(design)].result()  # This raises what the pilot raised.
                if id(design) in started:
                    probes, others = started[id(design)].result()
                    points = probes + [one.result() for one in others]
                    curves.points[name] = sorted(points, key=_load_of)
                elif curves.points:
                    curves.too_slow.append(name)
                else:
                    raise InputError("a curve would take too long here. Use optnet simulate.")
            except InputError as error:
                if not curves.points:
                    raise
                curves.left_out[name] = str(error)
        return curves

    usual_interval = sys.getswitchinterval()
    sys.setswitchinterval(SWITCH_INTERVAL)
    try:
        distinct = {id(design): design for design in designs.values()}
        pilots = {key: pool.submit(run_pilot, design) for key, design in distinct.items()}
        starting = pool.submit(start_curves)
        if jobs == 1:
            wait(starting.result()[0].values())
            pool.shutdown()
        yield wait_for_curves
    finally:
        sys.setswitchinterval(usual_interval)
        pool.shutdown(cancel_futures=True)


def _work_at_peak(pilot: Point, setup: SimulationSetup) -> float:
    """Estimate the work of one run at the design's highest throughput, in the unit of MOST_WORK."""
    hosts = setup.design.fabric.host_count
    peak = _likely_knee(pilot) if _keeps_up(pilot) else pilot.accepted
    packets = peak * hosts * pilot.cycles / setup.router.settings.packet_flits
    hops = HOPS_AT_HOSTS + float(np.nan_to_num(pilot.hops))
    return packets * hops * max(1, math.sqrt(hosts / HOSTS_IN_CACHE))


def _affordable(work_at_peak: Sequence[float]) -> tuple[int, Sequence[float]]:
    """Return how many of the designs get a curve within MOST_WORK, counted from the first, and at
    which shares of their peaks. Points are given up before curves are."""
    if sum(work_at_peak) * (sum(SHARES_OF_PEAK) + FURTHER_PROBES) <= MOST_WORK:
        return len(work_at_peak), SHARES_OF_PEAK
    runs = sum(FEW_SHARES_OF_PEAK) + FURTHER_PROBES
    fitting = [total for total in accumulate(work_at_peak) if total * runs <= MOST_WORK]
    return len(fitting), FEW_SHARES_OF_PEAK


def _keeps_up(point: Point) -> bool:
    """Whether the network carried about all that was offered."""
    return point.accepted > KEEPING_UP * _load_of(point)


def _likely_knee(pilot: Point) -> float:
    """Guess the highest load that the network keeps up with, from a run at a low load."""
    busiest_link = float(pilot.lane_use.sum(axis=1).max(initial=LOWEST_LOAD))
    guess = KNEE_OVER_FULL_LINK * _load_of(pilot) / busiest_link
    # A curve that ends so high needs a run at the full load anyway.
    return 1.0 if guess > 1 - NEAR_ENOUGH else guess


def _probes_around_knee(pilot: Point, simulate: Callable[[float], Point]) -> list[Point]:
    """Simulate loads until the highest that the network keeps up with is closely bracketed.

    Overloaded runs cost most and show least. So this starts from a guess, which the run `pilot`
    at a low load gives, and not from the highest load.
    """
    probes = [pilot]
    low, high = LOWEST_LOAD, math.inf  # The knee lies between them.
    step = KNEE_RESOLUTION
    while True:
        last = probes[-1]
        if _keeps_up(last):
            low = _load_of(last)
        else:
            high = _load_of(last)
            low = max(low, last.accepted)
        if low >= 1 or high - LOWEST_LOAD <= KNEE_RESOLUTION * low:
            return probes
        if high < math.inf:
            load = math.sqrt(low * high)
        elif len(probes) == 1:
            load = _likely_knee(pilot)
        else:
            load = low * step
            if len(probes) > 2:  # The guess was far too low.
                step *= step
        probes.append(simulate(load))


def _missing_loads(peak: float, shares: Sequence[float], probed: list[float]) -> list[float]:
    """The loads, in rising order, that a curve needs besides the `probed` ones to have a point at
    each of those `shares` of its peak."""
    loads = (share * peak for share in shares)
    # One run at the full load stands for all that are near it.
    wanted = sorted({1.0 if load > 1 - NEAR_ENOUGH else _rounded(load) for load in loads})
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
