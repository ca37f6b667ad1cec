"""The simulated step that `route` shows for a training job, and the time that it takes."""

from dataclasses import dataclass
from typing import Any

from optnet.evaluators.builtin import STEP_TIME
from optnet.network.fabric import Fabric
from optnet.simulator.settings import SimulationSettings
from optnet.simulator.shortcut import rough_packets, with_inner_links
from optnet.traffic.model import Trace
from optnet.traffic.registry import kind_named_by
from optnet.traffic.training import TRAINING
from optnet.traffic.workload import Workload
from optnet.workflows.route.request import RouteRequest

LABEL = "step ms"
SEEDS = 3
USUAL_DESIGNS = 5  # the result and its baselines
PACKETS_PER_SECOND = 3e6  # that a core simulates
MOST_SHARE = 0.5  # of the time
ALWAYS_AFFORDABLE_SECONDS = 10  # so that a job of some hundred ranks never goes without


@dataclass(frozen=True)
class TrainingStep:
    """The simulations of a training step, for the result of `route` and for each baseline."""

    request: RouteRequest
    needs_seconds: float

    @staticmethod
    def asked_by(request: RouteRequest, fabric: Fabric, jobs: int) -> "TrainingStep | None":
        """Return the simulations for that request, or None if its traffic is no training job."""
        if not request.traffic or kind_named_by(request.traffic) is not TRAINING:
            return None
        settings = SimulationSettings()
        workload = Workload(request.traffic, request.mapping, allocations=request.allocations or "")
        trace = workload.traffic_on(fabric, settings.units)
        assert isinstance(trace, Trace)
        inner_links = with_inner_links(trace, fabric, settings.node_rate)
        packets = rough_packets(inner_links, settings.packet_flits)
        simulations = SEEDS * (USUAL_DESIGNS + len(request.baselines))
        seconds = simulations * packets / PACKETS_PER_SECOND / min(jobs, simulations)
        return TrainingStep(request, seconds)

    @property
    def is_affordable(self) -> bool:
        """Whether the request leaves time for them."""
        allowed = max(ALWAYS_AFFORDABLE_SECONDS, self.request.seconds * MOST_SHARE)
        return self.needs_seconds <= allowed

    @property
    def seconds(self) -> float:
        """The time that is taken from the search for them."""
        return min(self.needs_seconds, self.request.seconds * MOST_SHARE) * self.is_affordable

    def add_to(self, campaign: dict[str, Any]) -> tuple[str, ...]:
        """Add the step's time to a campaign's figures. Return a note if there is no time for it."""
        if not self.is_affordable:
            return (
                "The training step was not simulated, since that takes too long for this --time. "
                f"Give --time {self.needs_seconds / MOST_SHARE + 1:.0f} to see its time.",
            )
        figure = {"name": STEP_TIME.name, "label": LABEL, "traffic": self.request.traffic}
        if self.request.allocations:
            figure["allocations"] = self.request.allocations
        campaign["figure"] = [*campaign.get("figure", []), figure]
        campaign["evaluator"]["fresh_seeds"] = SEEDS
        return ()
