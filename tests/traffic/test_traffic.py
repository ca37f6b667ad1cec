from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from optnet import InputError, load_fabric
from optnet.routing.trees import pair_demand
from optnet.traffic.forms import as_demand
from optnet.traffic.workload import Workload
from tests.support import load_traffic

TRIO = load_fabric("mesh:3")


def matrix(pattern):
    rates = np.zeros((len(pattern.rate),) * 2)
    for source in np.flatnonzero(pattern.rate):
        np.add.at(rates[source], *pattern.flows(source))
    return rates


def from_file(tmp_path, text, mapping="linear"):
    (tmp_path / "t.csv").write_text(text, encoding="utf-8")
    return load_traffic(TRIO, "t.csv", mapping, tmp_path)


@pytest.mark.parametrize(
    ("name", "partner"),
    [
        ("tornado", lambda x, y: ((x + 3) % 8, (y + 3) % 8)),
        ("neighbour", lambda x, y: ((x + 1) % 8, (y + 1) % 8)),
        ("transpose", lambda x, y: (y, x)),
        ("bit-reversal", lambda x, y: (int(f"{y:03b}"[::-1], 2), int(f"{x:03b}"[::-1], 2))),
    ],
)
def test_permutations(name, partner):
    targets = matrix(load_traffic(load_fabric("torus:8x8"), name)).argmax(axis=1)
    assert [(t % 8, t // 8) for t in targets] == [partner(s % 8, s // 8) for s in range(64)]


def test_random_patterns():
    assert np.allclose(matrix(load_traffic(TRIO, "uniform")), 1 / 3)
    assert np.allclose(matrix(load_traffic(TRIO, "uniform:self=no")), (1 - np.eye(3)) / 2)
    assert np.allclose(sorted(matrix(load_traffic(TRIO, "hotspot:percent=40"))[0]), [0.2, 0.2, 0.6])
    assert np.allclose(as_demand(load_traffic(TRIO, "uniform"), TRIO), pair_demand(TRIO))
    shifted = matrix(load_traffic(load_fabric("dragonfly:a=2,h=1,p=1"), "adv+2"))
    assert np.allclose(shifted, np.kron(np.roll(np.eye(3), 2, axis=1), np.full((2, 2), 0.5)))


@pytest.mark.parametrize(
    "text",
    [
        "source,destination,weight\n0,1,1.5\n0,2,0.5\n2,0,1\n",
        "\ufeffTraffic, May\r\n\r\nWeight;Source;Destination\r\n"
        "1,5;h0_0;1\r\n;;\r\n0,5;0;H2_0\r\n1;0x100005;0\r\n",
        "0,3,1\n0,0,0\n2,0,0\n",
        "Bytes\n0 3 1\n0  0 0\n2 0 0\n",
        ";H1_0;H0_0;H2_0\nH2_0;;2;\nH0_0;3;;1\nH1_0;0;0;0\n",
    ],
)
def test_matrices_as_people_save_them(tmp_path, text):
    assert np.allclose(matrix(from_file(tmp_path, text)), [[0, 1.5, 0.5], [0, 0, 0], [1, 0, 0]])


def test_a_mapping_places_the_ranks(tmp_path):
    (tmp_path / "m.csv").write_text("Rank;Host\n1;H0_0\n0;2\n")
    trace = from_file(tmp_path, "source,destination,flits\n0,1,5\n", "m.csv")
    assert (trace.source.tolist(), trace.destination.tolist()) == ([2], [0])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("source,destination,weight\n0,7,1\n", "line 2: no host is '7'"),
        ('source,destination,weight\n0,1,"1,234"\n', "line 2, weight: cannot read '1,234'"),
        ("source,destination,weight\n0,1,1,5\n", "line 2: 4 cells"),
        ("source,destination,wieght\n0,1,2\n", "Did you mean 'weight'"),
        ("source,destination,weight\n0,1,0\n", "no traffic"),
        ("source,destination\n# a comment\n0,1\n#N/A,2\n", "line 4: no host is '#N/A'"),
        ("source,destination\n0,1\n#DIV/0!,2\n", "line 3: no host is '#DIV/0!'"),
        ("id,source,destination,flits\na,0,1,8\nb,1,0,4\nTotal,1,1,12\n", "line 4: 'Total' seems"),
        ("1,2,3\n4,5,6\n", "2 rows of 3 cells"),
        (
            "id,source,destination,flits,after\na,0,1,8,b\nb,1,0,8,a\n",
            "line 2: message 'a' waits for itself",
        ),
        ("id,source,destination,flits,after\na,0,1,8,z\n", "line 2: no message has the id 'z'"),
    ],
)
def test_bad_files(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        from_file(tmp_path, text)


@pytest.mark.parametrize("algorithm", ["ring", "doubling"])
@pytest.mark.parametrize("count", [2, 6, 8])
def test_an_all_reduce_brings_every_rank_the_data_of_all(algorithm, count):
    small = f"all-reduce:algorithm={algorithm},flits=64"
    trace = load_traffic(load_fabric(f"switch:{count}"), small)
    known = [{rank} for rank in range(count)]
    previous = [{source} for source in trace.source]
    for message, destination in enumerate(trace.destination):
        known[destination] |= previous[message]
        for later in trace.successors[slice(*trace.first_successor[message : message + 2])]:
            assert trace.source[later] == destination and later > message
            previous[later] |= previous[message] | known[destination]
    assert all(len(ranks) == count for ranks in known)


@pytest.mark.parametrize(("flits", "waits"), [(128, False), (129, True)])
def test_a_large_message_waits_until_its_receiver_has_reached_its_step(flits, waits):
    trace = load_traffic(load_fabric("switch:5"), f"all-to-all:flits={flits}")
    awaited = {
        (message, later)
        for message in range(20)
        for later in trace.successors[slice(*trace.first_successor[message : message + 2])]
    }
    for host in range(5):
        assert [
            pair in awaited for pair in pairwise(np.flatnonzero(trace.destination == host))
        ] == [waits] * 3


def test_all_to_all_and_halo():
    torus = load_fabric("torus:4x3")
    everyone, halo = load_traffic(torus, "all-to-all"), load_traffic(torus, "halo:steps=2,grid=4x3")
    assert len(set(zip(everyone.source, everyone.destination, strict=True))) == 12 * 11
    assert torus.distances[halo.source, halo.destination].tolist() == [1] * (12 * 4 * 2)
    assert np.bincount(halo.successors).tolist() == [0] * 48 + [4] * 48


CLOSED_FORMS = {  # the flits that all of n ranks send, with flits=840
    "all-to-all": lambda n: 840 * n * (n - 1),
    "all-reduce": lambda n: 2 * 840 * (n - 1),
    "all-gather": lambda n: 840 * (n - 1),
    "reduce-scatter": lambda n: 840 * (n - 1),
    "broadcast": lambda n: 840 * (n - 1),
    "gather": lambda n: 840 * (n - 1),
    "shift": lambda n: 840 * n * (n - 1),
    "ring": lambda n: 840 * n,
}


@pytest.mark.parametrize("ranks", [2, 5, 8])
@pytest.mark.parametrize("name", CLOSED_FORMS)
def test_a_collective_has_the_same_flows_in_every_form(name, ranks):
    fabric, workload = load_fabric(f"switch:{ranks}"), Workload(f"{name}:flits=840")
    trace, phases = workload.traffic_on(fabric), workload.phases_on(fabric)
    assert (
        trace.flits.sum() == workload.matrix_on(fabric, 1).weight.sum() == CLOSED_FORMS[name](ranks)
    )
    assert np.array_equal(trace[:2], phases[1:3])


def test_jobs_are_simulated_side_by_side(optnet):
    rows = [f"a,{n}" for n in ("H0_0", "H0_1")] + [f"b,H0_{n}" for n in range(2, 7)]
    Path("jobs.csv").write_text("\n".join(["job,host", *rows]))
    arguments = "--routing", "minhop", "--traffic", "all-reduce:flits=800", "--json"
    (both,) = optnet("simulate", "switch:8", *arguments, "--allocations", "jobs.csv").json["points"]
    (larger,) = optnet("simulate", "switch:5", *arguments).json["points"]
    assert both["completion_time"] == larger["completion_time"]
    assert both["accepted"] * 8 * both["cycles"] == pytest.approx(2 * 800 * (1 + 4))


@pytest.mark.parametrize("separator", [",", ";", "\t", "|", " "])
def test_every_reader_of_tables_takes_the_same_separators(tmp_path, separator):
    path = tmp_path / "links.csv"
    path.write_text("source,destination\n0,1\n1,2\n".replace(",", separator))
    fabric = load_fabric(path)
    assert len(fabric.links) == len(Workload(str(path)).matrix_on(fabric, 1).source) == 2
