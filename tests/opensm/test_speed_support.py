"""Whatever leads to stock OpenSM says so if the dump has links that it may fail to run."""

from pathlib import Path

import pytest

from optnet import load_fabric
from optnet.opensm.speed_support import notes_on_speeds
from tests.trees import write_tree


@pytest.mark.parametrize(
    ("speeds", "generations"),
    [
        ({}, []),
        ({(1, 0): "2xNDR"}, ["NDR"]),
        ({(1, 0): "4xXDR"}, ["XDR"]),
        ({(0, 0): "4xXDR", (1, 1): "4xNDR"}, ["NDR", "XDR"]),
    ],
)
def test_each_generation_gets_one_note(tmp_path, speeds, generations):
    write_tree(tmp_path / "f.topo", 2, 2, 2, speeds)
    notes = notes_on_speeds(load_fabric(tmp_path / "f.topo"))
    assert [note.split()[3] for note in notes] == generations


def test_a_fabric_without_speeds_gets_none():
    assert notes_on_speeds(load_fabric("torus:3x3")) == []


@pytest.mark.parametrize("command", [("export", "--routing", "ftree"), ("route", "--time", 1)])
def test_the_commands_that_write_for_opensm_say_it_once(optnet, command):
    write_tree(Path("f.topo"), 2, 2, 2, {(1, 0): "4xNDR"})
    outcome = optnet(*command, "f.topo", "--out", "o")
    assert outcome.status == 0
    assert (outcome.out + outcome.err).count("NDR links, as on port") == 1
