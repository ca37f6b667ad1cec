"""The plug-in under sick ports, a failing engine and a change of manager."""

import json
import re
import shlex
import shutil
import signal
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks.clusters import slowdown
from optnet import load_fabric, route_with
from optnet.designs.archive import save_design
from optnet.network.speeds import SPEEDS
from optnet.opensm import site
from tests.opensm.running import (
    discover,
    engine_of,
    is_fully_routed,
    join_broadcast,
    lanes_at,
    last_word,
    loaded_ports,
    loops,
    needs_opensm,
    port_id,
    running,
    settle,
)
from tests.support import CASES, IRR32, is_running, wait_until

pytestmark = needs_opensm
TREE, TORUS = "fattree:k=4,n=3,failed=6", "torus:5x4"


def adapter(fabric, host):
    return f'"H-{fabric.host_addresses["node_guid"][host]:016x}"[1]'


def spoil(folder, fault):
    program = shlex.join([sys.executable, str(Path(__file__).with_name("faulty_engine.py"))])
    (folder / "engine").write_text(f'#!/bin/sh\nexec {program} "${{0%/*}}"\n')
    (folder / "fault").write_text(fault)


@pytest.mark.slow
def test_a_sick_adapter_is_passed_over_and_named_once(optnet, build):
    fabric, folder = load_fabric(TREE), build()
    assert optnet("plugin", "--status", folder).status == 1
    with running(fabric, folder) as subnet:
        settle(subnet, folder)
        well = optnet("plugin", "--status", folder, "--json")
        assert well.status == 0 and well.json["router"] == "optnet" and well.json["slowdown"] > 1
        subnet.console(f"Error {adapter(fabric, 9)} 100 21")
        subnet.sweep()
        subnet.sweep()
        assert re.search("kept the tables.*; 0 entries changed", last_word(subnet))
        assert len(subnet.said("is passed over")) == 1 and not subnet.said("optnet failed")
        sick = optnet("plugin", "--status", folder, "--prometheus")
        assert sick.status == 1 and "optnet_sick_ports 1" in sick.out.splitlines()
        assert 'optnet_routed_by{router="optnet"} 1' in sick.out.splitlines()
        subnet.console(f"Error {adapter(fabric, 9)} 0")
        subnet.sweep()
        assert optnet("plugin", "--status", folder).status == 0
        assert is_fully_routed(subnet, live := discover(subnet)) and live.host_count == 64
    assert "has ended" in optnet("plugin", "--status", folder).out


@pytest.mark.slow
def test_a_port_that_takes_no_lid_is_passed_over(build):
    """It is sick from the start, so OpenSM has its node, and LID 0 for its port."""
    fabric, folder = load_fabric(TREE), build()
    with running(fabric, folder, f"Error {adapter(fabric, 9)} 100 21") as subnet:
        assert not subnet.said("optnet failed") and len(subnet.said("is passed over")) == 1
    assert load_fabric(folder / "fabric.topo").host_count == fabric.host_count - 1


@pytest.mark.parametrize("spec", [TREE, TORUS, IRR32], ids=["tree", "torus", "irregular"])
@pytest.mark.slow
def test_the_subnet_outlives_a_killed_hung_or_raving_engine(optnet, build, spec):
    fabric, folder = load_fabric(spec), build("--timeout", 4)
    cables = iter(port_id(fabric, *link[:2]) for link in fabric.links[[7, 20, 33]])

    def survives(routers):
        subnet.console(f"Unlink {next(cables)}")
        subnet.sweep()
        assert "sm lid" in subnet.run("sminfo")
        facts = json.loads((folder / "sweep.json").read_text())
        assert facts["router"] in routers
        return is_fully_routed(subnet, discover(subnet)) and not loops(subnet)

    with running(fabric, folder) as subnet:
        settle(subnet, folder)
        join_broadcast(subnet, discover(subnet))
        (engine := engine_of(subnet)).suspend()
        before = loaded_ports(subnet, live := discover(subnet))
        subnet.sweep()
        assert "by last tables" in last_word(subnet) and "in time" in last_word(subnet)
        assert np.array_equal(loaded_ports(subnet, live), before)
        assert survives(["updown"]) and optnet("plugin", "--status", folder).status == 1
        settle(subnet, folder)  # with no event: it is found hung, and started again
        assert not is_running(engine.pid) and not loops(subnet)
        assert optnet("plugin", "--status", folder).status == 0

        (folder / "engine").chmod(0o600)
        engine_of(subnet).kill()
        assert survives(["updown", "last tables"])
        spoil(folder, "noise")
        (folder / "engine").chmod(0o700)
        assert survives(["updown", "last tables"])


@pytest.mark.slow
def test_a_wrong_answer_is_never_loaded(build):
    faults = {
        "mark": "cannot be read",
        "guid": "another fabric",
        "size": "impossible sizes",
        "level": "out of range",
        "tree": "multicast tree",
        "loop": "without a route",
        "credit": "credit loop",
        "half": "process ended",
        "refusal": "no reason at all",
    }
    folder, fabric = build(), load_fabric(TORUS)
    spoil(folder, "none")
    with running(fabric, folder) as subnet:
        before = loaded_ports(subnet, live := discover(subnet))
        for fault, words in faults.items():
            (folder / "fault").write_text(fault)
            subnet.sweep()
            assert words in subnet.said("optnet failed")[-1]
            assert np.array_equal(loaded_ports(subnet, live), before)
            (folder / "fault").write_text("none")
            subnet.wait_until(lambda: "fine" in last_word(subnet))  # it is tried again unasked
            subnet.wait_until(lambda: "SUBNET UP" in subnet.log.read_text().rpartition("fine")[2])


@pytest.mark.slow
def test_sigterm_ends_a_wait(build):
    folder = build("--timeout", 45)
    with running(load_fabric(TORUS), folder) as subnet:
        (engine := engine_of(subnet)).suspend()
        subnet.manager.send_signal(signal.SIGHUP)
        time.sleep(1)
        subnet.stop_manager(subnet.manager)
        assert not subnet.said("its process hangs") and subnet.said("Exiting SM")
        assert json.loads((folder / "sweep.json").read_text())["seconds"] < 20
    wait_until(lambda: not is_running(engine.pid))


@pytest.mark.slow
def test_a_restart_without_an_engine_takes_the_stored_tables(build):
    fabric, folder = load_fabric(TREE), build()
    with running(fabric, folder) as subnet:
        before = loaded_ports(subnet, live := discover(subnet))
        subnet.stop_manager(subnet.manager, signal.SIGKILL)
        (folder / "engine").write_text("#!/bin/sh\nexit 1\n")
        subnet.start_manager("-F", folder / "opensm.conf")
        assert subnet.said("by last tables") and np.array_equal(loaded_ports(subnet, live), before)


@pytest.mark.parametrize("is_copy", [False, True])
@pytest.mark.slow
def test_a_standby_takes_over_without_changing_an_entry(build, is_copy):
    fabric, folder = load_fabric(TREE), build()
    with running(fabric, folder, options=("-p", "5")) as subnet:
        master, place = subnet.manager, fabric.host_addresses["node_guid"][-1]

        def start_standby(folder):
            with (folder / "opensm.conf").open("a") as settings:
                settings.write("sminfo_polling_timeout 300\npolling_retry_number 2\n")
            subnet.environment |= {"SIM_HOST": f"H-{place:016x}", "LD_LIBRARY_PATH": str(folder)}
            subnet.start_manager("-F", folder / "opensm.conf", words="Entering STANDBY")

        if not is_copy:  # so that it has to catch up with the repair
            start_standby(folder)
        standby, subnet.manager = subnet.manager, master
        subnet.console(f"Unlink {port_id(fabric, *fabric.links[-1, :2])}")
        subnet.sweep()
        settle(subnet, folder)
        before, sweeps = loaded_ports(subnet, live := discover(subnet)), subnet.said("SUBNET UP")
        if is_copy:
            start_standby(Path(shutil.copytree(folder, folder.with_name("copy"))))
            standby = subnet.manager
        standby.send_signal(signal.SIGSTOP)  # on ibsim, a poll of a dying master never times out
        subnet.run("sminfo")
        subnet.stop_manager(master)
        standby.send_signal(signal.SIGCONT)
        subnet.wait_until(lambda: len(subnet.said("Entering MASTER")) == 2)
        subnet.wait_until(lambda: "SUBNET UP" in subnet.log.read_text().rpartition("MASTER")[2])
        assert standby.poll() is None and len(subnet.said("SUBNET UP")) > len(sweeps)
        assert re.search("kept the tables.*; 0 entries changed", last_word(subnet))
        assert np.array_equal(loaded_ports(subnet, live), before)


@pytest.mark.slow
def test_lanes_that_opensm_is_about_to_raise_are_not_folded(build):
    with running(load_fabric("torus:5x5"), build("--routing", "lash")) as subnet:
        fabric = discover(subnet)
        lid, port = fabric.switch_addresses["lid"][7], fabric.neighbours[7][0][0]
        before = lanes_at(subnet, lid, port)
        subnet.run("ibportstate", str(lid), str(port), "vls", "1")
        assert "OperVLs:.........................VL0\n" in subnet.run(
            "smpquery", "pi", str(lid), str(port)
        )
        subnet.sweep()
        assert before.any() and np.array_equal(lanes_at(subnet, lid, port), before)
        assert "OperVLs:.........................VL0-7" in subnet.run(
            "smpquery", "pi", str(lid), str(port)
        )


@pytest.mark.slow
def test_the_consoles_reroute_changes_nothing(build):
    fabric, folder = load_fabric(TORUS), build()
    with running(fabric, folder, options=["--console", "local"]) as subnet:
        before = loaded_ports(subnet, live := discover(subnet))
        save_design(route_with(live, "updown"), folder / "next")
        subnet.manager.stdin.write(b"reroute\n")
        subnet.manager.stdin.flush()
        subnet.wait_for("no heavy sweep")
        assert not subnet.said("took the routing")
        subnet.sweep()
        settle(subnet, folder)
        assert subnet.said("took the routing") and (loaded_ports(subnet, live) != before).any()


@pytest.mark.parametrize("avoids", [False, True])
@pytest.mark.slow
def test_throttled_links_are_avoided_if_the_site_says_so(build, monkeypatch, avoids):
    """ibsim runs every link as fast as its ends allow, so here a narrow one counts as throttled."""
    Path("narrow.c").write_text(
        "#include <opensm/osm_config.h>\n#include <opensm/osm_port.h>\n"
        "boolean_t is_narrow(osm_physp_t *port, const boolean_t fdr10)\n"
        "{ (void)fdr10; return port->port_info.link_width_active == 1; }\n"
    )
    monkeypatch.setenv("CFLAGS", "-Dosm_link_is_throttled=is_narrow narrow.c")
    fabric, folder = load_fabric(TORUS), build()
    with (folder / "opensm.conf").open("a") as settings:
        settings.write(f"avoid_throttled_links {str(avoids).upper()}\n")
    speeds = np.full((20, 256), SPEEDS.index("4xSDR"), np.uint8)
    speeds[fabric.links[9, ::2], fabric.links[9, 1::2]] = SPEEDS.index("1xSDR")
    with running(replace(fabric, port_speeds=speeds), folder) as subnet:
        assert is_fully_routed(subnet, discover(subnet))
    assert len(load_fabric(folder / "fabric.topo").links) == len(fabric.links) - avoids


@pytest.mark.slow
def test_hosts_that_were_off_at_the_first_start_leave_no_trace(build):
    fabric, folder = (
        load_fabric(CASES / "clusters/perfect.topo"),
        build("--search", 3, "--settle", 0),
    )
    off = [port_id(fabric, fabric.host_switch[n], fabric.host_port[n]) for n in (5, 18, 30)]
    with running(fabric, folder, *(f"Unlink {one}" for one in off)) as subnet:
        subnet.console(*(f"ReLink {one}" for one in off))
        subnet.sweep()
        facts = folder / "state/routing.json"
        subnet.wait_until(lambda: facts.exists() and json.loads(facts.read_text())["slowdown"] == 1)
        settle(subnet, folder)
        loaded = route_with(live := discover(subnet), str(subnet.folder / "opensm-lfts.dump"))
    assert live.host_count == fabric.host_count and slowdown(loaded) == 1


def test_the_sites_setup_is_kept(optnet, build, monkeypatch):
    Path("site.conf").write_text("qos FALSE\nqos_swe_vlarb_low 0:64\nqos_ca_sl2vl 0,0\n")
    folder = build("--site", "site.conf", "--routing", "dla")
    ours = site.read_site(folder / "opensm.conf")
    assert ours.uses_qos and ours.usable_levels(8)[:8].all() and ours.policy is None
    assert "partition" not in (folder / "opensm.conf").read_text()
    assert f'-F "{folder}/opensm.conf"' in (folder / "systemd-drop-in.conf").read_text()
    monkeypatch.setattr(site, "USUAL_FOLDER", Path("etc"))
    Path("etc").mkdir()
    Path("etc/partitions.conf").write_text("Default=0x7fff,ipoib,sl=3 : ALL=full;\n")
    assert optnet("plugin", "--out", "p", "--lanes", 2).refused("partitions.conf", "--lanes 1")
    one_way = optnet("plugin", "--out", "p", "--routing", "d3r")
    assert one_way.status == 1 and "--one-way" in one_way.out


@pytest.mark.parametrize("engine", ["ar_updn", "ftree, ar_ftree", "dfp2"])
@pytest.mark.parametrize(
    "command", ["plugin", f"export {TREE} --routing ftree", f"route {TREE} --time 1"]
)
def test_an_adaptive_engine_is_not_replaced_unasked(optnet, command, engine):
    Path("site.conf").write_text(f"lmc 0\nrouting_engine {engine}\n")
    arguments = *command.split(), "--out", "p", "--site", "site.conf"
    assert optnet(*arguments).refused("site.conf, line 2", "adaptively") and not Path("p").exists()
    assert engine != "ar_updn" or optnet(*arguments, "--replace-adaptive").status == 0
