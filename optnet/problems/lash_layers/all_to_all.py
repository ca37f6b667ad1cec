"""What `optnet route` says of the all-to-all, besides its slowdowns."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from optnet.evaluators.builtin import SLOWDOWN
from optnet.helpers.outputs import Output
from optnet.helpers.quantities import number
from optnet.network.fabric import Fabric
from optnet.problems.findings import Findings
from optnet.routing.search.floor import floor_of
from optnet.traffic.software import PATTERNS


class Floor(Output):
    """The least slowdown of an all-to-all on the whole machine."""

    kind: Literal["floor"] = "floor"
    value: float
    labels: tuple[str, ...]  # of the columns that count such an all-to-all

    def table_rows(self) -> Mapping[str, Mapping[str, float]]:
        return {"floor": dict.fromkeys(self.labels, self.value)}

    def lines(self, folder: Path) -> list[str]:
        return [
            f"The floor is {number(self.value)}: no routing and no schedule gets an all-to-all "
            "below it on these cables. The lower bounds are for tables with as many paths."
        ]


def floor_beside(findings: Findings, fabric: Fabric) -> Floor | None:
    """Return the fabric's floor, or None if no column counts the whole machine's all-to-all."""
    whole = {pattern.on_whole_machine for pattern in PATTERNS}
    labels = tuple(
        goal.label
        for goal in findings.goals
        if goal.measures(SLOWDOWN)
        and all(one.name in whole and not one.allocations for one in goal.workloads)
    )
    return Floor(value=floor_of(fabric), labels=labels) if labels else None
