"""Changes under traffic, judged by networkx over every mixture of old and new entries."""

import shutil
from dataclasses import replace
from itertools import pairwise, product
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optnet import Design, load_fabric, route_with
from optnet.designs.archive import save_design
from optnet.live.engine import Engine
from optnet.live.layout import FOUND
from optnet.live.options import EngineOptions
from optnet.live.protocol import Sweep
from optnet.routing.engines.updown import breadth_first, updown
from optnet.routing.repair.subnet import (
    carried_to,
    is_whole,
    moves_working_routes,
    subnets_around,
    working_entries,
)
from optnet.routing.repair.transitions import is_safe_change, steps_towards
from optnet.routing.repair.upload_plan import AT_RISK, HELD
from optnet.routing.search.starts import balanced_on_one_lane
from optnet.routing.trees import arrivals
from tests.live.switches import Switches
from tests.support import fabrics

TORUS = load_fabric("torus:6x5")


def mixtures_can_deadlock(old, new):
    channels, waits = new.fabric.channels, nx.DiGraph()
    for versions in zip(old.ports, new.ports, strict=True):
        hops = [
            {channels.at[s, row[s]] for row in versions} - {-1} for s in range(len(channels.at))
        ]
        for held in set().union(*hops):
            waits.add_edges_from((held, wanted) for wanted in hops[channels.target[held]])
    tree = np.flatnonzero(old.tree | new.tree)
    for held, wanted in product(tree, tree):
        if channels.target[held] == channels.source[wanted] and wanted != channels.reverse[held]:
            waits.add_edge(held, wanted)
    return not nx.is_directed_acyclic_graph(waits)


def rooted(fabric, root):
    return next(
        subnets_around(updown(fabric, breadth_first(fabric, root % fabric.switch_count)), 1)
    )


def balanced(fabric, seed=1):
    return Design.from_tables(
        fabric, balanced_on_one_lane(fabric, 1e6, np.random.default_rng(seed))
    )


@given(fabrics(), st.integers(0, 99), st.integers(0, 99))
def test_any_routing_is_reached_by_safe_steps_that_route_every_pair(fabric, root, seed):
    old, goal = rooted(fabric, root), next(subnets_around(balanced(fabric, seed).tables, 1))
    assert is_safe_change(old, goal) != mixtures_can_deadlock(old, goal)
    steps = [old, *steps_towards(old, goal)]
    assert steps[-1] is goal and all(arrivals(fabric, step.ports).all() for step in steps)
    assert not any(mixtures_can_deadlock(*pair) for pair in pairwise(steps))


def engine_with_a_find(folder):
    folder.mkdir(exist_ok=True)
    switches = Switches()
    switches.sweep(Engine(folder, EngineOptions(routing="updown")), TORUS)
    save_design(found := balanced(TORUS), folder / FOUND)
    return Engine(folder, EngineOptions()), switches, found


def within_a_sweep(old, outcome):
    """What the switches hold in turn, as the library clears, prunes and then writes."""
    first = outcome.cleared or replace(outcome.subnet, tree=old.tree)
    return [old, first, replace(first, tree=old.tree & outcome.subnet.tree), outcome.subnet]


def is_at_risk(outcome):
    return any(note.startswith(AT_RISK) for note in outcome.notes)


@pytest.mark.parametrize("restarts", [False, True])
def test_what_the_long_search_finds_is_loaded_step_by_step(tmp_path, restarts):
    engine, switches, found = engine_with_a_find(tmp_path)
    sweeps = 0
    while not sweeps or engine.change:
        if restarts and sweeps in (2, 3, 8):
            engine = Engine(tmp_path, engine.options)
        old, outcome = switches.subnet, switches.sweep(engine, TORUS, is_own=True)
        sweeps += 1
        assert not is_at_risk(outcome) and is_whole(outcome.subnet)
        assert not (outcome.cleared and moves_working_routes(old, outcome.cleared))
        states = within_a_sweep(old, outcome)
        assert not any(mixtures_can_deadlock(*pair) for pair in pairwise(states))
    assert sweeps > 8 and switches.subnet.between_hosts().max_load() == found.peak_load()


def test_a_step_that_the_switches_have_not_taken_is_repeated(tmp_path):
    engine, switches, _ = engine_with_a_find(tmp_path)
    before = step = switches.sweep(engine, TORUS).subnet
    while np.array_equal(before.ports, step.ports):
        before, step = step, switches.sweep(engine, TORUS).subnet
    again = Switches(before).sweep(engine, TORUS).subnet
    assert np.array_equal(again.ports, step.ports) and np.array_equal(again.tree, step.tree)


def test_after_a_fault_the_log_says_whether_the_change_was_safe(tmp_path):
    engine, switches, _ = engine_with_a_find(tmp_path / "whole")
    old, verdicts = switches.sweeps(engine, TORUS)[-1].subnet, []
    for link in range(0, 60, 5):
        folder = Path(shutil.copytree(tmp_path / "whole", tmp_path / str(link)))
        worn = TORUS.without_links(np.array([link, link + 23, link + 41]) % 60)
        outcome = Switches(old).sweep(Engine(folder, EngineOptions()), worn)
        states = within_a_sweep(carried_to(old, worn), outcome)
        verdicts.append(any(mixtures_can_deadlock(*pair) for pair in pairwise(states)))
        assert verdicts[-1] == is_at_risk(outcome)
        assert not verdicts[-1] or "drain a cable" in outcome.notes[0]
    assert any(verdicts) and not all(verdicts)


def test_no_pair_is_moved_to_another_sl_unasked(tmp_path):
    engine = Engine(tmp_path, EngineOptions(lanes=4, routing="lash"))
    switches = Switches(fallback := rooted(TORUS, 3))
    held = switches.sweep(engine, TORUS, is_own=True)
    assert HELD in held.warnings and np.array_equal(held.subnet.ports, fallback.ports)
    asked = switches.sweep(engine, TORUS).subnet.between_hosts()
    assert np.array_equal(asked.ports, route_with(TORUS, "lash").tables.ports) and asked.lanes > 1


def test_perfmgrs_polls_are_part_of_the_check(tmp_path):
    """OpenSM sends them on SL 0, whatever the pair's own is."""
    fabric, options = load_fabric("dragonfly:a=4,h=2,p=1"), EngineOptions(lanes=8, routing="lash")
    subnet = Engine(tmp_path, options).route(Sweep(fabric, 5, has_perfmgr=True)).subnet
    polls = [one.dependencies(fabric, subnet.ports, subnet.lane_rule) for one in subnet.services]
    assert [one.level for one in subnet.services] == 2 * list(subnet.multicast_levels)
    assert not (subnet.unicast | subnet.multicast | polls[0] | polls[1]).find_cycle()


@pytest.mark.parametrize("switch", ["S9", "S13", "S21"])
def test_a_trees_routes_take_no_detours_on_the_way_into_a_drain_and_out(tmp_path, switch):
    tree, file = load_fabric("fattree:k=3,n=3,failed=5,seed=2"), tmp_path / "drained"
    file.touch()
    engine, switches = Engine(tmp_path, EngineOptions(seconds=0.1, drained=str(file))), Switches()
    switches.sweeps(engine, tree)
    for listed in (switch, ""):
        file.write_text(listed)
        old, outcomes = switches.subnet, switches.sweeps(engine, tree)
        ends = [entries_in_use(one) for one in (old, outcomes[-1].subnet)]
        assert len(outcomes) <= 4 and not np.array_equal(*ends)
        for outcome in outcomes:
            assert any(np.array_equal(entries_in_use(outcome.subnet), end) for end in ends)
            states = within_a_sweep(old, outcome)
            assert not any(mixtures_can_deadlock(*pair) for pair in pairwise(states))
            old = outcome.subnet


def entries_in_use(subnet):
    return np.where(working_entries(subnet), subnet.ports, 0)
