"""The tables of `optnet what-if`, for the terminal and for a report."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from optnet.campaign.run_folder.result import CampaignResult
from optnet.designs.design import Design
from optnet.helpers.files.writing import write_csv
from optnet.helpers.quantities import counted
from optnet.report.analysis import Analysis, Cell, Table
from optnet.report.headline import loop_in
from optnet.report.reproduction import Steps
from optnet.report.result_table import describe_status, result_table
from optnet.workflows.what_if import Loss, notes_on_slowdown

OF_A_RUN = "what-if.json"  # in place of study.json, so that the folder's report stays the run's
CSV_FILES = {"links": "what-if-links.csv", "switches": "what-if-switches.csv"}
HEADINGS = "hosts cut off", "max load", "slowdown", "fits the lanes", "searched"
MEANINGS = (
    "Each row is what is left once the broken routes are repaired. Max load is the host pairs on "
    "the busiest link, and slowdown is that of an all-to-all. Routes fit the lanes if they cannot "
    "deadlock on their old ones. The figures of a repair that was not searched are estimates."
)
AFRESH = (
    "Compare these rows only with each other: both are routed afresh with the default routing, "
    "which is ftree on a cluster."
)
Losses = Mapping[str, list[Loss]]


def analysis_of(
    design: Design,
    routing: str,
    losses: Losses,
    top: int,
    added: CampaignResult | None,
    steps: Steps,
) -> Analysis:
    tables = [*([_cable_table(added)] if added else []), *loss_tables(losses, top)]
    title = f"Failures of {design.fabric.name} under {routing}"
    loop = [loop_in(routing, design.routing.described_cycle)] if design.cycle else []
    answer = [*(added.outputs if added else []), *_worst_cable(losses)]
    answer += notes_on_slowdown(design.fabric)
    return Analysis(title, tables, steps, loop, details=[*CSV_FILES.values()], answer=answer)


def _worst_cable(losses: Losses) -> Iterator[str]:
    now = losses["now"][-1]
    for worst in losses["links"][:1]:
        slower, hotter = worst.slowdown / now.slowdown - 1, worst.max_load / (now.max_load or 1) - 1
        cost = f"an all-to-all's time changes by {slower:+.0%}, and the max load by {hotter:+.0%}"
        cost = (
            f"{counted(worst.hosts_cut_off, 'host')} would be cut off"
            if worst.hosts_cut_off
            else cost
        )
        yield f"The cable that would be missed most is {worst.name}: {cost}."


def loss_tables(losses: Losses, top: int) -> Iterator[Table]:
    """Switches with hosts would fill the top of one list, and hide those that carry the load."""
    cutting = [one for one in losses["switches"] if one.hosts_cut_off]
    kinds = (
        ("cable", "The cables whose loss would cost most", losses["links"]),
        ("switch", "The switches whose loss would cut off most hosts", cutting),
        ("switch", "The worst of the other switches", losses["switches"][len(cutting) :]),
    )
    for noun, title, some in kinds:
        rows: list[list[Cell]] = [[*loss] for loss in losses["now"] + some[:top]]
        if some:
            remark = MEANINGS if noun == "cable" else ""
            yield Table([f"lost {noun}", *HEADINGS], rows, remark, title)


def _cable_table(result: CampaignResult) -> Table:
    table = result_table(result)
    remark = ". ".join([f"The choice is {describe_status(result)}", AFRESH])
    return Table(["design", *table.columns], table.values(), remark, "The cables that help most")


def write_losses(losses: Losses, folder: Path) -> None:
    for key, file in CSV_FILES.items():
        write_csv(folder / file, Loss._fields, losses[key])
