"""The spines that a root_guid_file leaves out, against what OpenSM's `ftree` does with them."""

from dataclasses import replace

import numpy as np
import pytest

from optnet import load_fabric
from optnet.network.cabling import cable
from optnet.network.drains import drain
from optnet.network.formats.ibnetdiscover import write_net_file
from optnet.opensm.formats.lfts import read_routing
from optnet.opensm.roots import parts_left_out_of_roots, read_root_guids
from optnet.opensm.site import read_site
from tests.drains import with_sharp
from tests.opensm.running import discover, needs_opensm
from tests.subnet import Subnet

TWO_LEVELS = "leafspine:leaves=4,spines=3,hosts=3"  # The spines are 4 to 6.
THREE_LEVELS = "fattree:k=3,n=3"  # The top level is 18 to 26.
ALL_TO_ALL = [(leaf, spine) for leaf in range(3) for spine in (3, 4, 5)]


@pytest.fixture
def left_out(tmp_path):
    def switches(fabric, roots):
        guids = fabric.switch_addresses["node_guid"][list(roots)]
        (tmp_path / "roots").write_text("".join(f"{guid:#018x}\n" for guid in guids))
        done = drain(fabric, parts_left_out_of_roots(fabric, tmp_path / "roots"))
        done.check()
        return [found.switch for found in done.parts]

    return switches


@pytest.mark.parametrize(
    ("text", "guids"),
    [
        (b"0x10\n 0X1f # a spine\r\n\n#0x30\n17#\n020 spine\n0x40", {16, 31, 17, 64}),
        (b"0x10\nspine2\n", set()),
        (b"0x10,\n", set()),
        (b"0002c90300a1b2c3\n", set()),
        (b"\xef\xbb\xbf0x10\n", set()),
        (b"0x10\n#" + b"x" * 300 + b"\n", set()),
        (b"0x10 # caf\xe9\n", {16}),
    ],
)
def test_the_file_is_read_as_opensm_reads_it(tmp_path, text, guids):
    (tmp_path / "roots").write_bytes(text)
    assert read_root_guids(tmp_path / "roots") == guids


def test_a_missing_file_or_one_of_hosts_drains_nothing(tmp_path):
    fabric = load_fabric(TWO_LEVELS)
    assert parts_left_out_of_roots(fabric, tmp_path / "roots") == []
    (tmp_path / "roots").write_text(f"{fabric.host_addresses['node_guid'][0]:#x}\n")
    assert parts_left_out_of_roots(fabric, tmp_path / "roots") == []


def test_the_top_switches_that_are_not_listed_are_drained(left_out):
    assert left_out(load_fabric(TWO_LEVELS), [4, 5, 6]) == []
    assert left_out(load_fabric(TWO_LEVELS), [4, 6]) == [5]
    assert left_out(with_sharp(load_fabric(TWO_LEVELS)), [6]) == [4, 5]
    assert left_out(load_fabric(THREE_LEVELS), range(19, 27)) == [18]


def test_roots_below_the_top_drain_nothing(left_out):
    assert left_out(load_fabric(TWO_LEVELS), [0]) == []
    assert left_out(load_fabric(THREE_LEVELS), range(9, 17)) == []
    assert left_out(load_fabric("torus:4x4"), [0]) == []


def test_a_spine_that_hosts_need_stays(left_out):
    assert left_out(cable("storage", [4, 4, 4, 0, 1, 0], ALL_TO_ALL), [3]) == [5]
    worn = [link for link in ALL_TO_ALL if link not in ((2, 3), (2, 5))]
    assert left_out(cable("worn", [4, 4, 4, 0, 0, 0], worn), [3]) == [5]


def test_the_spines_of_a_dragonfly_plus_stay(left_out):
    groups = [(0, 4), (0, 5), (1, 4), (1, 5), (2, 6), (2, 7), (3, 6), (3, 7)]
    fabric = cable("plus", [2] * 4 + [0] * 4, [*groups, (4, 6), (5, 7)])
    assert left_out(fabric, [4, 6]) == left_out(fabric, [4]) == []


@pytest.mark.parametrize(
    ("spec", "roots"), [(TWO_LEVELS, [4, 5, 6]), (THREE_LEVELS, range(18, 27))]
)
def test_a_leaf_whose_hosts_are_off_is_no_spine(left_out, spec, roots):
    fabric = load_fabric(spec)
    on = fabric.host_switch != 0
    arrays = ("host_switch", "host_port", "computes", "host_addresses")
    kept = {name: getattr(fabric, name)[on] for name in arrays}
    fabric = replace(fabric, host_names=fabric.host_names[3:], **kept)
    assert left_out(fabric, roots) == []
    assert left_out(fabric, roots[1:]) == [roots[0]]


@pytest.mark.parametrize(
    ("engine", "counts"),
    [("ftree", True), ("updn,minhop", True), ("minhop,ftree", False), ("file", False)],
)
def test_the_roots_count_only_if_the_first_engine_has_roots(tmp_path, engine, counts):
    (tmp_path / "roots").touch()
    (tmp_path / "site.conf").write_text(f"routing_engine {engine}\nroot_guid_file /none/roots\n")
    roots = read_site(tmp_path / "site.conf").root_guid_file
    assert roots == (tmp_path / "roots" if counts else None)


@pytest.mark.slow
@needs_opensm
@pytest.mark.parametrize("engine", ["ftree", "updn"])
@pytest.mark.parametrize(
    ("spec", "roots"),
    [
        (TWO_LEVELS, [4, 6]),
        (THREE_LEVELS, range(20, 27)),
        (f"{THREE_LEVELS},failed=4", range(19, 27)),
    ],
)
def test_opensm_leaves_no_route_on_them(tmp_path, left_out, engine, spec, roots):
    fabric = load_fabric(spec)
    names = [fabric.switch_names[switch] for switch in left_out(fabric, roots)]
    write_net_file(fabric, tmp_path / "fabric.net")
    with Subnet(tmp_path / "fabric.net", tmp_path) as subnet:
        subnet.route_once("-R", f"{engine},no_fallback", "-a", tmp_path / "roots")
        live = discover(subnet)
        loads = read_routing(subnet.folder / "opensm-lfts.dump", live).loads_under()
    used = {live.switch_names[switch] for switch in live.channels.source[np.flatnonzero(loads)]}
    assert names and not used & set(names)
