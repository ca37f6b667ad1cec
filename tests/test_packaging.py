import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import optnet
from tests.manual import TUTORIALS, blocks, file_name_of
from tests.support import ROOT, require_programs


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder into which the wheel is installed."""
    source, site = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    ignored = shutil.ignore_patterns(".*", "out", "build", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, source, symlinks=True, ignore=ignored, dirs_exist_ok=True)
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True)
    (wheel,) = (source / "dist").glob("*.whl")
    flags = "--no-deps", "--no-index", "--target", site
    subprocess.run([sys.executable, "-m", "pip", "install", *flags, wheel], check=True)
    return site


@pytest.mark.slow
def test_the_wheel_holds_every_module_and_what_they_read(site):
    def files(folder, root):
        kinds = ".py", ".c", ".h", ".html"
        return {path.relative_to(root) for path in folder.glob("**/*") if path.suffix in kinds}

    wanted = files(ROOT / "optnet", ROOT / "optnet")
    wanted |= files(ROOT / "searches", ROOT) | files(ROOT / "evaluators", ROOT)
    assert files(site / "optnet", site / "optnet") == wanted


@pytest.mark.slow
@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.stem)
def test_a_tutorial_works_from_the_wheel_in_an_empty_folder(site, tmp_path, page):
    script = "python -c 'import optnet; print(optnet.__file__)'\n"
    for language, text in blocks(page):
        if name := file_name_of(text):
            (tmp_path / name).write_text(text)
        elif language in ("sh", "bash"):
            script += text
    if has_subnet := "ibsim-run" in script:
        require_programs("ibsim-run")
    path = os.pathsep.join(
        [str(site / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]
    )
    done = subprocess.run(
        ["timeout", "400", "bash", "-e", "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PATH": path, "PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and done.stdout.startswith(str(site)), done
    if has_subnet:
        assert set(blocks(page)[-1][1].splitlines()) <= set(done.stdout.splitlines())


def test_every_public_name_exists():
    assert [getattr(optnet, name).__name__ for name in optnet.__all__] == optnet.__all__


@pytest.mark.slow
def test_the_optical_circuits_run_from_the_wheel_in_25_lines(site, tmp_path):
    (example,) = [text for _, text in blocks(ROOT / "docs/parameters.md") if "RACKS" in text]
    assert len(example.splitlines()) <= 25 and "class " not in example
    shortened = re.sub(r'"evaluations": \w+', '"evaluations": 20', example)
    (tmp_path / "optical.py").write_text(shortened + "print(optnet.__file__)\n")
    done = subprocess.run(
        [sys.executable, "optical.py"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done
    *results, location = done.stdout.splitlines()
    assert [line.split()[0] for line in results] == ["genetic", "local", "cpsat"]
    assert location.startswith(str(site))
