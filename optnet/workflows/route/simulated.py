"""The simulated all-to-all that sets the result of `route` beside its rivals.

It has every phase, or is left out. Ranks fall behind each other over many phases in a row, so an
even spread of phases is up to a tenth off, by an amount that differs between routings and that no
seed reveals. Random runs of phases avoid most of that, but their intervals hide the usual gains.
"""

from typing import NamedTuple

from optnet.network.fabric import Fabric
from optnet.simulator.striping import flits_for_all_paths
from optnet.traffic.model import MAX_MESSAGES, USUAL_UNITS
from optnet.workflows.route.request import RouteRequest

LABEL = "all-to-all cycles"
SEEDS = 3
USUAL_DESIGNS = 5  # the result, `adaptive` and three of OpenSM's engines
MESSAGE_FLITS = (512, 256, 144)  # each is large enough to wait for its receiver
MOST_SHARE = 0.25  # of the time
FLITS_PER_SECOND = 2e7  # that a core simulates, in the mean over those designs
ALWAYS_AFFORDABLE_FLITS = 6e6  # in one simulation, so that a small fabric never goes without


class AllToAll(NamedTuple):
    """The size of an all-to-all that is simulated for each of several designs."""

    ranks: int
    message_flits: int
    designs: int

    @property
    def traffic(self) -> str:
        """Its name, as `--traffic` takes it."""
        return f"shift:rails=no,flits={self.message_flits}"

    @property
    def flits(self) -> int:
        """The flits that one simulation sends."""
        return self.ranks * (self.ranks - 1) * self.message_flits

    def seconds(self, jobs: int) -> float:
        """Estimate the time that all its simulations take, on so many cores."""
        simulations = self.designs * SEEDS
        return simulations * self.flits / FLITS_PER_SECOND / min(jobs, simulations)


def affordable_all_to_all(request: RouteRequest, fabric: Fabric, jobs: int) -> AllToAll | None:
    """Return the all-to-all with the largest messages that there is time to simulate, or None."""
    ranks, seconds = int(fabric.computes.sum()), request.search_seconds(fabric) * MOST_SHARE
    if ranks * (ranks - 1) > MAX_MESSAGES:
        return None
    for flits in _message_sizes(request):
        found = AllToAll(ranks, flits, USUAL_DESIGNS + len(request.baselines))
        if found.flits <= ALWAYS_AFFORDABLE_FLITS or found.seconds(jobs) <= seconds:
            return found
    return None


def note_on_all_to_all(request: RouteRequest, fabric: Fabric, jobs: int) -> str:
    """Say which message size the simulated all-to-all has, or how to simulate one if there is
    none."""
    found = affordable_all_to_all(request, fabric, jobs)
    if found is None:
        return (
            "No all-to-all was simulated beside adaptive routing, since the whole of it takes too "
            "long for this --time. To compare them, give optnet simulate the flags --routing DIR "
            f"--routing adaptive --traffic shift:rails=no,flits={_message_sizes(request)[0]}."
        )
    kibibytes = found.message_flits * USUAL_UNITS.flit_bytes // 1024
    return (
        f"The {LABEL} are those of all {found.ranks - 1:,} phases, with messages of "
        f"{kibibytes} KiB."
    )


def _message_sizes(request: RouteRequest) -> tuple[int, ...]:
    """Return the message sizes to try, in flits, the largest first. On several paths, a message
    must be large enough to be striped over them all."""
    paths = request.paths or 1
    return MESSAGE_FLITS if paths == 1 else (flits_for_all_paths(paths, USUAL_UNITS),)
