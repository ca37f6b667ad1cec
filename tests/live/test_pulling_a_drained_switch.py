"""A switch is drained, pulled, put back and undrained, and every write on the way is judged."""

import pytest

from optnet import load_fabric
from tests.live.soak.events import Situation
from tests.live.soak.playing import lay_out
from tests.live.soak.sites import PluginSite
from tests.opensm.running import needs_opensm

pytestmark = [needs_opensm, pytest.mark.slow]


@pytest.mark.parametrize("case", ["top", "middle", "top, by the roots"])
def test_maintenance_of_a_spine_that_carries_multicast_breaks_nothing(optnet, tmp_path, case):
    net_file, layout = lay_out(load_fabric("fattree:k=4,n=3"), tmp_path)
    site = PluginSite(net_file, tmp_path / "site", search_seconds=0)
    subnet, judge, is_by_roots = site.subnet, site.subnet.judge, "roots" in case

    def states():
        status = optnet("plugin", "--status", site.folder, "--json").json
        return [drain["state"] for drain in status["drains"]]

    def list_as_drained(*parts):
        """The plug-in watches its own file. As under ftree, new roots wait for a SIGHUP."""
        site.now = Situation(drained=parts, drained_as_roots=parts if is_by_roots else ())
        site.write_files()
        if is_by_roots:
            subnet.sweep()

    def verdict():
        site.settle()
        found = judge.verdict()
        assert found.faults == []
        return found

    with subnet:
        site.start()
        verdict()
        assert [len(hosts) for hosts in judge.members.values()] == [64]
        level = [one for one in layout.spines if (one in layout.roots) == ("top" in case)]
        spine = next(one for one in level if all(judge.carried_by(*one)))

        list_as_drained(spine)
        subnet.wait_until(lambda: states() == ["drained"])
        assert judge.carried_by(*spine) == (0, 0)  # at once, and not only when all has settled
        subnet.console(f"Unlink {spine}")
        drained = judge.verdict()
        assert drained.faults == [] and drained.entries_changed and drained.multicast_changes
        assert drained.routes_unplugged == drained.multicast_unplugged == 0

        subnet.sweep()
        pulled = verdict()
        assert pulled.entries_changed == pulled.multicast_changes == 0
        # A root_guid_file does not name the switch, so nothing tells of it while it is out.
        assert states() == ([] if is_by_roots else ["absent"])

        subnet.console(f"ReLink {spine}")
        subnet.sweep()
        assert verdict().multicast_cut_writes == 0
        assert states() == ["drained"] and judge.carried_by(*spine) == (0, 0)

        list_as_drained()
        subnet.wait_until(lambda: judge.carried_by(*spine)[0])
        undrained = verdict()
        assert undrained.multicast_changes == 0 and states() == []
        assert [len(hosts) for hosts in judge.members.values()] == [64]
