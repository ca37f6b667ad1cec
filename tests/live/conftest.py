from pathlib import Path

import pytest


@pytest.fixture
def build(optnet, monkeypatch):
    """Tests share their cores, so OpenSM waits longer unless a test says otherwise."""
    monkeypatch.setenv("CFLAGS", "-Werror")

    def run(*flags):
        usual = "--out", "my plug-in", "--time", 0.5, "--timeout", 30, "--json"
        outcome = optnet("plugin", *usual, *flags)
        assert outcome.status == 0, outcome
        assert Path(outcome.json["library"]).is_file()
        return Path(outcome.json["config"]).parent

    return run
