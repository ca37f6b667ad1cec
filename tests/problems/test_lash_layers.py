import json
import math
from itertools import combinations, product
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

from optnet import load_design, load_fabric
from optnet.network.cabling import cable
from optnet.network.formats.ibnetdiscover import write_net_file
from optnet.routing.engines.first_fit import UNPLACED
from optnet.routing.layering import Layering, pack, unpack
from optnet.routing.search import load_bounds as bounds
from optnet.routing.search import random_tables as variation
from optnet.routing.search.orders.cover import COVERING, LOWERING_LOAD
from optnet.routing.search.orders.improving import LayerImprover
from optnet.routing.search.orders.search import NO_CAP, OrderSearch
from optnet.routing.tables import empty_table
from optnet.routing.trees import pair_demand
from tests.support import (
    IRR32,
    all_routes,
    fabrics,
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


@given(fabric=fabrics(most_switches=12), seed=SEEDS)
def test_variation_keeps_designs_minimal_and_safe(fabric, seed):
    rng = np.random.default_rng(seed)
    mother, father = (variation.random_layering(fabric, rng) for _ in range(2))
    for layering in (
        mother,
        variation.mutated(fabric, mother, rng),
        variation.crossed(fabric, mother, father, rng),
    ):
        packed = unpack(fabric, pack(fabric, layering))
        design = packed.on(fabric)
        assert is_safe(design) and is_minimal(design) and design.lanes == packed.layer_count
        assert np.array_equal(packed.layer_matrix(), packed.layer_matrix().T)


def test_enumeration_lists_each_design_once():
    """A ring of four has two choices for each of four routes; its six pairs have 203 partitions."""
    genomes = [
        pack(TINY[0], layering).tobytes() for layering in variation.every_layering(TINY[0], 32)
    ]
    assert len(genomes) == len(set(genomes)) == 2**4 * 203


@given(seed=SEEDS, detours=st.booleans(), layers=st.integers(1, 3), hosts=st.integers(1, 2))
@pytest.mark.slow
def test_the_order_search_keeps_its_books(seed, detours, layers, hosts):
    """Stopped in mid-search, its counts are those of a fresh look at its routes and orders."""
    fabric, rng = (
        load_fabric(f"regular:switches=14,degree=3,hosts={hosts},seed={seed}"),
        np.random.default_rng(seed),
    )
    orders, demand = rng.random((layers, 42)), pair_demand(fabric).astype(np.int32)
    search = OrderSearch(
        fabric, demand, variation.random_layering(fabric, rng).ports, orders, detours, rng
    )
    assert not search.run(1, LOWERING_LOAD if detours else COVERING, 200_000, math.inf)
    design = Layering(search.ports()).on(fabric)
    routes, position = all_routes(design), search.cover.position

    def climbs(pair, layer):
        return (
            np.diff([position[layer, fabric.channels.at[hop[:2]]] for hop in routes[pair]]) > 0
        ).all()

    pairs = list(combinations(range(fabric.host_count), 2))
    uncovered = [
        p for p in pairs if not any(climbs(p, n) and climbs(p[::-1], n) for n in range(layers))
    ]
    assert search.status["uncovered"] == len(uncovered)
    chosen = Layering(search.ports(), search.layers()).layer_matrix()
    assert [pair for pair in pairs if chosen[pair] == UNPLACED] == uncovered
    assert np.array_equal(search.cover.links["load"], walked_loads(design))
    assert detours or is_minimal(design)


@given(fabric=fabrics(most_switches=12), seed=SEEDS, detours=st.booleans())
def test_improving_never_loses(fabric, seed, detours):
    rng = np.random.default_rng(seed)
    start = variation.random_layering(fabric, rng)
    improver = LayerImprover(
        fabric, pair_demand(fabric).astype(np.int32), detours, 1e5, math.inf, rng
    )
    fewer = improver.fewer_layers(start, NO_CAP, 1).on(fabric)
    cooler = improver.lower_load(start, start.layer_count, 0).on(fabric)
    assert is_safe(fewer) and fewer.lanes <= start.layer_count
    assert is_safe(cooler) and cooler.max_load() <= start.on(fabric).max_load()


@settings(max_examples=25)
@given(fabric=fabrics(most_switches=7), minimal=st.booleans())
def test_the_load_bound_lies_just_under_the_linear_programme(fabric, minimal):
    channels, switches, demand = fabric.channels, fabric.switch_count, pair_demand(fabric)
    count, hosts = len(channels.source), fabric.host_count
    incidence = np.eye(switches)[channels.source].T - np.eye(switches)[channels.target].T
    supply = demand.astype(float)
    supply[np.arange(hosts), fabric.host_switch] -= demand.sum(axis=1)
    hops = fabric.distances[fabric.host_switch]
    barred = (minimal & (hops[:, channels.target] >= hops[:, channels.source])).ravel()
    optimum = linprog(
        np.r_[np.zeros(hosts * count), 1],
        np.c_[np.tile(np.eye(count), hosts), -np.ones(count)],
        np.zeros(count),
        np.c_[np.kron(np.eye(hosts), incidence), np.zeros(hosts * switches)],
        supply.ravel(),
        bounds=[(0, 0 if is_barred else None) for is_barred in [*barred, False]],
    ).fun
    assert 0.95 * optimum <= bounds.flow_bound(fabric, demand, minimal) <= optimum + 1e-6
