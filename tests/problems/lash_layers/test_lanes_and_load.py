import json
from itertools import combinations, product
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from hypothesis import strategies as st

from optnet import load_design
from optnet.network.cabling import cable
from optnet.network.formats.ibnetdiscover import write_net_file
from optnet.routing.layering import Layering
from optnet.routing.search import load_bounds as bounds
from optnet.routing.search import random_tables as variation
from optnet.routing.tables import empty_table
from tests.support import (
    IRR32,
    all_routes,
    is_minimal,
    is_safe,
    waits_for,
    walked_loads,
    write_campaign,
)

SEEDS = st.integers(0, 999)


def ring(size, chords=(), hosts=None):
    return cable(
        "ring", hosts or [1] * size, [(n, (n + 1) % size) for n in range(size)] + list(chords)
    )


TINY = [
    ring(4),
    ring(5),
    ring(6),
    ring(6, [(0, 3)]),
    ring(6, [(0, 2)]),
    ring(6, hosts=[1, 0] * 3),
    ring(3, [(0, 1)], [2, 1, 1]),
]


def brute_force(fabric):
    """The fewest lanes, and the lowest load on one lane, over all minimal tables."""
    entries = [
        (h, s)
        for h, home in enumerate(fabric.host_switch)
        for s in range(fabric.switch_count)
        if s != home
    ]
    choices = [fabric.channels.port[variation.nearer_channels(fabric, s, h)] for h, s in entries]
    pairs, designs = list(combinations(range(fabric.host_count), 2)), []
    for chosen in product(*choices):
        ports = empty_table(fabric)
        ports[tuple(np.transpose(entries))] = chosen
        designs.append(Layering(ports).on(fabric))
    if loads := [walked_loads(design).max() for design in designs if is_safe(design)]:
        return 1, min(loads)
    routes = all_routes(designs[0])
    long_pairs = [pair for pair in pairs if len(routes[pair]) > 1]
    for layers in product(range(2), repeat=len(long_pairs)):
        members = [
            [pair for pair, its in zip(long_pairs, layers, strict=True) if its == n]
            for n in range(2)
        ]
        graphs = [
            waits_for(routes[way] for pair in some for way in (pair, pair[::-1]))
            for some in members
        ]
        if all(map(nx.is_directed_acyclic_graph, graphs)):
            return 2, None
    raise AssertionError("needs more than two lanes")


@pytest.mark.parametrize("fabric", TINY)
def test_cpsat_matches_brute_force(optnet, monkeypatch, tmp_path, fabric):
    # With the problem's own bounds out of the way, every proof is the solver's.
    monkeypatch.setattr(bounds, "fewest_minimal_lanes", lambda *_: 0)
    monkeypatch.setattr(bounds, "load_bound", lambda *_: 0)
    write_net_file(fabric, tmp_path / "f.net")
    lanes, load = brute_force(fabric)
    result = optnet(
        "run", write_campaign("a.toml", "f.net", driver="cpsat", start="random"), "--json"
    ).json
    assert (result["status"], result["bound"], result["best"]["objectives"]["lanes"]) == (
        "optimal",
        lanes,
        lanes,
    )
    outcome = optnet(
        "run",
        write_campaign("b.toml", "f.net", ["max-load"], "lanes = 1", driver="cpsat"),
        "--json",
    )
    if load is None:
        assert (outcome.status, outcome.json["status"], outcome.json["best"]) == (
            1,
            "infeasible",
            None,
        )
    else:
        assert (outcome.json["status"], outcome.json["best"]["objectives"]["max-load"]) == (
            "optimal",
            load,
        )


@pytest.mark.slow
def test_cpsat_claims_nothing_without_a_proof_and_gains_in_neighbourhoods(optnet):
    campaign = write_campaign(
        "c.toml",
        "regular:switches=72,degree=4",
        ["max-load"],
        driver="cpsat",
        evaluations=4,
        start="random",
        solver_time=3,
    )
    result = optnet("run", campaign, "--out", "o", "--json").json
    assert (
        result["status"] == "feasible"
        and result["bound"] < result["best"]["objectives"]["max-load"]
    )
    first = json.loads(Path("o/journal.jsonl").read_text().splitlines()[0])
    assert result["best"]["objectives"]["max-load"] < first["values"]["max-load"]
    assert result["rejected"] == 0


@pytest.mark.parametrize("driver", ["genetic", "local", "cpsat"])
@pytest.mark.slow
def test_every_driver_beats_lash(optnet, driver):
    result = optnet(
        "run",
        write_campaign("c.toml", IRR32, driver=driver, evaluations=60, solver_time=0.3),
        "--out",
        "o",
        "--json",
    ).json
    assert (result["best"]["objectives"]["lanes"], result["baselines"]["lash"]["lanes"]) == (2, 3)
    assert is_safe(load_design("o")) and is_minimal(load_design("o"))
