import shutil
import subprocess
import sys
import zipfile

import pytest

import optnet
from tests.support import ROOT, write_campaign


@pytest.mark.slow
def test_the_wheel_holds_every_module_and_runs_a_campaign(tmp_path):
    source = tmp_path / "source"
    ignored = shutil.ignore_patterns(".*", "out", "build", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, source, symlinks=True, ignore=ignored)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", source],
        check=True,
        capture_output=True,
    )
    with zipfile.ZipFile(next((source / "dist").glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    modules = {path.relative_to(ROOT / "optnet") for path in (ROOT / "optnet").glob("**/*.py")}
    modules |= {
        path.relative_to(ROOT)
        for top in ("searches", "evaluators")
        for path in (ROOT / top).glob("**/*.py")
    }
    assert {
        path.relative_to(tmp_path / "site/optnet") for path in (tmp_path / "site").glob("**/*.py")
    } == modules
    for c_file in (ROOT / "optnet/live/plugin").iterdir():
        assert (tmp_path / "site" / c_file.relative_to(ROOT)).is_file()
    campaign = write_campaign(
        tmp_path / "c.toml",
        "ndt:3x4x5",
        ["internal-crossings"],
        'kind = "ndt-ports"',
        driver="random",
        evaluations=2,
    )
    program = "import optnet.cli.app as cli; assert 'site' in cli.__file__; cli.main()"
    done = subprocess.run(
        [sys.executable, "-c", program, "run", campaign],
        cwd=tmp_path / "site",
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "after 2 evaluations" in done.stdout, done.stderr


def test_every_public_name_exists():
    assert [getattr(optnet, name).__name__ for name in optnet.__all__] == optnet.__all__
