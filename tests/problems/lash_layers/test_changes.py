"""A repair says that LIDs have changed exactly when they have."""

from dataclasses import replace

import numpy as np
import pytest

from optnet import load_fabric, route_with
from optnet.opensm.addresses import with_lids_for
from optnet.problems.lash_layers.changes import write_changes
from optnet.routing.by_table import TableRouting
from optnet.routing.paths import on_paths
from optnet.routing.repair.previous import PreviousRouting

PLAIN = load_fabric("leafspine:leaves=3,spines=2,hosts=2")
WITH_LMC = with_lids_for(PLAIN, 2)


def renumbered(fabric, ends):
    addresses = getattr(fabric, ends).copy()
    addresses["lid"][0] = 1000
    return replace(fabric, **{ends: addresses})


def routing_on(fabric, paths):
    return TableRouting(fabric, on_paths(route_with(fabric, "updown").tables.ports, paths))


CASES = {
    "nothing new": (PLAIN, 1, PLAIN, 1, False),
    "the dump is from before the LMC": (PLAIN, 2, PLAIN, 2, False),
    "and a cable is dead": (PLAIN, 2, PLAIN.without_links(np.array([0])), 2, False),
    "OpenSM chose the LIDs": (PLAIN, 2, renumbered(WITH_LMC, "host_addresses"), 2, False),
    "an LMC all along": (WITH_LMC, 2, WITH_LMC, 2, False),
    "more paths within the LMC": (WITH_LMC, 1, WITH_LMC, 2, False),
    "more paths": (PLAIN, 1, PLAIN, 2, True),
    "still more paths": (PLAIN, 2, PLAIN, 4, True),
    "fewer paths": (PLAIN, 2, PLAIN, 1, True),
    "a host has another LID": (WITH_LMC, 2, renumbered(WITH_LMC, "host_addresses"), 2, True),
    "a switch has another LID": (PLAIN, 1, renumbered(PLAIN, "switch_addresses"), 1, True),
}


@pytest.mark.parametrize("case", CASES)
def test_lids_are_said_to_move_when_they_do(case, tmp_path):
    before, old_paths, after, new_paths, have_moved = CASES[case]
    previous = PreviousRouting(routing_on(before, old_paths), after)
    assert write_changes(previous, routing_on(after, new_paths), tmp_path).lids_moved == have_moved


def test_a_repair_on_several_paths_that_changes_nothing_says_so(optnet, unhurried):
    spec = "leafspine:leaves=3,spines=2,hosts=2"
    optnet("route", spec, "--paths", 2, "--time", 1, "--out", "old")
    for number, old in enumerate(["old", "old/lfts.dump"]):
        said = optnet("route", spec, "--from", old, "--time", 1, "--out", f"new{number}").out
        assert "Changed: 0 of" in said and "LIDs have changed" not in said
