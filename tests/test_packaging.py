import os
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


@pytest.mark.slow
def test_a_second_start_compiles_nothing():
    program = (
        "import optnet\n"
        "from numba.core.event import install_recorder\n"
        "with install_recorder('numba:compile') as recorder:\n"
        "    optnet.simulate(optnet.route_with(optnet.load_fabric('torus:4x4'), 'lash'), 0.1)\n"
        "print(len(recorder.buffer))"
    )
    counts = [subprocess.check_output([sys.executable, "-c", program], text=True) for _ in range(2)]
    assert counts[1] == "0\n"


def test_compiled_code_is_keyed_on_constants_and_whole_modules():
    from optnet.compile_cache import _imports_of
    from optnet.evaluators.reconfiguration import rule
    from optnet.routing import first_fit

    assert "optnet.routing.tables" in _imports_of(first_fit.__name__)
    assert "optnet.simulator.by_table" in _imports_of(rule.__name__)


@pytest.mark.slow
def test_a_damaged_file_in_the_compile_cache_is_rebuilt(tmp_path):
    """Each of five kernels has its index or its machine code damaged in another way."""
    kernel = "@kernel\ndef add{0}(x):\n    return x + {0}\n"
    kernel += "print(add{0}(1), add{0}.stats.cache_hits.total())\n"
    program = "from optnet.compiled import kernel\n" + "".join(map(kernel.format, range(5)))
    (tmp_path / "kernels.py").write_text(program)

    def run():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-c", "import kernels"]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    def flipped(content):
        return content[:2000] + bytes(byte ^ 1 for byte in content[2000:2100]) + content[2100:]

    first = run()
    damages = [("nbi", lambda _: b""), ("nbi", lambda b: b[:40]), ("nbc", lambda _: b"")]
    for n, (suffix, damage) in enumerate([*damages, ("nbc", flipped), ("nbi", lambda _: b"junk")]):
        (path,) = tmp_path.glob(f"cache/**/*add{n}*.{suffix}")
        path.write_bytes(damage(path.read_bytes()))
    assert run() == first == list("1020304050") and run() == list("1121314151")
