"""The tables of `optnet what-if`, for the terminal and for a report."""

from collections.abc import Iterator
from pathlib import Path

from optnet.campaign.run_folder.result import CampaignResult
from optnet.designs.design import Design
from optnet.helpers.files.writing import write_csv
from optnet.helpers.quantities import counted
from optnet.report.analysis import Analysis, Cell, Table
from optnet.report.headline import loop_in
from optnet.report.reproduction import Steps
from optnet.report.result_table import describe_status, result_table
from optnet.workflows.what_if.losses import Loss, RankedLosses, notes_on_slowdown

OF_A_RUN = "what-if.json"  # in place of study.json, so that the folder's report stays the run's
CSV_FILES = {"links": "what-if-links.csv", "switches": "what-if-switches.csv"}
HEADINGS = (
    "hosts cut off",
    "max load (all pairs)",
    "slowdown (all-to-all)",
    "fits the lanes",
    "searched",
)
MEANINGS = (
    "Each row is what is left once the broken routes are repaired. Max load is the host pairs on "
    "the busiest link, and slowdown is that of an all-to-all. Both count all computing hosts, "
    "whatever traffic the routes were made for. Routes fit the lanes if they cannot deadlock on "
    "their old ones. A repair that is not searched moves only the broken routes."
)
IN_PLUGIN = "The worst ones after the plug-in's search, which also improves what was slow before"
AFRESH = (
    "Compare these rows only with each other: both are routed afresh with the default routing, "
    "which is ftree on a cluster."
)


def analysis_of(
    design: Design,
    routing: str,
    losses: RankedLosses,
    top: int,
    added: CampaignResult | None,
    steps: Steps,
) -> Analysis:
    """Put the findings together for the folder's report. `added` is the search for cables."""
    tables = list(loss_tables(losses, top))
    answer = list(_worst_cable(losses))
    if added:
        tables.insert(0, _cable_table(added))
        answer = [*added.outputs, *answer]
    title = f"Failures of {design.fabric.name} under {routing}"
    loop = [loop_in(routing, design.routing.described_cycle)] if design.cycle else []
    answer += notes_on_slowdown(design.fabric)
    return Analysis(title, tables, steps, loop, details=[*CSV_FILES.values()], answer=answer)


def _worst_cable(losses: RankedLosses) -> Iterator[str]:
    """Yield the sentence on the cable whose loss costs most, if the fabric has a cable."""
    now = losses.now
    for worst in losses.links[:1]:
        if worst.hosts_cut_off:
            cost = f"{counted(worst.hosts_cut_off, 'host')} would be cut off"
        else:
            slower = worst.slowdown / now.slowdown - 1
            hotter = worst.max_load / (now.max_load or 1) - 1
            cost = (
                f"an all-to-all's time changes by {slower:+.0%}, and the max load of all pairs by "
                f"{hotter:+.0%}"
            )
        yield (
            "With traffic between all pairs of hosts, the cable that would be missed most is "
            f"{worst.name}: {cost}."
        )


def loss_tables(losses: RankedLosses, top: int) -> Iterator[Table]:
    """Yield the tables of the `top` worst losses, each under a row for the whole fabric.

    Switches that cut hosts off get a table of their own, or they would hide those that carry
    the load.
    """
    cutting = [one for one in losses.switches if one.hosts_cut_off]
    others = losses.switches[len(cutting) :]
    kinds = (
        ("cable", "The cables whose loss would cost most", losses.links[:top]),
        ("switch", "The switches whose loss would cut off most hosts", cutting[:top]),
        ("switch", "The worst of the other switches", others[:top]),
        ("part", IN_PLUGIN, losses.in_plugin),
    )
    for noun, title, some in kinds:
        rows: list[list[Cell]] = [list(loss) for loss in [losses.now, *some]]
        if some:
            remark = MEANINGS if noun == "cable" else ""
            yield Table([f"lost {noun}", *HEADINGS], rows, remark, title)


def _cable_table(result: CampaignResult) -> Table:
    """The table that compares the fabric with its added cables to the fabric without them."""
    table = result_table(result)
    remark = ". ".join([f"The choice is {describe_status(result)}", AFRESH])
    lines = zip(["design", *table.columns], table.traffic_row, strict=True)
    header = [f"{label} {traffic}".rstrip() for label, traffic in lines]
    return Table(header, table.values(), remark, "The cables that help most")


def write_losses(losses: RankedLosses, folder: Path) -> None:
    """Write every loss into the folder, in one CSV file for links and one for switches."""
    write_csv(folder / CSV_FILES["links"], Loss._fields, losses.links)
    write_csv(folder / CSV_FILES["switches"], Loss._fields, losses.switches)
