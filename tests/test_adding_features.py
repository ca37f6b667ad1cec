"""The examples in docs/architecture.md: each adds a feature by one file and one line."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.manual import blocks
from tests.support import ROOT

PAGE = ROOT / "docs/architecture.md"
CAMPAIGN = """
problem = { kind = "best-engine", fabric = "ring.col", traffic = "mirror" }
search = { driver = "walk", evaluations = 3 }
objective = [{ name = "max-load" }, { name = "idle-links" }]
"""
RING = "p edge 4 4\ne 1 2\ne 2 3\ne 3 4\ne 4 1\n"


def copy_with_the_examples(copy):
    for package in ("optnet", "searches", "evaluators"):
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / package, copy / package, symlinks=True, ignore=ignored)
    files = [text for language, text in blocks(PAGE) if language == "py"]
    lines = re.findall(r"\| `(\S+registry\.py)` \| `(.*)` \|", PAGE.read_text())
    assert len(files) == len(lines) == 5
    for text in files:
        (copy / text.splitlines()[0].removeprefix("# ")).write_text(text)
    for name, line in lines:
        before = (copy / name).read_text()
        first_entry = re.search(r'(?m)^ +"\S+:.*",$', before).start()
        (copy / name).write_text(f"{before[:first_entry]}{line}\n{before[first_entry:]}")


@pytest.mark.slow
def test_the_five_examples_work_together(tmp_path):
    copy_with_the_examples(tmp_path / "source")
    (tmp_path / "ring.col").write_text(RING)
    (tmp_path / "campaign.toml").write_text(CAMPAIGN)

    def optnet(*arguments):
        command = [sys.executable, "-m", "optnet", *arguments, "--json"]
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "source")}
        return json.loads(subprocess.check_output(command, cwd=tmp_path, env=environment))

    listed = {name for names in optnet("list").values() for name in names}
    assert {"best-engine", "idle-links", "walk", "mirror", "dimacs"} <= listed
    # Mirrored ranks are neighbours on this ring, so each flow of four has a channel to itself.
    best = optnet("run", "campaign.toml", "--out", "run")["best"]
    assert best["objectives"] == {"max-load": 4, "idle-links": 0}
    assert "An engine" in (tmp_path / optnet("report", "run")["path"]).read_text()
