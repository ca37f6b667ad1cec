"""The shortcut for long messages against simulating every packet."""

import numpy as np
import pytest

from benchmarks.random_traces import FAMILIES, write_trace
from optnet import SimulationSettings, load_fabric, route_with, simulate
from optnet.simulator import shortcut

WORN = "leafspine:leaves=4,spines=3,hosts=4,failed=2"


@pytest.fixture(autouse=True)
def shortcut_for_small_traces(monkeypatch):
    monkeypatch.setattr(shortcut, "QUICK_PACKETS", 0)
    monkeypatch.setattr(shortcut, "AFFORDABLE_PACKETS", 50_000)


def point_of(fabric, traffic, routing="minhop", seeds=1, **settings):
    design, traffic = route_with(load_fabric(fabric), routing), str(traffic)
    return simulate(design, (), SimulationSettings(traffic=traffic, **settings), seeds=seeds)[0]


def short_and_whole(*arguments, **settings):
    return [point_of(*arguments, every_packet=every, **settings) for every in (False, True)]


def trace_file(folder, rows):
    (path := folder / "t.csv").write_text(
        "\n".join(["id,source,destination,flits,after,time", *rows])
    )
    return path


def reports_beside_large_messages(folder, flits, reports):
    """Four flows share no link, and the other hosts send host 0 a flit at a time."""
    rows = [f"large{n},{16 * n + 1},{(16 * n + 18) % 64},{flits},,0" for n in range(4)]
    for report in range(reports):
        time = report * flits // (reports + 1)
        rows += [f"{report}-{n},{n},0,1,,{time}" for n in range(4, 64) if n % 16 != 1]
    return trace_file(folder, rows)


@pytest.mark.parametrize("flits", [2**24, 2**27])
def test_small_messages_do_not_become_giant_packets(tmp_path, flits):
    point = point_of(
        "fattree:k=8,n=2", reports_beside_large_messages(tmp_path, flits, 150), "ftree"
    )
    assert point.shortcut > 1
    assert point.completion_time == pytest.approx(flits, rel=0.01)


def test_each_source_is_credited_with_its_true_packets(tmp_path):
    path = reports_beside_large_messages(tmp_path, 2**21, 10)
    short, whole = short_and_whole("fattree:k=8,n=2", path, "ftree")
    assert short.shortcut > 1
    assert short.accepted_by_source == pytest.approx(whole.accepted_by_source, rel=0.01)
    assert short.lane_use.max() == pytest.approx(whole.lane_use.max(), rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("routing", ["ftree", "adaptive"])
@pytest.mark.parametrize("family", FAMILIES)
def test_random_traces_are_within_five_percent(tmp_path, family, routing):
    path = write_trace(tmp_path / "t.csv", family, seed=0, hosts=16, packets=5e6)
    short, whole = short_and_whole(WORN, path, routing)
    assert short.completion_time == pytest.approx(whole.completion_time, rel=0.05)


@pytest.mark.parametrize(
    "traffic", ["shift:flits=131072,phases=8", "all-reduce:algorithm=doubling,flits=262144"]
)
def test_collectives_with_contention_are_shortened_and_agree(traffic):
    short, whole = short_and_whole(WORN, traffic, "ftree", mapping="random")
    assert short.shortcut >= 8 and whole.shortcut == 1
    assert short.completion_time == pytest.approx(whole.completion_time, rel=0.03)


def test_middling_messages_still_jam_a_long_one(tmp_path):
    """They would fit the buffers if they were scaled like it, and then hold nobody up."""
    rows = ["long,0,4,16000000,,0"]
    for burst in range(100):
        rows += [f"{burst}-{n},{n},5,8000,,{burst * 160_000}" for n in (1, 6, 7)]
    short, whole = short_and_whole("mesh:2,hosts=4", trace_file(tmp_path, rows))
    assert whole.completion_time > 1.08 * 16_000_000
    assert short.completion_time == pytest.approx(whole.completion_time, rel=0.02)


def test_a_chain_of_short_messages_is_not_stretched(tmp_path):
    chain = (f"{n},{n % 2},{1 - n % 2},1,{n - 1},0" for n in range(1, 9000))
    point = point_of("switch:4", trace_file(tmp_path, ["0,2,3,800000,,0", *chain]))
    assert point.completion_time == pytest.approx(800_004 + 8999 * 12, rel=0.001)


@pytest.mark.parametrize(
    ("times", "agree"),
    [
        ([[100], [100]], False),
        ([[150], [100.5], [100.2], [100]], True),
        ([[100], [104], [100]], False),
        ([[100, 50], [100, 45], [100, 40]], False),
        ([None, [100], [100]], False),
        ([None, None, None], True),
    ],
)
def test_three_runs_must_agree_on_every_job(times, agree):
    times = [one and np.array(one, float) for one in times]
    assert shortcut.runs_agree(times, shortcut.Shortcut(None, 1000, 8), False) == agree


def test_the_output_names_the_shortcut_and_a_flag_forbids_it(optnet):
    arguments = "simulate", "switch:4", "--routing", "minhop", "--traffic", "all-gather:bytes=70mb"
    outcome = optnet(*arguments)
    assert "--every-packet" in outcome.err and "Bus bandwidth: 64" in outcome.out
    assert optnet(*arguments, "--every-packet", "--json").json["points"][0]["shortcut"] == 1


def test_a_shortened_run_shows_no_latency(optnet):
    arguments = "simulate", "switch:4", "--routing", "minhop", "--traffic", "all-gather:bytes=70mb"
    (point,) = optnet(*arguments, "--seeds", 2, "--json").json["points"]
    assert point["shortcut"] > 1 and point["latency"] is None and point["latency_p99"] is None
