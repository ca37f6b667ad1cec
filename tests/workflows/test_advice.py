"""What `route` and `place` tell a user to set is right, and Open MPI takes it."""

import os
import random
import re
import shlex
from pathlib import Path

import psutil
import pytest

from optnet.helpers.comparison import Comparison
from optnet.opensm.export.outputs import advice_on_paths
from optnet.problems.lash_layers.all_to_all import FasterAlgorithm
from optnet.problems.lash_layers.beside_rivals import _loss_in
from tests.open_mpi import on_pretended_nodes, printed_mpirun
from tests.support import require_programs
from tests.trees import write_tree

WORN = "leafspine:leaves=8,spines=8,hosts=8,failed=6,seed=1"
RANKS_AND_CORES = "echo $OMPI_COMM_WORLD_RANK $NODE $(grep Cpus_allowed_list /proc/self/status)"


def test_a_loss_comes_first_and_the_faster_algorithm_is_named_with_its_gain(optnet):
    result = optnet("route", WORN, "--time", 1, "--out", "o", "--json").json
    ours, adaptive = result["best"]["objectives"], result["baselines"]["adaptive"]
    told = optnet("resume", "o").out
    loss = ours["shift cycles"] / adaptive["shift cycles"] - 1
    first_line = told.partition("\n")[0]
    assert first_line.startswith("In the simulation, the result is slower than adaptive")
    assert f"by {loss:.0%} in shift cycles" in first_line
    gain = 1 - ours["at_once cycles"] / ours["shift cycles"]
    assert f"takes {gain:.0%} less time at once than pair by pair" in told


@pytest.mark.parametrize(
    ("ours", "interval", "told"),
    [(90, 1, None), (100.5, 1, None), (103, 5, "3% in t (within the noise)"), (110, 1, "10% in t")],
)
def test_a_loss_within_the_noise_is_told_as_that(ours, interval, told):
    loss = _loss_in("t", Comparison(ours, 100, 100 - ours, interval))
    assert (loss and str(loss)) == told


def test_a_site_of_nccl_alone_gets_no_advice_on_open_mpi(optnet):
    assert (
        "mpirun" not in optnet("route", WORN, "--time", 1, "--out", "o", "--software", "nccl").out
    )


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_slurm_is_told_to_go_by_leaf_only_if_names_do_not(optnet, is_shuffled):
    numbers = random.Random(1).sample(range(48), 48) if is_shuffled else range(48)

    def name(leaf, place):
        return f"node{numbers[8 * leaf + place]:02} HCA-1"

    write_tree("f.topo", 6, 8, 8, name=name)
    told = optnet("route", "f.topo", "--time", 1, "--out", "o", "--software", "mpich").out
    assert ("TopologyParam=SwitchAsNodeRank" in told) == is_shuffled


@pytest.mark.parametrize(("adapters", "raised"), [(1, None), (4, "16"), (None, "4 times")])
def test_ucx_gets_lanes_for_every_path_of_every_adapter(adapters, raised):
    told = " ".join(advice_on_paths(4, adapters))
    assert "UCX_IB_LID_PATH_BITS=0-3 UCX_MAX_RNDV_RAILS=4" in told
    assert (f"raise UCX_MAX_RNDV_RAILS to {raised}" in told) == bool(raised)
    assert ("UCX_NET_DEVICES" in told) == bool(raised)


@pytest.mark.slow
@pytest.mark.parametrize(("is_at_once", "algorithm"), [(True, "linear"), (False, "pairwise")])
def test_open_mpi_reads_the_printed_settings_as_the_advised_algorithm(
    optnet, is_at_once, algorithm
):
    require_programs("mpirun", "ompi_info")
    (told,) = FasterAlgorithm(is_at_once=is_at_once, gain=0.2, is_simulated=True).lines(Path())
    settings = shlex.split(told.partition("give mpirun: ")[2])
    seen_by_a_rank = on_pretended_nodes(
        ["mpirun", "-np", "1", *settings], "ompi_info --param coll tuned --level 9 --parsable"
    )
    values = dict(re.findall(r"param:(\w+):value:(\w+)", seen_by_a_rank))
    assert values["coll_tuned_alltoall_algorithm"] == algorithm
    assert values["coll_tuned_use_dynamic_rules"] == "true"


def cores_of_ranks(optnet, *flags):
    """Place two ranks on each of two nodes, and return the CPUs that mpirun lets each rank use."""
    require_programs("mpirun")
    write_tree("f.topo", 2, 1, 1)
    flags = "--traffic", "ring", "--ranks-per-host", 2, "--time", 1, "--out", "p", *flags
    said = on_pretended_nodes(
        printed_mpirun(optnet("place", "f.topo", *flags).out), RANKS_AND_CORES
    )
    nodes = Path("p/slurm-hostfile").read_text().split()
    by_node = {node: [] for node in nodes}
    for rank, node, _, listed in map(str.split, said.splitlines()):
        assert node == nodes[int(rank)]
        spans = [[int(end) for end in span.split("-")] for span in listed.split(",")]
        by_node[node].append({cpu for span in spans for cpu in range(span[0], span[-1] + 1)})
    assert [len(ranks) for ranks in by_node.values()] == [2, 2]
    return by_node.values()


@pytest.mark.slow
def test_the_rankfile_leaves_every_core_to_a_rank(optnet):
    for first, second in cores_of_ranks(optnet):
        assert first == second == os.sched_getaffinity(0)


@pytest.mark.slow
def test_ranks_get_a_share_of_the_cores_that_are_given(optnet):
    if (psutil.cpu_count(logical=False) or 1) < 2:
        pytest.skip("this machine has one core")
    for first, second in cores_of_ranks(optnet, "--cores", 2):
        assert first and second and not first & second


def test_too_few_cores_are_refused(optnet):
    flags = "--traffic ring --ranks-per-host 4 --cores 2 --out p"
    assert optnet("place", "switch:4", *flags.split()).refused("cores", "Give 4 or more")
