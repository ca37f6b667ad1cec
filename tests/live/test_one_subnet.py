"""A folder belongs to one subnet."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from optnet import load_fabric
from tests.live.managers import (
    STANDBY,
    attention,
    engines_used,
    hosts_are_routed,
    simulated,
    start_on,
)
from tests.opensm.running import needs_opensm, port_id, settle
from tests.support import wait_until

pytestmark = needs_opensm
TREE = "fattree:k=4,n=2"


def with_other_guids(fabric, hosts_kept=0):
    """The same cabling of other parts, but for the first hosts, which have been moved over."""
    switches, hosts = fabric.switch_addresses.copy(), fabric.host_addresses.copy()
    for addresses in (switches, hosts[hosts_kept:]):
        for field in ("node_guid", "port_guid"):
            addresses[field] += 2**32
    return replace(fabric, switch_addresses=switches, host_addresses=hosts)


def stored(folder):
    """What the folder remembers of its subnet."""
    files = [folder / "fabric.topo", folder / "sweep.json", *(folder / "state").rglob("*")]
    return {path: path.read_bytes() for path in files if path.is_file()}


@pytest.fixture
def folder(build):
    Path("site.conf").write_text("routing_engine ftree\n")
    return build("--site", "site.conf")


@pytest.mark.slow
def test_a_second_subnet_is_routed_by_the_sites_engine(optnet, folder):
    fabric, settings = load_fabric(TREE), folder / "opensm.conf"
    other = with_other_guids(fabric, hosts_kept=2)
    with simulated(fabric) as first, simulated(other) as second:
        start_on(first, fabric, 0, settings)
        settle(first, folder)
        before = stored(folder)
        start_on(second, other, 5, settings)
        assert engines_used(second) == ["ftree"] and hosts_are_routed(second)
        assert "a folder of its own" in second.said("belongs to another subnet")[0]
        assert stored(folder) == before
        port = f"0x{other.host_addresses['port_guid'][5]:016x}"
        assert f"{port} is on another subnet" in attention(optnet, folder)

        first.sweep()
        assert set(engines_used(first)) == {"optnet"}
        first.stop_manager(first.manager)
        second.sweep()
        assert set(engines_used(second)) == {"ftree"}

        shutil.rmtree(folder / "state")
        second.sweep()
        settle(second, folder)
        assert engines_used(second)[-1] == "optnet"
        wait_until(lambda: not attention(optnet, folder))


@pytest.mark.slow
def test_a_standby_says_before_a_takeover_that_its_folder_is_anothers(optnet, folder):
    fabric, other = load_fabric(TREE), with_other_guids(load_fabric(TREE))
    with simulated(fabric) as subnet:
        start_on(subnet, fabric, 0, folder / "opensm.conf")
    with simulated(other) as subnet:
        start_on(subnet, other, 0, "site.conf", "-p", "9")
        start_on(subnet, other, 5, folder / "opensm.conf", words="belongs to another subnet")
        assert subnet.said(STANDBY)
        wait_until(lambda: "is on another subnet" in attention(optnet, folder, "--standby"))


@pytest.mark.slow
def test_a_manager_that_was_cut_off_does_not_make_the_folder_forget_the_rest(folder):
    fabric = load_fabric(TREE)
    uplinks = [port_id(fabric, 0, port) for port, _ in fabric.neighbours[0]]
    with simulated(fabric) as subnet:
        master = start_on(subnet, fabric, 0, folder / "opensm.conf")
        subnet.console(*(f"Unlink {one}" for one in uplinks))
        subnet.sweep()
        assert load_fabric(folder / "fabric.topo").switch_count == 1
        subnet.stop_manager(master)
        start_on(subnet, fabric, 15, folder / "opensm.conf")
        assert set(engines_used(subnet)) == {"optnet"}


@pytest.mark.slow
def test_an_upgraded_folder_stays_with_the_subnet_that_it_has_routed(build, folder):
    fabric, other = load_fabric(TREE), with_other_guids(load_fabric(TREE))
    with simulated(fabric) as subnet:
        start_on(subnet, fabric, 0, folder / "opensm.conf")
    by_library = (folder / "state/subnet").read_text()
    (folder / "state/subnet").unlink()
    build("--site", "site.conf")
    assert sorted((folder / "state/subnet").read_text().split()) == sorted(by_library.split())
    with simulated(other) as subnet:
        start_on(subnet, other, 0, folder / "opensm.conf")
        assert engines_used(subnet) == ["ftree"]
