"""What a running OpenSM has really set up, judged by ibdmchk."""

import os
import re
from pathlib import Path

import pytest

from optnet import load_fabric
from optnet.infiniband.addresses import end_addresses
from optnet.infiniband.lfts_reading import read_lfts
from optnet.routing.trees import arrivals
from tests.subnet import INSTALLED, has_credit_loop

needs_opensm = pytest.mark.skipif(
    not INSTALLED and not os.environ.get("OPTNET_REQUIRE_PROGRAMS"),
    reason="needs opensm, ibsim-utils, infiniband-diags, ibutils, gcc and OpenSM's headers",
)
OPENSM_DUMPS = ["-s", "opensm-subnet.lst", "-f", "opensm.fdbs", "-m", "opensm.mcfdbs"]


def without_traps(folder):
    """So that a test decides when OpenSM sweeps."""
    with Path(folder, "opensm.conf").open("a") as settings:
        settings.write("sweep_on_trap FALSE\nsweep_interval 0\n")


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
    return int(re.search(r"sm lid (\d+)", subnet.run("sminfo"))[1])


def join_broadcast(subnet, fabric):
    """Every host joins. Return the group's SL."""
    guids = fabric.host_addresses["port_guid"][fabric.computes]
    (level,) = set(subnet.ask("join", [manager_lid(subnet), *guids]))
    subnet.sweep()
    assert (subnet.folder / "opensm.mcfdbs").read_text().count(" 0x0") >= len(guids)
    return level


def served_levels(subnet, fabric):
    """[source end, destination end], which are also written to read.psl."""
    ends = end_addresses(fabric)
    levels = subnet.ask("levels", [manager_lid(subnet), *ends["lid"]])
    with (subnet.folder / "read.psl").open("w") as file:
        for guid, row in zip(ends["node_guid"], levels, strict=True):
            pairs = zip(ends["lid"], row, strict=True)
            file.writelines(f"0x{guid:016x} {lid} {level}\n" for lid, level in pairs)
    return levels


def loops(subnet, flags=("-a", "-M"), with_levels=False):
    lanes = ["-c", "read.psl", "-d", "opensm-sl2vl.dump"] if with_levels else []
    return has_credit_loop([*OPENSM_DUMPS, *lanes, *flags], subnet.folder)
