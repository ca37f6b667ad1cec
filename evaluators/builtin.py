"""The objectives that come with optnet."""

import math

from optnet.evaluators.objective import Conditions, Objective, Unmeasurable
from optnet.evaluators.simulator.point import Point
from optnet.evaluators.simulator.simulation import Simulation, router_for
from optnet.evaluators.simulator.sweeps import peak_throughput
from optnet.routing.design import Design
from optnet.routing.twin_design import TwinDesign


def lanes(design: Design, conditions: Conditions) -> float:
    return design.lanes


def max_load(design: Design, conditions: Conditions) -> float:
    return design.peak_load(conditions.demand)


def stretch(design: Design, conditions: Conditions) -> float:
    return design.stretch()


def internal_crossings(design: Design, conditions: Conditions) -> float:
    assert isinstance(design, TwinDesign)
    return design.internal_crossings()


def throughput(design: Design, conditions: Conditions) -> float:
    return peak_throughput(lambda load: _simulate(design, conditions, load).accepted)


def latency(design: Design, conditions: Conditions) -> float:
    value = _simulate(design, conditions, conditions.load).latency
    if math.isnan(value):
        raise Unmeasurable("no packet arrived while measuring; raise the load or the cycles")
    return value


def completion_time(design: Design, conditions: Conditions) -> float:
    return _simulate(design, conditions, 0.0).cycles


def _simulate(design: Design, conditions: Conditions, load: float) -> Point:
    assert conditions.traffic is not None
    router = router_for(design, conditions.settings)
    point = Simulation(design.fabric, router, conditions.traffic, load, conditions.seed).run()
    if point.deadlock:
        raise Unmeasurable("the simulation deadlocked")
    return point


OBJECTIVES = {
    objective.name: objective
    for objective in (
        Objective("lanes", lanes),
        Objective("max-load", max_load),
        Objective("stretch", stretch),
        Objective("internal-crossings", internal_crossings, only_for="ndt-ports"),
        Objective("throughput", throughput, "max", simulated=True),
        Objective("latency", latency, simulated=True),
        Objective("completion-time", completion_time, simulated=True),
    )
}
