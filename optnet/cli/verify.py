"""`optnet verify`"""

from pathlib import Path
from typing import Annotated

import typer

from optnet.cli.options import FabricArgument, JsonOption
from optnet.cli.output import NEGATIVE_ANSWER, print_json, print_notes, print_table
from optnet.report.numbers import number

HOTTEST = 5


def verify(
    fabric: FabricArgument,
    lfts: Annotated[Path, typer.Option(help="Tables from OpenSM, ibroute or dump_fts.")],
    policy: Annotated[
        Path | None, typer.Option(help="OpenSM's QoS policy.  [default: SL 0 for every pair]")
    ] = None,
    one_way: Annotated[
        bool, typer.Option("--one-way", help="Assume that replies never use the request's SL.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Check anyone's forwarding tables: completeness, loops, deadlock, slowdown and load.

    Example: optnet verify fabric.topo --lfts lfts.dump --policy qos-policy.conf
    """
    from optnet.infiniband import verification
    from optnet.loading import load_fabric

    network = load_fabric(fabric)
    found = verification.verify(network, lfts, policy, one_way=one_way)
    notes = [*network.notes, *found.notes]
    if found.cycle and policy is None:
        notes.append("Every pair was taken to use SL 0. If the routing has layers, give --policy.")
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
            | {"shift": found.shift, "bandwidth": found.bandwidth}
            | {"cycle": cycle, "notes": notes}
            | {"hottest_links": [{"link": link, "load": load} for link, load in hottest]}
        )
    else:
        print(network)
        print(f"Unrouted pairs: {found.unrouted_pairs:,} ({found.looping_pairs:,} in loops)")
        print("".join(f"  {route}\n" for route in found.broken_routes), end="")
        safe = (
            "No credit loop among the routes that exist"
            if found.unrouted_pairs
            else "Deadlock-free: yes"
        )
        print("Credit loop:" if cycle else safe, *cycle, sep="\n  ")
        print(f"Lanes: {found.lanes}\nStretch: {number(found.stretch)}\n")
        figures = found.shift, found.bandwidth, found.max_load
        print_table(
            ["tables", "shift", "bandwidth", "max-load"], [[lfts.name, *map(number, figures)]]
        )
        print()
        print_table(["hottest links", "load"], [(link, str(load)) for link, load in hottest])
    raise typer.Exit(NEGATIVE_ANSWER if cycle or found.unrouted_pairs else 0)
