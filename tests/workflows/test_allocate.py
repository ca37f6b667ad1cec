from collections import Counter
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optnet import SimulationSettings, load_design, load_fabric, simulate
from optnet.workflows.allocate.allocators import METHODS
from optnet.workflows.allocate.jobs import drawn_jobs
from optnet.workflows.allocate.replay import replay, states_of
from tests.support import fabrics, far_ends, is_safe, walk


def shared_links(state):
    """From the tables and the list of links alone."""
    users, far_end = Counter(), far_ends(state.design.fabric)
    for job in state.running:
        hops = (hop for pair in permutations(job.hosts, 2) for hop in walk(state.design, *pair))
        users.update({min((at, port), far_end[at, port]) for at, port, _ in hops})
    return sum(count > 1 for count in users.values())


def stream(fabric, method, count, seed=1):
    jobs = drawn_jobs(fabric.host_count, count, max(2, fabric.host_count // 3), None, seed)
    return list(states_of(METHODS[method](fabric), jobs)), jobs


def check_contained(fabric, count, seed):
    states, _ = stream(fabric, "udflex", count, seed)
    for state in states:
        hosts = [host for job in state.running for host in job.hosts]
        assert len(set(hosts)) == sum(one.job.size for one in state.running)
        assert shared_links(state) == 0
    assert all(is_safe(state.design) for state in states[:: count // 3])


@given(fabrics(most_switches=12), st.integers(0, 99))
def test_udflex_shares_no_link_on_any_fabric(fabric, seed):
    check_contained(fabric, 12, seed)


@pytest.mark.parametrize("spec", ["torus:6x6", "fattree:k=3,n=3,failed=5", "dragonfly:a=4,h=2,p=1"])
def test_udflex_shares_no_link(spec):
    check_contained(load_fabric(spec), 40, 1)


@pytest.mark.parametrize("spec", ["torus:6x5", "mesh:3x3x3,hosts=2"])
@pytest.mark.parametrize("method", ["contiguous", "scattered"])
def test_the_shared_links_are_counted_right(spec, method):
    states, jobs = stream(load_fabric(spec), method, 30)
    counted = replay(iter(states), jobs).figures["shared_links"]
    assert counted == max(map(shared_links, states)) and (counted > 0) == (method == "scattered")


@pytest.mark.parametrize("spec", ["torus:8x8", "fattree:k=4,n=3"])
@pytest.mark.parametrize("method", ["udflex", "scattered"])
def test_only_a_contained_job_does_not_feel_its_neighbours(tmp_path, spec, method):
    state = stream(load_fabric(spec), method, 40)[0][20]
    jobs = [one.hosts for one in state.running if len(one.hosts) > 1]

    def total_latency(*sending):
        rows = [f"{a},{b},64" for hosts in sending for a, b in permutations(hosts, 2)]
        (tmp_path / "t.csv").write_text("\n".join(["source,destination,flits", *rows]))
        point = simulate(state.design, settings=SimulationSettings(traffic=str(tmp_path / "t.csv")))
        return round(point[0].latency * len(rows) * 8)

    assert len(jobs) > 2
    assert (total_latency(*jobs) == sum(map(total_latency, jobs))) == (method == "udflex")


@pytest.mark.slow
def test_udflex_lies_between_contiguous_and_scattered(optnet):
    found = optnet("allocate", "torus:16x16", "--count", 200, "--json", "--out", "o").json
    udflex, contiguous, scattered = (one["utilisation"] for one in found["methods"].values())
    assert contiguous < udflex == found["utilisation"] < scattered and found["shared_links"] == 0
    assert "udflex" in Path("o/partitions.svg").read_text() and not load_design("o/udflex").fault()


@pytest.mark.parametrize(
    ("name", "text", "flags"),
    [
        ("j.csv", "Job;Submitted;Hosts;Duration\nc;10;1;10\na;0;3;100\nb;5;2;40\n", []),
        (
            "j.swf",
            "; a log\n"
            + "".join(
                f"{row}{' -1' * 13}\n"
                for row in ("1 0 0 100 12", "2 5 0 40 7", "3 7 0 -1 4", "4 10 0 10 1")
            ),
            ["--ranks-per-host", 4],
        ),
    ],
)
def test_a_file_of_jobs_gives_the_figures_worked_out_by_hand(optnet, name, text, flags):
    Path(name).write_text(text)
    found = optnet("allocate", "switch:4", "--workload", name, "--json", *flags).json
    assert found["utilisation"] == pytest.approx((300 + 80 + 10) / (4 * 140))
    assert found["waiting_time"] == pytest.approx((0 + 95 + 90) / 3) and found["slowdown"] == 1


def test_a_light_load_is_the_utilisation(optnet):
    flags = "--method scattered --load 0.4 --count 400 --seeds 2 --json"
    found = optnet("allocate", "mesh:4x4", *flags.split()).json
    assert (
        np.isclose(found["utilisation"], 0.4, atol=0.02) and found["intervals"]["utilisation"] > 0
    )


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--method", "udflx"], ["Did you mean 'udflex'"]),
        (["--workload", "j.csv"], ["j.csv, line 2", "1 to 16 hosts"]),
        (["--workload", "none.csv"], ["cannot be read"]),
        (["--workload", "sums.csv"], ["line 3", "seems to be no job"]),
        (["--workload", "marks.csv"], ["line 3", "'1.400' could mean two things"]),
        (["--largest", 17], ["--largest", "16 hosts"]),
        (["--load", "nan"], ["--load"]),
    ],
)
def test_bad_input(optnet, flags, words):
    Path("j.csv").write_text("hosts,duration\n17,1\n")
    Path("sums.csv").write_text("job,hosts,duration\na,1,1\nTotal,1,1\n")
    Path("marks.csv").write_text("hosts;duration\n1;2,5\n1;1.400\n")
    assert optnet("allocate", "torus:4x4", *flags).refused(*words)
