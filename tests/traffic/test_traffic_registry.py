"""The registry of traffic: how a pattern, a collective or a kind of file is added."""

import sys

import numpy as np
import pytest

from optnet import InputError, load_fabric
from optnet.traffic.collectives import Collective
from optnet.traffic.model import Matrix
from optnet.traffic.patterns import PatternKind, to_partners
from optnet.traffic.registry import TRAFFIC, TRAFFIC_FILES, traffic_kinds, traffic_names
from optnet.traffic.workload import Workload


def rotated(spec, fabric, ranks):
    return to_partners((np.arange(ranks) + spec.integer("seed", 1)) % ranks)


def read_pairs(path, units):
    pairs = np.loadtxt(path, int, ndmin=2)
    return Matrix(pairs[:, 0], pairs[:, 1], np.ones(len(pairs))), int(pairs.max()) + 1


ROTATION = PatternKind("rotation:seed=1", ("seed",), destinations=rotated)
CHAIN = Collective(lambda ranks: ranks - 1, lambda ranks, n: (np.array([n]), np.array([n + 1])))


@pytest.fixture
def added(monkeypatch):
    """This file stands for a new module of the package, with its lines in the registry."""
    monkeypatch.setitem(sys.modules, "optnet.traffic.added", sys.modules[__name__])
    monkeypatch.setitem(TRAFFIC, "rotation", "added:ROTATION")
    monkeypatch.setitem(TRAFFIC, "chain", "added:CHAIN")
    monkeypatch.setitem(TRAFFIC_FILES, ".pairs", "added:read_pairs")
    traffic_kinds.cache_clear()
    yield
    traffic_kinds.cache_clear()


def flows_of(workload):
    matrix = workload.matrix_on(load_fabric("switch:4"), 64)
    return list(zip(matrix.source, matrix.destination, matrix.weight, strict=True))


def test_what_is_added_is_listed(added, optnet):
    listed = optnet("list", "--json").json
    assert {"rotation", "chain"} <= set(listed["traffic"]) and ".pairs" in listed["traffic_files"]
    with pytest.raises(InputError, match=r"needs a collective.*chain"):
        Workload("rotation").phases_on(load_fabric("switch:4"))


def test_a_new_pattern_with_a_seed_is_drawn_anew(added):
    workload = Workload("rotation")
    assert flows_of(workload) == [(0, 1, 1), (1, 2, 1), (2, 3, 1), (3, 0, 1)]
    assert flows_of(workload.redrawn(2)) == [(0, 2, 1), (1, 3, 1), (2, 0, 1), (3, 1, 1)]
    assert workload.is_pattern and not Workload("rotation:seed=3").is_random


def test_a_new_collective_takes_the_common_options(added):
    assert flows_of(Workload("chain:bytes=1k,group=2")) == [(0, 1, 1024), (2, 3, 1024)]
    assert Workload("chain").phases_on(load_fabric("switch:4")).length == 3


def test_a_new_kind_of_file_follows_the_mapping(added, tmp_path):
    (tmp_path / "app.pairs").write_text("0 1\n")
    (tmp_path / "map.csv").write_text("rank,host\n0,3\n1,2\n")
    assert flows_of(Workload("app.pairs", "map.csv", tmp_path)) == [(3, 2, 1)]


@pytest.mark.parametrize("name", traffic_names())
def test_every_listed_name_gives_traffic(name):
    fabric = load_fabric("dragonfly:a=1,h=3,p=4")
    assert Workload(name.replace("+N", "+1")).demand_on(fabric).any()
