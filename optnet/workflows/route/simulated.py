"""The simulated all-to-alls that set the result of `route` beside its rivals.

Each has every phase, or is left out. Ranks fall behind each other over many phases in a row, so an
even spread of phases is up to a tenth off, by an amount that differs between routings and that no
seed reveals. Random runs of phases avoid most of that, but their intervals hide the usual gains.
"""

from itertools import product
from typing import Any, NamedTuple

from optnet.network.fabric import Fabric
from optnet.problems.lash_layers.all_to_all import ALL_TO_ALL, cycles_label
from optnet.simulator.striping import flits_for_all_paths
from optnet.traffic.model import MAX_MESSAGES, USUAL_UNITS
from optnet.traffic.software import AllToAllPattern
from optnet.workflows.route.request import RouteRequest

SEEDS = 3
USUAL_DESIGNS = 5  # the result, `adaptive` and three of OpenSM's engines
MESSAGE_FLITS = (512, 256, 144)  # each is large enough to wait for its receiver
MOST_SHARE = 0.5  # of the time; on a fabric that can be simulated, the search needs no more
FLITS_PER_SECOND = 2e7  # that a core simulates, in the mean over those designs
ALWAYS_AFFORDABLE_FLITS = 6e6  # for one design and seed, so that a small fabric never goes without


class AllToAlls(NamedTuple):
    """The all-to-alls that are simulated for each of several designs."""

    patterns: tuple[AllToAllPattern, ...]
    ranks: int
    message_flits: int
    designs: int

    @property
    def flits(self) -> int:
        """The flits that are sent for one design on one seed."""
        return len(self.patterns) * self.ranks * (self.ranks - 1) * self.message_flits

    def seconds(self, jobs: int) -> float:
        """Estimate the time that all its simulations take, on so many cores."""
        simulations = self.designs * SEEDS
        return simulations * self.flits / FLITS_PER_SECOND / min(jobs, simulations)

    def figures(self) -> list[dict[str, Any]]:
        """Return the campaign's tables: for the mean time, and for that of each pattern."""
        columns = {ALL_TO_ALL: self.patterns}
        if len(self.patterns) > 1:
            columns |= {pattern.name: (pattern,) for pattern in self.patterns}
        return [
            {
                "name": "completion-time",
                "label": cycles_label(name),
                "traffic": [_traffic(pattern, self.message_flits) for pattern in patterns],
            }
            for name, patterns in columns.items()
        ]


def affordable_all_to_alls(request: RouteRequest, fabric: Fabric, jobs: int) -> AllToAlls | None:
    """Return the all-to-alls with the largest messages that there is time to simulate, or None.

    If there is no time for all the patterns that the tables serve, the first one is tried alone.
    """
    ranks, seconds = int(fabric.computes.sum()), request.search_seconds(fabric) * MOST_SHARE
    if ranks * (ranks - 1) > MAX_MESSAGES:
        return None
    choices = request.patterns, request.patterns[:1]
    for patterns, flits in product(choices, _message_sizes(request)):
        found = AllToAlls(patterns, ranks, flits, USUAL_DESIGNS + len(request.baselines))
        if found.flits <= ALWAYS_AFFORDABLE_FLITS or found.seconds(jobs) <= seconds:
            return found
    return None


def note_on_all_to_alls(request: RouteRequest, fabric: Fabric, jobs: int) -> str:
    """Say what is simulated, or how to simulate an all-to-all if there is no time for one."""
    found = affordable_all_to_alls(request, fabric, jobs)
    if found is None:
        traffic = _traffic(request.patterns[0], _message_sizes(request)[0])
        return (
            "No all-to-all was simulated beside adaptive routing, since the whole of it takes too "
            "long for this --time. To compare them, give optnet simulate the flags --routing DIR "
            f"--routing adaptive --traffic {traffic}."
        )
    kibibytes = found.message_flits * USUAL_UNITS.flit_bytes // 1024
    note = (
        f"The {cycles_label(ALL_TO_ALL)} are those of all {found.ranks - 1:,} phases, with "
        f"messages of {kibibytes} KiB."
    )
    if found.patterns != request.patterns:
        note += f" Only {found.patterns[0].name} is simulated. For the others, give more --time."
    return note


def _traffic(pattern: AllToAllPattern, flits: int) -> str:
    """Name a pattern on the whole machine with messages of that size, as `--traffic` takes it."""
    return f"{pattern.served},flits={flits}"


def _message_sizes(request: RouteRequest) -> tuple[int, ...]:
    """Return the message sizes to try, in flits, the largest first. On several paths, a message
    must be large enough to be striped over them all, and over those of any baseline."""
    paths = max(request.paths or 1, request.paths_of_baselines)
    return MESSAGE_FLITS if paths == 1 else (flits_for_all_paths(paths, USUAL_UNITS),)
