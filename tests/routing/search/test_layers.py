"""Random layerings, the search over channel orders, and the bound on the load."""

import math
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

from optnet import load_fabric
from optnet.network.cabling import cable
from optnet.routing.engines.first_fit import UNPLACED
from optnet.routing.layering import Layering, pack, unpack
from optnet.routing.search import load_bounds as bounds
from optnet.routing.search import random_tables as variation
from optnet.routing.search.orders.cover import COVERING, LOWERING_LOAD
from optnet.routing.search.orders.improving import LayerImprover
from optnet.routing.search.orders.search import NO_CAP, OrderSearch
from optnet.routing.trees import pair_demand
from tests.support import (
    all_routes,
    fabrics,
    is_minimal,
    is_safe,
    walked_loads,
)

SEEDS = st.integers(0, 999)


def ring(size, chords=(), hosts=None):
    return cable(
        "ring", hosts or [1] * size, [(n, (n + 1) % size) for n in range(size)] + list(chords)
    )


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
        pack(ring(4), layering).tobytes() for layering in variation.every_layering(ring(4), 32)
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
