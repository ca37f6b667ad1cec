"""A problem that searches over a fabric's cabling, on the public API alone."""

import json
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import optnet as api

RING = 12


class Chords(api.Problem):
    """Each switch of a ring has one more cable. The genome lists their ends, two by two."""

    def sample(self, rng):
        return rng.permutation(RING)

    def mutate(self, genome, rng):
        swapped, places = genome.copy(), rng.choice(RING, 2, replace=False)
        swapped[places] = genome[places[::-1]]
        return swapped

    def cross(self, mother, father, rng):
        kept = mother[: 2 * rng.integers(1, RING // 2)]
        return np.concatenate([kept, father[~np.isin(father, kept)]])

    def decode(self, genome):
        chords = [(a, 4, b, 4) for a, b in genome.reshape(-1, 2)]
        return api.route_with(self.fabric.with_links([*self.fabric.links, *chords]), "lash")

    def baselines(self):
        return {"doubled links": lambda: self.decode(np.arange(RING))}


class Concentration(Chords):
    """Here the hosts change too."""

    def decode(self, genome):
        return api.route_with(api.load_fabric(f"torus:5,hosts={1 + genome[0] % 3}"), "lash")


def campaign(kind, objectives, evaluations):
    return {
        "problem": {"kind": kind, "fabric": f"torus:{RING}"},
        "search": {"driver": "genetic", "evaluations": evaluations, "population": 8},
        "objective": objectives,
        "simulation": {"traffic": "tornado", "warmup": 300, "cycles": 1000},
    }


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    goals = [{"name": "throughput"}, {"name": "max-load"}]
    return api.run_campaign(campaign(Chords, goals, 40), tmp_path_factory.mktemp("run"), jobs=1)


@pytest.mark.slow
def test_the_search_finds_a_cabling_that_carries_more(searched):
    best, plain = (one.objectives for one in (searched.best, searched.baselines["doubled links"]))
    assert not searched.failed and best["throughput"] > 1.5 * plain["throughput"]
    design = searched.design
    hops = [hop.channel for host in range(RING) for hop in design.route(host, (host + 5) % RING)]
    assert best["max-load"] == RING * np.bincount(hops).max(), "tornado, on the design's own fabric"
    assert len(design.fabric.links) == RING + RING // 2


@pytest.mark.slow
def test_every_command_takes_the_winner(optnet, searched):
    run, links = searched.folder, searched.design.fabric.links
    flags = "--traffic", "tornado", "--load", 0.2, "--json"
    settings = api.SimulationSettings(traffic="tornado")
    (point,) = api.simulate(api.load_design(run), 0.2, settings)
    for arguments in ([run], [run, "--routing", run], [f"torus:{RING}", "--routing", run]):
        assert optnet("simulate", *arguments, *flags).json["points"][0]["latency"] == point.latency
    assert "own cabling" in optnet("export", f"torus:{RING}", "--routing", run, "--out", "o").err
    assert optnet("convert", run, "f.net").status == 0
    converted = api.load_fabric("f.net").links
    assert nx.utils.graphs_equal(
        *(nx.MultiGraph(one[:, ::2].tolist()) for one in (converted, links))
    )
    files = "--lfts", "o/lfts.dump", "--policy", "o/qos-policy.conf"
    assert optnet("verify", "f.net", *files).status == 0
    assert optnet("export", run, "--out", "p").status == 0
    assert Path("p/lfts.dump").read_text() == Path("o/lfts.dump").read_text()
    assert (
        "Not drawn" not in Path(json.loads(optnet("report", run, "--json").out)["path"]).read_text()
    )
    assert optnet("simulate", "torus:4x3", "--routing", run).refused("another fabric")
    assert optnet("simulate", "torus:4x3").refused("--routing is missing")


@pytest.mark.slow
def test_traffic_follows_the_hosts_of_each_design(optnet):
    goals = [{"name": "max-load", "direction": "max"}, {"name": "latency"}]
    result = api.run_campaign(campaign(Concentration, goals, 12), "o", jobs=1)
    # Tornado sends each of a switch's 3 hosts two links on, and a flow weighs 15 pairs.
    assert (result.failed, result.best.objectives["max-load"]) == (0, 2 * 3 * 15)
    assert optnet("report", "o").status == 0
