"""Search, simulate and export routings for supercomputer networks.

The names in `__all__` are the public API. Everything else may change between releases.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from optnet.campaign.run import resume_campaign, run_campaign
    from optnet.campaign.run_folder.result import CampaignResult
    from optnet.designs.archive import load_design
    from optnet.designs.design import Design
    from optnet.designs.exporting import export_opensm
    from optnet.designs.loading import load_fabric
    from optnet.designs.routings import route_with
    from optnet.designs.searched import search_routes
    from optnet.designs.simulating import simulate
    from optnet.evaluators.measuring import measure
    from optnet.helpers.errors import InputError
    from optnet.network.fabric import Fabric
    from optnet.problems.problem import Problem, ProblemOptions
    from optnet.report.curves import plot_latency
    from optnet.report.sweep import run_sweep
    from optnet.searches.driver import Driver, Proposal
    from optnet.searches.space import Model
    from optnet.simulator.point import Point
    from optnet.simulator.settings import SimulationSettings

__all__ = [
    "CampaignResult",
    "Design",
    "Driver",
    "Fabric",
    "InputError",
    "Model",
    "Point",
    "Problem",
    "ProblemOptions",
    "Proposal",
    "SimulationSettings",
    "export_opensm",
    "load_design",
    "load_fabric",
    "measure",
    "plot_latency",
    "resume_campaign",
    "route_with",
    "run_campaign",
    "run_sweep",
    "search_routes",
    "simulate",
]

# Each is imported on first use, so that `optnet --help` need not wait for Numba.
_HOMES = {
    "CampaignResult": "campaign.run_folder.result",
    "Design": "designs.design",
    "Driver": "searches.driver",
    "Fabric": "network.fabric",
    "InputError": "helpers.errors",
    "Model": "searches.space",
    "Point": "simulator.point",
    "Problem": "problems.problem",
    "ProblemOptions": "problems.problem",
    "Proposal": "searches.driver",
    "SimulationSettings": "simulator.settings",
    "export_opensm": "designs.exporting",
    "load_design": "designs.archive",
    "load_fabric": "designs.loading",
    "measure": "evaluators.measuring",
    "plot_latency": "report.curves",
    "resume_campaign": "campaign.run",
    "route_with": "designs.routings",
    "run_campaign": "campaign.run",
    "run_sweep": "report.sweep",
    "search_routes": "designs.searched",
    "simulate": "designs.simulating",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'optnet' has no attribute '{name}'")
    return getattr(import_module(f"optnet.{_HOMES[name]}"), name)
