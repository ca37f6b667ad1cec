"""No public call may crash the process, or export a table that was not checked."""

import copy
import pickle
from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import optnet
from optnet import Design, InputError, SimulationSettings, load_fabric, route_with, simulate
from optnet.designs.archive import save_design
from optnet.helpers.arrays import Immutable
from optnet.routing.engines.twin import TwinRouting, route_counts
from tests.support import is_safe

RING = load_fabric("torus:5")
LASH = route_with(RING, "lash")
PORTS = LASH.routing.ports
SHORT = SimulationSettings(warmup=20, cycles=100)


def designs():
    dragonfly, twin = load_fabric("dragonfly:a=3,h=1"), load_fabric("ndt:3x3")
    return [
        *(
            route_with(dragonfly, name)
            for name in ("lash", "dla", "froots", "ofar:escape=physical")
        ),
        route_with(twin, "dort"),
        Design.of(TwinRouting(twin.layout, route_counts((3, 3), None, False))),
    ]


def arrays_in(value, path="design"):
    if isinstance(value, np.ndarray):
        yield path, value
    elif hasattr(value, "_asdict") or isinstance(value, Immutable):
        members = value._asdict() if hasattr(value, "_asdict") else vars(value)
        for name, member in members.items():
            yield from arrays_in(member, f"{path}.{name}")


def test_every_array_of_every_kind_is_read_only_in_copies_too(tmp_path):
    for design in designs():
        simulate(design, 0.1, SHORT)  # fills its caches
        assert design.fabric.distances.size and not design.cycle
        save_design(design, tmp_path)
        loaded = optnet.load_design(tmp_path)
        assert type(loaded) is type(design)
        assert simulate(loaded, 0.3, SHORT)[0].latency == simulate(design, 0.3, SHORT)[0].latency
        for one in (design, loaded, copy.deepcopy(design), pickle.loads(pickle.dumps(design))):
            found = dict(arrays_in(one))
            assert all(
                any(key.endswith(end) for key in found) for end in ("ports", "fabric.channels.at")
            )
            for path, array in found.items():
                assert not array.flags.writeable, path
                with pytest.raises(ValueError, match="WRITEABLE"):
                    array.setflags(write=True)


def test_a_checked_design_cannot_be_made_unsafe(tmp_path):
    ports = route_with(RING, "updown").routing.ports.copy()
    design, unsafe = Design.from_tables(RING, ports), route_with(RING, "minhop")
    assert not design.cycle and unsafe.cycle
    with pytest.raises(ValueError, match="read-only"):
        design.routing.ports[:] = unsafe.routing.ports
    with pytest.raises(FrozenInstanceError):
        design.routing = unsafe.routing
    ports[:] = unsafe.routing.ports
    assert is_safe(design), "it keeps a copy"
    unsafe.cycle.clear()
    for one in (unsafe, Design(design.fabric, unsafe.routing)):
        with pytest.raises(InputError, match="can deadlock"):
            optnet.export_opensm(one, tmp_path)


def with_entry(value):
    ports = PORTS.astype(type(value))
    ports[1, 3] = value
    return ports


LINKS = RING.links.tolist()
REFUSED = {
    r"ports\[1, 3\] is 258": lambda: Design.from_tables(RING, with_entry(258)),
    r"ports\[1, 3\] is -1": lambda: Design.from_tables(RING, with_entry(-1)),
    r"ports\[1, 3\] is 2.5": lambda: Design.from_tables(RING, with_entry(2.5)),
    "ports must hold finite": lambda: Design.from_tables(RING, with_entry(np.nan)),
    "must hold finite numbers": lambda: Design.from_tables(RING, PORTS.astype(str)),
    r"ports has the shape \(4, 5\)": lambda: Design.from_tables(RING, PORTS[1:]),
    "differ in length": lambda: Design.from_tables(RING, [[1], [1, 2]]),
    r"layers\[0, 0\] is 0.5": lambda: Design.from_tables(RING, PORTS, np.eye(5) / 2),
    r"layers\[0, 0\] is 32": lambda: Design.from_tables(RING, PORTS, 32 * np.eye(5)),
    r"demand has the shape \(2, 2\)": lambda: LASH.peak_load(np.ones((2, 2))),
    "weight below 0": lambda: LASH.peak_load(-np.ones((5, 5))),
    r"Give \(any, 6, 6\)": lambda: Design(load_fabric("torus:6"), LASH.routing),
    "another fabric": lambda: Design(RING.with_links([*LINKS, (0, 9, 2, 9)]), LASH.routing),
    "a host is 5": lambda: LASH.route(0, 5),
    "switches of links": lambda: RING.with_links([*LINKS, (0, 4, 5, 4)]),
    "ports of links": lambda: RING.with_links([*LINKS, (0, 4, 2, 0)]),
    "port 1 of S2 has two cables": lambda: RING.with_links([*LINKS, (0, 4, 2, 1)]),
    "S0 to itself": lambda: RING.with_links([*LINKS, (0, 4, 0, 5)]),
    "disconnected": lambda: route_with(RING.with_links(LINKS[:2]), "lash"),
    "out of order": lambda: replace(RING, host_switch=RING.host_switch[::-1]),
    "seed is -1": lambda: simulate(LASH, 0.1, seed=-1),
    "seed is 1.5": lambda: simulate(LASH, 0.1, seed=1.5),
    "seeds is 0": lambda: simulate(LASH, 0.1, seeds=0),
    "jobs is 'all'": lambda: simulate(LASH, 0.1, jobs="all"),
    "loads must hold finite": lambda: simulate(LASH, [np.nan]),
    "loads has the shape": lambda: simulate(LASH, [[0.1]]),
    "packet_flits": lambda: simulate(LASH, 0.1, SHORT.model_copy(update={"packet_flits": 0})),
    "percentile 101": lambda: simulate(LASH, 0.1, SHORT)[0].latency_percentile(101),
    "no route": lambda: simulate(Design.from_tables(RING, with_entry(200)), 0.1),
    "seed: cannot use -1": lambda: optnet.run_campaign({"seed": -1, "problem": {}}),
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_values_are_refused(message):
    with pytest.raises(InputError, match=message):
        REFUSED[message]()


def test_ordinary_values_work():
    (plain,) = simulate(LASH, 0.25, SHORT, seed=3)
    for load in (np.float32(0.25), np.array(0.25), np.array([0.25]), iter([np.float16(0.25)])):
        (point,) = simulate(LASH, load, SHORT, seed=np.uint8(3), jobs=None)
        assert (point.offered, point.latency) == (0.25, plain.latency)
    assert simulate(LASH, np.int64(1), SHORT)[0].offered == 1
    assert LASH.peak_load(np.ones((5, 5), int).tolist()) == LASH.peak_load() == 3
    problem = {"kind": "lash-layers", "fabric": "torus:5", "effort": np.float32(0.5)}
    assert optnet.run_campaign({"seed": np.int64(2), "problem": problem}, jobs=None).design


@settings(max_examples=150)
@given(
    fabric=st.sampled_from(["mesh:2", "torus:3"]).map(load_fabric),
    data=st.data(),
    lanes=st.sampled_from([0, 1, 31]),
)
@pytest.mark.slow
def test_any_table_is_simulated_and_exported_or_refused(tmp_path, fabric, data, lanes):
    shape = (fabric.host_count,) * 2
    ports = route_with(fabric, "minhop").routing.ports.copy()
    wild = data.draw(arrays(np.uint8, shape, elements=st.sampled_from([0, 0, 0, 0, 1, 2, 3, 255])))
    layers = data.draw(arrays(int, shape, elements=st.integers(0, lanes)))
    design = Design.from_tables(fabric, np.where(wild, wild, ports), layers)
    try:
        optnet.export_opensm(design, tmp_path)
    except InputError:
        assert design.fault() or layers.max() >= 15
    else:
        assert is_safe(design)
    try:
        simulate(design, 0.5, SimulationSettings(warmup=0, cycles=200, buffer_flits=8))
    except InputError:
        assert "no route" in design.fault()
