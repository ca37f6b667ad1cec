"""Whether one design is better than another in one figure, and by how much.

This is the only place that decides it. Results store the answer, and everything else formats it.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any, Literal

from optnet.helpers.intervals import half_width

ROUNDING = 1e-9  # the share by which two sums of the same fractions may differ
Standing = Literal["better", "level", "worse"]
Measurement = float | Sequence[float]  # an exact value, or a value for each seed


@dataclass(frozen=True)
class Comparison:
    """How our value of one figure stands to a rival's."""

    ours: float
    theirs: float
    gain: float  # in the figure's own unit; above 0, ours is the better one
    interval: float  # half the width of the gain's 95% interval, and 0 if both values are exact

    @property
    def outcome(self) -> Standing:
        """Ours is better or worse only if the gain's whole interval lies on that side of 0."""
        margin = self.interval
        if not (float(self.ours).is_integer() and float(self.theirs).is_integer()):
            margin = max(margin, ROUNDING * abs(self.theirs))
        if self.gain > margin:
            return "better"
        if self.gain < -margin:
            return "worse"
        return "level"

    def is_better_by(self, share: float) -> bool:
        """Whether ours is better, and by more than `share` of the rival's value."""
        return self.outcome == "better" and self.gain > share * abs(self.theirs)

    def is_worse_by(self, share: float) -> bool:
        """Whether the rival is better, and by more than `share` of our value."""
        return self.outcome == "worse" and -self.gain > share * abs(self.ours)


# By the name of the baseline, and then by the label of the figure
Comparisons = dict[str, dict[str, Comparison]]


def compare(
    ours: Measurement, theirs: Measurement, *, higher_is_better: bool, resolution: float = 0
) -> Comparison:
    """Compare two measurements of one figure.

    Two series must come from the same seeds, in the same order. They are compared seed by seed, so
    the luck that both designs share cancels out. If one series is longer, its further seeds count
    only towards its mean. `resolution` is the share of its value by which a noisy figure may be off
    on every seed alike. It widens the interval, since no number of seeds removes it.
    """
    sign = 1 if higher_is_better else -1
    if isinstance(ours, Sequence) and isinstance(theirs, Sequence):
        pairs = list(zip(ours, theirs, strict=False))
    elif isinstance(ours, Sequence):
        pairs = [(value, _mean(theirs)) for value in ours]
    elif isinstance(theirs, Sequence):
        pairs = [(ours, value) for value in theirs]
    else:
        return Comparison(ours, theirs, sign * ours - sign * theirs, 0)
    gains = [sign * our_value - sign * their_value for our_value, their_value in pairs]
    interval = half_width(gains) + resolution * abs(_mean(theirs))
    return Comparison(_mean(ours), _mean(theirs), fmean(gains), interval)


def _mean(measurement: Measurement) -> float:
    return fmean(measurement) if isinstance(measurement, Sequence) else measurement


def comparisons_to_json(comparisons: Comparisons) -> dict[str, Any]:
    """The form in which a result stores comparisons. It spells out each outcome for its readers."""
    return {
        name: {label: asdict(one) | {"outcome": one.outcome} for label, one in by_label.items()}
        for name, by_label in comparisons.items()
    }


def comparisons_from_json(content: dict[str, Any]) -> Comparisons:
    return {
        name: {
            label: Comparison(one["ours"], one["theirs"], one["gain"], one["interval"])
            for label, one in by_label.items()
        }
        for name, by_label in content.items()
    }
