"""What the plug-in says of each drain is true, and names its cause or what it waits for."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from optnet import load_fabric
from optnet.live.engine import Engine
from optnet.live.options import EngineOptions
from optnet.live.status import as_text, read_status
from optnet.opensm.check.verdict import verdict_on_plugin
from tests.live.switches import Switches
from tests.opensm.running import needs_opensm, running, settle

TREE = load_fabric("leafspine:leaves=4,spines=3,hosts=3")
TREE = replace(TREE, host_names=tuple(f"node{n:02} HCA-1" for n in range(TREE.host_count)))
SPINE, GUIDS = TREE.switch_names[-1], TREE.switch_addresses["node_guid"].tolist()
WITHOUT_SPINE = TREE.without_switch(TREE.switch_count - 1)


def engine_with(folder, listed, **options):
    (drained := folder / "drained").write_text(listed)
    return Engine(folder, EngineOptions(seconds=0.05, drained=str(drained), **options))


def lines_on_drains(outcome):
    return as_text({"attention": [], "drains": [one.model_dump() for one in outcome.drains]})[1:]


@pytest.mark.parametrize(
    ("line", "words"),
    [("spine[0-1]", "has no spine[0-1]"), (f"{SPINE} 30", "has no port 30"), ("node01", "a host")],
)
def test_a_line_that_names_no_part_gets_one_true_sentence(tmp_path, line, words):
    outcome = Switches().sweep(engine_with(tmp_path, line), TREE)
    (warning,) = outcome.warnings
    assert words in warning and lines_on_drains(outcome) == []


def test_a_pulled_switch_stays_drained_by_its_line(tmp_path):
    engine, switches = engine_with(tmp_path, f"\n{SPINE}"), Switches()
    for fabric, words in ((TREE, "safe to pull"), (WITHOUT_SPINE, "stays drained if it returns")):
        outcome = switches.sweeps(engine, fabric)[-1]
        (line,) = lines_on_drains(outcome)
        assert words in line and f"{tmp_path}/drained, line 2" in line and outcome.warnings == []


def test_a_misspelt_root_needs_attention_and_a_failed_one_does_not(tmp_path):
    engine, switches, roots = engine_with(tmp_path, ""), Switches(), tmp_path / "roots"

    def with_roots(guids, fabric=TREE):
        roots.write_text("".join(f"{guid:#x}\n" for guid in guids))
        switches.sweeps(engine, fabric, root_guid_file=str(roots))
        return switches.sweep(engine, fabric, root_guid_file=str(roots))

    misspelt = with_roots([*GUIDS[-3:-1], 0xBAD])
    (warning,), (line,) = misspelt.warnings, lines_on_drains(misspelt)
    assert f"leave out {SPINE}, and list 0x0000000000000bad" in warning
    assert line.startswith(f"{SPINE} is drained") and f"left out of the roots in {roots}" in line
    assert with_roots([*GUIDS[-3:], 0xBAD]).warnings == []
    engine = Engine(tmp_path, engine.options)
    failed = with_roots(GUIDS[-2:], WITHOUT_SPINE)
    assert failed.warnings == [] and [one.state for one in failed.drains] == ["drained"]


@pytest.mark.slow
@pytest.mark.parametrize("routing", ["lash", None])
def test_a_waiting_drain_keeps_the_sls_until_it_is_called_off_or_asked_for(tmp_path, routing):
    torus, switches = load_fabric("torus:5x5,hosts=2"), Switches()
    engine = engine_with(tmp_path, "", lanes=4, routing="lash")
    before = switches.sweep(engine, torus).subnet.between_hosts()
    for listed in ("S7 3", "S7 3", "S7 3\nS12 4", "", "S7 3"):
        engine = engine_with(tmp_path, listed, lanes=4, routing=routing)
        (outcome,) = switches.sweeps(engine, torus, is_own=True)
        after = outcome.subnet.between_hosts()
        assert np.array_equal(after.ports, before.ports)
        assert np.array_equal(after.lane_rule.pair_levels(), before.lane_rule.pair_levels())
        assert [one.state for one in outcome.drains] == ["waiting"] * len(listed.splitlines())
        assert bool(outcome.warnings) == bool(listed)
    switches.sweep(engine, torus)
    done = switches.sweep(engine, torus, is_own=True)
    assert [one.state for one in done.drains] == ["drained"] and done.warnings == []


@needs_opensm
@pytest.mark.slow
@pytest.mark.parametrize(
    ("spec", "flags", "line"),
    [
        ("torus:5x5,hosts=2", "--lanes 4 --routing lash", "S7 3"),
        ("dragonfly:a=4,h=2,p=2", "--routing dla", "S0 6"),
    ],
)
def test_a_drain_on_several_lanes_rests_until_a_sighup(build, spec, flags, line):
    (drained := Path("drained")).touch()
    folder = build("--drained", drained, *flags.split())

    def states():
        return [one["state"] for one in read_status(folder)["drains"]]

    with running(load_fabric(spec), folder) as subnet:
        settle(subnet, folder)
        drained.write_text(line)
        subnet.wait_until(lambda: states() == ["waiting"])
        settle(subnet, folder)
        sweeps = len(subnet.said("-> optnet: "))
        time.sleep(2)
        assert len(subnet.said("-> optnet: ")) == sweeps
        (said,) = (one for one in read_status(folder)["attention"] if "opensm.conf" not in one)
        assert "the drain waits for a SIGHUP" in said and "keep their old SLs" in said
        subnet.sweep()
        subnet.wait_until(lambda: states() == ["drained"])
        settle(subnet, folder)
        assert not read_status(folder)["is_under_way"]


def test_the_plugins_lanes_are_said_to_be_a_limit():
    text = verdict_on_plugin(8, one_way=False).as_json()["text"]
    assert "up to 8 lanes" in text and "needs that many" not in text
