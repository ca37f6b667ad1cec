"""The columns of `optnet route` that count an all-to-all, as tables of its campaign."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from optnet.problems.lash_layers.all_to_all import ALL_TO_ALL
from optnet.traffic.software import ACROSS_RAILS, PATTERNS, WINDOW, AllToAllPattern


class Ranks(NamedTuple):
    """The ranks that run an all-to-all, and the LIDs that they send to."""

    label: str  # in which {} stands for the name of a pattern
    options: tuple[str, ...] = (ACROSS_RAILS,)  # of the traffic
    allocations: str | None = None
    stripe: bool = True

    def on_base_lids(self) -> "Ranks":
        """Return the same ranks, with software that does not stripe."""
        return self._replace(label=f"base {self.label}", stripe=False)

    def objective(self, patterns: Sequence[AllToAllPattern]) -> dict[str, Any]:
        """Return the table of the mean slowdown of `patterns`."""
        return self._slowdown(ALL_TO_ALL, [one.as_sent(*self.options) for one in patterns])

    def figures(self) -> list[dict[str, Any]]:
        """Return a table for the slowdown of each pattern, served or not."""
        return [self._slowdown(one.name, [one.traffic(*self.options)]) for one in PATTERNS]

    def figure_on_rails(self) -> dict[str, Any]:
        """Return the table of what NCCL sends between nodes with several adapters."""
        return self._slowdown(f"{WINDOW.name} on rails", [WINDOW.as_sent(*self.options)])

    def _slowdown(self, name: str, traffic: list[str]) -> dict[str, Any]:
        return {
            "name": "slowdown",
            "label": self.label.format(name),
            "traffic": traffic,
            "allocations": self.allocations,
            "stripe": self.stripe,
        }


WHOLE_MACHINE = Ranks("{}")
BY_NAME = Ranks("{} by name", ("ranks=names",))


def in_jobs(allocations: str) -> Ranks:
    """Return the ranks of the jobs in that file, each of which runs its own all-to-all."""
    return Ranks("job {}", (), allocations)
