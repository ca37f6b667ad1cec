"""The objectives that come with optnet."""

import math
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from optnet.designs.design import Design
from optnet.designs.simulating import with_jitter
from optnet.evaluators import known_answers
from optnet.evaluators.objective import Conditions, Objective, TrafficUse, Unmeasurable
from optnet.network.delays import NS_PER_METRE
from optnet.network.fabric import Fabric
from optnet.network.nodes import links_with_adapters
from optnet.routing import congestion
from optnet.routing.base import RoutingAbility
from optnet.routing.engines.twin import TwinRouting
from optnet.routing.search import load_bounds
from optnet.simulator.keeping_up import Deadlocked, try_load
from optnet.simulator.point import Point
from optnet.simulator.saturation import RESOLUTION, peak_throughput, rough_peak, sustained_load
from optnet.simulator.simulation import Simulation
from optnet.traffic.model import Pattern, Trace
from optnet.traffic.phases import random_permutations
from optnet.traffic.workload import Workload

_SHIFT = Workload("shift")
_permutations = lru_cache(maxsize=2)(random_permutations)


def lanes(design: Design, conditions: Conditions) -> float:
    """The number of virtual lanes that the design uses."""
    return design.lanes


def max_load(design: Design, conditions: Conditions) -> float:
    """The traffic on the busiest link. Without a workload, each pair of hosts counts 1."""
    workload = conditions.workload
    return design.peak_load(workload.demand_on(design.fabric) if workload else None)


def hop_bytes(design: Design, conditions: Conditions) -> float:
    """The sum, over all flows, of the flow's traffic times the links that it crosses."""
    if conditions.workload is None:
        return design.routing.loads_under(None).sum()
    flows = conditions.workload.matrix_on(design.fabric, conditions.settings.flit_bytes)
    source_switches = design.fabric.host_switch[flows.source]
    between = design.routing.route_lengths[flows.destination, source_switches]
    links = links_with_adapters(design.fabric, flows.source, flows.destination, between)
    return (flows.weight * links).sum()


def stretch(design: Design, conditions: Conditions) -> float:
    """The length of the design's routes, as a multiple of that of the shortest ones."""
    return design.stretch()


def mean_distance(design: Design, conditions: Conditions) -> float:
    """The mean number of links between two switches of the design's fabric."""
    return mean_distance_of(design.fabric)


def mean_distance_of(fabric: Fabric) -> float:
    """The mean number of links on the shortest way between two different switches."""
    return int(fabric.distances.sum()) / max(1, fabric.switch_count * (fabric.switch_count - 1))


def diameter(design: Design, conditions: Conditions) -> float:
    """The most links on the shortest way between any two switches."""
    return design.fabric.distances.max()


def cables(design: Design, conditions: Conditions) -> float:
    """The number of cables between switches."""
    return len(design.fabric.links)


def ports(design: Design, conditions: Conditions) -> float:
    """The number of switch ports that have a cable, to a switch or to a host."""
    return 2 * len(design.fabric.links) + design.fabric.host_count


def cable_length(design: Design, conditions: Conditions) -> float:
    """The metres of all cables between switches, from the times that a signal takes on them."""
    return metres_of_cable(design.fabric)


def metres_of_cable(fabric: Fabric) -> float:
    """Sum the lengths of a fabric's cables, or raise `Unmeasurable` if one has none."""
    if not len(fabric.links):
        return 0
    switches, their_ports = fabric.links[:, :2].T
    if (
        fabric.port_delays is None
        or not (times := fabric.port_delays["ns"][switches, their_ports]).all()
    ):
        raise Unmeasurable(
            "some cables have no length. Give each link a length or a delay in the fabric's file, "
            "or give a cabling its positions"
        )
    # Delays are kept to seven digits.
    return float(f"{times.sum(dtype=float) / NS_PER_METRE:.6g}")


def internal_crossings(design: Design, conditions: Conditions) -> float:
    """The routes that cross the link between the two cards of a twin-torus node."""
    assert isinstance(design.routing, TwinRouting)
    return design.routing.crossings_under(conditions.workload)


def slowdown(design: Design, conditions: Conditions) -> float:
    """How many times the ideal a collective takes, counted from the tables.

    The default is `shift`.
    """
    workload = conditions.workload or _SHIFT
    return congestion.slowdown(design.tables, workload.phases_on(design.fabric))


def bandwidth(design: Design, conditions: Conditions) -> float:
    """The mean share of a link's rate that a flow gets, under random permutations of the hosts."""
    return congestion.bandwidth(design.tables, _permutations(design.fabric))


def throughput(design: Design, conditions: Conditions) -> float:
    """Find by simulation the highest offered load that every source keeps up with."""
    assert conditions.workload is not None
    fabric, fidelity = design.fabric, conditions.fidelity
    pattern = conditions.workload.traffic_on(fabric, conditions.settings.units, has_load=True)
    assert isinstance(pattern, Pattern)
    router = design.forwarding(conditions.settings_for(design))
    trial = partial(try_load, fabric, router, pattern, seed=conditions.seed, is_rough=fidelity < 1)
    try:
        return sustained_load(trial, _load_limit(design, conditions.workload, pattern), fidelity)
    except Deadlocked:
        raise Unmeasurable("the simulation deadlocked") from None


def _load_limit(design: Design, workload: Workload, pattern: Pattern) -> float:
    """The offered load at which the busiest host is full, or the busiest link if that is known."""
    routing, link_load = design.routing, 0.0
    if routing.can(RoutingAbility.LOADS):
        link_load = routing.on_base_lids().max_load(workload.offered_on(design.fabric))
    return _load_that_fills(design.fabric, workload, pattern, link_load)


def flow_bound(design: Design, conditions: Conditions) -> float:
    """The throughput that no routing of the design's fabric exceeds, even if it splits flows."""
    fabric, workload = design.fabric, conditions.workload
    assert workload is not None
    pattern = workload.traffic_on(fabric, conditions.settings.units, has_load=True)
    assert isinstance(pattern, Pattern)
    return _load_that_fills(fabric, workload, pattern, _least_link_load(fabric, workload))


@lru_cache(maxsize=4)
def _least_link_load(fabric: Fabric, workload: Workload) -> float:
    return load_bounds.flow_bound(fabric, workload.offered_on(fabric), minimal=False)


def _load_that_fills(
    fabric: Fabric, workload: Workload, pattern: Pattern, link_load: float
) -> float:
    """The offered load that fills the busiest host, or a link with that load under the workload."""
    senders = fabric.computes.sum()
    arriving = workload.offered_on(fabric).sum(axis=1) / senders
    busiest = max(
        (np.maximum(arriving, pattern.rate) / fabric.host_rates).max(), link_load / senders
    )
    return float(f"{min(1, 1 / (busiest * fabric.usual_host_rate)):.6g}")


def total_throughput(design: Design, conditions: Conditions) -> float:
    """Find by simulation the highest mean accepted load, over all offered loads."""

    def accepted_at(load: float) -> float:
        """Simulate the offered `load`, and return the mean accepted load."""
        return _simulate(design, conditions, load).accepted

    if conditions.fidelity < 1:
        return rough_peak(accepted_at, conditions.fidelity)
    return peak_throughput(accepted_at)


def latency(design: Design, conditions: Conditions) -> float:
    """The simulated mean latency of a packet at the conditions' load.

    A note is added to the conditions if the network does not keep up with that load.
    """
    point = _simulate(design, conditions, conditions.load)
    if math.isnan(point.latency):
        raise Unmeasurable("no packet arrived while measuring; raise the load or the cycles")
    if conditions.fidelity == 1 and not point.keeps_up:
        conditions.notes.append(
            f"The network does not keep up with the load {conditions.load:g}, so its latency has "
            "no steady value, and grows with the length of the simulation."
        )
    return point.latency


def completion_time(design: Design, conditions: Conditions) -> float:
    """The simulated cycles that the conditions' trace takes to finish."""
    return _simulate(design, conditions, 0.0).cycles


def step_time(design: Design, conditions: Conditions) -> float:
    """The milliseconds of a training step or another long trace, from one rough simulation."""
    return conditions.settings.units.milliseconds(
        _simulate(design, conditions, 0.0, is_rough=True).cycles
    )


def _simulate(design: Design, conditions: Conditions, load: float, is_rough: bool = False) -> Point:
    """Run one simulation at `load`, which is 0 for a trace. A deadlock raises `Unmeasurable`."""
    assert conditions.workload is not None
    traffic = conditions.workload.traffic_on(design.fabric, conditions.settings.units, load > 0)
    router = design.forwarding(conditions.settings_for(design))
    if conditions.redraws and isinstance(traffic, Trace):
        traffic, router = with_jitter(traffic, design.fabric, router, conditions.seed)
    point = Simulation(design.fabric, router, traffic, load, conditions.seed, is_rough).run()
    if point.deadlock:
        raise Unmeasurable("the simulation deadlocked")
    return point


LANES = Objective("lanes", lanes)
MAX_LOAD = Objective(
    "max-load",
    max_load,
    TrafficUse.WEIGHTS,
    needs=RoutingAbility.LOADS,
    unit="host pairs on the busiest link",
    weighted_unit="traffic on the busiest link",
)
HOP_BYTES = Objective(
    "hop-bytes",
    hop_bytes,
    TrafficUse.WEIGHTS,
    needs=RoutingAbility.LOADS,
    unit="traffic times links crossed",
)
STRETCH = Objective("stretch", stretch, needs=RoutingAbility.LOADS, unit="times the shortest route")
MEAN_DISTANCE = Objective(
    "mean-distance", mean_distance, ignores_routes=True, unit="links between two switches"
)
DIAMETER = Objective("diameter", diameter, ignores_routes=True, unit="links")
CABLES = Objective("cables", cables, ignores_routes=True, unit="cables between switches")
PORTS = Objective("ports", ports, ignores_routes=True, unit="switch ports")
CABLE_LENGTH = Objective(
    "cable-length", cable_length, needs_lengths=True, ignores_routes=True, unit="metres"
)
CROSSINGS = Objective(
    "internal-crossings",
    internal_crossings,
    TrafficUse.WEIGHTS,
    needs=RoutingAbility.CROSSINGS,
    unit="routes between cards",
)
SLOWDOWN = Objective(
    "slowdown", slowdown, TrafficUse.PHASES, needs=RoutingAbility.TABLES, unit="times the ideal"
)
BANDWIDTH = Objective(
    "bandwidth",
    bandwidth,
    direction="max",
    needs=RoutingAbility.TABLES,
    unit="share of a link's rate",
)
THROUGHPUT = Objective(
    "throughput",
    throughput,
    TrafficUse.PATTERN,
    "max",
    simulated=True,
    shortens=True,
    unit="flits per host per cycle",
    resolution=RESOLUTION,
    known_answers=known_answers.THROUGHPUTS,
)
FLOW_BOUND = Objective(
    "flow-bound",
    flow_bound,
    TrafficUse.PATTERN,
    "max",
    ignores_routes=True,
    is_approximate=True,
    unit=THROUGHPUT.unit,
)
TOTAL_THROUGHPUT = replace(
    THROUGHPUT,
    name="total-throughput",
    measure=total_throughput,
    known_answers=known_answers.TOTAL_THROUGHPUTS,
)
LATENCY = Objective(
    "latency",
    latency,
    TrafficUse.PATTERN,
    simulated=True,
    shortens=True,
    unit="cycles",
    known_answers=known_answers.LATENCIES,
)
COMPLETION_TIME = Objective(
    "completion-time",
    completion_time,
    TrafficUse.TRACE,
    simulated=True,
    unit="cycles",
    known_answers=known_answers.COMPLETION_TIMES,
)
STEP_TIME = Objective("step-time", step_time, TrafficUse.TRACE, simulated=True, unit="milliseconds")
