"""The soak's own measures give known answers, and fail when they should."""

from collections import Counter

import numpy as np
import pytest

from optnet import load_fabric
from tests.live.soak.comparison import Comparison
from tests.live.soak.events import ALL_KINDS, draw_events
from tests.live.soak.lifetime import ALLOWED_GROWTH, Life
from tests.live.soak.playing import START, Outcome, lay_out, play
from tests.live.soak.sites import FtreeSite
from tests.live.soak.slowdown import shift
from tests.live.writes.hardware import Port
from tests.live.writes.judge import Verdict
from tests.opensm.running import needs_opensm


def outcomes(*shifts, striped=1):
    return [Outcome(START, Verdict(), [], one, striped) for one in shifts]


def test_one_worse_event_or_a_mean_that_is_not_lower_is_a_fault():
    ftrees = outcomes(2, 2, np.inf)
    assert Comparison(outcomes(2.05, 1.9, 9), ftrees, []).faults() == []
    (worse,) = Comparison(outcomes(2.07, 1.5, 1), ftrees, []).faults()
    assert worse.startswith("event 0") and "2.070" in worse
    (equal,) = Comparison(outcomes(2, 2, 1), ftrees, []).faults()
    assert "mean on the base LIDs" in equal
    assert len(Comparison(outcomes(1, 1, 1, striped=2.1), ftrees, []).faults()) == 3


@pytest.mark.parametrize(
    ("name", "leak"), [("OpenSM, kB", 0.6), ("engine, kB", 5), ("engine's open files", 0.01)]
)
def test_a_leak_is_growth_and_warming_up_is_not(name, leak):
    warming = [dict.fromkeys(ALLOWED_GROWTH, 1000 * min(n, 200)) for n in range(1000)]
    assert Life(warming, []).growth() == []
    leaking = [sample | {name: sample[name] + int(leak * n)} for n, sample in enumerate(warming)]
    (grown,) = Life(leaking, []).growth()
    assert grown.startswith(name)


def test_the_events_follow_the_seed_and_have_every_kind(tmp_path):
    _, layout = lay_out(load_fabric("fattree:k=3,n=3"), tmp_path)
    events = draw_events(layout, 100, seed=1)
    assert events == draw_events(layout, 100, seed=1) != draw_events(layout, 100, seed=2)
    assert {one.kind for one in events} == {*ALL_KINDS, "undrain", "pull", "put back", "quiet"}
    assert any(one.after.jobs and one.kind == "spine" and "returns" in one.name for one in events)
    assert any(one.after.drained_as_roots for one in events)


def walked_shift(hardware, hosts, paths):
    """A slow and obvious count, for one job."""
    nodes, total = list(hardware.switches), 0
    for step in range(1, len(hosts)):
        flows = Counter()
        for source, target in zip(hosts, hosts[step:] + hosts[:step], strict=True):
            for lid in hardware.lids[target.port][:paths]:
                switch = source.leaf
                while switch != target.leaf:
                    flows[port := Port(nodes[switch], hardware.unicast[switch, lid])] += 1 / paths
                    switch = hardware.switches[hardware.cables[port].node]
        total += max([1, *flows.values()])
    return total / (len(hosts) - 1)


@needs_opensm
@pytest.mark.parametrize("lmc", [0, 2])
@pytest.mark.slow
def test_the_slowdown_is_that_of_flows_that_are_walked_one_by_one(tmp_path, lmc):
    net_file, layout = lay_out(load_fabric("leafspine:leaves=4,spines=5,hosts=7"), tmp_path)
    site = FtreeSite(net_file, tmp_path / "site", lmc)
    judge = site.subnet.judge
    with site.subnet:
        for outcome in play(site, draw_events(layout, 6, 1, {"cable": 2, "host": 1})):
            hosts = judge.links.hosts
            assert outcome.shift == pytest.approx(walked_shift(judge.hardware, hosts, 1))
            striped = walked_shift(judge.hardware, hosts, 1 << lmc)
            assert outcome.striped_shift == pytest.approx(striped) and striped > 1

        # A job inside one leaf is ideal, and meets no other.
        inside, spread = hosts[:3], hosts[:2:-1]
        jobs = [[host.guid for host in job] for job in (inside, spread)]
        alone = walked_shift(judge.hardware, spread, 1)
        assert shift(judge, jobs) == pytest.approx((3 + len(spread) * alone) / len(hosts))

        site.subnet.console(f"Unlink {layout.roots[1]}")
        assert shift(judge) == np.inf
