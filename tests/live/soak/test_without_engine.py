"""While the engine is down, the library meets events as safely as the engine would."""

import pytest

from optnet import load_fabric
from tests.live.soak.events import draw_events
from tests.live.soak.playing import lay_out
from tests.live.soak.sites import PluginSite
from tests.opensm.running import needs_opensm

pytestmark = [needs_opensm, pytest.mark.slow]


@pytest.mark.parametrize("spec", ["fattree:k=5,n=2", "fattree:k=3,n=3"])
def test_no_write_of_the_library_loses_a_route_or_closes_a_loop(tmp_path, spec):
    net_file, layout = lay_out(load_fabric(spec), tmp_path)
    events = draw_events(layout, 12, seed=1, kinds={"cable": 3, "spine": 3, "reboot": 1})
    assert any(event.kind == "spine" and "returns" in event.name for event in events)
    site = PluginSite(net_file, tmp_path / "site", search_seconds=0, is_sanitized=True)
    with site.subnet as subnet:
        site.start()
        for event in events:
            site.meet_without_engine(event)
            verdict = subnet.judge.verdict()
            assert any("optnet failed" in words for words in verdict.said)
            assert verdict.faults == [], event.name
            assert verdict.multicast_unplugged or not verdict.multicast_cut_writes, event.name
    assert site.complaints() == []
