"""Every LID in a file of tables counts, whatever the LMC of the fabric's dump."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optnet import load_fabric, route_with
from optnet.designs.archive import load_design
from optnet.network.formats.ibnetdiscover import write_net_file
from optnet.opensm.addresses import end_addresses, with_lids_for
from optnet.opensm.check.verification import SubnetFiles, verify
from optnet.opensm.formats.lfts import read_lfts
from optnet.routing.subnet.fitting import fit_subnet
from tests.opensm.running import needs_opensm
from tests.subnet import Subnet

TREE = load_fabric("leafspine:leaves=3,spines=4,hosts=2")
HEADER = "Unicast lids [0-999] of switch Lid 1 guid 0x{switch:016x} ('a switch'):"
FORMS = {
    "opensm": (HEADER, "0x{lid:04x} {port:03d} # Channel Adapter portguid 0x{guid:016x}: 'a'"),
    "ibroute": (HEADER, "0x{lid:04x} {port:03d} : (path #1 out of 4: portguid 0x{guid:016x})"),
    "offsets": (HEADER, "0x{offset:04x} {port:03d} # portguid 0x{guid:016x}"),
    "ibroute -n": (HEADER, "0x{lid:04x} {port:03d} "),
    "fdbs": ("dump_ucast_routes: Switch 0x{switch:016x}", "0x{lid:04X} : {port:03d}  : 02 : yes"),
}


def hiding_the_lmc(fabric):
    """As `ibnetdiscover -p` shows it."""
    hosts = fabric.host_addresses.copy()
    hosts["lmc"] = 0
    return replace(fabric, host_addresses=hosts)


SUBNET = with_lids_for(TREE, 4)
DUMPS = {
    "before the LMC was raised": TREE,
    "without the LMC": hiding_the_lmc(SUBNET),
    "with a lower LMC": with_lids_for(TREE, 2),
    "with the same LMC": SUBNET,
}
every_form = pytest.mark.parametrize("form", FORMS)
every_dump = pytest.mark.parametrize("dump", DUMPS)


def through_each_spine():
    """[path, end, switch], in which path n to a host crosses spine n."""
    to_ends = fit_subnet(route_with(TREE, "updown").tables, 1).ports
    ports = np.stack([to_ends] * 4)
    for path, host, leaf in np.ndindex(4, TREE.host_count, 3):
        if TREE.host_switch[host] != leaf:
            ports[path, host, leaf] = 3 + path
    return ports


def written(path, subnet, ports, form, left_out=()):
    header, entry = FORMS[form]
    lines = []
    for switch, switch_guid in enumerate(subnet.switch_addresses["node_guid"].tolist()):
        lines.append(header.format(switch=switch_guid))
        for end, (_, guid, _, base, lmc) in enumerate(end_addresses(subnet).tolist()):
            for offset in range(2**lmc):
                if (offset, end) not in left_out:
                    port = ports[offset, end, switch]
                    lines.append(
                        entry.format(lid=base + offset, offset=offset, port=port, guid=guid)
                    )
    Path(path).write_text("\n".join(lines))
    return path


@every_form
@every_dump
def test_all_four_paths_are_read(tmp_path, form, dump):
    ports = through_each_spine()
    path = written(tmp_path / "t", SUBNET, ports, form)
    assert np.array_equal(route_with(DUMPS[dump], str(path)).tables.path_ports, ports[:, :6])
    verdict = verify(DUMPS[dump], path)
    assert (verdict.unrouted_pairs, verdict.faults) == (0, [])
    # Each of a leaf's four uplinks takes a quarter of its 2 x 4 pairs.
    assert verdict.max_load == 2


@every_form
@every_dump
@pytest.mark.parametrize("offset", [0, 2])
def test_a_misrouted_path_is_found(tmp_path, form, dump, offset):
    ports = through_each_spine()
    for host, (leaf, port) in enumerate(zip(TREE.host_switch, TREE.host_port, strict=True)):
        ports[offset, host, leaf] = 3 - port  # its neighbour's
    assert verify(DUMPS[dump], written(tmp_path / "t", SUBNET, ports, form)).unrouted_pairs == 30


@every_form
@every_dump
def test_a_lid_that_is_left_out_has_no_routes(tmp_path, form, dump):
    path = written(tmp_path / "t", SUBNET, through_each_spine(), form, left_out=[(0, 3)])
    assert verify(DUMPS[dump], path).unrouted_pairs == 5


@every_form
@pytest.mark.parametrize("paths", [1, 2])
def test_a_dump_with_more_lids_than_the_tables(tmp_path, form, paths):
    ports = through_each_spine()[:paths]
    path = written(tmp_path / "t", with_lids_for(TREE, paths), ports, form)
    assert np.array_equal(route_with(SUBNET, str(path)).tables.path_ports, ports[:, :6])
    verdict = verify(SUBNET, path)
    assert verdict.unrouted_pairs == 30 and "lmc is lowered" in verdict.notes[0]


@given(
    lmcs=st.lists(st.integers(0, 2), min_size=6, max_size=6), form=st.sampled_from(sorted(FORMS))
)
def test_ports_may_differ_in_their_lmc(tmp_path, lmcs, form):
    hosts = SUBNET.host_addresses.copy()
    hosts["lmc"] = lmcs
    subnet, ports = replace(SUBNET, host_addresses=hosts), through_each_spine()
    path = written(tmp_path / "t", subnet, ports, form)
    read = np.stack(read_lfts(path, hiding_the_lmc(subnet)).ports)
    assert len(read) == 2 ** max(lmcs)
    for host, lmc in enumerate(lmcs):
        assert np.array_equal(read[:, host], ports[np.arange(len(read)) % 2**lmc, host])


def test_the_lid_of_an_absent_host_is_no_path_of_its_neighbour(tmp_path):
    path = written(tmp_path / "t", TREE, through_each_spine(), "fdbs")
    present = np.arange(6) != 2
    fabric = replace(
        TREE,
        host_names=tuple(np.array(TREE.host_names)[present]),
        host_switch=TREE.host_switch[present],
        host_port=TREE.host_port[present],
        computes=TREE.computes[present],
        host_addresses=TREE.host_addresses[present],
    )
    verdict = verify(fabric, path)
    assert verdict.unrouted_pairs == 0 and "lead to no port" in verdict.notes[0]


def test_tables_that_deliver_to_the_wrong_hosts_are_not_taken_for_renumbered(tmp_path):
    ports = through_each_spine()
    ports[:, :6] = np.roll(ports[:, :6], 1, axis=1)
    path = written(tmp_path / "t", SUBNET, ports, "fdbs")
    assert verify(hiding_the_lmc(SUBNET), path).unrouted_pairs == 30


def test_a_credit_loop_and_the_levels_of_further_lids(tmp_path):
    ring = load_fabric("torus:5")
    subnet = with_lids_for(ring, 2)
    safe = fit_subnet(route_with(ring, "updown").tables, 1).ports
    layered = route_with(ring, "lash").tables
    ports = np.stack([safe, safe])
    ports[0, :5] = layered.ports
    path = written(tmp_path / "t", subnet, ports, "opensm")
    assert verify(ring, path).closed_by == "hosts"
    levels = 1 + layered.lane_rule.pair_levels()
    lines = [
        f"0x{source['node_guid']:016x} {target['lid']} {levels[a, b]}\n"
        f"0x{source['node_guid']:016x} {target['lid'] + 1} 0\n"
        for a, source in enumerate(subnet.host_addresses)
        for b, target in enumerate(subnet.host_addresses)
    ]
    (tmp_path / "psl").write_text("".join(lines))
    assert verify(ring, path, SubnetFiles(psl=tmp_path / "psl"), one_way=True).closed_by != "hosts"


@pytest.mark.slow
def test_every_command_takes_all_paths(optnet):
    write_net_file(TREE, Path("f.net"))
    written("t.dump", SUBNET, through_each_spine(), "opensm")
    assert optnet("what-if", "f.net", "--routing", "t.dump", "--json").json["now"]["max_load"] == 2
    quickly = "--time", 1, "--json", "--goal", "max-load"
    found = optnet("route", "f.net", "--baseline", "t.dump", "--out", "a", *quickly).json
    assert found["baselines"]["t.dump"]["max-load"] == 2
    found = optnet("route", "f.net", "--from", "t.dump", "--out", "b", *quickly).json
    changed = load_design(Path("b")).tables.path_ports != through_each_spine()[:, :6]
    assert (found["paths"], found["changes"]["entries"]) == (4, changed.sum())


@needs_opensm
@pytest.mark.slow
def test_all_the_dumps_of_opensm_agree(tmp_path):
    write_net_file(SUBNET, tmp_path / "f.net")
    with Subnet(tmp_path / "f.net", tmp_path) as subnet:
        subnet.route_once("--lmc", "2")
        for name, command in {
            "whole.topo": ["ibnetdiscover"],
            "ports.topo": ["ibnetdiscover", "-p"],
            "named.fts": ["dump_fts"],
            "bare.fts": ["dump_fts", "-n"],
        }.items():
            (tmp_path / name).write_text(subnet.run(*command))
    truth = route_with(load_fabric(tmp_path / "whole.topo"), str(tmp_path / "opensm-lfts.dump"))
    assert truth.tables.paths == 4
    for dump in (TREE, load_fabric(tmp_path / "ports.topo")):
        for name in ("opensm-lfts.dump", "opensm.fdbs", "named.fts", "bare.fts"):
            read = route_with(dump, str(tmp_path / name))
            assert np.array_equal(read.tables.path_ports, truth.tables.path_ports), name


@pytest.mark.slow
def test_route_and_place_take_all_paths_of_tables_whose_dump_has_one_lid(optnet):
    optnet("convert", "fattree:k=4,n=2,failed=2", "f.topo")
    optnet("route", "f.topo", "--paths", 4, "--time", 2, "--out", "four")
    tables = "four/lfts.dump"
    flags = "--baseline", tables, "--paths", 4, "--time", 2, "--out", "again", "--json"
    again = optnet("route", "f.topo", *flags)
    assert again.json["best"]["objectives"]["shift"] <= again.json["baselines"][tables]["shift"]
    assert "lmc 2" in Path("again/opensm.conf").read_text()
    flags = "--routing", tables, "--traffic", "halo", "--time", 1, "--out", "placed", "--json"
    placed = optnet("place", "f.topo", *flags).json
    assert 0 < placed["bound"] <= placed["hop_bytes"]
