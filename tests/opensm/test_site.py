"""Exports beside a site's own settings, and in a subnet that has changed a little."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from optnet import load_fabric, route_with
from tests.opensm.running import (
    discover,
    is_fully_routed,
    join_broadcast,
    lanes_at,
    needs_opensm,
    port_id,
    running,
    served_levels,
)

SPEC = "torus:5x5"
FABRIC = load_fabric(SPEC)
STORAGE = FABRIC.host_addresses["port_guid"][0]
POLICY = f"""qos-ulps
default : 0
end-qos-ulps
port-groups
port-group
name: storage
port-guid: {STORAGE:#x}
end-port-group
end-port-groups
qos-levels
qos-level
name: lustre
sl: 1
end-qos-level
end-qos-levels
qos-match-rules
qos-match-rule
destination: storage
qos-level-name: lustre
end-qos-match-rule
end-qos-match-rules
"""
LANES = "0,1,3,2,5,4,7,6,15,15,15,15,15,15,15,15"


def write_site(settings="", policy=POLICY, partitions="Default=0x7fff,ipoib,sl=2 : ALL=full;\n"):
    Path("site").mkdir(exist_ok=True)
    Path("site/qos-policy.conf").write_text(policy)
    Path("site/partitions.conf").write_text(partitions)
    Path("site/opensm.conf").write_text(
        f"# ours\nsm_priority 7\nqos TRUE\nqos_swe_sl2vl {LANES}\nrouting_engine minhop\n"
        f"partition_config_file {Path('site/partitions.conf').resolve()}\n{settings}"
    )
    return "--site", "site/opensm.conf"


def export(optnet, *flags, routing="lash", fabric=SPEC):
    return optnet("export", fabric, "--routing", routing, "--out", "o", "--replace", *flags)


@needs_opensm
def test_a_site_keeps_its_levels_lanes_and_settings(optnet):
    outcome = export(optnet, *write_site())
    assert "except routing_engine" in outcome.out and "NOT SAFE" not in outcome.out
    assert "sm_priority 7" in Path("o/opensm.conf").read_text()
    with running(FABRIC, "o") as subnet:
        live = discover(subnet)
        assert join_broadcast(subnet, live) == 2
        levels = served_levels(subnet, live)
        lanes = lanes_at(subnet, live.switch_addresses["lid"][3], 2)[3]
    assert ",".join(map(str, lanes)) == LANES
    others, layers = levels[:25, 1:25], route_with(FABRIC, "lash").routing.lane_rule.pair_levels()
    assert (levels[:, 0] == 1).all() and not np.isin(others, [1, 2]).any()
    assert len(set(zip(others.flat, layers[:, 1:].flat, strict=True))) == layers.max() + 1 > 1
    files = {"lfts": "opensm-lfts.dump", "psl": "read.psl", "sl2vl": "opensm-sl2vl.dump"}
    flags = [f"--{flag}={subnet.folder / file}" for flag, file in files.items()]
    flags += ["--mcfdbs", subnet.folder / "opensm.mcfdbs", "--multicast-sl", 2, "--one-way"]
    assert optnet("verify", subnet.folder / "live.topo", *flags).status == 0


@pytest.mark.parametrize(
    ("site", "words"),
    [
        ({"settings": "max_op_vls 1\n"}, ["max_op_vls", "line 7", "--lanes 1"]),
        ({"settings": "qos_swe_sl2vl 0,0,0,0,0,0,0,0\n"}, ["line 7", "leave 1 free"]),
        ({"settings": "lmc 2\n"}, ["line 7", "lmc"]),
        ({"settings": "sm_sl many\n"}, ["line 7", "'many'"]),
        ({"policy": POLICY.replace("destination: storage", "qos-class: 4")}, ["can deadlock"]),
        ({"policy": POLICY.replace("default : 0", "ipoib : 3\ndefault : 0")}, ["line 2", "SL 3"]),
        ({"policy": POLICY + "# end"}, ["qos-policy.conf", "OpenSM would drop"]),
    ],
)
def test_a_conflict_is_named(optnet, site, words):
    assert export(optnet, *write_site(**site)).refused(*words)
    assert not Path("o/lfts.dump").exists()


def test_one_lane_goes_with_any_site(optnet):
    site = write_site(policy=POLICY.replace("destination: storage", "qos-class: 4"))
    assert "safe with any host software" in export(optnet, *site, routing="updown").out
    ours, theirs = (Path(folder, "opensm.conf").read_text() for folder in ("o", "site"))
    *kept, policy = re.findall("^qos.*", ours, re.M)
    assert kept == re.findall("^qos.*", theirs, re.M)
    # The site names no policy, so OpenSM would not find the one that lies beside its settings.
    assert policy == f"qos_policy_file {Path('o/qos-policy.conf').resolve()}"


@needs_opensm
def test_opensm_serves_the_copies_of_a_site_that_is_gone(optnet):
    site = write_site()
    Path("site").rename("copied")
    assert export(optnet, site[0], "copied/opensm.conf", routing="updown").status == 0
    shutil.rmtree("copied")
    with running(FABRIC, "o") as subnet:
        live = discover(subnet)
        assert join_broadcast(subnet, live) == 2
        assert (served_levels(subnet, live)[:, 0] == 1).all()


def test_an_export_that_relies_on_its_lanes_names_no_file_that_was_not_read(optnet):
    site = write_site()
    Path("site/partitions.conf").unlink()
    assert export(optnet, *site).status == 0
    assert str(Path("site").resolve()) not in Path("o/opensm.conf").read_text()


def test_what_does_not_fit_the_lanes_is_refused_with_its_mend(optnet):
    refusal = export(optnet, "--lanes", route_with(FABRIC, "lash").lanes)
    (mend,) = re.findall(r"--lanes (\d+)", refusal.out)
    assert refusal.status == 1 and "optnet plugin" in refusal.out and not Path("o").exists()
    assert export(optnet, "--lanes", mend).status == 0


def test_the_ports_lane_caps_hold(optnet):
    optnet("convert", SPEC, "f.topo")
    Path("f.topo").write_text(Path("f.topo").read_text().replace("4xSDR", "4xSDR s=1 w=2 v=1"))
    assert export(optnet, fabric="f.topo").refused("the link", "allows 1")
    assert optnet("route", "f.topo", "--out", "r", "--time", 1, "--json").json["lanes"] == 1


@needs_opensm
def test_absent_hosts_neither_stop_opensm_nor_take_anothers_entry(optnet):
    """Their LIDs are past the end of the tables, or are given to the hosts that are there."""
    fabric = load_fabric("fattree:k=12,n=2")
    export(optnet, routing="ftree", fabric="fattree:k=12,n=2")
    absent = [*range(5), *range(44, 144)]
    off = [f"Unlink {port_id(fabric, fabric.host_switch[n], fabric.host_port[n])}" for n in absent]
    with (Path("o/opensm.conf")).open("a") as settings:
        settings.write("reassign_lids TRUE\n")
    with running(fabric, "o", *off) as subnet:
        live = discover(subnet)
        assert live.host_count == 39 and live.switch_addresses["lid"].max() < 64
        assert subnet.said("file tables configured") and is_fully_routed(subnet, live)
