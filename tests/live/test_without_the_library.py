"""When the library or its folder fails, the subnet still has a working manager."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from optnet import load_fabric, route_with
from optnet.designs.archive import save_design
from optnet.live import compiling
from optnet.opensm import site
from optnet.opensm.site import read_site
from tests.live.managers import (
    STANDBY,
    attention,
    engines_used,
    hosts_are_routed,
    master_guid,
    simulated,
    start_on,
)
from tests.opensm.running import (
    discover,
    engine_of,
    is_fully_routed,
    join_broadcast,
    lanes_at,
    loaded_ports,
    loops,
    needs_opensm,
    port_id,
    running,
    served_levels,
    settle,
)

pytestmark = needs_opensm
TREE = "fattree:k=4,n=2"
SPOILT_SOURCES = {
    "another version": ("= { OSM_VERSION,", '= { "OpenSM 3.3.22",'),
    "other headers": ("osm->subn.p_osm != osm", "osm->subn.p_osm == osm"),
}


def write_site(text):
    Path("site.conf").write_text(text)
    return "--site", "site.conf"


@pytest.mark.parametrize("fault", ["missing", "cut off", *SPOILT_SOURCES])
@pytest.mark.slow
def test_the_sites_engine_routes_as_before_beside_a_healthy_standby(
    optnet, build, monkeypatch, fault
):
    if fault in SPOILT_SOURCES:
        sources = Path(shutil.copytree(compiling.SOURCES, "sources"))
        text = (sources / "engine.c").read_text()
        assert SPOILT_SOURCES[fault][0] in text
        (sources / "engine.c").write_text(text.replace(*SPOILT_SOURCES[fault]))
        monkeypatch.setattr(compiling, "SOURCES", sources)
    fabric, folder = load_fabric(TREE), build(*write_site("routing_engine ftree\n"))
    if fault == "missing":
        (folder / "liboptnet.so").unlink()
    elif fault == "cut off":
        (folder / "liboptnet.so").write_bytes(b"\x7fELF")
    with simulated(fabric) as subnet:
        start_on(subnet, fabric, 0, "site.conf")
        before = loaded_ports(subnet, live := discover(subnet))
        subnet.stop_manager(subnet.manager)
        # On ibsim a handover can hang any OpenSM, so the standby comes second.
        master = start_on(subnet, fabric, 15, folder / "opensm.conf", "-p", "9")
        start_on(subnet, fabric, 0, "site.conf", words=STANDBY)
        subnet.manager = master
        assert subnet.said("cannot load plugin") and set(engines_used(subnet)) == {"ftree"}
        assert master_guid(subnet) == fabric.host_addresses["port_guid"][15]
        assert np.array_equal(loaded_ports(subnet, live), before)
        assert subnet.service_level(*live.host_addresses["lid"][[1, 9]]) == 0
        assert join_broadcast(subnet, live) == 0

        host = port_id(fabric, fabric.host_switch[5], fabric.host_port[5])
        for command in ("Unlink", "ReLink"):
            subnet.console(f"{command} {host}")
            subnet.sweep()
        assert "Active" in subnet.run("ibportstate", str(live.host_addresses["lid"][5]), "1")
        assert "runs without the library" in attention(optnet, folder)


@pytest.mark.slow
def test_with_more_paths_than_ftree_can_route_updn_takes_its_place(optnet, build):
    fabric = load_fabric(TREE)
    flags = *write_site("routing_engine ftree,no_fallback\nlmc 0\n"), "--paths", 4
    folder = build(*flags)
    told = optnet("plugin", "--out", folder, *flags, "--json").json["notes"]
    assert any("It sets lmc 2" in note and "new LIDs" in note for note in told)
    (folder / "liboptnet.so").unlink()
    with running(fabric, folder) as subnet:
        assert engines_used(subnet) == ["updn"] and hosts_are_routed(subnet)


@pytest.mark.slow
def test_the_plugins_lanes_do_not_fold_those_of_the_sites_engine(build):
    folder = build(*write_site("routing_engine dfsssp\n"), "--lanes", 2)
    (folder / "liboptnet.so").unlink()
    with running(load_fabric("torus:6x6"), folder) as subnet:
        live = discover(subnet)
        assert engines_used(subnet) == ["dfsssp"] and served_levels(subnet, live).max() > 1
        lanes = lanes_at(subnet, live.switch_addresses["lid"][0], live.neighbours[0][0][0])
        assert (lanes[1:, :8] == np.arange(8)).all() and not loops(subnet, [], with_levels=True)


@pytest.mark.slow
def test_the_sites_cache_is_off_only_while_the_library_is_loaded(build):
    folder = build(*write_site("routing_engine ftree\nuse_ucast_cache TRUE\n"))
    with running(load_fabric(TREE), folder) as subnet:
        subnet.sweep()
        assert engines_used(subnet) == ["optnet", "optnet"]
        subnet.stop_manager(subnet.manager)
        (folder / "liboptnet.so").unlink()
        subnet.start_manager("-F", folder / "opensm.conf")
        subnet.sweep()
        assert engines_used(subnet)[2:] == ["ftree"] and subnet.said("cached")


@pytest.mark.parametrize("can_be_written", [True, False], ids=["removed", "unwritable"])
@pytest.mark.slow
def test_the_subnet_outlives_its_folder(optnet, build, can_be_written):
    """Permissions do not stop root, so a file in the folder's place is what refuses writes."""
    fabric, folder = load_fabric(TREE), build()
    with running(fabric, folder) as subnet:
        settle(subnet, folder)
        folder.rename("elsewhere")
        if not can_be_written:
            folder.touch()
        for link, kills_engine in ((0, False), (5, True)):
            if kills_engine:
                engine_of(subnet).kill()
            subnet.console(f"Unlink {port_id(fabric, *fabric.links[link, :2])}")
            subnet.sweep()
            assert is_fully_routed(subnet, discover(subnet)) and not loops(subnet)
            assert "are gone" in attention(optnet, folder)
            assert kills_engine or not subnet.said("optnet failed")
        if can_be_written:
            assert build() == folder


@pytest.mark.slow
def test_the_engine_starts_in_a_folder_that_takes_no_writes(build):
    """Permissions do not stop root, so folders stand where the files should go."""
    folder = build()
    for name in ("engine.log", "fabric.topo", "sweep.json", "state/answer.bin", "state/subnet"):
        (folder / name).mkdir(parents=True)
    with running(load_fabric(TREE), folder) as subnet:
        assert not subnet.said("optnet failed") and is_fully_routed(subnet, discover(subnet))


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        ("", "optnet,minhop"),
        ("routing_engine ftree, updn", "optnet,ftree,updn"),
        ("routing_engine torus-2QoS,no_fallback", "optnet,torus-2QoS,no_fallback"),
        ("routing_engine optnet,no_fallback\nevent_plugin_name optnet", "optnet,minhop"),
    ],
)
def test_the_sites_engines_follow_optnet(build, own, expected):
    settings = read_site(build(*write_site(own)) / "opensm.conf").settings
    assert settings["routing_engine"].value == expected
    assert settings["event_plugin_name"].value == "optnet"


def test_the_settings_that_opensm_reads_unasked_are_the_sites(build, monkeypatch):
    monkeypatch.setattr(site, "USUAL_FOLDER", Path("etc").resolve())
    Path("etc").mkdir()
    Path("etc/opensm.conf").write_text("routing_engine updn\nlmc 1\n")
    ours = read_site(build() / "opensm.conf")
    assert ours.lmc == 1 and ours.settings["routing_engine"].value == "optnet,updn"


def test_a_run_on_a_dump_with_an_lmc_does_not_lower_it(optnet, build):
    fabric = load_fabric(TREE)
    hosts = fabric.host_addresses.copy()
    hosts["lid"], hosts["lmc"] = 64 + 4 * np.arange(len(hosts)), 2
    save_design(route_with(replace(fabric, host_addresses=hosts), "updown"), Path("run"))
    assert read_site(build("--routing", "run") / "opensm.conf").lmc == 2
    refusal = optnet("plugin", "--out", "p", "--routing", "run", *write_site("lmc 0\n"))
    assert refusal.refused("site.conf, line 1", "lmc is 0")
