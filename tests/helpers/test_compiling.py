import os
import re
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest

from optnet.helpers.compiling.kernels import inlined, kernel
from tests.support import ROOT


@inlined
def scaled(values, index, factor=2):
    return values[index] * factor


@inlined
def applied(function, values):
    return function(values, 0) + function(values, factor=10, index=1)


def test_a_helper_takes_defaults_keywords_and_other_helpers():
    def total(values):
        return applied(scaled, values) + scaled(values, 2, 0.5)

    for values in (np.array([1, 2, 3]), np.array([1.5, 2, -3])):
        assert kernel(total)(values) == total(values) == values @ [2, 10, 0.5]


def test_an_error_in_a_helper_reaches_python():
    def first(values):
        return positive(values[0])

    with pytest.raises(ValueError, match="not positive"):
        kernel(first)(np.zeros(1))


@inlined
def positive(value):
    if value <= 0:
        raise ValueError("not positive")
    return value


def with_empty_cache(tmp_path, *arguments):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.slow
def test_the_demo_shows_its_compiling_once_and_simulates_beside_its_rivals(tmp_path):
    command = "-m", "optnet", "run", ROOT / "runs/demo.toml", "--jobs", 2, "--out"
    cold, warm = (with_empty_cache(tmp_path, *command, tmp_path / name) for name in "ab")
    counts = list(map(int, re.findall(r"Compiling.*: (\d+) functions? done", cold.stderr)))
    assert counts[0] <= 1 and len(counts) > 1 and counts == sorted(set(counts))
    assert "Compiling" not in warm.stderr
    assert cold.stdout.splitlines()[:4] == warm.stdout.splitlines()[:4]
    lines = re.findall(r"^(\w+(?: path)?) .* (\S+) \+/- (\S+)$", cold.stdout.replace(",", ""), re.M)
    times = {name: (float(mean), float(margin)) for name, mean, margin in lines}
    for faster, slower in pairwise(("adaptive", "optnet", "one path", "ftree")):
        assert sum(times[faster]) < times[slower][0] - times[slower][1]


@pytest.mark.slow
def test_the_simulator_that_is_compiled_ahead_is_the_one_that_runs(tmp_path):
    with_empty_cache(tmp_path, "-m", "optnet.designs.precompile")
    program = (
        "import optnet\n"
        "from optnet.routing.table_forwarding import advance\n"
        "design = optnet.route_with(optnet.load_fabric('fattree:k=2,n=2'), 'minhop')\n"
        "optnet.simulate(design, settings=optnet.SimulationSettings(traffic='shift:flits=8'))\n"
        "print(advance.stats.cache_hits.total(), advance.stats.cache_misses.total())"
    )
    assert with_empty_cache(tmp_path, "-c", program).stdout == "1 0\n"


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
    from optnet.helpers.compiling.cache import _read
    from optnet.routing.engines import first_fit
    from optnet.workflows.reconfigure import rule

    assert "optnet.routing.tables" in _read(first_fit)[1]
    assert "optnet.routing.table_forwarding" in _read(rule)[1]


@pytest.mark.slow
def test_a_damaged_file_in_the_compile_cache_is_rebuilt(tmp_path):
    """Each of five kernels has its index or its machine code damaged in another way."""
    kernel = "@kernel\ndef add{0}(x):\n    return x + {0}\n"
    kernel += "print(add{0}(1), add{0}.stats.cache_hits.total())\n"
    program = "from optnet.helpers.compiling.kernels import kernel\n" + "".join(
        map(kernel.format, range(5))
    )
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
