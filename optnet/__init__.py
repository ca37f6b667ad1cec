"""Search, simulate and export routings for supercomputer networks.

The names in `__all__` are the public API. Everything else may change between releases.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from optnet.campaign.design_file import load_design
    from optnet.errors import InputError
    from optnet.evaluators.routings import route_with
    from optnet.evaluators.simulator.point import Point
    from optnet.evaluators.simulator.settings import SimulationSettings
    from optnet.evaluators.simulator.sweeps import simulate
    from optnet.infiniband.export import export_opensm
    from optnet.loading import load_fabric
    from optnet.network.fabric import Fabric
    from optnet.report.curves import plot_latency
    from optnet.routing.design import Design

__all__ = [
    "Design",
    "Fabric",
    "InputError",
    "Point",
    "SimulationSettings",
    "export_opensm",
    "load_design",
    "load_fabric",
    "plot_latency",
    "route_with",
    "simulate",
]

# Each is imported on first use, so that `optnet --help` need not wait for Numba.
_HOMES = {
    "Design": "routing.design",
    "Fabric": "network.fabric",
    "InputError": "errors",
    "Point": "evaluators.simulator.point",
    "SimulationSettings": "evaluators.simulator.settings",
    "export_opensm": "infiniband.export",
    "load_design": "campaign.design_file",
    "load_fabric": "loading",
    "plot_latency": "report.curves",
    "route_with": "evaluators.routings",
    "simulate": "evaluators.simulator.sweeps",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'optnet' has no attribute '{name}'")
    return getattr(import_module(f"optnet.{_HOMES[name]}"), name)
