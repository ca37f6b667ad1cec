"""An export that is killed leaves the old files or the new."""

import json
import subprocess
import sys

import pytest

PROGRAM = """
import json, os, random, signal, sys, time
from pathlib import Path
from optnet import export_opensm, load_fabric, route_with

folder, fabric = Path(sys.argv[1]), load_fabric("torus:5x5")
old, new = (route_with(fabric, name) for name in ("lash", "updown"))

def files():
    paths = [*folder.glob("[a-z]*.*"), *folder.glob("ibdmchk/*")]
    return {path: path.read_bytes() for path in paths if path.exists()}

def export(design):
    export_opensm(design, folder)
    assert not [path for path in folder.rglob("*") if path.is_symlink()]
    assert not [path for path in (folder / ".optnet").iterdir() if path.is_dir()]
    return files()

def outcome(child_does, delay=None):
    export(old)
    if not (child := os.fork()):
        child_does()
        export_opensm(new, folder)
        os._exit(0)
    if delay is not None:
        time.sleep(delay)
        os.kill(child, signal.SIGKILL)
    was_killed = os.waitpid(child, 0)[1] != 0
    return ["old" if files() == before else "new" if files() == after else "mixed", was_killed]

def die_at(step):
    steps = iter(range(step))
    def hook(event, _):
        if event in ("os.rename", "os.symlink", "os.remove") and next(steps, None) is None:
            os.kill(os.getpid(), signal.SIGKILL)
    return lambda: sys.addaudithook(hook)

after, before = export(new), export(old)
assert sum(before[path] != after.get(path) for path in before) > 5
started, _, rng = time.time(), outcome(lambda: None), random.Random(1)
seconds = time.time() - started
at_random, in_turn = [], []
while len(at_random) < 20:
    found, was_killed = outcome(lambda: None, rng.uniform(0, seconds))
    at_random += [found] * was_killed
while (found := outcome(die_at(len(in_turn))))[1]:
    in_turn.append(found[0])
print(json.dumps([at_random, in_turn]))
"""


@pytest.mark.slow
def test_at_twenty_random_moments_and_before_every_change_to_the_folder(tmp_path):
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM, tmp_path / "out"])
    at_random, in_turn = json.loads(printed)
    assert len(at_random) == 20 and "mixed" not in at_random
    assert set(in_turn) == {"old", "new"} and in_turn == sorted(in_turn, reverse=True)
