"""An edit to a helper in a second file keeps the file's size and time, to fool every cache."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from optnet import run_campaign
from tests.support import write_campaign

PLAIN = "def factor():\n    return {}\n"
KINDS = {
    "plain": (PLAIN, "from helper import factor\ndef cost(design):\n    return factor()\n"),
    "late": (PLAIN, "def cost(design):\n    import helper\n    return helper.factor()\n"),
    "kernel": (
        "from optnet.helpers.compiling.kernels import inlined\n@inlined\n" + PLAIN,
        "from optnet.helpers.compiling.kernels import kernel\nfrom helper import factor\n"
        "@kernel\ndef work():\n    return factor()\ndef cost(design):\n    return work()\n",
    ),
    "numba": (
        "import numba\n@numba.njit(cache=True)\n" + PLAIN,
        "import numba, helper\n@numba.njit(cache=True)\n"
        "def work():\n    return helper.factor()\ndef cost(design):\n    return work()\n",
    ),
}


def edit(text):
    Path("helper.py").write_text(text)
    os.utime("helper.py", (10**9, 10**9))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_an_objective_runs_its_helper_as_it_is_now(optnet, kind):
    helper, objective = KINDS[kind]
    Path("mine.py").write_text(objective)
    campaign = write_campaign("c.toml", "torus:3", ["mine.py:cost"], evaluations=1)
    for value in (1, 2):
        edit(helper.format(value))
        assert run_campaign(campaign, f"{value}").best.objectives["mine.py:cost"] == value
    assert optnet("resume", 1, "--evaluations", 2).refused("helper.py", "changed")


def test_a_routing_runs_its_helper_as_it_is_now(optnet):
    Path("mine.py").write_text(
        "import helper\ndef hops(fabric, switch, destination, came_by, lane):\n"
        "    return [(fabric.neighbours[switch][0][0], helper.factor())]\n"
    )
    for lane in (1, 2, 1):
        edit(PLAIN.format(lane))
        assert (
            optnet("check", "mine.py:hops", "--fabric", "mesh:2", "--json").json["lanes"]
            == lane + 1
        )


@pytest.mark.slow
def test_a_kernel_of_a_script_follows_its_imports(optnet):
    helper, program = KINDS["kernel"]
    Path("mine.py").write_text(program + "print(work())")
    for value in (1, 2):
        edit(helper.format(value))
        assert int(subprocess.check_output([sys.executable, "-B", "mine.py"])) == value
