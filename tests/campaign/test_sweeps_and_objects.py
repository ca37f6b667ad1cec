import csv
from pathlib import Path

import networkx as nx
import numpy as np

from optnet import (
    Design,
    SimulationSettings,
    load_fabric,
    resume_campaign,
    route_with,
    run_campaign,
    run_sweep,
    simulate,
)

SWEEP = """
[problem]
kind = "lash-layers"
fabric = "torus:4"

[search]
driver = "local"
evaluations = 4

[sweep]
problem.fabric = [{}]
"""


def best_lanes(folder):
    with Path(folder, "sweep.csv").open(encoding="utf-8-sig") as file:
        rows = [row for row in csv.DictReader(file) if row["design"] == "optnet"]
    return {row["problem.fabric"]: float(row["lanes"]) for row in rows}


def test_a_sweep_keeps_its_runs_when_values_are_added(optnet):
    Path("c.toml").write_text(SWEEP.format('"mesh:5"'))
    assert optnet("run", "c.toml", "--out", "s").status == 0
    (design,) = Path("s").glob("*/best.npz")
    written = design.stat().st_mtime_ns
    Path("c.toml").write_text(SWEEP.format('"mesh:5", "torus:5"'))
    assert optnet("run", "c.toml", "--out", "s").status == 0
    assert design.stat().st_mtime_ns == written
    Path("s/sweep.csv").unlink()
    assert optnet("resume", "s").status == 0
    assert best_lanes("s") == {"mesh:5": 1, "torus:5": 2}
    assert "<svg" in Path("s/sweep.svg").read_text()


def test_a_bad_value_stops_a_sweep_before_any_run(optnet):
    Path("c.toml").write_text(SWEEP.format('"mesh:5", "tours:5"'))
    assert optnet("run", "c.toml", "--out", "s").refused("tours:5", "torus")
    assert not Path("s").exists()


def test_graphs_in_a_sweep():
    campaign = {
        "problem": {"kind": "lash-layers"},
        "search": {"driver": "local", "evaluations": 4},
        "sweep": {"problem.fabric": [nx.path_graph(5), nx.cycle_graph(5)]},
    }
    assert [run.result.design.lanes for run in run_sweep(campaign, jobs=1)] == [1, 2]


def test_a_run_keeps_its_graph_and_its_arrays(tmp_path):
    traffic = np.zeros((5, 5))
    traffic[0, 1] = 1
    campaign = {
        "problem": {"kind": "lash-layers", "fabric": nx.cycle_graph(5)},
        "objective": [{"name": "throughput", "traffic": traffic}],
        "simulation": {"mapping": np.arange(5)[::-1]},
        "search": {"driver": "local", "evaluations": 2},
    }
    result = run_campaign(campaign, tmp_path / "run", jobs=1)
    assert len(list((tmp_path / "run" / "inputs").iterdir())) == 3
    assert resume_campaign(tmp_path / "run", jobs=1).best == result.best


def test_a_mapping_as_an_array_moves_the_ranks():
    design, traffic = route_with(load_fabric("mesh:6"), "dor"), np.zeros((2, 2))
    traffic[0, 1] = 1
    near, far = (
        simulate(design, 0.1, SimulationSettings(traffic=traffic, mapping=hosts))[0].latency
        for hosts in ([0, 1], [0, 5])
    )
    assert far > near + 4 * 2


def test_lanes_by_hop_break_the_cycle_of_a_ring():
    ring = load_fabric("torus:5")
    ports = route_with(ring, "dor").routing.ports
    assert Design.from_tables(ring, ports).cycle
    last_hop = ring.distances[ring.host_switch] == 1
    design = Design.from_tables(ring, ports, hop_lanes=last_hop * 1)
    assert (design.lanes, design.cycle) == (2, [])


def test_a_run_named_like_a_routing_is_not_shadowed(optnet):
    assert optnet("route", "torus:5", "--out", "minhop", "--time", 1).status == 0
    assert optnet("export", "torus:5", "--routing", "minhop", "--out", "a").status == 0
    assert optnet("export", "torus:5", "--routing", "minhop:", "--out", "b").status == 1
    assert "run folder" in optnet("simulate", "torus:5", "--routing", "minhop", "--load", 0.1).err


def test_a_folder_is_no_file_to_write(optnet):
    arguments = "simulate", "torus:4", "--routing", "dor", "--load", 0.1
    outcome = optnet(*arguments, "--csv", ".")
    assert outcome.status == 2
    assert "this is a folder" in outcome.err
