"""NCCL's rings, trees and PXN on nodes of several adapters, against an independent count."""

import pickle
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from optnet import SimulationSettings, load_fabric, route_with, simulate
from optnet.network.formats.ibnetdiscover import write_net_file
from optnet.network.nodes import ranked_hosts
from optnet.traffic.applications.chakra_format import COLLECTIVE_TYPES
from optnet.traffic.workload import Workload
from tests.traffic import nccl_rules
from tests.traffic.test_chakra_and_profiles import COLLECTIVE, RECEIVE, SEND, chakra, node

EIGHT_RAILS = load_fabric("leafspine:leaves=8,spines=4,hosts=8,rails=8")  # eight nodes
FOUR_RAILS = load_fabric("leafspine:leaves=8,spines=4,hosts=6,rails=4")  # twelve nodes
SIZE = 2**20 * 3 * 5 * 7
MODEL = "parameters=12582912,layers=4,sequence=1024,microbatches=3"
COUNTS = {
    "all-reduce:": lambda group: nccl_rules.ring(group, SIZE),
    "all-gather:": lambda group: nccl_rules.ring(group, SIZE, passes=1),
    "reduce-scatter:": lambda group: nccl_rules.ring(group, SIZE, passes=1),
    "all-reduce:algorithm=tree,": lambda group: nccl_rules.tree(group, SIZE),
    "all-to-all:algorithm=nccl,": lambda group: nccl_rules.all_to_all(group, SIZE),
}


def between_nodes(fabric, sources, targets, weights):
    gpus, count = nccl_rules.gpus_of(fabric), Counter()
    for source, target, weight in zip(sources, targets, weights, strict=True):
        if gpus[source][0] != gpus[target][0]:
            count[gpus[source], gpus[target]] += weight
    return count


def assert_sends(workload, fabric, expected, has_phases=True):
    """Hold the matrix, the trace, the demand and the phases to one count."""
    near = pytest.approx(dict(expected), rel=2e-3)
    assert dict(between_nodes(fabric, *workload.matrix_on(fabric, 1)[:3])) == near
    trace = workload.traffic_on(fabric, SimulationSettings(flit_bytes=1).units)
    assert dict(between_nodes(fabric, *trace[:2], trace.flits.astype(float))) == near
    host_of = {gpu: host for host, gpu in enumerate(nccl_rules.gpus_of(fabric))}
    wanted = np.zeros((fabric.host_count, fabric.switch_count))
    for (sender, receiver), size in expected.items():
        wanted[host_of[receiver], fabric.host_switch[host_of[sender]]] += size
    demand = workload.demand_on(fabric).copy()
    # What stays on one host crosses no link, and may stand in the demand.
    for table in (demand, wanted):
        table[np.arange(fabric.host_count), fabric.host_switch] = 0
    assert demand * wanted.sum() == pytest.approx(wanted * demand.sum(), rel=1e-2)
    if has_phases:
        phases = workload.phases_on(fabric)
        assert between_nodes(fabric, phases.source, phases.destination, phases.senders).keys() == (
            expected.keys()
        )


def mapped(traffic, fabric, hosts):
    rows = "".join(f"{rank},{fabric.host_names[host]}\n" for rank, host in enumerate(hosts))
    Path("mapping.csv").write_text(f"rank,host\n{rows}")
    return Workload(str(traffic), "mapping.csv")


def gpus_at(fabric, hosts):
    gpus = nccl_rules.gpus_of(fabric)
    return [gpus[host] for host in hosts]


def drawn_hosts(seed, count=24):
    """Hosts of five nodes, in any order. With an odd seed, several ranks share an adapter."""
    hosts = ranked_hosts(FOUR_RAILS, "nodes")[: 20 if seed % 2 else 28]
    return np.random.default_rng(seed).choice(hosts, count, replace=bool(seed % 2))


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("experts", [1, 4])
@pytest.mark.parametrize(("tensor", "stages"), [(1, 1), (1, 2), (2, 1), (2, 2), (8, 1), (8, 2)])
def test_each_adapter_of_a_training_job_sends_what_nccl_would(tensor, stages, experts):
    data = 64 // tensor // stages
    experts *= 4 if experts > 1 and tensor < 8 else 1  # so that an expert group spans nodes
    gpus = sorted(nccl_rules.gpus_of(EIGHT_RAILS))
    expected = nccl_rules.training(gpus, tensor, data, stages, experts, 0.5, 3, 12582912, 4, 1024)
    workload = Workload(f"training:tensor={tensor},pipeline={stages},expert={experts},{MODEL}")
    assert_sends(workload, EIGHT_RAILS, expected)
    assert all(sender[1] == receiver[1] for sender, receiver in expected)
    assert {sender for sender, _ in expected} == set(gpus)


@pytest.mark.parametrize("seed", range(6))
def test_a_training_job_follows_nccl_wherever_its_ranks_are(seed):
    hosts, (tensor, data, experts) = drawn_hosts(seed), [(1, 12, 6), (2, 6, 3), (6, 2, 1)][seed % 3]
    traffic = f"training:tensor={tensor},pipeline=2,expert={experts},{MODEL}"
    gpus = gpus_at(FOUR_RAILS, hosts)
    expected = nccl_rules.training(gpus, tensor, data, 2, experts, 0.5, 3, 12582912, 4, 1024)
    assert_sends(mapped(traffic, FOUR_RAILS, hosts), FOUR_RAILS, expected)
    assert_sends(Workload(traffic).placed(hosts), FOUR_RAILS, expected)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", COUNTS)
def test_a_collective_follows_nccl_wherever_its_ranks_are(name, seed):
    hosts, traffic = drawn_hosts(seed), f"{name}bytes={SIZE}"
    gpus = gpus_at(FOUR_RAILS, hosts)
    assert_sends(mapped(traffic, FOUR_RAILS, hosts), FOUR_RAILS, COUNTS[name](gpus))
    in_groups = COUNTS[name](gpus[::2]) + COUNTS[name](gpus[1::2])
    assert_sends(Workload(f"{traffic},stride=2").placed(hosts), FOUR_RAILS, in_groups)


@pytest.mark.parametrize("name", COUNTS)
def test_jobs_of_different_shapes_each_follow_nccl(name):
    hosts = ranked_hosts(FOUR_RAILS, "nodes")
    jobs = hosts[:16], hosts[16:32:2], hosts[33:]
    rows = (f"{n},{FOUR_RAILS.host_names[host]}\n" for n, job in enumerate(jobs) for host in job)
    Path("jobs.csv").write_text("job,host\n" + "".join(rows))
    expected = sum((COUNTS[name](gpus_at(FOUR_RAILS, job)) for job in jobs), Counter())
    workload = Workload(f"{name}bytes={SIZE},rails=no", allocations="jobs.csv")
    assert_sends(workload, FOUR_RAILS, expected)


def test_a_node_that_lacks_an_adapter_costs_every_node_a_channel():
    write_net_file(FOUR_RAILS, Path("whole.net"))
    lost = FOUR_RAILS.host_names[ranked_hosts(FOUR_RAILS, "nodes")[5]]
    Path("worn.net").write_text(Path("whole.net").read_text().replace(lost, "store mlx5_0"))
    names = " ".join({name.split()[0] for name in FOUR_RAILS.host_names}).replace(" ", ",")
    fabric = load_fabric("worn.net", compute_nodes=names)
    expected = nccl_rules.ring(gpus_at(fabric, ranked_hosts(fabric, "names")), SIZE)
    assert len(expected) == 3 * 12
    assert_sends(Workload(f"all-reduce:bytes={SIZE}", "names"), fabric, expected)


@pytest.mark.parametrize("seed", range(2))
def test_a_chakra_trace_follows_nccl_in_its_groups(tmp_path, seed):
    hosts = drawn_hosts(seed)
    gpus = gpus_at(FOUR_RAILS, hosts)

    def call(number, name, **group):
        kind = COLLECTIVE_TYPES.index(name)
        return node(number, COLLECTIVE, range(number), comm_type=kind, comm_size=SIZE, **group)

    def nodes_of_rank(rank):
        half = f"{rank % 2}".encode()
        return [
            call(0, "all-reduce"),
            call(1, "all-to-all", pg_name=half),
            call(2, "all-gather", pg_name=half),
            node(3, SEND, [2], comm_dst=(rank + 2) % 24, comm_size=SIZE, pg_name=half),
            node(4, RECEIVE, [2], comm_src=(rank - 2) % 24, comm_size=SIZE, pg_name=half),
        ]

    expected = nccl_rules.ring(gpus, SIZE)
    for half in (gpus[::2], gpus[1::2]):
        expected += nccl_rules.all_to_all(half, SIZE / 12) + nccl_rules.ring(half, 12 * SIZE, 1)
        for sender, receiver in zip(half, half[1:] + half[:1], strict=True):
            expected += nccl_rules.send(half, sender, receiver, SIZE)
    path = chakra(tmp_path, *map(nodes_of_rank, range(24)))
    assert_sends(mapped(path, FOUR_RAILS, hosts), FOUR_RAILS, expected, has_phases=False)
    workload = Workload(str(path))
    workload.placed(hosts[::-1]).matrix_on(FOUR_RAILS, 1)
    sent_to_a_worker = pickle.loads(pickle.dumps(workload))
    assert_sends(sent_to_a_worker.placed(hosts), FOUR_RAILS, expected, has_phases=False)


def test_the_all_to_all_shifts_by_nodes_eight_at_a_time():
    phases = Workload("all-to-all:algorithm=nccl,ranks=nodes").phases_on(FOUR_RAILS)
    place = np.argsort(ranked_hosts(FOUR_RAILS, "nodes"))
    shifts = (place[phases.destination] // 4 - place[phases.source] // 4) % 12
    windows = [Counter(one.tolist()) for one in np.split(shifts, phases.first[1:-1])]
    orders = (1, 3, 6, 10, 5, 4, 7, 2), (11, 9, 8)  # as in NCCL's example for 16
    assert windows == [dict.fromkeys(order, 48 * 4) for order in orders]


@pytest.mark.parametrize(
    ("name", "sizes"),  # that the busiest adapter sends
    [
        ("all-reduce:", 2 * 31 / 32 / 4),
        ("all-gather:", 31 / 32 / 4),
        ("all-reduce:algorithm=tree,", 2 / 4),
        ("all-to-all:algorithm=nccl,", 28),
    ],
)
def test_a_collective_takes_the_time_of_its_busiest_adapter(name, sizes):
    # Each rail is one switch, and the spine is far too narrow for anything to cross rails.
    design = route_with(load_fabric("leafspine:leaves=4,spines=1,hosts=8,rails=4"), "ftree")
    flits = 2**11 if "all-to-all" in name else 2**18
    settings = SimulationSettings(traffic=f"{name}flits={flits},ranks=nodes")
    (point,) = simulate(design, (), settings)
    assert 1 <= point.completion_time / (sizes * flits) < (1.25 if "tree" in name else 1.08)


def test_a_relay_s_hop_inside_the_node_holds_up_what_follows(tmp_path):
    design = route_with(FOUR_RAILS, "ftree")
    there = node(0, SEND, comm_dst=5, comm_size=64_000)
    back = node(1, SEND, [0], comm_dst=1, comm_size=64_000)
    ranks = [[node(0, 4)] for _ in range(6)]
    ranks[0] = [there]
    ranks[1] = [node(0, RECEIVE, comm_src=5, comm_size=64_000)]
    ranks[5] = [node(0, RECEIVE, comm_src=0, comm_size=64_000), back]

    def cycles(node_rate):
        settings = {"traffic": str(chakra(tmp_path, *ranks)), "mapping": "nodes"}
        return simulate(design, (), SimulationSettings(**settings, node_rate=node_rate))[0].cycles

    assert cycles(8) == pytest.approx(2000, abs=100)
    assert cycles(0.25) == pytest.approx(5000, abs=100)


@pytest.mark.parametrize("name", ["shift", "shift:algorithm=nccl", "ring", "doubling"])
def test_what_measures_the_fabric_takes_no_notice_of_nodes(name):
    traffic = f"{name}{',' if ':' in name else ':'}ranks=mapping"
    ours = Workload(traffic).phases_on(FOUR_RAILS)
    on_single_adapters = Workload(traffic).phases_on(load_fabric("switch:48"))
    assert np.array_equal(ours.source, on_single_adapters.source)
    assert np.array_equal(ours.destination, on_single_adapters.destination)
