"""With IPoIB's broadcast group joined, ibdmchk finds no loop in what OpenSM has set up."""

import numpy as np
import pytest

from optnet import load_design, load_fabric
from tests.opensm.running import (
    OPENSM_DUMPS,
    discover,
    is_fully_routed,
    join_broadcast,
    loops,
    needs_opensm,
    running,
    served_levels,
    write_levels,
)
from tests.subnet import has_credit_loop
from tests.support import IRR32, shared

pytestmark = needs_opensm
FABRICS = {
    "torus": lambda: "torus:6x5",
    "irregular": lambda: IRR32,
    "worn tree": lambda: "fattree:k=4,n=3,failed=4",
    "avakas": lambda: shared("fabrics/real/hwloc_avakas.ports"),
}


@pytest.mark.parametrize("way", ["plugin", "export"])
@pytest.mark.parametrize("name", FABRICS)
@pytest.mark.slow
def test_one_lane(optnet, name, way):
    source = FABRICS[name]()
    command = ["plugin"] if way == "plugin" else ["route", source, "--lanes", 1]
    outcome = optnet(*command, "--out", "out", "--time", 1)
    assert outcome.status == 0
    with running(load_fabric(source), "out") as subnet:
        live = discover(subnet)
        assert join_broadcast(subnet, live) == 0
        assert is_fully_routed(subnet, live) and not loops(subnet)
        assert subnet.said(f"{'optnet' if way == 'plugin' else 'file'} tables configured")


def test_control_opensms_own_tree_closes_a_loop(optnet, tmp_path):
    optnet("route", IRR32, "--lanes", 1, "--out", "out", "--time", 1)
    (tmp_path / "out/hop-weights.conf").write_text("")
    with running(load_fabric(IRR32), "out") as subnet:
        join_broadcast(subnet, discover(subnet))
        assert loops(subnet) and not loops(subnet, ["-a"])
        dumps = ["--lfts", subnet.folder / "opensm-lfts.dump", "--json"]
        assert optnet("verify", subnet.folder / "live.topo", *dumps).json["deadlock_free"]
        dumps += ["--mcfdbs", subnet.folder / "opensm.mcfdbs"]
        assert (
            optnet("verify", subnet.folder / "live.topo", *dumps).json["closed_by"] == "multicast"
        )


@pytest.mark.parametrize("name", ["torus", "irregular"])
def test_several_lanes(optnet, name):
    outcome = optnet("route", FABRICS[name](), "--out", "out", "--minimal", "--time", 2)
    design = load_design("out")
    assert design.lanes > 1 and outcome.status == 0
    with running(design.fabric, "out") as subnet:
        live = discover(subnet)
        level, levels = join_broadcast(subnet, live), served_levels(subnet, live)
    names = np.arange(16)
    names[[0, level]] = level, 0  # ibdmchk takes multicast to be on SL 0
    files = {"lfts": "opensm-lfts.dump", "psl": "read.psl", "sl2vl": "opensm-sl2vl.dump"}
    flags = [f"--{flag}={subnet.folder / file}" for flag, file in files.items()]
    flags += ["--mcfdbs", subnet.folder / "opensm.mcfdbs", "--multicast-sl", level]
    assert optnet("verify", subnet.folder / "live.topo", *flags).status == 0
    write_levels(subnet, live, names[levels])
    assert not has_credit_loop([*OPENSM_DUMPS, "-c", "read.psl", "-a", "-M"], subnet.folder)
    assert loops(subnet)
