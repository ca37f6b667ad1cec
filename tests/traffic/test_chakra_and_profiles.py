import shutil
from pathlib import Path

import numpy as np
import pytest

from optnet import InputError, SimulationSettings, load_fabric, route_with, run_campaign, simulate
from optnet.traffic.applications.chakra_collectives import COLLECTIVES
from optnet.traffic.applications.chakra_format import COLLECTIVE_TYPES
from optnet.traffic.workload import Workload
from tests.support import ROOT, shared

SWITCH = route_with(load_fabric("switch:64"), "minhop")
LAMMPS = ROOT / "runs/lammps"
COMPUTE, SEND, RECEIVE, COLLECTIVE = range(4, 8)


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    """Protobuf's wire format, so that the reader's schema is not tested against itself."""
    if isinstance(value, bytes):
        return varint(number << 3 | 2) + varint(len(value)) + value
    return varint(number << 3) + varint(value)


def node(number, kind, after=(), micros=0, **attributes):
    fields = [(1, number), (2, b"op"), (3, kind), (4, 999), *((5, n) for n in after), (7, micros)]
    for key, value in attributes.items():
        fields.append(
            (10, field(1, key.encode()) + field({bytes: 29, bool: 27, int: 9}[type(value)], value))
        )
    return b"".join(field(*one) for one in fields)


def chakra(folder, *ranks):
    for rank, nodes in enumerate(ranks):
        messages = field(1, b"0.0.4"), *nodes
        Path(folder, f"t.{rank}.et").write_bytes(b"".join(varint(len(m)) + m for m in messages))
    return Path(folder, "t.0.et")


def sent(path):
    flows, table = Workload(str(path)).matrix_on(SWITCH.fabric, 64), np.zeros((64, 64))
    table[flows.source, flows.destination] = flows.weight
    return table


def run(path, **settings):
    return simulate(SWITCH, settings=SimulationSettings(traffic=str(path), **settings))[0]


@pytest.mark.parametrize(("name", "shares"), [("all_to_all", 7), ("custom_allreduce", 14)])
def test_the_samples_send_what_their_collectives_need(name, shares):
    path = shared(f"workloads/chakra/{name}.0.et")
    assert sent(path).sum(axis=1).tolist() == [shares * 2**20 / 8] * 8 + [0] * 56
    point = run(path)
    assert point.accepted * point.cycles * 64 * 64 == pytest.approx(shares * 2**20)


@pytest.mark.parametrize("ranks", [2, 5, 8])
@pytest.mark.parametrize("name", sorted(COLLECTIVES.keys() & set(COLLECTIVE_TYPES)))
def test_a_collective_sends_its_bytes_and_waits_for_whom_it_must(tmp_path, name, ranks):
    kind, size, late = (
        COLLECTIVE_TYPES.index(name),
        4000,
        0 if name in ("broadcast", "scatter") else 1,
    )
    waiting = 1 - late if late else ranks - 1
    nodes = [
        [
            node(0, COMPUTE, micros=100 * (rank == late)),
            node(1, COLLECTIVE, [0], comm_type=kind, comm_size=size),
            node(2, COMPUTE, [1], micros=100 * (rank == waiting)),
        ]
        for rank in range(ranks)
    ]
    times = {"all-reduce": 2, "all-gather": ranks, "scatter": 1 / ranks, "barrier": 0}.get(name, 1)
    assert sent(chakra(tmp_path, *nodes)).sum() == pytest.approx(times * (ranks - 1) * size)
    assert 200_000 < run(tmp_path / "t.0.et").completion_time < 203_000


def test_process_groups_and_launches(tmp_path):
    def rank(group):
        launch = node(0, COLLECTIVE, micros=3, is_cpu_op=True)
        return [launch, node(1, COLLECTIVE, [0], comm_type=6, comm_size=200, pg_name=group)]

    table = sent(chakra(tmp_path, rank(b"a"), rank(b"b"), rank(b"a"), rank(b"b")))
    assert np.argwhere(table == 100).tolist() == [[0, 2], [1, 3], [2, 0], [3, 1]]
    assert table.sum() == 400 and run(tmp_path / "t.3.et").completion_time == 3000 + 12


REDUCE = node(0, COLLECTIVE, comm_type=0, comm_size=8)


@pytest.mark.parametrize(
    ("ranks", "words"),
    [
        ([[node(4, RECEIVE, comm_src=1, comm_size=8)], []], "node 4 'op' of rank 0 is unmatched"),
        ([[node(4, SEND, comm_dst=2, comm_size=8)], []], "rank 0 names rank 2.*Put t.2.et"),
        ([[node(4, SEND, comm_size=8)], [], []], "node 4 'op' of rank 0 has no usable comm_dst"),
        ([[REDUCE], []], "rank 1 does not join this all-reduce"),
        (
            [[REDUCE], [REDUCE, node(1, COMPUTE, [2]), node(2, COMPUTE, [1])]],
            "rank 1 waits for itself",
        ),
        ([[REDUCE], [REDUCE, node(1, COMPUTE, [7])]], "rank 1 depends on node 7"),
        ([[REDUCE], [REDUCE, REDUCE]], "its id twice"),
        ([[REDUCE]], "all its ranks"),
    ],
)
def test_chakras_faults_are_named(tmp_path, ranks, words):
    with pytest.raises(InputError, match=words):
        run(chakra(tmp_path, *ranks))


def test_a_missing_or_cut_file(tmp_path):
    path, second = chakra(tmp_path, [REDUCE], [REDUCE], [REDUCE]), tmp_path / "t.1.et"
    second.write_bytes(second.read_bytes()[:-3])
    with pytest.raises(InputError, match="rank 1 is cut off"):
        run(path)
    second.unlink()
    with pytest.raises(InputError, match=r"rank 1 is missing. Put t\.1\.et"):
        run(path)


def test_a_profile_counts_each_byte_once_and_is_a_trace_or_a_matrix():
    expected = np.zeros((64, 64))
    for path in LAMMPS.glob("*.prof"):
        for kind, *cells in (line.split() for line in path.read_text().splitlines()):
            if kind in ("E", "I"):
                expected[int(cells[0]), int(cells[1])] += int(cells[2])
    assert (sent(LAMMPS / "melt.0.prof") == expected).all() and expected.any()
    busiest = expected.sum(axis=1).max() / 64
    assert busiest < run(LAMMPS / "melt.0.prof").completion_time < 2 * busiest
    settings = SimulationSettings(traffic=str(LAMMPS / "melt.0.prof"))
    assert simulate(SWITCH, 0.2, settings)[0].accepted == pytest.approx(0.2, rel=0.05)


@pytest.mark.parametrize("rank", [7, 53])
def test_a_profile_that_lacks_a_rank(tmp_path, rank):
    shutil.copytree(LAMMPS, tmp_path, dirs_exist_ok=True)
    (tmp_path / f"melt.{rank}.prof").unlink()
    with pytest.raises(InputError, match=f"rank {rank} is missing"):
        run(tmp_path / "melt.0.prof")


def test_a_run_does_not_resume_when_any_ranks_file_has_changed(optnet, tmp_path):
    chakra(tmp_path, [REDUCE], [REDUCE], [REDUCE])
    problem = {"kind": "lash-layers", "fabric": "torus:3x3", "traffic": "t.0.et", "effort": 0.01}
    tables = {
        "problem": problem,
        "search": {"evaluations": 2},
        "objective": [{"name": "completion-time"}],
    }
    assert '"completion-time" is' in run_campaign(tables, "out", jobs=1).outputs[0]
    chakra(tmp_path, [REDUCE], [REDUCE], [REDUCE, node(1, COMPUTE)])
    assert optnet("resume", "out", "--evaluations", 4).refused("t.2.et", "changed")


@pytest.mark.parametrize("name", ["halo", "all-to-all", "all-reduce", "shift", "doubling", "ring"])
def test_a_generated_collective_is_the_same_on_every_fabric(name):
    specs = "ndt:3x3x3", "torus:9x6", "torus:3x3x3,hosts=2", "switch:54"
    first, *others = (Workload(name).traffic_on(load_fabric(spec)) for spec in specs)
    assert all(all(map(np.array_equal, first, other)) for other in others)
