import csv
from collections import Counter
from itertools import permutations
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optnet import load_design, load_fabric, resume_campaign, route_with, run_campaign
from optnet.campaign.read.plan import make_plan
from optnet.campaign.read.source import source_of
from optnet.searches.space import Step
from tests.open_mpi import on_pretended_nodes, printed_mpirun
from tests.support import ROOT, fabrics, graph_of, require_programs, shared, walk

LAMMPS = ROOT / "runs/lammps/melt.0.prof"


def random_matrix(path, ranks, seed=1):
    rng = np.random.default_rng(seed)
    weights = rng.integers(1, 9, (ranks, ranks)) * (rng.random((ranks, ranks)) < 0.5)
    np.savetxt(path, weights, "%d", ",")
    return weights


def campaign(fabric, traffic, objective="hop-bytes", search=(), **problem):
    problem = {"kind": "rank-placement", "fabric": fabric, "traffic": str(traffic), **problem}
    return {"problem": problem, "search": dict(search), "objective": [{"name": objective}]}


def placed_hosts(folder, fabric):
    with Path(folder, "mapping.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [int(row["rank"]) for row in rows] == list(range(len(rows)))
    return [fabric.host_names.index(row["host"]) for row in rows]


@pytest.mark.parametrize("driver", ["local", "genetic", "cpsat", "exhaustive"])
@pytest.mark.parametrize(("spec", "ranks"), [("mesh:2x3", 6), ("torus:6", 5)])
def test_every_driver_finds_the_optimum_of_brute_force(tmp_path, driver, spec, ranks):
    weights, design = (
        random_matrix(tmp_path / "m.csv", ranks),
        route_with(load_fabric(spec), "updown"),
    )
    hops = np.array([[len(walk(design, a, b)) for b in range(6)] for a in range(6)])
    best = min((weights * hops[np.ix_(one, one)]).sum() for one in permutations(range(6), ranks))
    search = {"driver": driver, "evaluations": 1000 if driver == "exhaustive" else 24}
    tables = campaign(spec, tmp_path / "m.csv", search=search, routing="updown", effort=0.002)
    result = run_campaign(tables, jobs=1)
    assert result.best.objectives["hop-bytes"] == best >= result.bounds["hop-bytes"]
    assert result.status == "optimal" or driver in ("local", "genetic")


def test_cpsat_improves_a_job_too_large_for_one_model():
    search = {"driver": "cpsat", "evaluations": 8, "solver_time": 1}
    result = run_campaign(campaign("torus:8x8", "halo", search=search), jobs=1)
    assert result.best.objectives["hop-bytes"] < result.baselines["linear"].objectives["hop-bytes"]


@pytest.mark.slow
def test_nug30_reaches_its_proven_optimum():
    search = {"evaluations": 24, "kick": 0}
    tables = campaign("mesh:5x6", shared("workloads/qaplib/nug30.csv"), search=search)
    assert run_campaign(tables, jobs=1).best.objectives["hop-bytes"] == 6124


def test_a_shuffled_stencil_is_laid_flat_and_proven(optnet):
    graph = nx.convert_node_labels_to_integers(nx.grid_graph((6, 6), periodic=True))
    order = np.random.default_rng(1).permutation(36)
    np.savetxt("m.csv", nx.to_numpy_array(graph)[np.ix_(order, order)], "%d", ",")
    found = optnet("place", "torus:6x6", "--traffic", "m.csv", "--out", "p", "--json").json
    assert (found["hop_bytes"], found["status"]) == (36 * 4, "optimal")
    assert found["baselines"].keys() == {"linear", "bisection", "random"}


@given(fabrics(), st.integers(1, 3), st.sampled_from(["hop-bytes", "max-load"]), st.integers(0, 99))
def test_every_change_gives_a_placement_that_networkx_scores_alike(
    tmp_path_factory, fabric, per_host, objective, seed
):
    folder, rng = tmp_path_factory.mktemp("job"), np.random.default_rng(seed)
    nx.write_graphml(fabric.to_networkx(), folder / "f.graphml")
    ranks = rng.integers(2, fabric.host_count * per_host + 1)
    np.savetxt(folder / "m.csv", weights := rng.integers(1, 9, (ranks, ranks)), "%d", ",")
    tables = campaign(
        str(folder / "f.graphml"), folder / "m.csv", objective, ranks_per_host=per_host, effort=1e-4
    )
    plan = make_plan(source_of(tables))
    problem, hop_bytes = plan.problem, next(g for g in plan.reported if g.label == "hop-bytes")
    mother, father = problem.sample(rng), problem.sample(rng)
    improved = problem.improve(mother, rng, Step(1, 0, np.inf))
    distance = dict(nx.shortest_path_length(graph_of(problem.fabric)))
    for genome in (problem.mutate(mother, rng), problem.cross(mother, father, rng), improved):
        design = problem.decode(problem.validated_genome(genome))
        assert max(Counter(design.placement).values()) <= per_host
        homes = design.fabric.host_switch[design.placement]
        expected = sum(
            weight * distance[homes[a]][homes[b]] for (a, b), weight in np.ndenumerate(weights)
        )
        assert hop_bytes.value_of(design, plan.evaluation.conditions) == expected
        assert problem.bound_on(hop_bytes) <= expected


@pytest.mark.parametrize(
    ("fabric", "traffic", "objective", "more"),
    [
        ("torus:4x4", "transpose", "max-load", {}),
        ("fattree:k=4,n=2,hosts=8", "doubling", "slowdown", {"routing": "minhop"}),
        ("mesh:4x4", "all-reduce:flits=256", "completion-time", {}),
        ("dragonfly:a=2,h=1,p=2", "halo:grid=3x4", "completion-time", {"routing": "ugal"}),
    ],
)
def test_each_objective_beats_random_and_is_stored(tmp_path, fabric, traffic, objective, more):
    tables = campaign(fabric, traffic, objective, {"evaluations": 12}, effort=0.03, **more)
    result = run_campaign(tables, tmp_path, jobs=1)
    found, linear, _, random = (
        one.objectives[objective] for one in (result.best, *result.baselines.values())
    )
    assert found < random and found <= 1.05 * linear and not result.failed
    assert load_design(tmp_path).placement.tolist() == placed_hosts(tmp_path, result.design.fabric)
    assert resume_campaign(tmp_path, evaluations=14, jobs=1).evaluations == 14


def test_several_ranks_share_the_hosts_that_were_given(optnet):
    Path("hosts.txt").write_text("# the job\nH5_[0-1] slots=4\n\nH9_0\nH9_1, H2_1\n")
    rows = (f"{a},{b},1" for a in range(16) for b in range(16) if a % 4 == b % 4)
    Path("m.csv").write_text("source,destination,weight\n" + "\n".join(rows))
    flags = "--traffic m.csv --hosts hosts.txt --ranks-per-host 4 --time 2 --out p --json"
    assert optnet("place", "torus:4x4,hosts=2", *flags.split()).json["hop_bytes"] == 0
    nodes = Path("p/slurm-hostfile").read_text().split()
    assert nodes == nodes[:4] * 4 and set(nodes) < {"H5_0", "H5_1", "H9_0", "H9_1", "H2_1"}
    assert Path("p/rankfile").read_text().splitlines()[13] == f"rank 13={nodes[1]} slot=S*"


@pytest.mark.slow
def test_lammps_goes_from_its_profile_to_mpirun(optnet):
    require_programs("mpirun")
    tree = "fattree:k=4,n=3"
    told = optnet("place", tree, "--traffic", LAMMPS, "--out", "p", "--time", 2).out
    times = [
        optnet("simulate", *arguments, "--traffic", LAMMPS, "--json").json["points"][0][
            "completion_time"
        ]
        for arguments in (
            ["p"],
            *([tree, "--routing", "ftree", "--mapping", m] for m in ("p/mapping.csv", "random")),
        )
    ]
    assert times[0] == times[1] < 0.8 * times[2]
    assert optnet("report", "p").status == 0
    said = on_pretended_nodes(printed_mpirun(told), "echo $OMPI_COMM_WORLD_RANK,$NODE")
    assert sorted(said.split()) == sorted(Path("p/mapping.csv").read_text().split()[1:])


def test_a_name_that_is_no_nodes_reaches_no_command(optnet):
    graph = nx.Graph([("s", "=a;b"), ("s", "7"), ("s", "c")])
    nx.set_node_attributes(graph, {name: "host" for name in graph if name != "s"}, "kind")
    nx.write_graphml(graph, "f.graphml")
    assert (
        "No files for mpirun" in optnet("place", "f.graphml", "--traffic", "ring", "--out", "p").out
    )
    assert not Path("p/rankfile").exists()
    flags = "--routing minhop --traffic all-to-all --mapping p/mapping.csv"
    assert optnet("simulate", "f.graphml", *flags.split()).status == 0


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--traffic", LAMMPS], ["--traffic", "54 ranks", "16 hosts", "4 ranks per host"]),
        (["--traffic", "named.csv"], ["named.csv, line 2", "no rank"]),
        (["--traffic", "halo", "--hosts", "H1_0,H77_0"], ["--hosts", "'H77_0' is no host"]),
        (["--traffic", "halo", "--hosts", "no/file"], ["--hosts", "no such file"]),
        (["--traffic", "halo", "--objective", "hop-byte"], ["--objective", "'hop-bytes'"]),
        (["--traffic", "tornado", "--objective", "slowdown"], ["'tornado'", "shift"]),
        (["--traffic", "uniform", "--objective", "completion-time"], ["cannot be measured"]),
        (["--traffic", "tornado", "--ranks-per-host", 2], ["a host for each rank"]),
        (["--traffic", "halo", "--routing", "dro"], ["--routing", "'dor'"]),
        (["--traffic", "halo", "--ranks-per-host", 0], ["--ranks-per-host"]),
        (["--traffic", "halo", "--cycle-ns", 0], ["--cycle-ns"]),
    ],
)
def test_bad_input(optnet, flags, words):
    Path("named.csv").write_text("source,destination\nH1_0,3\n")
    assert optnet("place", "torus:4x4", "--out", "p", *flags).refused(*words)
    assert not Path("p").exists()
