"""Convert traffic from the form that it was given in to the form that an objective needs."""

from typing import Any

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric
from optnet.network.nodes import nodes_of
from optnet.traffic.model import (
    LAST_CYCLE,
    Matrix,
    Pattern,
    Trace,
    Traffic,
    Units,
    connections_by,
    matrix_of_pattern,
    pattern_of_flows,
    summed_by_pair,
)
from optnet.traffic.phases import Phases
from optnet.traffic.schedule import Schedule, replay_of

AnyTraffic = Pattern | Matrix | Trace | Schedule


def on_hosts(between_ranks: Any, hosts: Array) -> Any:
    """Return the traffic with each source and destination rank replaced by its entry in `hosts`.

    This works for any form that lists its sources and destinations.
    """
    dtype = np.uint16 if isinstance(between_ranks, Phases) else np.int32
    source, destination = between_ranks.source, between_ranks.destination
    hosts = hosts.astype(dtype)
    lacks_connections = isinstance(between_ranks, Trace | Schedule) and not len(
        between_ranks.connection
    )
    if lacks_connections and np.bincount(hosts).max() > 1:
        # Ranks that share a host still have connections of their own.
        between_ranks = between_ranks._replace(connection=connections_by(source, destination))
    return between_ranks._replace(source=hosts[source], destination=hosts[destination])


def leaving_nodes(flows: Any, fabric: Fabric) -> Any:
    """Return a matrix or phases without the flows between two adapters of one node.

    In a matrix their weights become 0.
    """
    nodes = nodes_of(fabric)
    if nodes.are_single:
        return flows
    leaves = ~nodes.share(flows.source, flows.destination) | (flows.source == flows.destination)
    if isinstance(flows, Matrix):
        return flows._replace(weight=np.where(leaves, flows.weight, 0))
    return flows.with_flows(leaves)


def sets_its_pace(given: AnyTraffic, has_load: bool = False) -> bool:
    """Whether the traffic is simulated as a trace, and not at an offered load.

    An application's profile is, unless the simulation `has_load`.
    """
    if isinstance(given, Matrix):
        return given.messages is not None and not has_load
    return not isinstance(given, Pattern)


def simulated(given: AnyTraffic, fabric: Fabric, units: Units, has_load: bool) -> Traffic:
    """Convert traffic of any form into the pattern or the trace that the simulator runs."""
    if isinstance(given, Matrix):
        if sets_its_pace(given, has_load):
            return replay_of(given).trace(units)
        return _pattern_of_matrix(given, fabric)
    if isinstance(given, Schedule):
        return given.trace(units)
    if isinstance(given, Trace) and units.compute_scale != 1:
        delay = np.rint(given.delay * units.compute_scale).clip(max=LAST_CYCLE + 1)
        return given._replace(delay=delay.astype(np.int32))
    return given


def _pattern_of_matrix(matrix: Matrix, fabric: Fabric) -> Pattern:
    """Convert a matrix into a pattern, without the traffic that stays inside a node."""
    weight = leaving_nodes(matrix, fabric).weight
    if matrix.messages is not None:
        # As in a profile's replay, what stays on one host does not use the network.
        weight = np.where(matrix.source != matrix.destination, weight, 0)
    if not weight.any():
        raise InputError("all of its traffic stays within nodes. Spread the ranks over more.")
    return pattern_of_flows(fabric, matrix.source, matrix.destination, weight / weight.max())


def as_matrix(given: AnyTraffic, flit_bytes: int) -> Matrix:
    """Convert traffic of any form into a matrix that lists each pair once.

    The weights of a trace or a schedule are bytes.
    """
    if isinstance(given, Pattern):
        return matrix_of_pattern(given)
    if isinstance(given, Trace):
        return summed_by_pair(
            Matrix(given.source, given.destination, given.flits * float(flit_bytes))
        )
    return summed_by_pair(given.matrix() if isinstance(given, Schedule) else given)


def as_demand(given: AnyTraffic, fabric: Fabric) -> Array:
    """Convert traffic of any form into an array by [destination host, source switch].

    It is scaled so that under uniform traffic each pair of hosts counts 1.
    """
    demand = np.zeros((fabric.host_count, fabric.switch_count), np.float32)
    senders = int(fabric.computes.sum())
    if isinstance(given, Pattern):
        for source in np.flatnonzero(given.rate).tolist():
            targets, rates = given.flows(source)
            np.add.at(demand[:, fabric.host_switch[source]], targets, rates * senders)
        return demand
    flows = given.matrix() if isinstance(given, Schedule) else given
    weight = flows.flits if isinstance(flows, Trace) else flows.weight
    scaled = weight * (senders**2 / (weight.sum(dtype=float) or 1))
    if not (isinstance(flows, Trace) and flows.by_adapter):
        scaled = leaving_nodes(Matrix(flows.source, flows.destination, scaled), fabric).weight
    np.add.at(demand, (flows.destination, fabric.host_switch[flows.source]), scaled)
    return demand
