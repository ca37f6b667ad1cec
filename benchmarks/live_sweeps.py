"""The plug-in beside OpenSM's ftree and dfsssp, while cables, spines and hosts fail and return.

All get the same events. A sweep's time runs from SIGHUP to SUBNET UP, with the dumps.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

import numpy as np

from benchmarks.clusters import slowdown
from benchmarks.common import optnet, print_header, print_row
from optnet import Design, Fabric, load_fabric
from optnet.routing.levels import switch_levels
from optnet.routing.repair.previous import NEW, PreviousRouting
from optnet.routing.trees import arrivals
from tests.opensm import running as live

ENGINES = ("optnet", "ftree", "dfsssp")
MOST_DOWN = {"cable": 6, "spine": 2, "host": 12}
SHARES = (0.5, 0.15, 0.35)


class Event(NamedTuple):
    name: str
    commands: list[str]


class Sweep(NamedTuple):
    seconds: float
    changed: int  # entries for hosts, among the hosts and switches that stayed
    shift: float
    is_routed: bool
    has_loop: bool
    is_own: bool  # or the engine refused the fabric, and left it to another


def random_events(fabric: Fabric, count: int, seed: int) -> Iterator[Event]:
    """The first is a cable that fails."""
    rng, levels = np.random.default_rng(seed), switch_levels(fabric)
    parts = {
        "cable": [live.port_id(fabric, *link[:2]) for link in fabric.links],
        "spine": [live.switch_id(fabric, s) for s in np.flatnonzero(levels == levels.max()) if s],
        "host": [live.port_id(fabric, *end) for end in np.c_[fabric.host_switch, fabric.host_port]],
    }
    down: dict[str, list[str]] = {kind: [] for kind in parts}
    for kind in ["cable", *rng.choice(list(parts), count - 1, p=SHARES)]:
        if rng.random() * MOST_DOWN[kind] < len(down[kind]):
            part = down[kind].pop(rng.integers(len(down[kind])))
            # A spine brings all its cables back, and a cable comes back to a dead spine too.
            again = [f"Unlink {one}" for one in down["cable"] + down["spine"]]
            yield Event(f"a {kind} returns", [f"ReLink {part}", *again])
        else:
            down[kind].append(rng.choice([one for one in parts[kind] if one not in down[kind]]))
            yield Event(f"a {kind} fails", [f"Unlink {down[kind][-1]}"])


def settings_for(engine: str, fabric: Fabric, folder: Path) -> Path:
    if engine == "optnet":
        assert optnet("plugin", "--out", folder, "--search", 0).status == 0
        return folder
    folder.mkdir()
    levels = switch_levels(fabric)
    roots = fabric.switch_addresses["node_guid"][levels == levels.max()]
    (folder / "roots").write_text("".join(f"{guid:#x}\n" for guid in roots))
    own = f"root_guid_file {folder / 'roots'}" if engine == "ftree" else "qos TRUE"
    (folder / "opensm.conf").write_text(f"routing_engine {engine}\n{own}\n")
    return folder


def sweeps(engine: str, fabric: Fabric, events: Sequence[Event], scratch: Path) -> Iterator[Sweep]:
    with live.running(fabric, settings_for(engine, fabric, scratch / engine)) as subnet:
        live.join_broadcast(subnet, now := live.discover(subnet))
        before = Design.from_tables(now, live.loaded_ports(subnet, now)[: now.host_count])
        for event in events:
            subnet.console(*event.commands)
            started = time.perf_counter()
            subnet.sweep()
            seconds = time.perf_counter() - started
            if engine == "optnet":  # its further steps would rewrite the dumps
                live.settle(subnet, scratch / engine)
            ports = live.loaded_ports(subnet, now := live.discover(subnet))[: now.host_count]
            design, old = Design.from_tables(now, ports), PreviousRouting(before.tables, now)
            stayed = np.outer(old.old_host != NEW, old.old_switch != NEW)
            is_routed = bool(arrivals(now, ports)[:, now.edge_switches].all())
            yield Sweep(
                seconds,
                int((stayed & (old.loaded_ports[0] != ports)).sum()),
                slowdown(design) if is_routed else np.nan,
                is_routed,
                engine == "optnet" and live.loops(subnet),
                engine in subnet.said("tables configured")[-1],
            )
            before = design


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fabric", nargs="?", default="fattree:k=18,n=2")
    parser.add_argument("--events", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    asked = parser.parse_args()
    fabric = load_fabric(asked.fabric)
    events = list(random_events(fabric, asked.events, asked.seed))
    with tempfile.TemporaryDirectory() as scratch:
        found = [list(sweeps(engine, fabric, events, Path(scratch))) for engine in ENGINES]
    print_header("event", *(f"{engine}: s / entries changed" for engine in ENGINES))
    for event, *row in zip(events, *found, strict=True):
        print_row([event.name, *(f"{one.seconds:.2f} / {one.changed}" for one in row)])
    print()
    print_header(
        *("engine", "median s", "longest s", "first cable: s", "entries", "entries, mean"),
        *("shift, mean", "sweeps with pairs unrouted", "left to another engine"),
    )
    for engine, rows in zip(ENGINES, found, strict=True):
        seconds, changed, shift, is_routed, _, is_own = zip(*rows, strict=True)
        times = median(seconds), max(seconds), seconds[0]
        counts = is_routed.count(False), is_own.count(False)
        print_row([engine, *times, changed[0], fmean(changed), np.nanmean(shift), *counts])
    print(
        f"\nibdmchk -a -M found a loop after {sum(one.has_loop for one in found[0])} of optnet's."
    )


if __name__ == "__main__":
    main()
