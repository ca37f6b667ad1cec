from pathlib import Path

import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optnet import InputError, SimulationSettings, load_fabric, route_with, simulate
from tests.support import shared

LATENCY = 1000
SWITCH = route_with(load_fabric("switch:32"), "minhop")


def finish(path, **settings):
    only_latency = {"packet_flits": 1, "flit_bytes": 2**30, "router_delay": LATENCY - 3}
    return simulate(
        SWITCH, settings=SimulationSettings(traffic=str(path), **only_latency | settings)
    )[0]


def goal(folder, *ranks):
    blocks = (f"rank {n} {{\n{text.replace('; ', chr(10))}\n}}\n" for n, text in enumerate(ranks))
    (path := Path(folder, "t.goal")).write_text(f"num_ranks {len(ranks)}\n" + "".join(blocks))
    return path


@pytest.mark.parametrize(
    ("name", "nanoseconds"), [("binary_tree_32", 5000), ("blocking", 5000), ("non_blocking", 7000)]
)
def test_the_samples_take_loggopsims_time(name, nanoseconds):
    assert finish(shared(f"workloads/goal/{name}.goal")).completion_time == nanoseconds


THEN_WORK = "; c: calc 5000; c requires a"


@pytest.mark.parametrize(
    ("ranks", "nanoseconds"),
    [
        # A small send ends at once, and a large one leaves a round trip after its receive.
        (
            ["a: send 65535b to 1" + THEN_WORK, "a: calc 3000; r: recv 1b from 0; r requires a"],
            5000,
        ),
        (
            ["a: send 65536b to 1" + THEN_WORK, "a: calc 3000; r: recv 1b from 0; r requires a"],
            3000 + 3 * LATENCY + 5000,
        ),
        # A processor does one thing at a time, and there may be several.
        (["send 1b to 1; calc 2000; calc 3000", "recv 1b from 0"], 5000),
        (["send 1b to 1; calc 2000 cpu 1; calc 3000", "recv 1b from 0"], 3000),
        (["a: recv 1b from 1; c: calc 900; c irequires a", "send 1b to 0"], 1000),
        # Receives match in the order in which they are posted, not that of the file.
        (
            [
                "b: send 1b to 1; w: calc 4000; a: send 1b to 1; b requires w",
                "b: recv 1b from 0; a: recv 1b from 0; b irequires a" + THEN_WORK,
            ],
            6000,
        ),
        # A wildcard takes the first to come, but no collective's.
        (
            [
                "a: recv 1b from -1 tag -1; b: recv 1b from -1 tag -1" + THEN_WORK,
                "w: calc 700; s: send 1b to 0 tag 4; s requires w",
                "w: calc 200; s: send 1b to 0 tag 9; s requires w",
            ],
            6200,
        ),
        (
            [
                "a: recv 1b from 1 tag -1; b: recv 1b from 1 tag 1000000" + THEN_WORK,
                "send 1b to 0 tag 1000000; w: calc 700; s: send 1b to 0 tag 4; s requires w",
            ],
            6700,
        ),
        (["send 1b to 1", ""], 1000),
    ],
)
def test_the_rules_of_goal(tmp_path, ranks, nanoseconds):
    assert finish(goal(tmp_path, *ranks)).completion_time == nanoseconds


@given(st.randoms(use_true_random=False))
def test_a_schedule_takes_as_long_as_its_longest_path(tmp_path_factory, random):
    graph, lines, last = nx.DiGraph(), [[] for _ in range(4)], {}

    def add(rank, text, takes):
        label = f"l{len(graph)}"
        graph.add_edge(label, label + "end", weight=takes)
        lines[rank].append(f"{label}: {text}")
        if rank in last:
            graph.add_edge(last[rank] + "end", label, weight=0)
            lines[rank].append(f"{label} requires {last[rank]}")
        last[rank] = label
        return label

    for _ in range(count := random.randint(1, 12)):
        (a, b), takes, tag = (
            random.sample(range(4), 2),
            random.randint(0, 3000),
            random.randint(0, 1),
        )
        add(a, f"calc {takes}", takes)
        send = add(a, f"send 8b to {b} tag {tag}", 0)
        graph.add_edge(send, add(b, f"recv 8b from {a} tag {tag}", 0) + "end", weight=LATENCY)
    for some in lines:
        random.shuffle(some)
    found = finish(goal(tmp_path_factory.mktemp("goal"), *map("; ".join, lines))).completion_time
    assert 0 <= found - nx.dag_longest_path_length(graph) < count  # a host sends one a cycle


def test_units_and_the_scale_of_computing(optnet):
    goal(".", "a: send 6400b to 1", "a: recv 6400b from 0; c: calc 100000; c requires a")

    def point(*flags):
        command = "simulate switch:2 --routing minhop --traffic t.goal --packet-flits 1 --json"
        return optnet(*command.split(), *flags).json["points"][0]

    assert point()["completion_time"] == 100 + 4 + 100_000
    assert point("--flit-bytes", 32, "--compute-scale", 0.5)["completion_time"] == 204 + 50_000
    assert point("--cycle-ns", 4)["completion_seconds"] == pytest.approx(4e-9 * (104 + 25_000))


def test_ranks_of_one_host_need_no_network(tmp_path):
    (tmp_path / "map.csv").write_text("rank,host\n0,3\n1,3\n")
    path = goal(tmp_path, "send 8b to 1", "a: recv 8b from 0" + THEN_WORK)
    assert finish(path, mapping=str(tmp_path / "map.csv")).completion_time == 5000


def test_comments_and_layout_change_nothing(tmp_path):
    (path := tmp_path / "t.GOAL").write_bytes(
        b"\xef\xbb\xbf// r\xc3\xa9sum\xc3\xa9\r\nnum_ranks 2\r\nrank 1\r\n"
        b"{ b : recv 1 b from 0 /* a\r\n"
        b"note */ nic 0\r\n\ttag: calc 7 // x\r\ntag requires b } rank 0 {send 1b to 1}"
    )
    assert finish(path).completion_time == 1007


@pytest.mark.parametrize(
    ("ranks", "words"),
    [
        (
            ["a: recv 1b from 1 tag 2", "send 1b to 0 tag 3"],
            "line 3: 'a: recv.*rank 0 is unmatched",
        ),
        (["a: send 70000b to 1", ""], "rank 0 is unmatched: there is no receive for it in rank 1"),
        (["send 1b to 1", "a: calc 1; b: calc 1; a requires b; b irequires a"], "rank 1 waits for"),
        (
            [f"r: recv 1b from {n}; s: send 1b to {n}; s requires r" for n in (1, 0)],
            "'r: recv 1b from 1' of rank 0 never ends.*circle",
        ),
        (["send 1b to 2", ""], "line 3.*the last rank is 1"),
        (["send 1b to -1", ""], "out of range"),
        (["send 1kb to 1", ""], "line 3: 'send 1kb to 1': cannot be read"),
        (["calc 1.5", ""], "cannot be read"),
        ([f"calc {10**30}", ""], "cannot be read"),
        (["a: calc 1; a: calc 2", ""], "line 4.*this label already"),
        (["a: calc 1", "b: calc 1; b requires a"], "line 7.*rank 1 has no operation"),
        (["calc 1", ""], "holds no message"),
        ([f"send 1b to 1; calc {10**10}", ""], "limit of 2,000,000,000 cycles"),
        (["send 1b to 1", *[""] * 32], "33 ranks, and only 32"),
    ],
)
def test_faults_are_named(tmp_path, ranks, words):
    with pytest.raises(InputError, match=words):
        finish(goal(tmp_path, *ranks))


def test_only_the_shortcut_runs_past_the_last_cycle(tmp_path):
    long = f"calc {2 * 10**9}"
    path = goal(tmp_path, f"a: send 1b to 1; b: {long}; c: {long} cpu 1; c requires b", "")
    assert finish(path).completion_time == pytest.approx(4e9)
    with pytest.raises(InputError, match="runs past the limit"):
        finish(path, every_packet=True)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "starts with"),
        ("num_ranks 3\nrank 0 {\n}\nrank 2 {\n}\n", "rank 1 of 3 is missing"),
        ("num_ranks 1\nrank 0 {\ncalc 1\n", "never closed"),
        ("num_ranks 1\ncalc 1\n", "line 2.*braces"),
        ("num_ranks 1\nrank 0 { }\nrank 0 { }", "line 3.*twice"),
        ("num_ranks 99999999999\n", "limit"),
    ],
)
def test_faults_of_the_frame(tmp_path, text, words):
    (tmp_path / "t.goal").write_text(text)
    with pytest.raises(InputError, match=words):
        finish(tmp_path / "t.goal")


@given(
    st.lists(
        st.tuples(st.integers(0, 120), st.sampled_from([*"{}\n -1:/*b9", "", "/*"])), max_size=4
    )
)
def test_a_damaged_file_runs_or_is_refused(tmp_path_factory, edits):
    path = goal(
        tmp_path_factory.mktemp("goal"),
        "a: send 8b to 1 tag 1",
        "a: recv 8b from 0 tag 1" + THEN_WORK,
    )
    text = path.read_text()
    for place, new in edits:
        text = text[:place] + new + text[place + 1 :]
    path.write_text(text)
    try:
        assert finish(path).completion_time >= 0
    except InputError as error:
        assert "t.goal" in str(error)
