"""Commands on the plug-in's state/current know what the plug-in knows."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from optnet import load_design, load_fabric
from optnet.helpers.files.inputs import digest_of
from optnet.live.engine import Engine
from optnet.live.installation import Installation
from optnet.live.options import EngineOptions
from optnet.network.drained_fabric import whole_of
from optnet.routing.congestion import slowdown
from optnet.routing.repair.subnet import host_tables
from optnet.traffic.compute_nodes import ComputeNodes
from optnet.traffic.workload import Workload
from optnet.workflows.what_if.losses import link_outages
from tests.live.switches import Switches

CURRENT = "live/state/current"
LEAVES, SPINES = [f"leaf{n}" for n in range(8)], [f"spine{n}" for n in range(4)]
LEAF_SPINE = replace(
    load_fabric("leafspine:leaves=8,spines=4,hosts=6,parallel=2,failed=3"),
    switch_names=(*LEAVES, *SPINES),
)


class PlugIn:
    """An engine in the folder `live`, with the list `drained` and the switches that it routes."""

    def __init__(self, roots="", **options):
        Path("live").mkdir(exist_ok=True)
        Path("drained").touch()
        options = EngineOptions(drained=str(Path("drained").absolute()), **options)
        self.engine, self.switches, self.roots = Engine(Path("live"), options), Switches(), roots

    def sweep(self, fabric, drained=None):
        """Return the slowdown and the max load, once all steps are taken."""
        if drained is not None:
            Path("drained").write_text(drained)
        self.switches.sweeps(self.engine, fabric, root_guid_file=self.roots)
        tables = host_tables(self.engine.goal)
        shift = Workload("shift:rails=no").phases_on(tables.fabric)
        return pytest.approx((slowdown(tables, shift), tables.max_load()))


def what_if(optnet, drained=None):
    flags = []
    if drained is not None:
        Path("drained.new").write_text(drained)
        flags = ["--drained", "drained.new"]
    outcome = optnet("what-if", CURRENT, *flags, "--json", "--jobs", 1)
    assert outcome.status == 0, outcome.err
    return json.loads(outcome.out), outcome.err


def figures(loss):
    return loss["slowdown"], loss["max_load"]


def without(name, fabric=LEAF_SPINE):
    return fabric.without_switch(fabric.switch_names.index(name))


def used_switches(run):
    """The names of the switches that routes between hosts lead into."""
    tables = load_design(run).tables
    targets = tables.fabric.channels.target[tables.loads_under() > 0]
    return {tables.fabric.switch_names[switch] for switch in targets}


@pytest.mark.slow
def test_a_spine_that_the_roots_leave_out_stays_drained(optnet):
    guids = dict(
        zip(LEAF_SPINE.switch_names, LEAF_SPINE.switch_addresses["node_guid"], strict=True)
    )
    Path("roots").write_text("".join(f"{guids[name]:#x}\n" for name in SPINES[1:]))
    plugin = PlugIn("roots", seconds=1.25)
    now = plugin.sweep(LEAF_SPINE)
    found, _ = what_if(optnet)
    assert figures(found["now"]) == now
    assert SPINES[0] not in [loss["name"] for loss in found["switches"]]
    assert not list(Path(CURRENT).glob("what-if*"))

    found, notes = what_if(optnet, "spine3")
    assert f"roots leaves out: {SPINES[0]}" in notes
    assert figures(found["drain"]["after"]) == plugin.sweep(LEAF_SPINE, "spine3")
    routed = optnet("route", CURRENT, "--from", CURRENT, "--out", "new", "--time", 1, "--jobs", 1)
    assert routed.status == 0, routed.err
    assert used_switches("new") & set(SPINES) == set(SPINES) - {SPINES[0], "spine3"}
    assert optnet("export", CURRENT, "--routing", "updown", "--out", "other").status == 0
    assert Path("other/hop-weights.conf").is_file()
    assert "drained.new leaves out: spine3" in what_if(optnet, "")[1]


@pytest.mark.slow
@pytest.mark.parametrize("is_cable", [False, True])
def test_the_recipe_holds_while_an_earlier_part_is_pulled(optnet, is_cable):
    line, pulled = "spine3", without("spine3")
    if is_cable:
        switch, port = LEAF_SPINE.links[0, :2]
        line = f"{LEAF_SPINE.switch_names[switch]} {port}"
        pulled = LEAF_SPINE.without_links(np.array([0]))
    plugin = PlugIn(routing="ftree")
    plugin.sweep(LEAF_SPINE, line)
    plugin.sweep(pulled)
    assert whole_of(load_design(CURRENT).fabric).cabling_digest == pulled.cabling_digest

    found, notes = what_if(optnet, f"{line}\nspine2\n")
    assert found["drain"]["parts"] == ["spine2"] and "pulled by now" in notes
    flags = "--from", CURRENT, "--drained", "drained.new", "--time", 1, "--jobs", 1
    assert optnet("route", CURRENT, *flags, "--out", "new").status == 0

    plugin.sweep(pulled, f"{line}\nspien2\n")
    assert optnet("what-if", CURRENT, "--drained", "drained").refused("spien2")


def test_it_follows_the_hosts_and_is_not_written_without_a_change(optnet):
    plugin, fewer = PlugIn(routing="ftree"), without("leaf3")
    plugin.sweep(LEAF_SPINE)
    for fabric in (fewer, LEAF_SPINE):
        plugin.sweep(fabric)
        assert load_design(CURRENT).fabric.host_names == fabric.host_names
    written = Path(CURRENT, "best.npz").stat().st_mtime_ns
    plugin.sweep(LEAF_SPINE)
    assert Path(CURRENT, "best.npz").stat().st_mtime_ns == written
    Path(CURRENT, "best.npz").unlink()
    plugin.sweep(LEAF_SPINE)
    assert load_design(CURRENT).fabric.host_count == LEAF_SPINE.host_count


@pytest.mark.slow
def test_exports_keep_the_site_and_the_compute_nodes(optnet):
    site, partitions = Path("site.conf").absolute(), Path("part.conf").absolute()
    partitions.write_text("Default=0x7fff, ipoib : ALL=full;\n")
    Path("io").write_text(f"{LEAF_SPINE.host_addresses['port_guid'][0]:#x}\n")
    site.write_text(f"sm_priority 10\npartition_config_file {partitions}\nio_guid_file io\n")
    Path("live").mkdir()
    record = Installation(command="", sources="", originals={str(site): digest_of(site)}, copies={})
    Path("live/installation.json").write_text(record.model_dump_json())
    named = ComputeNodes(",".join(LEAF_SPINE.host_names[:40]))
    PlugIn(routing="ftree", compute_nodes=named).sweep(LEAF_SPINE)

    assert optnet("export", CURRENT, "--out", "exported").status == 0
    flags = "--from", CURRENT, "--time", 1, "--jobs", 1
    assert optnet("route", CURRENT, *flags, "--out", "routed").status == 0
    for folder in ("exported", "routed"):
        settings = next(Path(folder).rglob("opensm.conf")).read_text()
        assert "sm_priority 10" in settings and f"partition_config_file {partitions}" in settings
    assert load_design("routed").fabric.computes.sum() == 40
    site.write_text("sm_priority 3\n")
    assert optnet("export", CURRENT, "--out", "later").refused("has changed")


@pytest.mark.slow
def test_a_report_is_refused_with_commands_that_make_one(optnet):
    PlugIn(routing="ftree").sweep(load_fabric("fattree:k=2,n=2"))
    assert optnet("report", CURRENT).refused(f"optnet what-if {CURRENT} --out DIR")
    assert optnet("what-if", CURRENT, "--out", "risks", "--jobs", 1).status == 0
    assert optnet("report", "risks").status == 0 and Path("risks/report.html").is_file()


@pytest.mark.slow
def test_a_named_routing_is_predicted_as_it_routes_anew(optnet):
    fabric, plugin = load_fabric("fattree:k=4,n=3,failed=4"), PlugIn(routing="ftree")
    plugin.sweep(fabric)
    found, warnings = what_if(optnet)
    assert "--routing ftree" in warnings and not found["in_plugin"]
    links = [outage.name for outage in link_outages(fabric)]
    for loss in (found["links"][0], found["links"][40]):
        failed = fabric.without_links(np.array([links.index(loss["name"])]))
        assert figures(loss) == plugin.sweep(failed)
        plugin.sweep(fabric)
    found, _ = what_if(optnet, "S17")
    assert figures(found["drain"]["after"]) == plugin.sweep(fabric, "S17")
