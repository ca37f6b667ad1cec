"""A long seeded soak of the plug-in on ibsim, in which every write to a switch is judged.

The same events are played under OpenSM's ftree with roots, and the plug-in's C runs under
AddressSanitizer and UBSan. With --one-manager, a single OpenSM lives through all events instead,
and what it holds is sampled. The exit status is 1 if anything is wrong.
"""

import argparse
import sys
import tempfile
from collections import Counter
from math import isfinite
from statistics import fmean

from benchmarks.common import print_header, print_row
from optnet import load_fabric
from tests.live.soak.comparison import FIGURES, Comparison, compare
from tests.live.soak.lifetime import Life, live_through
from tests.live.writes.judge import LOST_ROUTE


def print_events(found: Comparison) -> None:
    print_header(
        "event", "shift", "on all paths", "ftree's", "entries changed", "ftree's", "sweeps"
    )
    for number, ours in enumerate(found.ours):
        its = found.ftrees[number] if found.ftrees else None
        shifts = [f"{ours.shift:.3f}", f"{ours.striped_shift:.3f}", its and f"{its.shift:.3f}"]
        entries = [ours.verdict.entries_changed, its and its.verdict.entries_changed]
        print_row([f"{number}: {ours.event.name}", *shifts, *entries, ours.verdict.sweeps])
    print()


def print_comparison(found: Comparison, lmc: int) -> None:
    kinds = Counter(outcome.event.kind for outcome in found.ours[1:])
    print("Events:", ", ".join(f"{count} {kind}" for kind, count in kinds.most_common()), "\n")
    print_header(
        *("engine", "writes", "entries changed, mean", "events that took a route away"),
        *("that cut multicast", "its longest cut, s", "that left hosts unrouted"),
    )
    for engine, outcomes in (("optnet", found.ours), ("ftree", found.ftrees)):
        if verdicts := [outcome.verdict for outcome in outcomes]:
            row = [engine, sum(one.writes for one in verdicts)]
            row.append(fmean(one.entries_changed for one in verdicts))
            row.append(sum(LOST_ROUTE in one.kinds for one in verdicts))
            row.append(sum(one.multicast_cut_writes > 0 for one in verdicts))
            row.append(float(max(one.multicast_cut_seconds for one in verdicts)))
            print_row([*row, sum(not isfinite(outcome.shift) for outcome in outcomes)])
    if not found.ftrees:
        return
    print()
    print_header("shift", "mean", "ftree's, with LMC 0", "mean ratio", "worst ratio")
    for figure in FIGURES if lmc else ["shift"]:
        pairs = found.pairs(figure)
        ratios = [ours / its for ours, its in pairs]
        figures = *map(fmean, zip(*pairs, strict=True)), fmean(ratios), max(ratios)
        print_row([FIGURES[figure], *(f"{one:.3f}" for one in figures)])


def print_life(life: Life) -> None:
    print_header("median", "first quarter", "second", "third", "last")
    for name in life.samples[0]:
        print_row([name, *(f"{value:,.0f}" for value in life.quarters(name))])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fabric", nargs="?", default="fattree:k=8,n=2")
    parser.add_argument("--events", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--lmc", type=int, default=0)
    parser.add_argument("--search", type=float, default=2, help="seconds of a long search")
    parser.add_argument("--one-manager", action="store_true")
    parser.add_argument("--each", action="store_true", help="print a row for each event")
    asked = parser.parse_args()
    scratch = tempfile.mkdtemp()
    print(f"The logs are in {scratch}.\n", flush=True)
    arguments = load_fabric(asked.fabric), scratch, asked.events, asked.seed, asked.lmc
    if asked.one_manager:
        print_life(life := live_through(*arguments, asked.search))
        faults = life.faults + life.growth()
    else:
        found = compare(*arguments, asked.search)
        if asked.each:
            print_events(found)
        print_comparison(found, asked.lmc)
        faults = found.faults()
    print(f"\nFaults: {len(faults)}", *faults, sep="\n")
    sys.exit(1 if faults else 0)


if __name__ == "__main__":
    main()
