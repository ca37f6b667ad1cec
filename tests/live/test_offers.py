"""A run that is given to the plug-in keeps its drain and its paths, or else is refused."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from optnet import load_fabric, route_with
from optnet.designs.archive import load_design, save_design
from optnet.designs.design import Design
from optnet.live.engine import Engine
from optnet.live.options import EngineOptions
from optnet.live.quality import Quality
from optnet.live.status import read_status
from optnet.network.drains import DrainedPart, drain
from optnet.routing.by_table import TableRouting
from optnet.routing.paths import on_paths
from optnet.routing.search.routes import search_routes
from tests.live.switches import Switches
from tests.opensm.running import needs_opensm, running, settle

TREE = load_fabric("leafspine:leaves=8,spines=4,hosts=6,parallel=2,failed=3")
SPINE = TREE.switch_names[-1]
LEAF, PORT = TREE.switch_names[TREE.links[0, 0]], int(TREE.links[0, 1])


def run_without(switch, port=None):
    usable = drain(TREE, [DrainedPart(switch, port, "")]).fabric
    return Design.of(TableRouting(usable, search_routes(usable, effort=1).path_ports))


def to_hosts(outcome):
    return outcome.subnet.between_hosts().ports


def started(folder, **options):
    (drained := folder / "drained").touch()
    engine = Engine(folder, EngineOptions(seconds=0.05, drained=str(drained), **options))
    switches = Switches()
    return engine, switches, switches.sweeps(engine, TREE)[-1]


@pytest.mark.parametrize(
    ("switch", "port", "name"), [(SPINE, None, SPINE), (LEAF, PORT, f"port {PORT} of {LEAF}")]
)
def test_a_drained_run_waits_until_its_parts_are_listed(tmp_path, switch, port, name):
    engine, switches, before = started(tmp_path)
    save_design(run := run_without(switch, port), tmp_path / "next")
    for one in (engine, engine, engine := Engine(tmp_path, engine.options)):
        (refused,) = switches.sweeps(one, TREE)
        (warning,) = refused.warnings
        assert f"drains {name}, which" in warning and str(tmp_path / "drained") in warning
        assert np.array_equal(to_hosts(refused), to_hosts(before))

    (tmp_path / "drained").write_text(name)
    switches.sweeps(engine, TREE)
    taken = switches.sweep(engine, TREE, is_own=True)
    assert taken.warnings == [] and [one.state for one in taken.drains] == ["drained"]
    assert np.array_equal(to_hosts(taken), run.tables.ports)


@pytest.mark.parametrize("seconds", [0.001, 0.05, 5])
def test_the_end_of_a_pinned_runs_drain_does_no_harm(tmp_path, seconds):
    (drained := tmp_path / "drained").write_text(SPINE)
    save_design(run_without(SPINE), tmp_path / "next")
    engine = Engine(tmp_path, EngineOptions(seconds=seconds, drained=str(drained)))
    switches, quality = Switches(), Quality(TREE, EngineOptions())
    before = switches.sweeps(engine, TREE)[-1].subnet.between_hosts()
    drained.write_text("")
    after = switches.sweeps(engine, TREE)[-1]
    assert engine.is_pinned and after.warnings == []
    assert not quality.is_better(before, after.subnet.between_hosts())


def test_a_run_whose_drained_switch_has_been_pulled_is_taken(tmp_path):
    engine, switches, _ = started(tmp_path)
    save_design(run_without(SPINE), tmp_path / "next")
    first, *_ = switches.sweeps(engine, TREE.without_switch(TREE.switch_count - 1))
    assert first.action.startswith("took the routing in next") and first.warnings == []


def test_a_refused_run_neither_pins_the_routes_nor_frees_them(tmp_path):
    engine, switches, _ = started(tmp_path)
    save_design(run_without(SPINE), tmp_path / "next")
    switches.sweeps(engine, TREE)
    shutil.rmtree(tmp_path / "next")
    assert switches.sweeps(engine, TREE)[-1].warnings == [] and not engine.is_pinned
    for run in (route_with(TREE, "updown"), run_without(SPINE)):
        save_design(run, tmp_path / "next")
        switches.sweeps(engine, TREE)
        assert engine.is_pinned and Engine(tmp_path, engine.options).is_pinned


def test_a_run_with_more_paths_than_lids_waits_for_the_lmc(tmp_path):
    engine, switches, before = started(tmp_path)
    ports = on_paths(route_with(TREE, "updown").tables.ports, 4)
    save_design(Design.of(TableRouting(TREE, ports)), tmp_path / "next")
    (refused,) = switches.sweeps(engine, TREE)
    assert "--paths 1" in refused.warnings[0] and "lmc 2" in refused.warnings[0]
    assert np.array_equal(to_hosts(refused), to_hosts(before))

    hosts = TREE.host_addresses.copy()
    hosts["lid"], hosts["lmc"] = 400 + 4 * np.arange(len(hosts)), 2
    taken = Switches().sweep(Engine(tmp_path, engine.options), replace(TREE, host_addresses=hosts))
    assert taken.warnings == [] and np.array_equal(taken.subnet.between_hosts().path_ports, ports)


@needs_opensm
@pytest.mark.slow
def test_a_drained_run_is_installed_only_with_its_list(optnet, build):
    save_design(run_without(SPINE), Path("run"))
    arguments = "plugin", "--out", "my plug-in", "--routing", "run"
    assert optnet(*arguments).refused(f"drains {SPINE}", "--drained")
    Path("parts").touch()
    assert optnet(*arguments, "--drained", "parts").refused(f"drains {SPINE}", "parts")
    assert not Path("my plug-in").exists()
    Path("parts").write_text(SPINE)
    assert (build("--routing", "run", "--drained", "parts") / "next/best.npz").is_file()


@needs_opensm
@pytest.mark.slow
def test_a_drained_run_of_the_running_subnet_is_loaded_once_it_is_listed(optnet, build):
    Path("listed").touch()
    Path("parts").write_text(SPINE)
    folder = build("--drained", "listed", "--search", 0)
    current = folder / "state/current"
    with running(TREE, folder) as subnet:
        settle(subnet, folder)
        flags = "--from", current, "--drained", "parts", "--out", "run", "--time", 1
        assert "its own --drained file" in optnet("route", current, *flags).out
        shutil.copytree("run", folder / "next")
        subnet.sweep()
        settle(subnet, folder)
        assert any(f"drains {SPINE}, which" in one for one in read_status(folder)["attention"])

        shutil.copy("parts", "listed")
        subnet.wait_until(lambda: "safe to pull" in optnet("plugin", "--status", folder).out)
        settle(subnet, folder)
        assert read_status(folder)["attention"] == []
    assert np.array_equal(load_design(current).tables.ports, load_design("run").tables.ports)


@needs_opensm
@pytest.mark.slow
def test_a_run_that_raises_the_lmc_at_install_is_taken(build):
    ports = on_paths(route_with(TREE, "updown").tables.ports, 4)
    save_design(Design.of(TableRouting(TREE, ports)), Path("run"))
    with running(TREE, folder := build("--routing", "run")) as subnet:
        settle(subnet, folder)
        assert "took the routing in next" in subnet.said("-> optnet: ")[0]
    assert load_design(folder / "state/current").tables.paths == 4
