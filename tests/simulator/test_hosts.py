"""A host's connections and the handshake of a rendezvous, against closed forms."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from optnet import SimulationSettings, load_fabric, route_with, simulate
from optnet.simulator.rendezvous import with_handshakes
from optnet.simulator.uncongested import uncongested_times
from optnet.traffic.workload import Workload

SWITCH = route_with(load_fabric("switch:8"), "minhop")
LINE = route_with(load_fabric("mesh:4,hosts=2"), "minhop")


def latency(links):
    """The cycles from when a packet's tail leaves a host until it has reached another."""
    return 2 + 2 * (links + 1) + 10 * links


def round_trip(links):
    return 2 * (1 + latency(links))


def trace_file(folder, rows):
    (path := folder / "t.csv").write_text(
        "\n".join(["id,source,destination,flits,after,time,delay", *rows])
    )
    return path


def time_of(design, traffic, seeds=1, **settings):
    settings = SimulationSettings(traffic=str(traffic), **settings)
    return simulate(design, (), settings, seeds=seeds)[0].completion_time


@pytest.mark.parametrize(("second_to", "first_leaves"), [(1, 800), (2, 2 * 800 - 8)])
def test_one_connection_keeps_its_order_and_two_take_turns(tmp_path, second_to, first_leaves):
    rows = ["a,0,1,800,,,", f"b,0,{second_to},4000,,,", "c,1,3,8,a,,10000"]
    found = time_of(SWITCH, trace_file(tmp_path, rows), rendezvous=False)
    assert found == first_leaves + latency(0) + 10_000 + 8 + latency(0)


@pytest.mark.parametrize("links", range(4))
@pytest.mark.parametrize(
    ("flits", "settings", "trips"),
    [(128, {}, 0), (136, {}, 1), (136, {"rendezvous": False}, 0), (8, {"eager_bytes": 511}, 1)],
)
def test_a_rendezvous_takes_one_round_trip(tmp_path, links, flits, settings, trips):
    path = trace_file(tmp_path, [f"a,0,{2 * links + 1},{flits},,500,"])
    expected = 500 + trips * round_trip(links) + flits + latency(links)
    assert time_of(LINE, path, **settings) == expected


def test_the_round_trip_takes_each_links_own_delay(tmp_path):
    design = route_with(load_fabric("dragonfly:a=2,h=1,p=1"), "min")
    for target in range(1, 6):
        flit, large = (
            time_of(
                design,
                trace_file(tmp_path, [f"a,0,{target},1,,,"]),
                packet_flits=1,
                global_link_delay=200,
                eager_bytes=eager_bytes,
            )
            for eager_bytes in (64, 0)
        )
        assert large == 3 * flit


def test_a_handshake_holds_up_its_own_connection_only(tmp_path):
    def small_one_arrives(target):
        rows = ["a,0,7,800,,,", f"b,0,{target},8,,,", "c,2,3,8,b,,10000"]
        return time_of(LINE, trace_file(tmp_path, rows)) - 10_000 - 8 - latency(0)

    assert small_one_arrives(6) == 8 + latency(3)
    assert small_one_arrives(7) == round_trip(3) + 800 + 8 + latency(3)


def test_the_handshakes_of_waiting_messages_overlap(tmp_path):
    path = trace_file(tmp_path, [f"{n},0,7,800,,," for n in range(5)])
    assert time_of(LINE, path) == round_trip(3) + 5 * 800 + latency(3)


def test_ranks_that_share_a_host_have_connections_of_their_own(tmp_path):
    (mapping := tmp_path / "map.csv").write_text("rank,host\n0,0\n1,0\n2,1\n")
    (path := tmp_path / "t.goal").write_text(
        "num_ranks 3\nrank 0 {\nsend 51200b to 2\n}\nrank 1 {\nsend 512b to 2\n}\n"
        "rank 2 {\nrecv 51200b from 0\nr: recv 512b from 1\nc: calc 9000\nc requires r\n}\n"
    )
    assert time_of(SWITCH, path, mapping=str(mapping)) <= 16 + latency(0) + 9000


def test_bytes_decide_what_is_a_rendezvous_and_not_rounded_flits(tmp_path):
    def time_for(size):
        (path := tmp_path / "t.goal").write_text(
            f"num_ranks 2\nrank 0 {{\nsend {size}b to 1\n}}\nrank 1 {{\nrecv {size}b from 0\n}}\n"
        )
        return time_of(SWITCH, path)

    assert time_for(65_535) == 1024 + latency(0)
    assert time_for(65_536) == round_trip(0) + 1024 + latency(0)


@pytest.mark.parametrize(
    ("traffic", "steps", "flits"),
    [
        ("shift:flits=256", 7, 256),
        ("all-reduce:flits=2048", 14, 256),
        ("all-gather:flits=2048", 7, 256),
    ],
)
def test_each_step_of_a_collective_takes_a_round_trip(traffic, steps, flits):
    assert time_of(SWITCH, traffic) == steps * (round_trip(0) + flits + latency(0))


def test_a_broadcast_serves_the_largest_subtree_first():
    assert time_of(SWITCH, "broadcast:flits=800") == 3 * (round_trip(0) + 800 + latency(0))


@given(st.randoms(use_true_random=False))
def test_the_uncongested_time_is_the_simulated_one_where_no_messages_meet(tmp_path_factory, random):
    """Hosts 0 and 4 each send to three hosts of their own."""
    rows = []
    for number in range(count := random.randint(1, 10)):
        source = random.choice([0, 4])
        flits = random.choice([8, 128, 800, 4000])
        after = random.choice(["", *range(number)])
        target, time = source + random.randint(1, 3), random.choice([0, 0, 1000])
        rows.append(f"{number},{source},{target},{flits},{after},{time},")
    path = trace_file(tmp_path_factory.mktemp("trace"), rows)
    router = LINE.routing.forwarding(SimulationSettings())
    trace = with_handshakes(Workload(str(path)).traffic_on(LINE.fabric), LINE.fabric, router)
    (estimate,) = uncongested_times(trace, LINE.fabric, router)
    # The estimate shares a link evenly, where a host takes turns by whole packets.
    assert abs(estimate - time_of(LINE, path)) <= 3 * 8 * count


def test_a_seed_keeps_the_order_of_messages_that_are_posted_together():
    """In order, no two ranks send to one host at once."""
    free = "all-to-all:flits=128"
    assert time_of(SWITCH, free, seeds=4) == pytest.approx(time_of(SWITCH, free), abs=16)
