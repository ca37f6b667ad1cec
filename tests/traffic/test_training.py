"""Collectives against their closed forms, and training steps."""

from pathlib import Path

import numpy as np
import pytest

from optnet import SimulationSettings, load_fabric, route_with, simulate
from optnet.traffic.double_tree import DoubleTree
from optnet.traffic.workload import Workload

GPUS = "leafspine:leaves=8,spines=4,hosts=4,rails=4"  # eight nodes


def point_of(fabric, traffic, routing="minhop", seeds=1, **settings):
    design = route_with(load_fabric(fabric), routing)
    return simulate(design, (), SimulationSettings(traffic=traffic, **settings), seeds=seeds)[0]


@pytest.mark.parametrize(
    ("traffic", "ranks", "sent", "time", "bus"),  # in sizes, with the bus bytes of nccl-tests
    [
        ("all-to-all:", 12, 12 * 11, 11, 11),
        ("all-reduce:", 12, 2 * 11, 2 * 11 / 12, 2 * 11 / 12),
        ("all-reduce:group=3,stride=2,", 12, 4 * 2 * 2, 2 * 2 / 3, 2 * 2 / 3),
        ("all-reduce:algorithm=doubling,", 16, 16 * 4, 4, 2 * 15 / 16),
        ("all-reduce:algorithm=doubling,", 12, 8 * 3 + 2 * 4, 3 + 2, 2 * 11 / 12),
        ("all-reduce:algorithm=tree,", 12, 2 * 11, 2, 2 * 11 / 12),
        ("all-reduce:algorithm=tree,", 13, 2 * 12, 2, 2 * 12 / 13),
        ("all-reduce:algorithm=hierarchical,node=4,", 12, 2 * 11, 2 * 11 / 12, 2 * 11 / 12),
        ("all-gather:", 12, 11, 11 / 12, 11 / 12),
        ("reduce-scatter:", 12, 11, 11 / 12, 11 / 12),
    ],
)
def test_a_collective_has_the_bytes_and_the_time_of_its_closed_form(
    traffic, ranks, sent, time, bus
):
    point, size = point_of(f"switch:{ranks}", f"{traffic}bytes=3GiB"), 3 * 2**30
    assert point.sent_bytes == sent * size and point.shortcut > 1
    assert point.completion_time == pytest.approx(time * size / 64, rel=0.03)
    assert point.bus_bandwidth == pytest.approx(bus * size / point.completion_seconds / 1e9)


@pytest.mark.parametrize("ranks", [2, 3, 7, 8, 13, 32])
def test_the_double_tree_gives_every_rank_every_share_once(ranks):
    tree, shares = DoubleTree(1, ranks), np.eye(ranks, dtype=int)
    edges = 2 * (ranks - 1)
    for its in (slice(edges), slice(edges, None)):
        held = shares.copy()
        for at in np.argsort(tree._first_round[its], kind="stable"):
            sender, receiver = tree._senders[its][at], tree._receivers[its][at]
            held[receiver] = held[sender] + held[receiver] * (at < ranks - 1)
        assert (held == 1).all()
    for senders, receivers in map(tree.step, range(tree.length)):
        assert len(set(senders)) == len(set(receivers)) == len(senders)


def test_the_hierarchical_all_reduce_keeps_to_nodes_and_rails():
    traffic = "all-reduce:algorithm=hierarchical,bytes=64m"
    point, flits = point_of(GPUS, traffic, "ftree", node_rate=6), 2**20
    assert point.completion_time == pytest.approx(
        2 * 3 / 4 * flits / 6 + 2 * 7 / 32 * flits, rel=0.01
    )
    phases = Workload(traffic).phases_on(fabric := load_fabric(GPUS))
    assert (
        phases.length == 14
        and not (
            (fabric.host_switch[phases.source] - fabric.host_switch[phases.destination]) % 4
        ).any()
    )


MODEL = "parameters=12582912,layers=4,sequence=1024"  # 512 wide


def test_a_training_step_sends_the_bytes_of_its_closed_form():
    spec = f"training:tensor=4,pipeline=2,data=4,expert=2,skew=0,microbatches=3,{MODEL}"
    flows = Workload(spec).between_ranks(32).matrix_on(load_fabric(GPUS), 1)
    sent = {(a, b): weight for a, b, weight in zip(*flows[:3], strict=True)}
    activations, gradients, passes = 1024 * 512 * 2, 12582912 / 8 * 2, 2 * 3
    assert sent[0, 1] == passes * 2 * 2 * (2 * 3 / 4) * activations
    assert sent[0, 16] == sent[16, 0] == 3 * activations / 4
    assert sent[0, 8] == pytest.approx(gradients * 2 / 3)
    tokens = passes * 2 * 2 * 2 * activations / 4 / 2
    assert sent[0, 4] == pytest.approx(tokens + gradients / 3 * 2 * 3 / 4)


def test_a_pipeline_has_its_bubble_and_gradients_hide_behind_the_backward_pass():
    forward = 2 * 12582912 * 1024 / 1e3
    piped = point_of("switch:4", f"training:pipeline=4,microbatches=6,{MODEL}", tflops=1)
    assert piped.completion_time * (1 - piped.network_share) == pytest.approx(
        (6 + 3) * 3 * forward / 4, rel=1e-4
    )
    reduced = point_of("switch:4", f"training:microbatches=1,{MODEL}", tflops=1)
    last_bucket = 12582912 * 2 * (2 * 3 / 4) / 4 / 64
    assert reduced.completion_time - 3 * forward == pytest.approx(last_bucket, rel=0.01)


def test_each_job_has_its_own_time(optnet):
    Path("jobs.txt").write_text("7 gpu1\n8 gpu[2-3,5-6]\n")
    arguments = "simulate", GPUS, "--routing", "ftree", "--traffic", f"training:{MODEL}"
    (point,) = optnet(*arguments, "--allocations", "jobs.txt", "--json").json["points"]
    alone, spread = point["jobs"]["7"], point["jobs"]["8"]
    assert alone["network_share"] == 0 < spread["network_share"]
    assert alone["cycles"] < spread["cycles"] == point["completion_time"]
    assert "waits for the network" in optnet(*arguments, "--allocations", "jobs.txt").out


def test_a_training_step_can_be_placed_and_routed_for(optnet):
    fabric, traffic = f"{GPUS},failed=3", f"training:pipeline=2,data=2,{MODEL}"
    assert optnet("place", fabric, "--traffic", traffic, "--out", "placed", "--time", 1).status == 0
    flags = (
        "--goal",
        "collectives",
        "--mapping",
        "placed/mapping.csv",
        "--out",
        "routed",
        "--time",
        2,
    )
    assert (
        optnet("route", fabric, "--traffic", traffic, *flags, "--json").json["best"]["objectives"][
            "slowdown"
        ]
        == 1
    )


@pytest.mark.parametrize(
    ("traffic", "words"),
    [
        ("all-reduce:bytes=1gig", "may end in"),
        ("all-reduce:bytes=1,flits=1", "Keep one"),
        ("all-reduce:group=5", "must divide"),
        ("all-reduce:algorithm=hierarchical,node=5", "do not fill"),
        ("training:data=64", "for 32 ranks"),
        ("training:microbatches=9999999", "limit"),
    ],
)
def test_bad_traffic_is_named(optnet, traffic, words):
    assert optnet("simulate", GPUS, "--routing", "ftree", "--traffic", traffic).refused(words)
