"""What a running OpenSM has really set up, judged by ibdmchk."""

import json
import os
import re
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import psutil
import pytest

from optnet import load_fabric
from optnet.network.formats.ibnetdiscover import write_net_file
from optnet.opensm.addresses import end_addresses
from optnet.opensm.formats.lfts import read_lfts
from optnet.routing.trees import arrivals
from tests.subnet import INSTALLED, Subnet, has_credit_loop

needs_opensm = pytest.mark.skipif(
    not INSTALLED and not os.environ.get("OPTNET_REQUIRE_PROGRAMS"),
    reason="needs opensm, ibsim-utils, infiniband-diags, ibutils, gcc and OpenSM's headers",
)
OPENSM_DUMPS = ["-s", "opensm-subnet.lst", "-f", "opensm.fdbs", "-m", "opensm.mcfdbs"]


@contextmanager
def running(fabric, folder, *commands, traps=False, options=()):
    """OpenSM with the folder's settings, after these commands to ibsim."""
    folder = Path(folder).resolve()
    if not traps:  # so that the test decides when it sweeps
        with (folder / "opensm.conf").open("a") as settings:
            settings.write("sweep_on_trap FALSE\nsweep_interval 0\n")
    write_net_file(fabric, folder.with_suffix(".net"))
    with Subnet(folder.with_suffix(".net"), mkdtemp(dir=folder.parent)) as subnet:
        subnet.console(*commands)
        subnet.environment["LD_LIBRARY_PATH"] = str(folder)
        subnet.start_manager("-F", folder / "opensm.conf", *options)
        yield subnet


def engine_of(subnet):
    (engine,) = psutil.Process(subnet.manager.pid).children()
    return engine


def last_word(subnet):
    return [line for line in subnet.said("-> optnet: ") if "is passed over" not in line][-1]


def settle(subnet, folder):
    """Wait until the engine routes again, has no step left, and its last sweep is over."""

    def is_settled():
        words = subnet.said("-> optnet: ") or [""]
        text, facts = subnet.log.read_text(errors="replace"), Path(folder, "state/routing.json")
        is_over = "SUBNET UP" in text.rpartition(words[-1])[2] and "entries changed" in words[-1]
        is_fresh = (
            facts.exists()
            and facts.stat().st_mtime_ns >= Path(folder, "fabric.topo").stat().st_mtime_ns
        )
        return (
            is_over
            and is_fresh
            and not json.loads(facts.read_text())["is_under_way"]
            and words == subnet.said("-> optnet: ")
        )

    subnet.wait_until(is_settled)


def switch_id(fabric, switch):
    return f'"S-{fabric.switch_addresses["node_guid"][switch]:016x}"'


def port_id(fabric, switch, port):
    return f"{switch_id(fabric, switch)}[{port}]"


def discover(subnet):
    (subnet.folder / "live.topo").write_text(subnet.run("ibnetdiscover", "-f"))
    return load_fabric(subnet.folder / "live.topo")


def loaded_ports(subnet, fabric):
    """[end, switch]"""
    return read_lfts(subnet.folder / "opensm-lfts.dump", fabric).ports[0]


def is_fully_routed(subnet, fabric):
    return arrivals(fabric, loaded_ports(subnet, fabric)).all()


def manager_lid(subnet):
    """ibsim loses the first packet that it hands to a killed client."""
    answers = (re.search(r"sm lid (\d+)", subnet.run("sminfo")) for _ in range(3))
    return int(next(filter(None, answers))[1])


def join_broadcast(subnet, fabric):
    """Every host joins. Return the group's SL."""
    guids = fabric.host_addresses["port_guid"][fabric.computes]
    (level,) = set(subnet.ask("join", [manager_lid(subnet), *guids]))
    subnet.sweep()
    assert (subnet.folder / "opensm.mcfdbs").read_text().count(" 0x0") >= len(guids)
    return level


def served_levels(subnet, fabric):
    """[source end, destination end], which are also written to read.psl."""
    levels = np.array(subnet.ask("levels", [manager_lid(subnet), *end_addresses(fabric)["lid"]]))
    write_levels(subnet, fabric, levels)
    return levels


def write_levels(subnet, fabric, levels):
    ends = end_addresses(fabric)
    with (subnet.folder / "read.psl").open("w") as file:
        for guid, row in zip(ends["node_guid"], levels, strict=True):
            pairs = zip(ends["lid"], row, strict=True)
            file.writelines(f"0x{guid:016x} {lid} {level}\n" for lid, level in pairs)


def lanes_at(subnet, lid, port_out):
    """[port in][level] -> lane, as the switch or adapter itself reports it."""
    rows = re.findall(r"out +\d+: (.*)", subnet.run("smpquery", "sl2vl", str(lid), str(port_out)))
    return np.array([re.findall(r"\d+", row) for row in rows], int)


def loops(subnet, flags=("-a", "-M"), with_levels=False):
    lanes = ["-c", "read.psl", "-d", "opensm-sl2vl.dump"] if with_levels else []
    return has_credit_loop([*OPENSM_DUMPS, *lanes, *flags], subnet.folder)
