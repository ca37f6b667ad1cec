"""`optnet verify`"""

from pathlib import Path
from typing import Annotated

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

HOTTEST = 5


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
    mcfdbs: Annotated[Path | None, typer.Option(help="Multicast tables: opensm.mcfdbs.")] = None,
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
    from optnet.loading import load_fabric
    from optnet.opensm.check import verification
    from optnet.opensm.check.credit_loops import MANAGER, MULTICAST, SubnetFiles
    from optnet.traffic.workload import Workload

    fabric = in_format(fabric, file_format)
    network = load_fabric(fabric, compute_nodes=compute_nodes)
    files = SubnetFiles(policy, psl, sl2vl, mcfdbs, multicast_sl, tuple(manager or ()), sm_sl)
    found = verification.verify(network, lfts, files, one_way=one_way)
    notes = [*network.notes, *found.notes]
    notes += Workload("shift").notes_on_counting("The shift", network)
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
        fields = "deadlock_free unrouted_pairs looping_pairs broken_routes lanes max_load stretch"
        print_json(
            {field: getattr(found, field) for field in fields.split()}
            | {"shift": found.shift, "base_shift": found.base_shift, "bandwidth": found.bandwidth}
            | {"cycle": cycle, "notes": notes, "faults": found.faults, "checked": found.checked}
            | {"closed_by": found.closed_by}
            | {"hottest_links": [{"link": link, "load": load} for link, load in hottest]}
        )
    else:
        print(network)
        print(f"Unrouted pairs: {found.unrouted_pairs:,} ({found.looping_pairs:,} in loops)")
        print("".join(f"  {route}\n" for route in found.broken_routes), end="")
        print("".join(f"Fault: {fault}\n" for fault in found.faults), end="")
        safe = (
            "No credit loop among the routes that exist"
            if found.unrouted_pairs
            else "Deadlock-free: yes"
        )
        print("Credit loop:" if cycle else safe, *cycle, sep="\n  ")
        if not cycle:
            flags = {MULTICAST: "--mcfdbs", MANAGER: "--manager"}
            others = [
                f"{kind} ({flag})" for kind, flag in flags.items() if kind not in found.checked
            ]
            print(f"  checked: {', '.join(found.checked)}")
            print(*([f"  not checked: {', '.join(others)}\n"] if others else []), end="")
        print(f"Lanes: {found.lanes}\nStretch: {number(found.stretch)}\n")
        figures = found.shift, found.bandwidth, found.max_load
        print_table(
            ["tables", "shift", "bandwidth", "max-load"], [[lfts.name, *map(number, figures)]]
        )
        print()
        print_table(["hottest links", "load"], [(link, str(load)) for link, load in hottest])
    raise typer.Exit(NEGATIVE_ANSWER if cycle or found.unrouted_pairs or found.faults else 0)
