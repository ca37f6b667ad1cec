"""`optnet verify`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from optnet.cli.options import (
    ComputeNodesOption,
    FabricArgument,
    FormatOption,
    JsonOption,
    ManagerOption,
    OneWayOption,
    in_format,
)
from optnet.cli.output import NEGATIVE_ANSWER, print_json, print_notes, print_table
from optnet.helpers.quantities import number

if TYPE_CHECKING:
    from optnet.opensm.check.verification import Verification

HOTTEST = 5
JSON_FIELDS = (
    "deadlock_free",
    "unrouted_pairs",
    "looping_pairs",
    "broken_routes",
    "lanes",
    "max_load",
    "stretch",
    "shift",
    "window",
    "at_once",
    "floor",
    "base_shift",
    "base_window",
    "base_at_once",
    "bandwidth",
    "faults",
    "checked",
    "closed_by",
)


def verify(
    fabric: FabricArgument,
    lfts: Annotated[Path, typer.Option(help="Tables from OpenSM, ibroute or dump_fts.")],
    policy: Annotated[
        Path | None, typer.Option(help="OpenSM's QoS policy.  [default: SL 0 for every pair]")
    ] = None,
    psl: Annotated[
        Path | None, typer.Option(help="The SL of each path, in place of a policy.")
    ] = None,
    sl2vl: Annotated[
        Path | None, typer.Option(help="opensm-sl2vl.dump.  [default: SL n on lane n]")
    ] = None,
    mcfdbs: Annotated[
        Path | None, typer.Option(help="Multicast tables: opensm.mcfdbs, or from dump_fts -M.")
    ] = None,
    multicast_sl: Annotated[int, typer.Option(min=0, max=15, help="The SL of multicast.")] = 0,
    manager: ManagerOption = None,
    sm_sl: Annotated[
        int | None, typer.Option(min=0, max=15, help="The SL of queries to the manager.")
    ] = None,
    one_way: OneWayOption = False,
    compute_nodes: ComputeNodesOption = None,
    file_format: FormatOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check anyone's forwarding tables: completeness, loops, deadlock, slowdown and load.

    Example: optnet verify fabric.topo --lfts lfts.dump --policy qos-policy.conf
    """
    from optnet.designs.exporting import withdrawal_for_fabric_of
    from optnet.designs.loading import load_fabric, run_folder_named
    from optnet.opensm.check import verification
    from optnet.traffic.workload import Workload

    network = load_fabric(in_format(fabric, file_format), compute_nodes=compute_nodes)
    files = verification.SubnetFiles(
        policy, psl, sl2vl, mcfdbs, multicast_sl, tuple(manager or ()), sm_sl
    )
    found = verification.verify(network, lfts, files, one_way=one_way)
    verdict = found.verdict
    if verdict.allows_loading:
        verdict = withdrawal_for_fabric_of(run_folder_named(fabric)) or verdict
    notes = [*network.notes, *found.notes]
    notes += Workload("shift").notes_on_counting("Each of shift and window", network)
    if found.cycle and not (policy or psl):
        notes.append(
            "Every pair was taken to use SL 0. If the routing has layers, give --policy or --psl."
        )
    cycle = [member.describe(network) for member in found.cycle]
    loads = found.channel_loads / network.channel_rates
    hottest = [
        (network.describe_channel(channel), round(loads[channel]))
        for channel in (-loads).argsort(kind="stable")[:HOTTEST]
    ]
    print_notes(notes)
    if as_json:
        print_json(
            {
                "verdict": verdict.as_json(),
                **{field: getattr(found, field) for field in JSON_FIELDS},
                "cycle": cycle,
                "notes": notes,
                "hottest_links": [{"link": link, "load": load} for link, load in hottest],
            }
        )
    else:
        print(network)
        _print_findings(found, cycle)
        _print_figures(found, lfts.name)
        print()
        print_table(["hottest links", "load"], [(link, str(load)) for link, load in hottest])
        print("", *verdict.lines(), sep="\n")
    raise typer.Exit(0 if verdict.allows_loading else NEGATIVE_ANSWER)


def _print_figures(found: "Verification", name: str) -> None:
    """Print the slowdowns, bandwidth and load of the tables `name`, above the fabric's floor."""
    rows = {name: [found.shift, found.window, found.at_once, found.bandwidth, found.max_load]}
    if found.base_shift is not None:
        rows["its base LIDs"] = [
            found.base_shift,
            found.base_window,
            found.base_at_once,
            None,
            None,
        ]
    rows["floor"] = [found.floor, found.floor, found.floor, None, None]
    print_table(
        ["tables", "shift", "window", "at_once", "bandwidth", "max-load"],
        [[label, *map(number, figures)] for label, figures in rows.items()],
    )


def _print_findings(found: "Verification", cycle: list[str]) -> None:
    """Print the gaps and faults, and the credit loop or else the traffic that was checked."""
    from optnet.opensm.check.credit_loops import MANAGER, MULTICAST

    print(f"Unrouted pairs: {found.unrouted_pairs:,} ({found.looping_pairs:,} in loops)")
    for route in found.broken_routes:
        print(f"  {route}")
    for fault in found.faults:
        print(f"Fault: {fault}")
    if cycle:
        print("Credit loop:", *cycle, sep="\n  ")
    else:
        if found.unrouted_pairs:
            print("No credit loop among the routes that exist")
        else:
            print("Deadlock-free: yes")
        print(f"  checked: {', '.join(found.checked)}")
        flags = {MULTICAST: "--mcfdbs", MANAGER: "--manager"}
        unchecked = [
            f"{kind} ({flag})" for kind, flag in flags.items() if kind not in found.checked
        ]
        if unchecked:
            print(f"  not checked: {', '.join(unchecked)}")
    print(f"Lanes: {found.lanes}\nStretch: {number(found.stretch)}\n")
