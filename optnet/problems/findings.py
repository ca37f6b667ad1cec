"""What a campaign has found, as its problem is told before the result is stored."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from optnet.designs.design import Design
from optnet.evaluators.goal import Goal
from optnet.evaluators.scoring import Score
from optnet.helpers.comparison import Comparisons
from optnet.helpers.outputs import Output

SomeOutput = TypeVar("SomeOutput", bound=Output)


@dataclass(frozen=True)
class Findings:
    """The end of a campaign, from which its problem makes its closing outputs."""

    design: Design | None  # None if nothing was found within the limits
    figures: Mapping[str, float]  # of that design, by label
    bounds: Mapping[str, float]  # proven lower bounds, by label
    goals: Sequence[Goal]  # all that the result shows
    comparisons: Comparisons
    outputs: Sequence[Output]  # what `write_outputs` returned
    is_in_use: bool  # the design is the one that the user has already
    interrupted: bool  # the user pressed Ctrl-C, and is waiting
    scores: Callable[[], Iterable[Score]]  # It reads those of all evaluations.

    def output(self, kind: type[SomeOutput]) -> SomeOutput | None:
        """The first of `outputs` that is of that class, if any is."""
        return next((one for one in self.outputs if isinstance(one, kind)), None)
