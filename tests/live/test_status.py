"""`--status` says whether what runs is what the files now say."""

import json
import os
import re
import shutil
import signal
import time
from pathlib import Path

import pytest

from optnet import load_fabric, route_with
from optnet.designs.archive import save_design
from optnet.live import installation
from optnet.network.formats.ibnetdiscover import write_net_file
from tests.live.managers import STANDBY, attention, simulated, start_on
from tests.opensm.running import discover, engine_of, needs_opensm, running, settle
from tests.support import wait_until

pytestmark = needs_opensm
TREE = "fattree:k=4,n=2"


def gauges(optnet, folder, *flags):
    lines = optnet("plugin", "--status", folder, "--prometheus", *flags).out.splitlines()
    return dict(line.rsplit(" ", 1) for line in lines if not line.startswith("#"))


def restart(subnet, folder):
    subnet.stop_manager(subnet.manager)
    subnet.start_manager("-F", folder / "opensm.conf")
    settle(subnet, folder)


@pytest.mark.slow
def test_another_manager_has_taken_over(optnet, build):
    fabric, folder = load_fabric(TREE), build()
    Path("other.conf").write_text("sm_priority 9\n")
    with simulated(fabric) as subnet:
        start_on(subnet, fabric, 0, folder / "opensm.conf")
        settle(subnet, folder)
        assert not attention(optnet, folder) and gauges(optnet, folder)["optnet_is_master"] == "1"
        start_on(subnet, fabric, 15, "other.conf", words="Entering MASTER")
        wait_until(lambda: "is not the master: it stands by" in attention(optnet, folder))
        assert not attention(optnet, folder, "--standby")
        found = gauges(optnet, folder, "--standby")
        assert (found["optnet_is_master"], found["optnet_is_standby"]) == ("0", "1")
        assert found["optnet_needs_attention"] == "0"


@pytest.mark.slow
def test_a_standby_on_the_masters_machine(optnet, build):
    fabric, folder = load_fabric(TREE), build()
    with simulated(fabric) as subnet:
        start_on(subnet, fabric, 0, folder / "opensm.conf", "-p", "9")
        settle(subnet, folder)
        copy = Path(shutil.copytree(folder, "copy"))
        assert "No OpenSM on this machine" in attention(optnet, copy, "--standby")
        start_on(subnet, fabric, 7, copy / "opensm.conf", words=STANDBY)
        start_on(subnet, fabric, 15, folder / "opensm.conf", words=STANDBY)
        wait_until(lambda: not attention(optnet, folder))
        wait_until(lambda: not attention(optnet, copy, "--standby"))
        assert "is not the master" in attention(optnet, copy)
        shutil.rmtree(copy / "managers")  # as a new copy of the folder may
        wait_until(lambda: not attention(optnet, copy, "--standby"))


@pytest.mark.slow
def test_a_frozen_or_dead_process_and_a_reused_pid(optnet, build):
    folder = build()
    with running(load_fabric(TREE), folder) as subnet:
        settle(subnet, folder)
        subnet.manager.send_signal(signal.SIGSTOP)
        wait_until(lambda: "no sign of life" in attention(optnet, folder))
        assert gauges(optnet, folder)["optnet_is_master"] == "0"
        subnet.manager.send_signal(signal.SIGCONT)
        wait_until(lambda: not attention(optnet, folder))

        (folder / "engine").chmod(0o600)
        engine_of(subnet).kill()
        wait_until(lambda: "has no engine: its process is dead" in attention(optnet, folder))
        (folder / "engine").chmod(0o700)
        wait_until(lambda: not attention(optnet, folder))

        subnet.stop_manager(subnet.manager, signal.SIGKILL)
    (record,) = (folder / "managers").iterdir()
    for path in (record, folder / "sweep.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"pid": os.getpid()}))
    assert "has ended" in attention(optnet, folder)


@pytest.mark.slow
def test_changed_settings_are_named_until_they_run(optnet, build):
    Path("site.conf").write_text("partition_config_file partitions.conf\n")
    Path("partitions.conf").write_text("Default=0x7fff,ipoib : ALL=full;\n")
    fabric, folder = load_fabric(TREE), build("--site", "site.conf")
    with simulated(fabric) as subnet:
        subnet.environment["LD_LIBRARY_PATH"] = str(folder)
        subnet.start_manager("-F", folder / "opensm.conf")
        settle(subnet, folder)
        build("--site", "site.conf")
        assert not attention(optnet, folder)

        for path in (Path("site.conf"), Path("partitions.conf"), folder / "partitions.conf"):
            before = path.read_text()
            path.write_text(f"{before}# more\n")
            assert f"{path.resolve()} has changed" in attention(optnet, folder)
            path.write_text(before)
        Path("site.conf").write_text("sm_priority 3\n")
        assert "--site site.conf" in attention(optnet, folder)

        for flags, name in (
            ([], "opensm.conf"),
            (["--settle", 7], "engine.json"),
            (["--settle", 7, "--timeout", 29], "liboptnet.so"),
        ):
            build("--site", "site.conf", *flags)
            assert f"does not run with what is now in {name}. Restart" in attention(optnet, folder)
            restart(subnet, folder)
            assert not attention(optnet, folder)


@pytest.mark.slow
def test_inputs_that_are_bad_or_wait(optnet, build):
    fabric = load_fabric(TREE)
    Path("nodes").write_text("\n".join(fabric.host_names))
    folder = build("--allocations", "jobs", "--compute-nodes", "nodes", "--search", 0.5)
    with running(fabric, folder) as subnet:
        settle(subnet, folder)
        assert "job list cannot be used" in attention(optnet, folder)
        for error in (
            "slurm_load_jobs error: Unable to contact slurm controller (connect failure)",
            "squeue: error: Invalid job format specification",
            "/bin/sh: 1: squeue: not found",
        ):
            Path("jobs").write_text(f"{error}\n")
            assert "job list cannot be used" in attention(optnet, folder)
        for jobs in ("job,host\n1,H0_0\n1,H1_0\n", ""):
            Path("jobs").write_text(jobs)
            wait_until(lambda: not attention(optnet, folder))

        Path("nodes").write_text("\n".join(fabric.host_names[1:]))
        assert "nodes has changed since the last sweep" in attention(optnet, folder)
        (folder / "next").mkdir()
        assert "next has no best.npz" in attention(optnet, folder)
        save_design(route_with(discover(subnet), "updown"), folder / "next")
        assert "A routing waits" in attention(optnet, folder)
        subnet.sweep()
        settle(subnet, folder)
        assert not attention(optnet, folder)


@pytest.mark.slow
def test_an_opensm_that_routes_with_another_engine_or_cannot_write(optnet, build):
    folder = build()
    with running(load_fabric(TREE), folder, options=["-R", "updn"]) as subnet:
        assert "routes with updn, and not with optnet" in attention(optnet, folder)
        assert gauges(optnet, folder)['optnet_routed_by{router="site"}'] == "1"
        (folder / "managers").rename("aside")
        (folder / "managers").touch()
        subnet.sweep()
        assert f"cannot write to {folder}" in attention(optnet, folder)


@pytest.mark.slow
def test_a_part_is_safe_to_pull_only_while_that_is_known(optnet, build):
    fabric, drained = load_fabric(TREE), Path("drained")
    drained.touch()
    folder, spine = build("--drained", drained), fabric.switch_names[-1]

    def says_safe():
        return f"{spine} is drained, and safe to pull" in optnet("plugin", "--status", folder).out

    with running(fabric, folder) as subnet:
        settle(subnet, folder)
        assert not says_safe()
        drained.write_text(f"{spine}\n")
        wait_until(says_safe)
        status = optnet("plugin", "--status", folder, "--json")
        cause = f"It is listed in {drained.absolute()}, line 1."
        assert status.json["drains"] == [{"name": spine, "state": "drained", "cause": cause}]
        assert status.status == 0

        drained.write_text("")
        assert not says_safe()
        drained.write_text(f"{spine}\n")
        wait_until(says_safe)

        (folder / "engine").chmod(0o600)
        engine_of(subnet).kill()
        subnet.sweep()
        assert not says_safe() and f"Do not pull {spine}" in attention(optnet, folder)
        (folder / "engine").chmod(0o700)
        wait_until(says_safe)
    assert not says_safe()


@pytest.mark.parametrize("lanes", [1, 2])
def test_partitions_that_get_another_level_matter_on_several_lanes(optnet, build, lanes):
    partitions = Path("partitions.conf").resolve()
    partitions.write_text("Default=0x7fff,ipoib : ALL=full;\n")
    Path("site.conf").write_text(f"partition_config_file {partitions}\n")
    folder = build("--site", "site.conf", "--lanes", lanes)
    assert "partition" not in attention(optnet, folder).replace(str(folder), "")
    partitions.write_text("Default=0x7fff,ipoib : ALL=full;\nstorage=0x2,sl=3 : ALL=full;\n")
    assert (f"{partitions}, line 2" in attention(optnet, folder)) == (lanes > 1)


def test_a_folder_of_another_release_is_named(optnet, build, monkeypatch):
    folder = build()
    monkeypatch.setattr(installation, "digest_of_sources", lambda: "a later one")
    assert "Another version of optnet" in attention(optnet, folder)
    (folder / "installation.json").unlink()
    assert "An earlier release" in attention(optnet, folder)


def test_a_drain_is_checked_when_the_plugin_is_installed(optnet, build):
    fabric, drained = load_fabric(TREE), Path("drained")
    arguments = "plugin", "--out", "my plug-in", "--drained", drained
    assert optnet(*arguments).refused("--drained", "drained") and not Path("my plug-in").exists()
    drained.write_text(f"{fabric.switch_names[0]}\n")
    folder = build("--drained", drained)
    assert json.loads((folder / "engine.json").read_text())["drained"] == str(drained.resolve())
    write_net_file(fabric, folder / "fabric.topo")
    assert optnet(*arguments).refused("line 1", "would cut off 4 hosts")
    drained.write_text(f"{fabric.switch_names[-1]}\nspine9\n")
    assert "line 2: the last sweep's fabric has no spine9" in optnet(*arguments).err


@pytest.mark.slow
def test_the_engines_log_counts_only_the_subnets_nodes(build):
    """After a sweep the engine warms up on small fabrics, and answers the next only after that."""
    folder = build()
    with running(load_fabric(TREE), folder) as subnet:
        time.sleep(1)
        subnet.sweep()
        settle(subnet, folder)
    counts = re.findall(r"All (\d+) nodes", (folder / "engine.log").read_text())
    assert set(counts) == {"16"}
