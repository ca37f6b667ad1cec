"""What the problem `lash-layers` says of a training step: its time, and if tables could cut it."""

from pathlib import Path
from typing import Literal

from optnet.evaluators.builtin import STEP_TIME
from optnet.helpers.outputs import Output
from optnet.helpers.quantities import number
from optnet.problems.findings import Findings
from optnet.simulator.least_times import least_times
from optnet.simulator.settings import SimulationSettings
from optnet.traffic.model import Trace

NEGLIGIBLE = 0.01  # of a step's time


class StepTime(Output):
    """The simulated time of a training step, beside the times that no tables can go below."""

    kind: Literal["step-time"] = "step-time"
    milliseconds: float
    uncongested: float  # if no two hosts' messages met between the switches
    without_network: float  # if whatever leaves a node arrived at once
    as_fast: str | None  # the quickest baseline, if these tables gain nothing over it

    def lines(self, folder: Path) -> list[str]:
        time = f"A training step takes {number(self.milliseconds)} ms on these tables."
        left = 1 - self.uncongested / self.milliseconds
        if left > NEGLIGIBLE:
            return [
                f"{time} Without any congestion it would take {number(self.uncongested)} ms, so "
                f"other tables could shorten it by {left:.1%} at most."
            ]
        inside = min(1, self.without_network / self.milliseconds)
        if inside >= 1 - 2 * NEGLIGIBLE:
            cause = "it is bound by computing, and by the links inside the nodes"
        else:
            cause = (
                f"{inside:.0%} of it is computing and the links inside the nodes, and the rest is "
                "bound by the hosts' own links"
            )
        rival = f" It is as short under {self.as_fast}." if self.as_fast else ""
        return [f"{time} No tables can shorten it: {cause}.{rival}"]


def step_time(findings: Findings, settings: SimulationSettings) -> list[Output]:
    """Set the first simulated training step among the figures beside its least times."""
    design = findings.design
    goals = (one for one in findings.goals if one.measures(STEP_TIME))
    goal = next((one for one in goals if one.label in findings.figures), None)
    if design is None or goal is None or len(goal.workloads) != 1:
        return []
    trace = goal.workloads[0].traffic_on(design.fabric, settings.units)
    if not (isinstance(trace, Trace) and trace.jobs["is_training"].any()):
        return []
    least = least_times(trace, design.fabric, design.forwarding(settings))
    rivals = {
        name: compared[goal.label]
        for name, compared in findings.comparisons.items()
        if goal.label in compared and not compared[goal.label].is_better_by(NEGLIGIBLE)
    }
    return [
        StepTime(
            milliseconds=findings.figures[goal.label],
            uncongested=settings.units.milliseconds(least.uncongested),
            without_network=settings.units.milliseconds(least.without_network),
            as_fast=min(rivals, key=lambda name: rivals[name].theirs, default=None),
        )
    ]
