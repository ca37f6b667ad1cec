"""An objective's `failures`, `what-if` and the plug-in give the same tables at the same effort.

Each is asked through its own code. They are compared on every entry that a route between hosts
passes: the plug-in also sets the others, for the traffic of the switches themselves.
"""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from optnet import load_fabric, route_with
from optnet.designs.archive import save_design
from optnet.designs.design import Design
from optnet.designs.usual import balanced_design
from optnet.evaluators import goal
from optnet.evaluators.builtin import MAX_LOAD
from optnet.evaluators.objective import Conditions
from optnet.live.engine import Engine
from optnet.live.options import EngineOptions
from optnet.live.protocol import Sweep
from optnet.routing.by_table import TableRouting
from optnet.routing.repair.repairer import PLUGIN_EFFORT, usual_lane_limit
from optnet.routing.repair.subnet import host_tables
from optnet.routing.search.routes import search_routes
from optnet.routing.tables import NO_ROUTE
from optnet.routing.trees import senders_by_entry
from optnet.workflows.what_if.counting import MovedRoutes
from optnet.workflows.what_if.losses import OutageStudy, link_outages, lost_switches

SEARCHING = 0.1  # an effort
KINDS = ("worn tree", "layers", "paths")


@cache
def routing_of(kind):
    if kind == "worn tree":
        return route_with(load_fabric("fattree:k=6,n=2,failed=3"), "ftree").tables
    if kind == "layers":
        return balanced_design(load_fabric("torus:4x4,hosts=4")).tables  # on seven lanes
    fabric = load_fabric("leafspine:leaves=6,spines=4,hosts=4,failed=1")
    addresses = fabric.host_addresses.copy()
    addresses["lmc"], addresses["lid"] = 1, 64 + 2 * np.arange(fabric.host_count)
    return search_routes(replace(fabric, host_addresses=addresses), paths=2, effort=0.1)


def by_failures(routing, link, effort, monkeypatch):
    measured = []
    objective = replace(MAX_LOAD, measure=lambda design, _: measured.append(design) or 0)
    monkeypatch.setattr(goal, "links_to_fail", lambda *_: np.array([link]))
    with_failures = goal.Goal("any", objective, failures=1, repair_effort=effort)
    with_failures.value_of(Design.of(routing), Conditions())
    return measured[0].tables


def by_what_if(routing, link, effort):
    study, outage = OutageStudy(routing), link_outages(routing.fabric)[link]
    repaired, _ = study.repaired_after(outage, lost_switches(study.fabric, outage), effort)
    if isinstance(repaired, MovedRoutes):
        remains = routing.fabric.without_links(np.array([link]))
        return TableRouting(remains, study.mender.tables_with(repaired.mended))
    return repaired.routing


def by_plugin(routing, link, effort, folder):
    """The engine takes the routing from next/, and then sweeps until its change is complete."""
    save_design(Design.of(routing), folder / "next")
    lanes = 1 if routing.lanes == 1 else usual_lane_limit(routing)
    if lanes > 1 and effort == 0:
        lanes = 15  # Mended routes that do not fit its lanes would make the plug-in start afresh.
    engine = Engine(folder, EngineOptions(lanes=lanes, seconds=effort / 2))
    assert engine.options.repair_effort == effort
    assert engine.route(Sweep(routing.fabric, 0)).action == "took the routing in next"
    sweep = Sweep(routing.fabric.without_links(np.array([link])), 0)
    outcome = engine.route(sweep)
    assert outcome.action.startswith("repaired the tables")
    while engine.change:
        outcome = engine.route(sweep)
    return host_tables(outcome.subnet)


def entries_in_use(routing):
    is_used = senders_by_entry(routing.fabric, routing.path_ports) > 0
    return np.where(is_used, routing.path_ports, NO_ROUTE)


def assert_all_agree(kind, links, effort, monkeypatch, tmp_path):
    routing, searched = routing_of(kind), 0
    for link in links:
        measured = by_failures(routing, link, effort, monkeypatch)
        loaded = by_plugin(routing, link, effort, tmp_path / str(link))
        expected = entries_in_use(measured)
        assert np.array_equal(entries_in_use(by_what_if(routing, link, effort)), expected), link
        assert np.array_equal(entries_in_use(loaded), expected), link
        assert np.array_equal(*(one.lane_rule.pair_levels() for one in (measured, loaded))), link
        mended = by_failures(routing, link, 0, monkeypatch)
        searched += not np.array_equal(entries_in_use(mended), expected)
    return searched


@pytest.mark.parametrize("effort", [0, SEARCHING])
@pytest.mark.parametrize("kind", KINDS)
def test_some_links(kind, effort, monkeypatch, tmp_path):
    assert_all_agree(kind, [0, 4, 16], effort, monkeypatch, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("effort", [0, SEARCHING])
@pytest.mark.parametrize("kind", KINDS)
def test_every_link(kind, effort, monkeypatch, tmp_path):
    links = range(len(routing_of(kind).fabric.links))
    searched = assert_all_agree(kind, links, effort, monkeypatch, tmp_path)
    assert (searched > 0) == (effort > 0)


def test_the_word_plugin_asks_for_the_effort_that_the_plugin_spends_by_default(optnet):
    asked = optnet("what-if", "fattree:k=2,n=2", "--effort", "plugin", "--json").json["effort"]
    assert asked == PLUGIN_EFFORT == EngineOptions().repair_effort
