import csv

import pytest
from hypothesis import given

from optnet import InputError, load_fabric, route_with
from tests.support import all_routes, fabrics, is_minimal, is_safe, shared


@given(fabric=fabrics(most_switches=12))
def test_the_general_engines(fabric):
    lash, updown = route_with(fabric, "lash"), route_with(fabric, "updown")
    assert is_minimal(lash) and is_safe(lash) and lash.stretch() == 1
    assert is_safe(updown) and updown.lanes == 1
    assert is_minimal(route_with(fabric, "minhop"))


def test_minhop_spreads_hosts_over_parallel_links(tmp_path):
    (tmp_path / "f").write_text("a b\na b\nb c\nb c\nb d\n")
    fabric = load_fabric(tmp_path / "f")
    assert route_with(fabric, "minhop").routing.ports[1:, 0].tolist() == [2, 3, 2]


@pytest.mark.parametrize(
    ("spec", "lanes"),
    [
        ("torus:4x5", 2),
        ("torus:6x2x3", 2),
        ("torus:7,hosts=2", 2),
        ("mesh:3x4x2", 1),
        ("torus:3x3", 1),
    ],
)
def test_dimension_order(spec, lanes):
    design = route_with(load_fabric(spec), "dor")
    assert is_minimal(design) and is_safe(design) and design.lanes == lanes


def test_dimension_order_splits_ties_evenly():
    """The load of a k-ary n-cube is then k^(n+1) / 8 on every channel."""
    assert set(route_with(load_fabric("torus:8x8"), "dor").channel_loads) == {64}


@pytest.mark.parametrize("wiring", ["palmtree", "absolute"])
def test_minimal_dragonfly_routes(wiring):
    design = route_with(load_fabric(f"dragonfly:a=4,h=2,wiring={wiring}"), "min")
    at, is_global = design.fabric.channels.at, design.fabric.is_global
    shapes = {
        "".join("lg"[int(is_global[at[switch, port]])] + str(lane) for switch, port, lane in route)
        for route in all_routes(design).values()
    }
    assert shapes == {"", "l0", "g1", "l0g1", "g1l1", "l0g1l1"} and is_safe(design)


@pytest.mark.parametrize(
    ("spec", "engine"),
    [
        ("torus:4x4,failed=1", "dor"),
        ("switch:4", "dor"),
        ("torus:4x4", "min"),
        ("ndt:3x3,failed=1", "dort"),
    ],
)
def test_engines_refuse_fabrics_that_they_cannot_route(spec, engine):
    with pytest.raises(InputError, match="Use lash"):
        route_with(load_fabric(spec), engine)


@pytest.mark.parametrize("name", ["irr64_s1", "reg128_d4", "torus8x8_f2", "dfly_a6h3p3"])
def test_lash_matches_opensm(name):
    rows = csv.DictReader(shared("fabrics/baseline.csv").read_text().splitlines())
    (row,) = (row for row in rows if row["fabric"] == name)
    design = route_with(load_fabric(shared(f"fabrics/generated/{name}.topo")), "lash")
    assert (design.lanes, design.peak_load()) == (int(row["lash_lanes"]), int(row["lash_load"]))


@pytest.mark.parametrize(
    ("spec", "routing"),
    [("torus:4x5", "dor"), ("ndt:4x3", "dort"), ("dragonfly:a=3,h=1", "dla"), ("torus:5", "lash")],
)
def test_a_design_tells_each_route(spec, routing):
    design = route_with(load_fabric(spec), routing)
    channels = design.fabric.channels
    for pair, walked in all_routes(design).items():
        told = [(channels.source[c], channels.port[c], lane) for c, lane in design.route(*pair)]
        assert told == walked
