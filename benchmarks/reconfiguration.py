"""Provisional routes, the methods of `reconfigure`, repair and FRoots.

Usage: DUMP_TO_REPAIR [FOLDER_TO_KEEP]
"""

import sys
import tempfile
import timeit
from pathlib import Path
from statistics import median

import networkx as nx
import numpy as np

from benchmarks.common import optnet, print_header, print_row, with_interval
from optnet import SimulationSettings, load_fabric, route_with, run_campaign
from optnet.routing.engines.provisional import explicit_entries, provisional
from optnet.routing.engines.updown import breadth_first, central_switches, updown
from optnet.routing.tables import NO_ROUTE
from optnet.workflows.reconfigure.costs import ENGINE_STEPS, ManagerCosts
from optnet.workflows.reconfigure.experiment import Experiment
from optnet.workflows.reconfigure.failure import failure_of

METHODS = ("static", "provisional", "overlapping")
SEEDS = range(1, 11)
CASES = [
    (16, {}),
    (64, {}),
    (256, {}),
    (64, {"step_cycles": 0.01}),
    (64, {"block_cycles": 2000}),
    (64, {"detection_cycles": 200_000}),
]


def irregular(switches: int, seed: int = 1) -> str:
    return f"irregular:switches={switches},links={2 * switches},seed={seed}"


def engines() -> None:
    """Both get the same orientation."""
    print_header(
        "switches", "ms", "up*/down*", "ratio", "ratio of steps", "explicit", "stretch", "up*/down*"
    )
    for switches in (16, 32, 64, 128, 256, 512, 1024):
        fabric = load_fabric(irregular(switches))
        order = breadth_first(fabric, central_switches(fabric)[0])
        quick, full = (engine(fabric, order) for engine in (provisional, updown))
        times = [
            1000
            * min(timeit.repeat(lambda e=engine, f=fabric, o=order: e(f, o), number=1, repeat=9))
            for engine in (provisional, updown)
        ]
        steps = ENGINE_STEPS["updown"](full) / ENGINE_STEPS["provisional"](quick)
        explicit = (explicit_entries(fabric.channels, order)[0] != NO_ROUTE).mean()
        print_row(
            [
                switches,
                *times,
                times[1] / times[0],
                steps,
                f"{explicit:.1%}",
                quick.stretch(),
                full.stretch(),
            ]
        )


def methods() -> None:
    print_header(
        "switches", "costs", "method", "to valid routes", "to final routes", "stopped", "dropped"
    )
    for switches, changed in CASES:
        fabrics = [load_fabric(irregular(switches, seed)) for seed in SEEDS]
        experiments = [
            Experiment(
                route_with(fabric, "updown").tables,
                failure_of(fabric, 1, None, seed),
                "updown",
                SimulationSettings(switch="fifo"),
                ManagerCosts(**changed),
                seed,
            )
            for fabric, seed in zip(fabrics, SEEDS, strict=True)
        ]
        costs = ", ".join(f"{key} {value}" for key, value in changed.items()) or "defaults"
        for method in METHODS:
            outcomes = [one.run(method, one.usual_load()) for one in experiments]
            figures = zip(*((*outcome[:3], outcome.dropped) for outcome in outcomes), strict=True)
            print_row([switches, costs, method, *map(with_interval, figures)])


def repairs(dump: Path, folder: Path) -> None:
    """The dump must be ibnetdiscover's."""
    old = optnet("route", dump, "--minimal", "--out", folder / "old").json
    fabric = load_fabric(dump)
    rows = []
    bridges = set(map(frozenset, nx.bridges(nx.Graph(fabric.links[:, ::2].tolist()))))
    spare = [link for link in fabric.links.tolist() if frozenset(link[::2]) not in bridges]
    guids = fabric.switch_addresses["node_guid"]
    for number, (a, port_a, b, port_b) in enumerate(
        np.random.default_rng(1).permutation(spare)[:20]
    ):
        ends = f'"S-{guids[a]:016x}"[{port_a}]', f'"S-{guids[b]:016x}"[{port_b}]'
        lines = (
            line
            for line in dump.read_text().splitlines(True)
            if not any(end in line for end in ends)
        )
        (cut := folder / f"{number}.topo").write_text("".join(lines))
        if number == 0:
            optnet("route", cut, "--from", folder / "old", "--out", folder / "compile")
        run = optnet("route", cut, "--from", folder / "old", "--out", folder / str(number))
        new, changes = run.json, run.json["changes"]
        assert len(changes["links_lost"]) == 1
        shares = (100 * changes[key] / changes[f"of_{key}"] for key in ("entries", "levels"))
        rows.append(
            [
                run.seconds,
                *shares,
                new["lanes"] - old["lanes"],
                new["max_load"],
                new["stretch"],
                changes["steps"],
            ]
        )
    print(f"Before: {old['lanes']} lanes, max load {old['max_load']}")
    print_header("", "s", "entries, %", "SLs, %", "lanes added", "max load", "stretch", "steps")
    for combine in (median, max):
        print_row([combine.__name__, *map(combine, zip(*rows, strict=True))])


def froots() -> None:
    print_header("fabric", "first fit", "searched", "bound", "not covered")
    for spec in (
        irregular(64),
        irregular(256),
        "torus:8x8",
        "dragonfly:a=4,h=2,p=2",
        "fattree:k=4,n=3",
    ):
        problem = {"kind": "froots-layers", "fabric": spec}
        search = {"evaluations": 12, "rounds": 8}
        result = run_campaign(
            {"problem": problem, "search": search, "objective": [{"name": "lanes"}]}
        )
        first = result.baselines["froots"].objectives["lanes"]
        print_row(
            [
                spec,
                first,
                result.design.lanes,
                result.bounds["lanes"],
                len(result.design.routing.uncovered),
            ]
        )


def main(dump: str, keep: str = "") -> None:
    with tempfile.TemporaryDirectory() as folder:
        repairs(Path(dump), Path(keep or folder))
    for table in (engines, methods, froots):
        print()
        table()


if __name__ == "__main__":
    main(*sys.argv[1:])
