"""Play one list of events under the plug-in and under OpenSM's ftree, and compare them.

ftree refuses an LMC above 0 and leaves such a subnet to minhop. So it always runs with LMC 0,
where it is the stronger rival.
"""

from math import isfinite
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from tests.live.soak.events import draw_events
from tests.live.soak.playing import Outcome, lay_out, play
from tests.live.soak.sites import FtreeSite, PluginSite

MOST_ABOVE_FTREE = 1.03
FIGURES = {"shift": "on the base LIDs", "striped_shift": "on all paths"}


class Comparison(NamedTuple):
    ours: list[Outcome]
    ftrees: list[Outcome]  # There are none if the fabric is no tree.
    complaints: list[str]

    def pairs(self, figure):
        """Our figure and ftree's, after each event at which ftree has routed all hosts."""
        both = zip(self.ours, self.ftrees, strict=False)
        return [(getattr(ours, figure), its.shift) for ours, its in both if isfinite(its.shift)]

    def faults(self):
        """All that the plug-in has done wrong, or worse than ftree."""
        found = []
        for number, ours in enumerate(self.ours):
            found += [f"event {number}, {ours.event.name}: {fault}" for fault in ours.faults]
            if self.ftrees and max(ours.shift, ours.striped_shift) > MOST_ABOVE_FTREE * (
                its := self.ftrees[number].shift
            ):
                figures = f"{ours.shift:.3f}, and {ours.striped_shift:.3f} on all paths"
                found.append(f"event {number}, {ours.event.name}: {figures}; ftree has {its:.3f}")
        for figure, words in FIGURES.items() if self.ftrees else ():
            ours, its = map(fmean, zip(*self.pairs(figure), strict=True))
            if ours >= its:
                found.append(f"the mean {words} is {ours:.3f}; ftree has {its:.3f}")
        return found + self.complaints


def compare(fabric, scratch, count, seed, lmc=0, search_seconds=1, is_sanitized=True):
    net_file, layout = lay_out(fabric, scratch)
    events, ftrees = draw_events(layout, count, seed), []
    if layout.is_tree:
        rival = FtreeSite(net_file, Path(scratch, "ftree"))
        with rival.subnet:
            ftrees = list(play(rival, events))
    site = PluginSite(net_file, Path(scratch, "optnet"), lmc, search_seconds, is_sanitized)
    with site.subnet:
        ours = list(play(site, events))
    return Comparison(ours, ftrees, site.complaints())
