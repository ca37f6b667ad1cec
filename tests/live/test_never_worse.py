"""Events that must not leave a subnet worse off than ftree would, each judged write by write."""

import re
import time
from contextlib import contextmanager
from dataclasses import replace

import pytest

from optnet import load_fabric
from tests.live.soak.comparison import MOST_ABOVE_FTREE
from tests.live.soak.events import Event, Situation
from tests.live.soak.playing import lay_out, play
from tests.live.soak.sites import SETTLE_SECONDS, FtreeSite, PluginSite
from tests.live.soak.slowdown import shift
from tests.opensm.running import discover, loaded_ports, needs_opensm, running, settle

pytestmark = [needs_opensm, pytest.mark.slow]
WHOLE = Situation()


@contextmanager
def site_of(spec, scratch, kind=PluginSite, **options):
    (scratch := scratch / kind.__name__).mkdir()
    site = kind(lay_out(load_fabric(spec), scratch)[0], scratch / "site", **options)
    with site.subnet:
        yield site


def without(*parts):
    return Situation(unplugged=parts)


def words_of(outcome):
    return "\n".join(outcome.verdict.said)


@pytest.mark.parametrize("spec", ["fattree:k=6,n=2,failed=3", "fattree:k=3,n=3,failed=4"])
def test_a_running_ftree_is_kept_at_first_and_then_only_improved(tmp_path, spec):
    with site_of(spec, tmp_path, FtreeSite) as rival:
        (ftrees,) = play(rival, [])
    with site_of(spec, tmp_path) as site:
        start, later = play(site, [Event("quiet", "the long search has time", WHOLE)])
    assert start.verdict.said[0].startswith("optnet: kept the tables that the switches hold")
    assert start.faults == later.faults == []
    assert start.shift <= ftrees.shift and later.shift < ftrees.shift
    # As the manual says, a gain in the mean of the patterns may cost one of them up to 2%.
    assert later.shift <= 1.02 * start.shift


def test_the_tables_of_a_perfect_ftree_stay_as_they_are(tmp_path):
    with site_of("fattree:k=4,n=3", tmp_path) as site:
        outcomes = list(play(site, [Event("quiet", "the long search has time", WHOLE)]))
    assert [(one.verdict.entries_changed, one.faults) for one in outcomes] == [(0, [])] * 2


def test_a_spine_that_returns_to_running_jobs_does_no_harm(tmp_path):
    spec = "fattree:k=8,n=2,failed=2"
    with site_of(spec, tmp_path, FtreeSite) as rival:
        spine, guids = rival.layout.spines[3], [host.guid for host in rival.layout.hosts]
        jobs = replace(without(spine), jobs=tuple(tuple(guids[n::3]) for n in range(3)))
        events = [
            Event("spine", "a spine fails", without(spine)),
            Event("jobs", "jobs start", jobs),
            Event("quiet", "the long search has time", jobs),
            Event("spine", "the spine returns", replace(jobs, unplugged=())),
        ]
        ftrees = list(play(rival, events))
        ftrees_of_all = shift(rival.subnet.judge, ())
    with site_of(spec, tmp_path) as site:
        ours = list(play(site, events))
        ours_of_all = shift(site.subnet.judge, ())
    assert not any(one.faults for one in ours) and ours[-1].shift <= ours[-2].shift
    for one, its in zip(ours, ftrees, strict=True):
        assert one.shift <= MOST_ABOVE_FTREE * its.shift, one.event.name
    # The tables are tuned for the jobs, yet a job on all hosts must not find them ruined.
    assert ours_of_all <= 1.25 * ftrees_of_all


def test_hosts_that_reboot_do_not_put_the_long_search_off(tmp_path):
    with site_of("fattree:k=5,n=2", tmp_path, search_seconds=2) as site:
        site.start()
        site.meet(Event("quiet", "the first search ends", WHOLE))
        log, cable = site.folder / "engine.log", site.layout.cables[0]
        searches = log.read_text().count("long search found")
        site.meet(Event("cable", "a cable fails", without(cable)))
        reboots, give_up = 0, time.monotonic() + 90
        while log.read_text().count("long search found") == searches:
            assert time.monotonic() < give_up
            # A host is off at every other sweep, and those come well within the time to settle.
            host = site.layout.adapters[reboots % 7]
            for parts in ((cable, host), (cable,)):
                site.meet(Event("host", "a host reboots", without(*parts)))
                time.sleep(SETTLE_SECONDS / 10)
            reboots += 1
    assert reboots > 1


def test_multicast_stays_where_it_is_when_its_old_spine_returns(tmp_path):
    with site_of("fattree:k=5,n=2", tmp_path, search_seconds=0) as site:

        def events():
            judge = site.subnet.judge
            (spine,) = (one for one in site.layout.spines if judge.carried_by(*one)[1])
            yield Event("spine", "multicast's spine fails", without(spine))
            yield Event("spine", "it returns", WHOLE)

        _, failed, returned = play(site, events())
    assert failed.faults == returned.faults == []
    assert failed.verdict.multicast_changes and "the multicast tree takes" in words_of(failed)
    # The one change empties the stale entry of the spine itself.
    assert returned.verdict.multicast_changes == 1 and "multicast" not in words_of(returned)
    assert returned.shift == 1


def test_a_standby_with_an_old_copy_starts_from_the_switches(tmp_path):
    with site_of("fattree:k=6,n=2", tmp_path, search_seconds=0) as site:
        cables = site.layout.cables
        worn = without(cables[1], cables[8], cables[15])
        events = [
            Event("restart", "the standby's copy is made", WHOLE),
            Event("cable", "cables fail", worn),
            Event("stale standby", "it takes over", worn),
        ]
        *_, before, after = play(site, events)
    assert after.faults == [] and after.shift <= before.shift
    assert after.verdict.said[0].startswith("optnet: kept the tables that the switches hold")
    assert after.verdict.entries_changed == 0 < before.verdict.entries_changed


def test_routine_events_on_a_tree_warn_of_no_loop(tmp_path):
    with site_of("fattree:k=6,n=2", tmp_path, search_seconds=0) as site:
        cables, spines = site.layout.cables, site.layout.spines
        gone = [cables[:1], [cables[0], cables[9]], cables[9:10], [cables[9], spines[0]]]
        gone += [spines[:1], [spines[0], cables[20]], []]
        events = [Event("cable", f"event {n}", without(*parts)) for n, parts in enumerate(gone)]
        _, *outcomes = play(site, events)
    for outcome in outcomes:
        assert outcome.faults == [] and "loop" not in words_of(outcome)
        assert outcome.verdict.entries_changed > 0


def test_the_first_sweep_counts_the_entries_that_it_really_changes(build):
    fabric, folder = load_fabric("fattree:k=4,n=2,failed=1"), build("--routing", "updown")
    with running(fabric, folder, options=["-R", "minhop"]) as subnet:
        before = loaded_ports(subnet, live := discover(subnet))
        subnet.stop_manager(subnet.manager)
        subnet.start_manager("-F", folder / "opensm.conf")
        settle(subnet, folder)
        changed = (loaded_ports(subnet, live) != before).sum()
        logged = re.findall(r"(\d+) entries changed", subnet.log.read_text())
    # An entry can change in two steps, and so be counted twice.
    assert 0 < changed <= sum(map(int, logged)) < min(2 * changed, before.size)
