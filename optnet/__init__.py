"""Search, simulate and export routings for supercomputer networks.

The names in `__all__` are the public API. Everything else may change between releases.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from optnet.campaign.api import resume_campaign, run_campaign
    from optnet.campaign.result import CampaignResult
    from optnet.errors import InputError
    from optnet.evaluators.routings import route_with
    from optnet.evaluators.simulator.point import Point
    from optnet.evaluators.simulator.settings import SimulationSettings
    from optnet.evaluators.simulator.sweeps import simulate
    from optnet.infiniband.export import export_opensm
    from optnet.loading import load_fabric
    from optnet.network.fabric import Fabric
    from optnet.problems.design_file import load_design
    from optnet.problems.problem import Problem, ProblemOptions
    from optnet.report.curves import plot_latency
    from optnet.routing.design import Design
    from optnet.searches.driver import Driver, Proposal

__all__ = [
    "CampaignResult",
    "Design",
    "Driver",
    "Fabric",
    "InputError",
    "Point",
    "Problem",
    "ProblemOptions",
    "Proposal",
    "SimulationSettings",
    "export_opensm",
    "load_design",
    "load_fabric",
    "plot_latency",
    "resume_campaign",
    "route_with",
    "run_campaign",
    "simulate",
]

# Each is imported on first use, so that `optnet --help` need not wait for Numba.
_HOMES = {
    "CampaignResult": "campaign.result",
    "Design": "routing.design",
    "Driver": "searches.driver",
    "Fabric": "network.fabric",
    "InputError": "errors",
    "Point": "evaluators.simulator.point",
    "Problem": "problems.problem",
    "ProblemOptions": "problems.problem",
    "Proposal": "searches.driver",
    "SimulationSettings": "evaluators.simulator.settings",
    "export_opensm": "infiniband.export",
    "load_design": "problems.design_file",
    "load_fabric": "loading",
    "plot_latency": "report.curves",
    "resume_campaign": "campaign.api",
    "route_with": "evaluators.routings",
    "run_campaign": "campaign.api",
    "simulate": "evaluators.simulator.sweeps",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'optnet' has no attribute '{name}'")
    return getattr(import_module(f"optnet.{_HOMES[name]}"), name)
