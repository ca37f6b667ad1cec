"""The manual's examples and links, and the campaigns in runs/."""

import os
import re
import runpy
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from optnet import run_campaign
from tests.manual import PAGES, TUTORIALS, blocks, file_name_of
from tests.support import ROOT, require_programs

# test_packaging.py follows the tutorials.
WITH_EXAMPLES = [p for p in PAGES if p not in TUTORIALS and {"sh", "python"} & {*dict(blocks(p))}]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.stem)
@pytest.mark.slow
def test_the_examples_run(optnet, monkeypatch, tmp_path, page):
    shutil.copytree(ROOT / "runs", "runs", ignore=shutil.ignore_patterns("out"))
    monkeypatch.syspath_prepend(tmp_path)
    for language, text in blocks(page):
        if name := file_name_of(text):
            Path(name).write_text(text)
        elif language == "python":
            Path("example.py").write_text(text)
            runpy.run_path("example.py", run_name="__main__")
        elif language == "sh":
            for program, *arguments in (
                shlex.split(line, comments=True) for line in text.splitlines()
            ):
                if program == "optnet":
                    assert (outcome := optnet(*arguments)).status == 0, outcome
                else:
                    subprocess.run([sys.executable, "-m", program, *arguments], check=True)


@pytest.mark.slow
def test_the_slurm_recipe_runs_on_this_machine(tmp_path):
    require_programs("openssl")
    found = blocks(ROOT / "docs/running.md")
    (tmp_path / "campaign.toml").write_text(found[0][1])
    recipe = next(text for _, text in found if "#SBATCH" in text)
    stand_ins = 'hostname() { echo 127.0.0.1; }\nsrun() { "$@"; }\n'
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        settings = {"PORT": str(free.getsockname()[1]), "START_SECONDS": "4"}
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command, environment = (
        ["bash", "-c", stand_ins + recipe],
        os.environ | settings | {"PATH": path},
    )
    with subprocess.Popen(command, cwd=tmp_path, env=environment, start_new_session=True) as job:
        try:
            assert job.wait(100) == 0
        finally:
            os.killpg(job.pid, signal.SIGKILL)  # as Slurm does
    assert (tmp_path / "results/result.json").exists() and not list(tmp_path.glob(".keys*"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        headings = re.findall(r"^#+ (.*)", target.read_text(errors="replace"), re.M)
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings
        ]


@pytest.mark.parametrize("path", sorted((ROOT / "runs").glob("*.toml")), ids=lambda path: path.stem)
def test_each_example_campaign_works_on_a_small_budget(monkeypatch, path):
    monkeypatch.chdir(path.parent)
    text = path.read_text()
    assert re.search(r"About \d+ (s|minute)", text.partition("seed =")[0])
    tables = tomllib.loads(text)
    tables["search"] |= {"evaluations": 3, "rounds": 1}
    small = {"simulation": {"warmup": 100, "cycles": 200}, "evaluator": {"fresh_seeds": 2}}
    result = run_campaign(tables | small, jobs=1)
    assert result.evaluations > 0 and not result.failed and result.design.fault() is None
