"""What the problem `lash-layers` says of adaptive routing, if that was among its baselines.

Adaptive routing cannot be searched or exported, but it is what a user may have already.
"""

from pathlib import Path
from typing import Literal

from optnet.evaluators.builtin import COMPLETION_TIME
from optnet.helpers.comparison import Standing
from optnet.helpers.outputs import Output
from optnet.problems.findings import Findings

ADAPTIVE = "adaptive"
_SPEED_OF_ADAPTIVE = {"better": "slower", "level": "no faster", "worse": "faster"}


class BesideAdaptive(Output):
    """How the simulated time of adaptive routing compares with that of the tables."""

    kind: Literal["beside-adaptive"] = "beside-adaptive"
    label: str
    ratio: float  # its time over that of the tables
    interval: float
    outcome: Standing  # of the tables

    def lines(self, folder: Path) -> list[str]:
        return [
            f"Adaptive routing is {_SPEED_OF_ADAPTIVE[self.outcome]} here: it takes "
            f"{self.ratio:.2f} +/- {self.interval:.2f} times the {self.label} of these tables. It "
            "needs switches and a subnet manager that offer it, which stock OpenSM does not."
        ]


def beside_adaptive(findings: Findings) -> list[Output]:
    """Restate the first comparison with adaptive routing on a completion time, if there is one."""
    compared = findings.comparisons.get(ADAPTIVE, {})
    for goal in findings.goals:
        found = compared.get(goal.label)
        if goal.minimises(COMPLETION_TIME) and found and found.ours:
            output = BesideAdaptive(
                label=goal.label,
                ratio=1 + found.gain / found.ours,
                interval=found.interval / found.ours,
                outcome=found.outcome,
            )
            return [output]
    return []
