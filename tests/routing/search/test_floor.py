"""The floor never lies above the maximum concurrent flow, and meets it on clusters."""

import csv

import numpy as np
import pytest
from hypothesis import given
from scipy.optimize import linprog

from optnet import load_fabric
from optnet.routing.search.floor import floor_of
from tests.support import fabrics, shared
from tests.trees import worn_trees


def least_slowdown(fabric):
    """The linear program, with a flow on each directed link for each switch that sends."""
    links = fabric.links[:, ::2].tolist()
    arcs = links + [link[::-1] for link in links]
    hosts = np.bincount(fabric.host_switch, minlength=fabric.switch_count)
    senders = np.flatnonzero(hosts)
    arriving = np.zeros((fabric.switch_count, len(arcs)))
    for number, (tail, head) in enumerate(arcs):
        arriving[head, number], arriving[tail, number] = 1, -1
    demand = np.outer(hosts[senders], hosts) / (hosts.sum() - 1)
    demand[range(len(senders)), senders] -= demand.sum(axis=1)
    loads = np.hstack([np.tile(np.eye(len(arcs)), len(senders)), -np.ones((len(arcs), 1))])
    kept = np.hstack([np.kron(np.eye(len(senders)), arriving), np.zeros((demand.size, 1))])
    cost = np.eye(loads.shape[1])[-1]
    return max(1, linprog(cost, loads, np.zeros(len(arcs)), kept, demand.ravel()).fun)


@given(fabrics(most_hosts=4) | worn_trees())
def test_the_floor_lies_just_under_the_linear_program(fabric):
    assert 0.9 * least_slowdown(fabric) <= floor_of(fabric) <= least_slowdown(fabric) + 1e-6


@pytest.mark.slow
def test_the_floors_of_the_reference_clusters():
    with shared("fabrics/clusters/windows.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["engine"] == "floor"]
    found = [
        floor_of(load_fabric(shared(f"fabrics/clusters/{row['fabric']}.topo"))) for row in rows
    ]
    assert rows and found == pytest.approx([float(row["at_once"]) for row in rows], rel=0.005)
