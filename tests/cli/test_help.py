import subprocess
import sys
from importlib.metadata import version

import pytest
import typer

from optnet.cli.app import app


@pytest.mark.parametrize("command", typer.main.get_command(app).commands)
def test_every_command_has_an_example(optnet, command):
    assert f"Example: optnet {command}" in optnet(command, "--help").out


def test_help_imports_nothing_heavy():
    program = "import sys, optnet.cli.app; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"numpy", "numba", "pydantic", "matplotlib", "ortools"} & set(loaded)


def test_version(optnet):
    assert optnet("--version").out == f"optnet {version('optnet-hpc')}\n"
