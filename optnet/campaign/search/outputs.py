"""What any campaign may say of its best design, whatever its problem."""

from pathlib import Path
from typing import Literal

from optnet.helpers.outputs import Output
from optnet.helpers.quantities import duration


class Duration(Output):
    kind: Literal["duration"] = "duration"
    label: str
    seconds: float
    cycle_ns: float

    def lines(self, folder: Path) -> list[str]:
        return [f"At {self.cycle_ns:g} ns a cycle, its {self.label} is {duration(self.seconds)}."]


class BesideAdaptive(Output):
    kind: Literal["beside-adaptive"] = "beside-adaptive"
    label: str
    ratio: float  # its simulated time over the result's
    interval: float

    def lines(self, folder: Path) -> list[str]:
        verdict = "faster" if self.ratio < 1 else "slower"
        verdict = verdict if abs(self.ratio - 1) > max(self.interval, 0.01) else "no faster"
        return [
            f"Adaptive routing is {verdict} here: it takes {self.ratio:.2f} +/- "
            f"{self.interval:.2f} times the {self.label} of these tables. It needs switches and a "
            "subnet manager that offer it, which stock OpenSM does not."
        ]
