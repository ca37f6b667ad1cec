"""What the problem `cabling` says of its best design."""

import shlex
from pathlib import Path
from typing import Literal

from optnet.designs.design import Design
from optnet.helpers.outputs import Output
from optnet.helpers.quantities import counted, number
from optnet.problems.exhibits import Exhibit, Listing

CABLES = "cables.csv"


class Recabling(Output):
    """How the best cabling compares with the Moore bound and with the given one."""

    kind: Literal["recabling"] = "recabling"
    cables: int
    new: int
    longest: float | None
    mean_distance: float
    moore_bound: float

    def lines(self, folder: Path) -> list[str]:
        longest = f", and the longest is {number(self.longest)} long" if self.longest else ""
        above = self.mean_distance / self.moore_bound - 1 if self.moore_bound else 0
        run = shlex.quote(str(folder))
        return [
            f"Its mean distance is {above:.1%} above the Moore bound, {number(self.moore_bound)}.",
            f"Of {counted(self.cables, 'cable')}, {self.new:,} are new{longest}. "
            f"See {folder / CABLES}",
            f"For the fabric: optnet convert {run} FILE. For OpenSM: optnet export {run} --out DIR",
        ]


def list_cables(design: Design) -> list[Exhibit]:
    """List every cable between two switches, for the report."""
    links = design.fabric.links.tolist()
    cables = Listing(
        name="cables",
        title="The cables",
        header=("switch", "port", "to", "to_port"),
        rows=links,
        line="{} port {} to {} port {}",
        summary=f"{counted(len(links), 'cable')} between switches.",
        switch_columns=(0, 2),
    )
    return [cables]
