"""Traces as tools write them: the stored cases, and twins of them."""

import gzip
from pathlib import Path

import numpy as np
import pytest

from optnet import InputError, SimulationSettings, load_fabric, route_with, simulate
from tests.support import CASES, shared
from tests.traffic.test_chakra_and_profiles import (
    COLLECTIVE,
    COMPUTE,
    RECEIVE,
    SEND,
    chakra,
    node,
    run,
    sent,
)

ALL_REDUCE, ALL_GATHER = 0, 2


def cycles(path, **settings):
    asked = SimulationSettings(traffic=str(path), switch="fifo", eager_bytes=2**40, **settings)
    return simulate(route_with(load_fabric("switch:6"), "minhop"), (), asked)[0].completion_time


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("comm-group/t.0.et", 1028),
        ("ctrl-deps/t.0.et", 30_008),
        ("no-peer/t.0.et", 1004),
        ("one-stream/t.0.et", 8 * 6 * (16 + 4)),  # six steps of 16 flits each, and 4 on the way
        ("gzip/t.0.et", 6 * (16 + 4)),
        ("any-tag.goal", 12),
    ],
)
def test_the_stored_cases(path, expected):
    assert cycles(CASES / f"traces/{path}") == expected


def test_offloaded_collectives_are_counted():
    table = sent(CASES / "traces/offloaded/t.0.prof")[:4, :4]
    assert table[~np.eye(4, dtype=bool)] == pytest.approx(2**20, rel=0.005)


def test_operations_take_time_at_the_rate_given():
    path = CASES / "traces/num-ops/t.0.et"
    with pytest.raises(InputError, match="--tflops"):
        cycles(path)
    assert cycles(path, tflops=100) - cycles(path, tflops=200) == 5_000_000


def test_the_transformer_sends_what_chakras_own_reader_counts():
    # Counted with Chakra's protolib and schema, over the groups of w.json.
    by_partner = {1: 524_288, 2: 589_824, 4: 32_768}
    expected = np.zeros((64, 64))
    for rank in range(8):
        for bit, size in by_partner.items():
            expected[rank, rank ^ bit] = size
    path = shared("workloads/chakra/transformer/w.0.et")
    assert (sent(path) == expected).all()
    point = run(path, tflops=100)
    assert point.accepted * point.cycles * 64 * 64 == pytest.approx(expected.sum(), rel=0.01)


@pytest.mark.parametrize("key", ["comm_group", "pg_name"])
def test_groups_of_either_spelling_stay_apart(tmp_path, key):
    names = [7, 9, 9, 7] if key == "comm_group" else [b"x", b"y", b"y", b"x"]
    ranks = [[node(1, COLLECTIVE, comm_type=ALL_GATHER, comm_size=64, **{key: n})] for n in names]
    assert np.argwhere(sent(chakra(tmp_path, *ranks))).tolist() == [[0, 3], [1, 2], [2, 1], [3, 0]]


def test_a_send_without_a_peer_needs_a_group_of_two(tmp_path):
    def rank(kind, group):
        return [node(1, kind, comm_size=64, pg_name=group)]

    pairs = rank(SEND, b"a"), rank(RECEIVE, b"b"), rank(RECEIVE, b"a"), rank(SEND, b"b")
    assert np.argwhere(sent(chakra(tmp_path, *pairs))).tolist() == [[0, 2], [3, 1]]
    with pytest.raises(InputError, match="comm_dst"):
        sent(chakra(tmp_path, *(rank(kind, b"a") for kind in (SEND, RECEIVE, RECEIVE, SEND))))


def test_streams_overlap_each_other_but_not_themselves(tmp_path):
    def time_of(*streams):
        gather = {"comm_type": ALL_GATHER, "comm_size": 64_000}
        nodes = [node(1, COMPUTE, micros=5, stream=streams[0])]
        nodes += [node(2, COLLECTIVE, stream=streams[1], **gather)]
        return cycles(chakra(tmp_path, nodes, nodes))

    assert (time_of(3, 3), time_of(3, 4)) == (5000 + 1004, 5000)


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_a_compressed_trace_is_the_same_trace(tmp_path, suffix):
    nodes = [node(1, COLLECTIVE, comm_type=ALL_REDUCE, comm_size=6400)]
    plain = cycles(chakra(tmp_path, nodes, nodes))
    for path in list(tmp_path.glob("*.et")):
        packed = gzip.compress(path.read_bytes())
        path.unlink()
        Path(f"{path}{suffix}").write_bytes(packed)
    assert cycles(tmp_path / f"t.0.et{suffix}") == plain


@pytest.mark.parametrize("tag", [7, 2**24 + 7])
@pytest.mark.parametrize("wildcard", [-1, 2**32 - 1])
def test_a_wildcard_matches_every_tag(tmp_path, tag, wildcard):
    path = tmp_path / "t.goal"
    path.write_text(
        f"num_ranks 2\nrank 0 {{\nl1: send 64b to 1 tag {tag}\n}}\n"
        f"rank 1 {{\nl1: recv 64b from {wildcard} tag {wildcard}\n}}\n"
    )
    assert cycles(path) == 12
