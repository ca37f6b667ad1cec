"""The tables of `optnet what-if`, for the terminal and for a report."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from optnet.campaign.store.result import CampaignResult
from optnet.designs.design import Design
from optnet.files.writing import write_csv
from optnet.quantities import number
from optnet.report.reproduction import Steps
from optnet.report.result_table import describe_status, result_table
from optnet.report.study import Study, Table
from optnet.workflows.what_if import Loss

OF_A_RUN = "what-if.json"  # in place of study.json, so that the folder's report stays the run's
CSV_FILES = {"links": "what-if-links.csv", "switches": "what-if-switches.csv"}
HEADINGS = "hosts cut off", "peak load", "slowdown", "fits the lanes"
MEANINGS = (
    "Each row is what is left once the broken routes are mended. Peak load is the host pairs on "
    "the busiest link, and slowdown is that of an all-to-all. Routes fit the lanes if they cannot "
    "deadlock on their old ones."
)
CAN_DEADLOCK = (
    "With nothing lost, the routing has a credit loop. A file of tables is taken to use one lane: "
    "if it has SLs, check it with optnet verify."
)
AFRESH = (
    "Compare these rows only with each other: both are routed afresh with the default routing, "
    "which is ftree on a cluster."
)
Losses = Mapping[str, list[Loss]]


def study_of(
    design: Design,
    routing: str,
    losses: Losses,
    top: int,
    added: CampaignResult | None,
    steps: Steps,
) -> Study:
    tables = [*([_cable_table(added)] if added else []), *loss_tables(losses, top)]
    title = f"Failures of {design.fabric.name} under {routing}"
    return Study(title, tables, steps, (CAN_DEADLOCK,) if design.cycle else ())


def loss_tables(losses: Losses, top: int) -> Iterator[Table]:
    """Switches with hosts would fill the top of one list, and hide those that carry the load."""
    cutting = [one for one in losses["switches"] if one.hosts_cut_off]
    kinds = (
        ("cable", "The cables whose loss would cost most", losses["links"]),
        ("switch", "The switches whose loss would cut off most hosts", cutting),
        ("switch", "The worst of the other switches", losses["switches"][len(cutting) :]),
    )
    for noun, title, some in kinds:
        rows = [
            [loss.name, *map(number, loss[1:4]), "yes" if loss.fits_lanes else "no"]
            for loss in losses["now"] + some[:top]
        ]
        if some:
            remark = MEANINGS if noun == "cable" else ""
            yield Table([f"lost {noun}", *HEADINGS], rows, remark, title)


def _cable_table(result: CampaignResult) -> Table:
    table = result_table(result)
    remark = ". ".join([*result.outputs, f"The choice is {describe_status(result)}", AFRESH])
    return Table(["design", *table.columns], table.cells(), remark, "The cables that help most")


def write_losses(losses: Losses, folder: Path) -> None:
    for key, file in CSV_FILES.items():
        write_csv(folder / file, Loss._fields, losses[key])
