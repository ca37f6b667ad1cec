"""Short soaks of the plug-in. benchmarks/soak.py runs long ones."""

import pytest

from benchmarks.clusters import slowdown
from optnet import load_design, load_fabric, route_with
from tests.live.soak.comparison import compare
from tests.live.soak.events import MANAGER_KINDS, Event, draw_events
from tests.live.soak.lifetime import live_through
from tests.live.soak.playing import lay_out, play
from tests.live.soak.sites import PluginSite
from tests.opensm.running import discover, needs_opensm

pytestmark = [needs_opensm, pytest.mark.slow]


@pytest.mark.parametrize(
    ("spec", "lmc"), [("fattree:k=5,n=2", 0), ("fattree:k=3,n=3", 0), ("fattree:k=5,n=2", 2)]
)
def test_no_event_is_unsafe_or_ends_worse_than_under_ftree(tmp_path, spec, lmc):
    found = compare(load_fabric(spec), tmp_path, count=40, seed=1, lmc=lmc)
    assert found.faults() == []
    kinds = {outcome.event.kind for outcome in found.ours[1:]}
    assert kinds >= {*MANAGER_KINDS, "cable", "spine", "reboot", "sick", "drain", "jobs"}
    assert len(found.pairs("shift")) == len(found.ours)


def test_one_manager_does_not_grow(tmp_path):
    life = live_through(load_fabric("fattree:k=5,n=2"), tmp_path, count=200, seed=1)
    assert life.faults == [] and life.growth() == []


def test_after_wear_the_long_search_gets_as_far_as_a_fresh_one(optnet, tmp_path):
    net_file, layout = lay_out(load_fabric("fattree:k=5,n=2"), tmp_path)
    events = draw_events(layout, 20, seed=1, kinds={"cable": 4, "spine": 1, "host": 2})
    events.append(Event("quiet", "the long search has time", events[-1].after))
    site = PluginSite(net_file, tmp_path / "site", search_seconds=2)
    with site.subnet as subnet:
        assert [fault for outcome in play(site, events) for fault in outcome.faults] == []
        loaded = route_with(discover(subnet), str(subnet.folder / "opensm-lfts.dump"))
    assert optnet("route", subnet.folder / "live.topo", "--out", "fresh", "--time", 2).status == 0
    assert slowdown(loaded) <= 1.03 * slowdown(load_design("fresh"))
