"""What the problem `lash-layers` says of the baselines that it was simulated beside.

Tables are chosen by counting, so one of those may be faster. Adaptive routing cannot be searched or
exported, but it is what a user may have already.
"""

from pathlib import Path
from typing import Literal

from optnet.evaluators.builtin import COMPLETION_TIME, STEP_TIME
from optnet.helpers.comparison import Comparison, Standing
from optnet.helpers.outputs import Output
from optnet.helpers.validation import StrictModel
from optnet.problems.findings import Findings

ADAPTIVE = "adaptive"
_SPEED_OF_ADAPTIVE = {"better": "slower", "level": "about as fast", "worse": "faster"}
WORTH_TELLING = 0.01  # A loss that may be noise is told from this share of the rival's time.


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
            f"{self.ratio:.2f} +/- {max(self.interval, 0.01):.2f} times the {self.label} of these "
            "tables. It needs switches and a subnet manager that offer it, which stock OpenSM does "
            "not."
        ]


class SimulatedLoss(StrictModel):
    """One simulated time that is longer than a baseline's."""

    label: str
    share: float  # by which it is longer
    is_clear: bool  # or it lies within the noise

    def __str__(self) -> str:
        amount = f"{self.share:.0%}" if self.share >= WORTH_TELLING else "under 1%"
        return f"{amount} in {self.label}" + ("" if self.is_clear else " (within the noise)")


class SlowerInSimulation(Output):
    """The baselines that are faster than the result in some simulated time."""

    kind: Literal["slower-in-simulation"] = "slower-in-simulation"
    losses: dict[str, list[SimulatedLoss]]  # by the baseline's name

    def warnings(self) -> list[str]:
        return [
            f"In the simulation, the result is slower than {name}: by "
            f"{', by '.join(map(str, losses))}."
            for name, losses in self.losses.items()
        ]

    def lines(self, folder: Path) -> list[str]:
        return []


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


def slower_in_simulation(findings: Findings) -> list[Output]:
    """List the simulated times in which the result is behind a baseline, if there are any.

    Adaptive routing comes last, since the others are tables that any site could load.
    """
    times = [
        goal.label
        for goal in findings.goals
        if goal.minimises(COMPLETION_TIME) or goal.minimises(STEP_TIME)
    ]
    losses = {}
    for name in sorted(findings.comparisons, key=lambda name: name == ADAPTIVE):
        compared = findings.comparisons[name]
        found = (_loss_in(label, compared[label]) for label in times if label in compared)
        if against_it := [loss for loss in found if loss]:
            losses[name] = against_it
    return [SlowerInSimulation(losses=losses)] if losses else []


def _loss_in(label: str, comparison: Comparison) -> SimulatedLoss | None:
    """Return the loss that a comparison of times shows, or None if there is none to tell."""
    share = -comparison.gain / (comparison.theirs or 1)
    is_clear = comparison.outcome == "worse"
    if is_clear or share >= WORTH_TELLING:
        return SimulatedLoss(label=label, share=share, is_clear=is_clear)
    return None
