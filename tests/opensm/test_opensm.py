"""Exports against the real OpenSM, saquery and ibdmchk, on a simulated subnet."""

import os
import shlex
import subprocess
import sys
from dataclasses import replace
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest

from optnet import export_opensm, load_design, load_fabric, route_with
from optnet.opensm.check.verification import verify
from optnet.opensm.formats.lfts import read_lfts
from tests.manual import blocks
from tests.opensm.running import OPENSM_DUMPS, needs_opensm
from tests.subnet import SEARCH_PATH, Subnet, has_credit_loop
from tests.support import IRR32, ROOT, write_campaign

pytestmark = needs_opensm
DRAGONFLY = "dragonfly:a=3,h=1"


@pytest.mark.parametrize("routing", ["searched", "d3r"])
@pytest.mark.slow
def test_opensm_loads_the_tables_and_hands_out_the_levels(optnet, tmp_path, routing):
    out = tmp_path / "my routing"
    if routing == "searched":
        optnet("route", "torus:5x3", "--minimal", "--out", out, "--time", 2)
        design = load_design(out)
    else:
        assert (
            optnet("export", DRAGONFLY, "--routing", "d3r", "--out", out, "--one-way").status == 0
        )
        design = route_with(load_fabric(DRAGONFLY), "d3r")
    assert design.lanes == 2
    with Subnet(out / "fabric.net", tmp_path / "subnet") as subnet:
        subnet.start_manager("-F", out / "opensm.conf")
        assert "file tables configured on all switches" in subnet.log.read_text()
        (tmp_path / "live.topo").write_text(subnet.run("ibnetdiscover"))
        (tmp_path / "live.fts").write_text(subnet.run("dump_fts"))
        live = load_fabric(tmp_path / "live.topo")
        hosts, lines = live.host_addresses, []
        for a, b in permutations(range(live.host_count), 2):
            level = subnet.service_level(hosts["lid"][a], hosts["lid"][b])
            assert level == design.routing.lane_rule.levels_from(a)[b]
            lines.append(f"0x{hosts['node_guid'][a]:016x} {hosts['lid'][b]} {level}\n")
    loaded = read_lfts(tmp_path / "live.fts", live).ports[0][: live.host_count]
    assert np.array_equal(loaded, design.routing.ports)
    (subnet.folder / "read.psl").write_text("".join(lines))
    with_levels = [*OPENSM_DUMPS, "-c", "read.psl", "-d", "opensm-sl2vl.dump"]
    assert not has_credit_loop(with_levels, subnet.folder)
    assert has_credit_loop(OPENSM_DUMPS, subnet.folder)


@pytest.mark.parametrize("fabric", [IRR32, ROOT / "tests/data/untidy.topo"])
def test_the_printed_ibdmchk_command_finds_no_loop(optnet, tmp_path, fabric):
    result = optnet("route", fabric, "--minimal", "--out", "out", "--time", 2, "--json").json
    (line,) = (line for line in result["outputs"] if line.startswith("Check it"))
    arguments = shlex.split(line.partition("&& ibdmchk")[2])
    assert not has_credit_loop(arguments, tmp_path / "out/ibdmchk")
    assert has_credit_loop(arguments[:6], tmp_path / "out/ibdmchk") == (result["lanes"] > 1)


def test_a_plain_net_file_gets_the_guids_that_ibsim_gives_it(optnet, tmp_path):
    net = ROOT / "tests/data/plain.net"
    assert optnet("route", net, "--out", "out", "--time", 1).status == 0
    with Subnet(net, tmp_path / "subnet") as subnet:
        assert "file tables configured" in subnet.route_once("-F", tmp_path / "out/opensm.conf")
        (tmp_path / "live.ports").write_text(subnet.run("ibnetdiscover", "-p"))
    live = load_fabric(tmp_path / "live.ports")
    assert verify(live, subnet.folder / "opensm-lfts.dump").unrouted_pairs == 0


def test_every_lid_of_an_lmc_range_is_loaded(optnet, tmp_path):
    assert optnet("route", ROOT / "tests/data/untidy.topo", "--out", "out", "--time", 1).status == 0
    with Subnet(tmp_path / "out/fabric.net", tmp_path / "subnet") as subnet:
        assert "file tables configured" in subnet.route_once("-F", tmp_path / "out/opensm.conf")
        (tmp_path / "live.topo").write_text(subnet.run("ibnetdiscover"))
    live = load_fabric(tmp_path / "live.topo")
    assert live.host_addresses["lmc"].min() == 1
    assert verify(live, subnet.folder / "opensm-lfts.dump").unrouted_pairs == 0


def test_verify_agrees_with_ibdmchk_on_opensms_own_engines(tmp_path):
    for number, (settings, closed_by) in enumerate(
        [
            ("routing_engine minhop", "hosts"),
            ("routing_engine nue", "switch LIDs"),
            ("routing_engine nue\nnue_include_switches TRUE", None),
        ]
    ):
        (tmp_path / "opensm.conf").write_text(settings + "\n")
        with Subnet(IRR32, tmp_path / str(number)) as subnet:
            subnet.route_once("-F", tmp_path / "opensm.conf")
        verdict = verify(load_fabric(IRR32), subnet.folder / "opensm-lfts.dump")
        assert (verdict.closed_by, verdict.unrouted_pairs) == (closed_by, 0)
        assert has_credit_loop(OPENSM_DUMPS, subnet.folder) == (closed_by == "hosts")
        assert has_credit_loop([*OPENSM_DUMPS, "-a"], subnet.folder) == bool(closed_by)


def test_ibdmchk_follows_lane_changes(optnet, tmp_path):
    problem, short = 'kind = "dragonfly-lanes"', "[simulation]\nwarmup = 500\ncycles = 1000"
    short += '\nswitch = "fifo"'  # on which lane changes win easily
    campaign = write_campaign(
        "c.toml",
        "dragonfly:a=4,h=2,p=2",
        ["total-throughput"],
        problem,
        short,
        driver="random",
        evaluations=8,
    )
    outputs = optnet("run", campaign, "--out", "out", "--jobs", 1, "--json").json["outputs"]
    assert (
        any("plug-in" in line for line in outputs) and not (tmp_path / "out/opensm.conf").exists()
    )
    (line,) = (line for line in outputs if line.startswith("Check it"))
    arguments, folder = shlex.split(line.partition("&& ibdmchk")[2]), tmp_path / "out/ibdmchk"
    assert not has_credit_loop(arguments, folder)
    turns = [line.split()[:3] for line in (folder / "sl2vl.txt").read_text().splitlines()]
    (folder / "sl2vl.txt").write_text(
        "".join(" ".join(turn + ["0x00"] * 8) + "\n" for turn in turns)
    )
    assert has_credit_loop(arguments, folder)


def test_ibsim_gives_the_ports_of_a_real_dump_their_own_guids(optnet, tmp_path):
    """On real adapters a port's GUID is seldom the adapter's plus its number."""
    fabric = load_fabric("torus:5x3,hosts=2")
    hosts = fabric.host_addresses.copy()
    hosts["port_guid"] = 0xE09D730300000000 + 7 * np.arange(30, dtype=np.uint64)
    hosts["node_guid"], hosts["port"] = hosts["port_guid"][::2].repeat(2), np.resize([1, 2], 30)
    design = route_with(replace(fabric, host_addresses=hosts), "lash")
    export_opensm(design, "out")
    with Subnet(tmp_path / "out/fabric.net", tmp_path / "subnet") as subnet:
        subnet.start_manager("-F", tmp_path / "out/opensm.conf")
        (tmp_path / "live.topo").write_text(subnet.run("ibnetdiscover"))
        live = load_fabric(tmp_path / "live.topo").host_addresses
        a, b = np.argwhere(design.routing.lane_rule.pair_levels() == 1)[0]
        assert subnet.service_level(live["lid"][a], live["lid"][b]) == 1
    assert np.array_equal(live["port_guid"], hosts["port_guid"])


def test_the_manuals_trial_on_ibsim(optnet, tmp_path):
    (script,) = (text for kind, text in blocks(ROOT / "docs/opensm.md") if kind == "bash")
    optnet("convert", "torus:5x3", "fabric.topo")
    optnet("export", "fabric.topo", "--routing", "lash", "--out", "routing")
    path = os.pathsep.join([str(Path(sys.executable).parent), SEARCH_PATH])
    done = subprocess.run(
        ["timeout", "100", "bash", "-ec", script],
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "Deadlock-free: yes" in done.stdout, done
    assert "file tables configured" in done.stdout and "sl...." in done.stdout


def test_no_command_is_offered_that_crashes_ibdmchk(optnet):
    for ways, offered in ((49, True), (50, False)):
        Path("f.txt").write_text("a b\n" * ways)
        said = optnet("export", "f.txt", "--routing", "updown", "--out", ways).out
        assert ("Check it" in said, "equally short" in said) == (offered, not offered)
    files = "-s subnet.lst -f unicast.fdbs -m multicast.fdbs"
    assert not has_credit_loop(files.split(), "49/ibdmchk")
