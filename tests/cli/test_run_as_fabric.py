"""A run folder stands for the fabric of its best design, wherever a fabric is asked for."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from optnet import load_design, load_fabric, run_campaign
from tests.support import ROOT


@pytest.fixture(autouse=True)
def run(optnet):
    shutil.copytree(ROOT / "tests/data/format-1/lash-layers/run", "run")


def test_load_fabric_and_a_campaign_take_it():
    digest = load_fabric("torus:4x3").cabling_digest
    assert load_fabric("run").cabling_digest == digest
    problem = {"kind": "lash-layers", "fabric": "run", "effort": 0.01}
    result = run_campaign({"problem": problem, "search": {"evaluations": 1}}, jobs=1)
    assert result.design.fabric.cabling_digest == digest


def test_place_takes_the_runs_routing_too(optnet):
    assert optnet("place", "run", "--traffic", "halo", "--out", "placed", "--time", 1).status == 0
    assert np.array_equal(load_design("placed").tables.ports, load_design("run").tables.ports)


def test_allocate_takes_it(optnet):
    flags = "--method", "scattered", "--count", 20, "--json"
    assert optnet("allocate", "run", *flags).json == optnet("allocate", "torus:4x3", *flags).json


def test_a_folder_without_a_design_is_refused(optnet):
    Path("empty").mkdir()
    run = optnet("place", "empty", "--traffic", "halo", "--out", "placed")
    assert run.refused("FABRIC: empty: holds no best.npz")
