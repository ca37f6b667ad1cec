"""Run folders of every released format must open for good. Never regenerate these."""

import json
import shutil
from pathlib import Path

import pytest

from optnet import load_design
from tests.support import ROOT, is_safe, journal


@pytest.fixture
def stored(optnet):
    shutil.copytree(ROOT / "tests/data/format-1", ".", dirs_exist_ok=True)


def test_format_1_is_reported_and_extended(optnet, stored):
    before, result = journal("run"), json.loads(Path("run/result.json").read_text())
    assert optnet("resume", "run", "--json").json["best"] == result["best"]
    assert (
        is_safe(load_design("run"))
        and load_design("run").lanes == result["best"]["objectives"]["lanes"]
    )
    assert Path(optnet("report", "run", "--json").json["path"]).read_text().count("<img") == 5
    assert optnet("resume", "run", "--evaluations", 12, "--json").json["evaluations"] == 12
    assert journal("run")[: len(before)] == before and len(before) == 8


@pytest.mark.parametrize("command", ["resume", "report"])
def test_a_newer_format_is_refused(optnet, stored, command):
    path = Path("run/campaign.json")
    path.write_text(json.dumps({"format": 2}))
    assert optnet(command, "run").refused("format 2 is newer", "Upgrade optnet")
