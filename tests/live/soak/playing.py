"""Play events at a site, and say after each what the judge has seen."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from optnet.network.formats.ibnetdiscover import write_net_file
from tests.live.soak.events import Event, Layout, Situation
from tests.live.soak.slowdown import shift
from tests.live.writes.hardware import Hardware
from tests.live.writes.judge import Verdict

START = Event("takeover", "the first takeover", Situation())


class Outcome(NamedTuple):
    event: Event
    verdict: Verdict
    faults: list[str]
    shift: float  # on the base LIDs
    striped_shift: float  # over all the LIDs of each host


def lay_out(fabric, scratch):
    """Write ibsim's net file, and return it with its layout.

    The hosts are named as at a site, so that their names sort in the order of the leaves.
    """
    names = tuple(f"node{number:04} HCA-1" for number in range(fabric.host_count))
    write_net_file(replace(fabric, host_names=names), net_file := Path(scratch, "fabric.net"))
    return net_file, Layout(Hardware(net_file))


def play(site, events):
    """Yield the outcome of the start, and of each event. The site's ibsim must be running."""
    site.start()
    yield _outcome(site, START)
    for event in events:
        site.meet(event)
        yield _outcome(site, event)


def _outcome(site, event):
    judge, jobs = site.subnet.judge, event.after.jobs
    false_status = site.false_status()
    with site.subnet.between_sweeps():
        verdict = judge.verdict()
    faults = [f"{f.kind}: {f.detail} (line {f.line}; {f.said})" for f in verdict.faults]
    faults += [words for words in verdict.said if "optnet failed" in words]
    faults += [f"the status says: {words}" for words in false_status]
    if event.kind == "pull" and (verdict.routes_unplugged or verdict.multicast_unplugged):
        faults.append("pulling a drained part broke routes or multicast")
    # Off a tree, routes turn from down to up, and may leave the multicast tree no room.
    is_tree = site.layout.stays_a_tree(event.after)
    had_to_change = event.kind == "drain" or verdict.multicast_unplugged or not is_tree
    if verdict.multicast_cut_writes and not had_to_change:
        faults.append(f"a working multicast tree was cut for {verdict.multicast_cut_writes} writes")
    for part in event.after.drained:
        entries, groups = judge.carried_by(*part)
        if entries or groups:
            faults.append(f"{part} is drained, but carries {entries} entries and {groups} groups")
    paths = len(judge.hardware.lids[judge.links.hosts[0].port])
    base = shift(judge, jobs)
    return Outcome(event, verdict, faults, base, shift(judge, jobs, paths) if paths > 1 else base)
