"""The tables of `optnet what-if`, for the terminal and for a report."""

from collections.abc import Iterator
from pathlib import Path

from optnet.campaign.run_folder.result import CampaignResult
from optnet.designs.design import Design
from optnet.helpers.files.writing import write_csv
from optnet.helpers.quantities import counted, number, some_of
from optnet.report.analysis import Analysis, Cell, Table
from optnet.report.headline import loop_in
from optnet.report.reproduction import Steps
from optnet.report.result_table import describe_status, result_table
from optnet.workflows.what_if.losses import DrainCost, Loss, RankedLosses, notes_on_slowdown

OF_A_RUN = "what-if.json"  # in place of study.json, so that the folder's report stays the run's
CSV_FILES = {"links": "what-if-links.csv", "switches": "what-if-switches.csv"}
HEADINGS = (
    "hosts cut off",
    "max load (all pairs)",
    "slowdown (shift)",
    "fits the lanes",
    "searched",
)
MEANINGS = (
    "Each row is what is left once the broken routes are repaired. Max load is the host pairs on "
    "the busiest link, and slowdown is that of an all-to-all that is sent pair by pair. Both "
    "count all computing hosts, whatever traffic the routes were made for. Routes fit the lanes if "
    "they cannot deadlock on their old ones. A repair that is not searched moves only the broken "
    "routes."
)
IN_PLUGIN = "The worst ones after the plug-in's search, which also improves what was slow before"
WHILE_DRAINED = (
    "The plug-in moves the routes off the drained parts. The failures that follow come on "
    "top of that. Those of drained parts are left out, since they cost nothing more."
)
BACK_IN_USE = "The failures that the plug-in survives only by using drained parts again"
ADDS_TO_WHOLE = "The cables to add are chosen for the whole fabric, with nothing drained."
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
        tables.insert(1 if losses.drain else 0, _cable_table(added))
        answer = [*added.outputs, *answer]
    if losses.drain:
        answer = [*sentences_on_drain(losses.drain), *answer]
    title = f"Failures of {design.fabric.name} under {routing}"
    loop = [loop_in(routing, design.routing.described_cycle)] if design.cycle else []
    answer += notes_on_slowdown(design.fabric)
    return Analysis(title, tables, steps, loop, details=[*CSV_FILES.values()], answer=answer)


def sentences_on_drain(cost: DrainCost) -> list[str]:
    """Say what a drain costs, and how many failures would bring a drained part back into use."""
    before, after = cost.before, cost.after
    parts = some_of(cost.parts)
    if not cost.changed_entries:
        lines = [f"Draining {parts} costs nothing: no route between hosts has to move."]
    else:
        lines = [
            f"Draining {parts} takes the slowdown of shift from {number(before.slowdown)} to "
            f"{number(after.slowdown)}, and the max load of all pairs from "
            f"{number(before.max_load)} to {number(after.max_load)}. It changes "
            f"{cost.changed_entries:,} of the table entries."
        ]
        lines += [
            f"It takes the slowdown of {name} from {number(one)} to {number(other)}."
            for name, (one, other) in cost.other_patterns.items()
        ]
    if cost.back_in_use:
        lines.append(
            f"{counted(len(cost.back_in_use), 'further failure')} would cut hosts off, unless "
            "drained parts are used again. The plug-in does that for as long as they are plugged "
            "in, and fixed tables do not."
        )
    return lines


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
                f"the time of a shift changes by {slower:+.0%}, and the max load of all pairs by "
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
    if cost := losses.drain:
        rows: list[list[Cell]] = [list(cost.before), list(cost.after)]
        yield Table(["routes", *HEADINGS], rows, WHILE_DRAINED, "What the drain costs")
        if cost.back_in_use:
            yield _back_in_use_table(losses, cost, top)
    cutting = [one for one in losses.switches if one.hosts_cut_off]
    others = losses.switches[len(cutting) :]
    kinds = (
        ("cable", "The cables whose loss would cost most", losses.links[:top]),
        ("switch", "The switches whose loss would cut off most hosts", cutting[:top]),
        ("switch", "The worst of the other switches", others[:top]),
        ("part", IN_PLUGIN, losses.in_plugin),
    )
    for noun, title, some in kinds:
        rows = [list(loss) for loss in [losses.now, *some]]
        if some:
            remark = MEANINGS if noun == "cable" else ""
            yield Table([f"lost {noun}", *HEADINGS], rows, remark, title)


def _back_in_use_table(losses: RankedLosses, cost: DrainCost, top: int) -> Table:
    """The table of the `top` worst links and switches whose failure would end a part's drain."""
    rows: list[list[Cell]] = []
    for kind in (losses.links, losses.switches):
        needy = [loss for loss in kind if loss.name in cost.back_in_use][:top]
        rows += [[*loss, some_of(cost.back_in_use[loss.name])] for loss in needy]
    return Table(["lost part", *HEADINGS, "used again"], rows, "", BACK_IN_USE)


def _cable_table(result: CampaignResult) -> Table:
    """The table that compares the fabric with its added cables to the fabric without them."""
    table = result_table(result)
    remark = ". ".join([f"The choice is {describe_status(result)}", AFRESH])
    lines = zip(["design", *table.columns], table.traffic_row, strict=True)
    header = [f"{label} {traffic}".rstrip() for label, traffic in lines]
    return Table(header, table.values(), remark, "The cables that help most")


def write_losses(losses: RankedLosses, folder: Path) -> None:
    """Write every loss into the folder, in one CSV file for links and one for switches."""
    for kind, some in (("links", losses.links), ("switches", losses.switches)):
        if cost := losses.drain:
            rows = [(*loss, "; ".join(cost.back_in_use.get(loss.name, ()))) for loss in some]
            write_csv(folder / CSV_FILES[kind], (*Loss._fields, "back_in_use"), rows)
        else:
            write_csv(folder / CSV_FILES[kind], Loss._fields, some)
