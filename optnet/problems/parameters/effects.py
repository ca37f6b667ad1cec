"""What the result of `parameters` says of how much each parameter mattered."""

from pathlib import Path
from typing import Literal

import numpy as np

from optnet.evaluators.goal import Goal
from optnet.helpers.outputs import Output
from optnet.parameters.combinations import Combinations
from optnet.problems.findings import Findings
from optnet.searches.effects import MOST_ROWS, shares_of_effect

LEAST_SHARE = 0.02  # of the effect, for a parameter to have mattered


class ParameterEffects(Output):
    """Each parameter's share of the effect on one objective, over the combinations tried."""

    kind: Literal["parameter-effects"] = "parameter-effects"
    label: str
    shares: dict[str, float]  # the largest first

    def lines(self, folder: Path) -> list[str]:
        shares = self.shares.items()
        mattered = [f"{name} ({share:.0%})" for name, share in shares if share >= LEAST_SHARE]
        others = [name for name, share in shares if share < LEAST_SHARE]
        said = (
            f"Among the combinations tried, these parameters mattered for {self.label}: "
            f"{', '.join(mattered)}."
        )
        return [f"{said} These hardly did: {', '.join(others)}." if others else said]


class IdleParameters(Output):
    """The parameters that have no effect in the result, since no text or choice names them."""

    kind: Literal["idle-parameters"] = "idle-parameters"
    names: tuple[str, ...]

    def lines(self, folder: Path) -> list[str]:
        names = ", ".join(self.names)
        return [f"These have no effect, since no text or choice of the result names them: {names}."]


def effects_of_parameters(
    space: Combinations, findings: Findings, goals: list[Goal]
) -> list[Output]:
    """Say which parameters mattered for each of `goals`, as far as the scores tell."""
    design = findings.design
    if design is None or findings.interrupted:
        return []
    outputs: list[Output] = []
    if design.parameters.keys() == space.parameters.keys():
        idle = space.idle_in(space.row_of(design.parameters)[None])
        if names := tuple(name for name, is_idle in idle.items() if is_idle[0]):
            outputs.append(IdleParameters(names=names))
    if len(space.parameters) < 2:
        return outputs
    scores = [one for one in findings.scores() if one.parameters]
    for goal in goals:
        measured = [one for one in scores if goal.label in one.values]
        measured = measured[:: 1 + len(measured) // MOST_ROWS]
        rows = np.array([space.row_of(one.parameters) for one in measured])
        costs = np.array([goal.cost(one.values[goal.label]) for one in measured], float)
        if shares := shares_of_effect(space, rows, costs):
            ranked = sorted(shares.items(), key=lambda item: -item[1])
            rounded = {name: round(share, 3) for name, share in ranked}
            outputs.append(ParameterEffects(label=goal.label, shares=rounded))
    return outputs
