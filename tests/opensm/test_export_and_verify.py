import re
from dataclasses import replace
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optnet import InputError, export_opensm, load_fabric, route_with
from optnet.opensm.check.verification import SubnetFiles, verify
from optnet.opensm.formats.lfts_writing import write_lfts
from optnet.opensm.formats.policy import read_policy
from optnet.routing.completion import repair_routes
from optnet.routing.subnet.fitting import fit_subnet
from optnet.routing.subnet.switch_routes import ports_to_ends
from tests.support import ROOT, all_routes, fabrics, shared, waits_of, walked_loads

RING = load_fabric("torus:5")


def tables(design, path):
    fabric = design.fabric
    with path.open("wb") as file:
        write_lfts(
            fabric, repair_routes(fabric, ports_to_ends(fabric, design.routing.path_ports))[0], file
        )
    return path


def with_entry(path, switch, lid, port):
    """Change one entry of one switch's table."""
    parts = path.read_text().split("Unicast")
    parts[switch + 1] = re.sub(rf"0x{lid:04x} \d+", f"0x{lid:04x} {port}", parts[switch + 1])
    path.write_text("Unicast".join(parts))
    return path


@given(fabric=fabrics())
@pytest.mark.slow
def test_an_export_reads_back_as_it_was(tmp_path, fabric):
    design = route_with(fabric, "lash")
    export_opensm(design, tmp_path)
    verdict = verify(fabric, tmp_path / "lfts.dump", SubnetFiles(tmp_path / "qos-policy.conf"))
    assert (verdict.deadlock_free, verdict.unrouted_pairs, verdict.lanes) == (True, 0, design.lanes)
    assert np.array_equal(verdict.channel_loads, walked_loads(design))


def test_the_policy_gives_every_pair_its_level(tmp_path):
    design = route_with(load_fabric("torus:6x6,hosts=2"), "lash")
    export_opensm(design, tmp_path)
    end_class, levels, *_ = read_policy(tmp_path / "qos-policy.conf").levels_on(design.fabric)
    levels = levels[np.ix_(end_class[:72], end_class[:72])]
    assert levels.any()
    assert np.array_equal(levels, [design.routing.lane_rule.levels_from(h) for h in range(72)])


def test_nothing_is_exported_that_can_deadlock_or_has_no_lids(tmp_path):
    with pytest.raises(InputError, match="can deadlock"):
        export_opensm(route_with(RING, "minhop"), tmp_path)
    addresses = RING.host_addresses.copy()
    addresses["lid"][2] = 0
    with pytest.raises(InputError, match=r"'H2_0' has no LID.*opensm -o"):
        export_opensm(route_with(replace(RING, host_addresses=addresses), "lash"), tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_folder_name_cannot_add_settings(tmp_path):
    folder = tmp_path / "x\nrouting_engine minhop #"
    export_opensm(route_with(RING, "lash"), folder)
    assert "minhop" not in (folder / "opensm.conf").read_text()


def test_a_credit_loop_is_named_by_switch_and_port(optnet, tmp_path):
    outcome = optnet(
        "verify", "torus:5", "--lfts", tables(route_with(RING, "minhop"), tmp_path / "t"), "--json"
    )
    hops = [
        re.match(r"(S\d) port \d -> (S\d) port \d, lane 0", hop) for hop in outcome.json["cycle"]
    ]
    assert (outcome.status, outcome.json["deadlock_free"], len(hops)) == (1, False, 5)
    assert [hop[2] for hop in hops] == [hop[1] for hop in hops[1:] + hops[:1]]


def test_loops_and_holes(tmp_path):
    line = load_fabric("mesh:4")
    design = route_with(line, "minhop")
    looped = verify(line, with_entry(tables(design, tmp_path / "t"), switch=1, lid=4, port=2))
    assert (looped.unrouted_pairs, looped.looping_pairs) == (2, 2)
    assert looped.broken_routes == ["H0_0 to H3_0: forwarding loop S0 -> S1 -> S0"]
    holed = verify(line, with_entry(tables(design, tmp_path / "t"), switch=2, lid=4, port=255))
    assert (holed.unrouted_pairs, holed.looping_pairs) == (3, 0)
    assert holed.broken_routes == ["H0_0 to H3_0: S2 has no entry"]


def test_every_lid_of_a_range_is_checked(tmp_path):
    fabric = load_fabric(ROOT / "tests/data/untidy.topo")
    path = tables(route_with(fabric, "updown"), tmp_path / "t")
    assert verify(fabric, path).unrouted_pairs == 0
    assert verify(fabric, with_entry(path, switch=0, lid=13, port=255)).unrouted_pairs == 3


def test_entries_follow_port_guids_when_lids_have_changed(tmp_path):
    path, addresses = tables(route_with(RING, "updown"), tmp_path / "t"), RING.host_addresses.copy()
    addresses["lid"] = addresses["lid"][::-1].copy()
    assert verify(replace(RING, host_addresses=addresses), path).unrouted_pairs == 0


def test_replies_on_the_level_of_their_request(tmp_path):
    """Lane 1 towards lower numbers is safe on a ring, but only one way."""
    path, policy = tables(route_with(RING, "minhop"), tmp_path / "t"), tmp_path / "p"
    guids = zip(RING.host_addresses["port_guid"], RING.switch_addresses["port_guid"], strict=True)
    groups = "".join(
        f"port-group\nname: h{n}\nport-guid: {host:#x}, {switch:#x}\nend-port-group\n"
        for n, (host, switch) in enumerate(guids)
    )
    rules = "".join(
        f"qos-match-rule\nsource: h{a}\ndestination: h{b}\n"
        "qos-level-name: low\nend-qos-match-rule\n"
        for a in range(5)
        for b in range(a)
    )
    levels = "".join(
        f"qos-level\nname: {name}\nsl: {sl}\nend-qos-level\n"
        for sl, name in enumerate(["DEFAULT", "low"])
    )
    text = f"port-groups\n{groups}end-port-groups\nqos-levels\n{levels}end-qos-levels\n"
    policy.write_text(text + f"qos-match-rules\n{rules}end-qos-match-rules\n")
    assert verify(RING, path, SubnetFiles(policy), one_way=True).deadlock_free
    assert not verify(RING, path, SubnetFiles(policy)).deadlock_free
    policy.write_text(text.replace("sl: 1", "level: 1"))
    with pytest.raises(InputError, match="line 30: 'level' cannot stand here"):
        verify(RING, path, SubnetFiles(policy))


def test_production_tables_of_a_real_cluster():
    fabric = load_fabric(shared("fabrics/real/hwloc_avakas.ports"))
    verdict = verify(fabric, shared("fabrics/real/hwloc_avakas.ibroute"))
    assert (verdict.max_load, verdict.unrouted_pairs, verdict.deadlock_free) == (332, 0, True)


def test_verify_names_the_likely_cause_of_a_false_alarm(optnet):
    optnet("export", "torus:5x3", "--routing", "lash", "--out", "other")
    optnet("export", "mesh:2x2,hosts=15", "--routing", "updown", "--out", "o")
    lines = Path("o/lfts.dump").read_text().splitlines()
    Path("cut.fts").write_text("\n".join(line for line in lines if not line.startswith("0x0040")))
    assert "highest LID, 64" in optnet("verify", "o/fabric.net", "--lfts", "cut.fts").err
    assert "highest LID" not in optnet("verify", "o/fabric.net", "--lfts", "o/lfts.dump").err
    for name in ("o/lfts.dump", "other/qos-policy.conf"):
        Path(name).write_text(Path(name).read_text().replace("0x00000000001", "0x00000000009"))
    outcome = optnet(
        "verify", "o/fabric.net", "--lfts", "o/lfts.dump", "--policy", "other/qos-policy.conf"
    )
    assert "(60 found)" in outcome.err and "another fabric's" in outcome.err
    assert "Deadlock-free" not in outcome.out


def test_faults_besides_loops_and_holes(optnet, tmp_path):
    path = tables(route_with(RING, "updown"), tmp_path / "t")
    text, guids = path.read_text(), [f"{guid:016x}" for guid in RING.host_addresses["port_guid"]]

    def fault_in(changed):
        path.write_text(changed)
        outcome = optnet("verify", "torus:5", "--lfts", path, "--json")
        assert outcome.status == 1
        return outcome.json["faults"][0]

    assert not verify(RING, path).faults
    closed = f"0x{RING.switch_addresses['lid'][2]:04x}"
    assert "port 255" in fault_in(re.sub(rf"{closed} \d+", f"{closed} 255", text, count=1))
    assert "which the fabric lacks" in fault_in(text.replace(guids[1], "0000000000abcdef"))
    assert ", and that of" in fault_in(text.replace(guids[1], guids[2], 1))


def test_the_manager_can_close_a_loop(optnet):
    optnet("export", "torus:5x5", "--routing", "lash", "--out", "o")
    flags = (
        "verify",
        "torus:5x5",
        "--lfts",
        "o/lfts.dump",
        "--policy",
        "o/qos-policy.conf",
        "--json",
    )
    (level,) = re.findall(r"sm_sl (\d+)", Path("o/opensm.conf").read_text())
    assert optnet(*flags, "--sm-sl", level).json["deadlock_free"]
    assert optnet(*flags, "--sm-sl", 0).json["closed_by"] == "the manager's traffic"


@given(fabrics(), st.sampled_from(["lash", "updown"]), st.integers(0, 2))
def test_all_that_a_fitted_subnet_calls_safe_is_safe(fabric, routing, spare):
    design = route_with(fabric, routing)
    subnet = fit_subnet(design.tables, design.routing.lane_rule.lane_count + spare)
    assert all_routes(subnet.between_hosts()) == all_routes(design)
    for manager in range(0 if subnet.unsafe else len(fabric.end_switch)):
        assert nx.is_directed_acyclic_graph(waits_of(replace(subnet, managers=(manager,))))
