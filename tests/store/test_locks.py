"""No command writes into the folder of a running campaign, but for its report."""

from pathlib import Path

import pytest

from optnet.store.folders import OutputFolder
from tests.support import write_campaign

SIMULATE = "simulate torus:3x3 --routing updown --load 0.1"


@pytest.mark.parametrize(
    "command",
    [
        "export torus:3x3 --routing updown --out busy",
        "export torus:3x3 --routing updown --out link --replace",
        "export torus:3x3 --routing updown --out busy/baselines/new",
        "what-if torus:3x3 --routing updown --out busy",
        "allocate torus:3x3 --method scattered --out busy",
        "allocate torus:3x3 --method scattered --plot busy/plot.svg",
        "convert torus:3x3 busy/fabric.net",
        f"{SIMULATE} --csv busy/history.csv --replace",
        f"{SIMULATE} --plot link/plot.svg",
        "reconfigure torus:3x3 --fail-links 1 --method static --csv busy/points.csv",
        "place torus:3x3 --traffic neighbour --out busy",
        "route torus:3x3 --out busy",
    ],
)
def test_a_running_campaign_keeps_its_folder(optnet, command):
    with OutputFolder(Path("busy")).claimed():
        Path("link").symlink_to("busy")
        outcome = optnet(*command.split())
    assert outcome.status == 2 and "another optnet is running" in outcome.err
    assert [path.name for path in Path("busy").iterdir()] == [".optnet"]


def test_no_run_starts_during_an_export(optnet):
    campaign = write_campaign("c.toml", "torus:3x3", evaluations=1)
    with OutputFolder(Path("busy"), "export").claimed():
        assert optnet("run", campaign, "--out", "busy").refused("another optnet is running")
