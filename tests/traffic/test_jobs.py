from pathlib import Path

import numpy as np
import pytest

from optnet import InputError, load_design
from optnet.network.nodes import ranked_hosts
from optnet.traffic.allocations import read_jobs
from tests.support import is_safe
from tests.trees import write_tree

LISTINGS = [
    "811, node[01-03, 09]\n812 node05 , node[11-12]\n",
    "811 node[01-03,09]\n812 node05,node[11-12]\n813 node04\n",
    "\ufeffJOBID NODELIST\r\n811 node[01-03,09]\r\n812_4 node[05,11-12]\r\n",
    "JobID|NodeList\n811|node[01-03,09]\n811.batch|node01\n812|node[05,11-12]\n9|None assigned\n",
    "JOBID PARTITION NAME USER ST TIME NODES NODELIST(REASON)\n"
    "811 cpu a b R 1:02 4 node[01-03,09]\n814 cpu a b PD 0:00 2 (Resources)\n"
    "812 cpu a b R 0:09 3 node[05,11-12]\n",
    "Host;Job\n"
    + "".join(f"node{n:02};{'ab'[n in (5, 11, 12)]}\n" for n in (1, 2, 3, 5, 9, 11, 12)),
]


@pytest.mark.parametrize("text", LISTINGS)
def test_jobs_as_slurm_prints_them_or_as_csv(tmp_path, text):
    fabric = write_tree(tmp_path / "f.topo", 3, 2, 4)
    (tmp_path / "jobs").write_text(text)
    jobs = read_jobs(tmp_path / "jobs", fabric).hosts
    assert [[int(fabric.host_names[host][4:6]) for host in job] for job in jobs.values()] == [
        [1, 2, 3, 9],
        [5, 11, 12],
    ]


@pytest.mark.parametrize(
    ("line", "cause"),
    [("8 node[12-13]", "'node13' is no host"), ("8 node[01-0+", "cut off"), ("8 n[2-1]", "range")],
)
def test_a_bad_line_is_named(tmp_path, line, cause):
    (tmp_path / "jobs").write_text(f"7 node[01-02]\n{line}\n")
    with pytest.raises(InputError, match=f"line 2: .*{cause}"):
        read_jobs(tmp_path / "jobs", write_tree(tmp_path / "f.topo", 3, 2, 4))


def test_ranks_follow_names_and_the_adapters_of_a_node_form_rails(tmp_path):
    fabric = write_tree(tmp_path / "f", 2, 2, 3, name=lambda leaf, n: f"gpu{10 - n} mlx5_{leaf}")
    names = fabric.host_names
    assert [names[host] for host in ranked_hosts(fabric, "names")[:3]] == [
        "gpu8 mlx5_0",
        "gpu8 mlx5_1",
        "gpu9 mlx5_0",
    ]
    (tmp_path / "jobs").write_text("1 gpu[9-10]\n")
    jobs = read_jobs(tmp_path / "jobs", fabric).hosts
    assert {job: [names[host] for host in rail] for job, rail in jobs.items()} == {
        "1 (rail 1)": ["gpu9 mlx5_0", "gpu10 mlx5_0"],
        "1 (rail 2)": ["gpu9 mlx5_1", "gpu10 mlx5_1"],
    }


def test_tables_are_tuned_for_the_jobs_with_few_changes(optnet):
    write_tree("f.topo", 8, 8, 8, missing=[(0, 0), (3, 5)])
    scattered = np.random.default_rng(1).permutation(64).reshape(2, -1) + 1
    lists = (",".join(f"{n:02}" for n in sorted(hosts)) for hosts in scattered)
    Path("jobs").write_text("".join(f"{job} node[{text}]\n" for job, text in enumerate(lists)))
    assert optnet("route", "f.topo", "--out", "old").status == 0
    flags = "--allocations", "jobs", "--from", "old/lfts.dump", "--json"
    result = optnet("route", "f.topo", "--out", "o", *flags).json
    assert result["job_shift"] < result["baselines"]["previous, mended"]["job shift"]
    assert 0 < result["changes"]["entries"] < 0.15 * result["changes"]["of_entries"]
    assert is_safe(load_design("o"))
    Path("jobs").write_text("1 node[01-02]\n2 node[03,99]\n")
    assert optnet("route", "f.topo", "--out", "p", *flags).refused("line 2", "node99")
