"""Simulate a design at several loads."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed

from optnet.designs.design import Design
from optnet.helpers.arrays import numbers, whole_number
from optnet.helpers.errors import InputError
from optnet.helpers.parallel.pool import job_count
from optnet.helpers.validation import validated
from optnet.network.fabric import Fabric
from optnet.simulator.forwarding import Forwarding
from optnet.simulator.point import Point, pooled
from optnet.simulator.settings import LONGEST_DELAY, SimulationSettings
from optnet.simulator.simulation import PatternChange, Simulation
from optnet.traffic.model import Trace, Traffic, jittered
from optnet.traffic.workload import Workload

DELAY_JITTER = 0.1
_JITTER_STREAM = 4
# A run that is too short is made this many times longer, in one step. Lengthening it until it looks
# calm would pick runs that missed the long queues.
LONGER = 16


def simulate(
    design: Design,
    loads: float | Iterable[float] = (),
    settings: SimulationSettings | None = None,
    *,
    seed: int = 1,
    jobs: int | None = 1,
    next_traffic: str | None = None,
    change_at: int | None = None,
    seeds: int = 1,
) -> list[Point]:
    """Simulate a design, and return a Point for each offered load. A trace takes no loads, and
    gives one Point.

    `next_traffic` takes over `change_at` cycles after the warm-up, by default a quarter of the way
    through the measurement. Each point pools `seeds` runs, on the seeds from `seed` up. Unless the
    settings name the cycles, a single run is lengthened if its intervals need that. A setting that
    is given here goes before the design's own `hardware`.
    """
    settings, design = checked_settings(settings, design)
    listed: Any = list(loads) if np.iterable(loads) else [loads]
    offered = numbers(listed, "loads", (None,)).astype(float).tolist()
    workload = design.placing(Workload(settings.traffic, settings.mapping))
    traffic = workload.traffic_on(design.fabric, settings.units, has_load=bool(offered))
    seed = whole_number(seed, "seed")
    seeds = whole_number(seeds, "seeds", 1)
    setup = set_up(design, settings)
    change = plan_change(setup, next_traffic, change_at)
    return list(sweep(setup, traffic, offered, seed, job_count(jobs), change, seeds))


def checked_settings(
    settings: SimulationSettings | None, design: Design
) -> tuple[SimulationSettings, Design]:
    """Check a user's settings, and return them with the design as it yields to them."""
    settings = SimulationSettings() if settings is None else settings
    if not isinstance(settings, SimulationSettings):
        raise InputError(
            f"settings: cannot use {settings!r:.80}. Give optnet.SimulationSettings(key=value)."
        )
    # `model_copy` makes settings that were never checked.
    given = {key: getattr(settings, key) for key in settings.model_fields_set}
    checked = validated(type(settings), given, _place_in_settings, strict=False)
    return checked, design.yielding_to(given)


class SimulationSetup(NamedTuple):
    """A design made ready for the simulator, under settings that suit its longest trip."""

    design: Design
    router: Forwarding  # Its `settings` are those that the simulation uses.
    has_named_cycles: bool  # whether the user named the cycles, so that no run is lengthened


def set_up(design: Design, settings: SimulationSettings) -> SimulationSetup:
    """Prepare a design for simulation.

    The warm-up and the cycles are lengthened to suit its longest trip, unless the user named them.
    """
    unnamed = {"warmup", "cycles"} - settings.model_fields_set
    timed = settings.model_copy(update=design.long_enough(settings).model_dump(include=unnamed))
    return SimulationSetup(design, design.forwarding(timed), "cycles" not in unnamed)


def _place_in_settings(*keys: str | int) -> str:
    """Name a setting for a message, as in "settings.cycles"."""
    return ".".join(map(str, ("settings", *keys)))


def plan_change(
    setup: SimulationSetup, next_traffic: str | None, after: int | None
) -> PatternChange | None:
    """Check a request to switch to `next_traffic` so many cycles `after` the warm-up, and return it
    as a PatternChange. Return None if there is no next traffic."""
    if next_traffic is None:
        if after is not None:
            raise InputError("a time is given for a change of traffic. Give the next traffic too.")
        return None
    design, settings = setup.design, setup.router.settings
    after = settings.cycles // 4 if after is None else whole_number(after, "change_at")
    if not 0 <= after < settings.cycles:
        raise InputError(
            f"the traffic cannot change at cycle {after:,} of {settings.cycles:,} measured. "
            "Change it earlier, or measure more cycles."
        )
    workload = design.placing(Workload(next_traffic, settings.mapping))
    pattern = workload.traffic_on(design.fabric, has_load=True)
    if isinstance(pattern, Trace):
        raise InputError("a trace cannot take over in mid-run. Use a pattern or a matrix.")
    return PatternChange(pattern, after)


def sweep(
    setup: SimulationSetup,
    traffic: Traffic,
    loads: list[float],
    seed: int,
    jobs: int,
    change: PatternChange | None = None,
    seeds: int = 1,
) -> Iterator[Point]:
    """Return an iterator that simulates the design at each load, in up to `jobs` threads, and
    yields a Point for each that pools `seeds` runs."""
    if isinstance(traffic, Trace):
        if loads or change:
            raise InputError("a trace sets its own pace. Leave out the load and the next traffic.")
        loads = [0.0]
    elif not loads or not all(0 < load <= 1 for load in loads):
        raise InputError(
            "give loads above 0 and at most 1, in flits per host per cycle: 0.3 for 30%."
        )
    design, router, has_named_cycles = setup
    may_lengthen = seeds == 1 and not change and not has_named_cycles

    def run(load: float, seed: int) -> Point:
        """Simulate one load on one seed. A run that proves too short is repeated at greater length,
        if that is allowed."""
        sent, used = traffic, router
        if isinstance(traffic, Trace) and seeds > 1:
            sent, used = with_jitter(traffic, design.fabric, router, seed)
        point = Simulation(design.fabric, used, sent, load, seed).run(change)
        if may_lengthen and point.is_too_short:
            times = {key: LONGER * getattr(used.settings, key) for key in ("warmup", "cycles")}
            used = used._replace(settings=used.settings.model_copy(update=times))
            point = Simulation(design.fabric, used, sent, load, seed).run()
        return point

    # The kernel releases the interpreter lock, so threads do, and share the tables.
    pool = Parallel(min(jobs, len(loads) * seeds), backend="threading", return_as="generator")

    def points() -> Iterator[Point]:  # nothing runs until the first is asked for
        """Run all simulations, and yield a pooled Point for each load."""
        runs = pool(delayed(run)(load, seed + n) for load in loads for n in range(seeds))
        while group := list(islice(runs, seeds)):
            yield pooled(group)

    return points()


def with_jitter(
    trace: Trace, fabric: Fabric, router: Forwarding, seed: int
) -> tuple[Trace, Forwarding]:
    """Return the trace and the forwarding with their start times and link delays varied a little,
    by the seed.

    A trace draws no random numbers, so its timing could otherwise be lucky. The shortest links and
    the others are shaken apart, so that their ratio varies too.
    """
    rng = np.random.default_rng([seed, _JITTER_STREAM])
    links = router.links_on(fabric)
    of_shortest, of_others = rng.uniform(1 - DELAY_JITTER, 1 + DELAY_JITTER, size=2)
    is_shortest = links.delays == links.delays.min(initial=LONGEST_DELAY)
    shaken = links.with_delays(links.delays * np.where(is_shortest, of_shortest, of_others))
    return jittered(trace, router.settings.packet_flits, rng), router._replace(links=shaken)
