"""The routes that the library makes by itself, against those of OpenSM's minhop."""

import numpy as np
import pytest

from benchmarks.clusters import slowdown
from optnet import Design, load_fabric, route_with
from optnet.routing.by_table import TableRouting
from tests.opensm.running import discover, is_fully_routed, loops, needs_opensm, running

pytestmark = needs_opensm


def loaded_tables(subnet):
    return route_with(discover(subnet), str(subnet.folder / "opensm-lfts.dump")).tables


def shift_on_each_path(tables):
    return [slowdown(Design.of(TableRouting(tables.fabric, ports))) for ports in tables.path_ports]


@pytest.mark.parametrize("spec", ["fattree:k=8,n=2", "fattree:k=4,n=3", "fattree:k=8,n=2,failed=3"])
@pytest.mark.slow
def test_with_four_lids_each_path_is_spread_as_well_as_minhops_base_lids(build, spec):
    folder = build("--paths", 4)
    (folder / "engine").write_text("#!/bin/sh\nexit 1\n")
    with running(load_fabric(spec), folder) as subnet:
        assert subnet.said("routed by updown")
        assert is_fully_routed(subnet, discover(subnet)) and not loops(subnet)
        ours = loaded_tables(subnet)
        subnet.stop_manager(subnet.manager)
        subnet.start_manager("--lmc", "2", "-R", "minhop")
        minhop = loaded_tables(subnet)
    assert ours.paths == minhop.paths == 4
    assert shift_on_each_path(ours)[0] <= 1.03 * shift_on_each_path(minhop)[0]
    assert "failed" in spec or shift_on_each_path(ours) == [1, 1, 1, 1]
    # On every leaf but its own, a host's four LIDs leave by four ports.
    fabric = ours.fabric
    leaves = np.unique(fabric.host_switch)
    is_apart = fabric.host_switch[:, None] != leaves
    assert np.diff(np.sort(ours.path_ports[:, :, leaves], axis=0), axis=0)[:, is_apart].all()
