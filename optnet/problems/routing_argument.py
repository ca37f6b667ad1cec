"""Turn a --routing argument, a name or a run folder, into a Design."""

from dataclasses import replace
from pathlib import Path

from optnet.errors import InputError
from optnet.evaluators.routings import ROUTINGS, route_with
from optnet.network.fabric import Fabric
from optnet.problems.design_file import cabled_fabric, load_design
from optnet.routing.adaptive_design import AdaptiveDesign
from optnet.routing.design import Design
from optnet.routing.twin_design import TwinDesign


def design_for(fabric: Fabric, routing: str) -> Design:
    """A fabric under the routing of an engine, or under the best routing of a run folder."""
    if routing.lower() in ROUTINGS or not (Path(routing).is_dir() or "/" in routing):
        return route_with(fabric, routing)
    stored = load_design(routing)
    if isinstance(stored, TwinDesign) and stored.fabric.name == fabric.name.lower():
        return stored  # the run chose the cabling too
    if _cabling(cabled_fabric(stored)) != _cabling(fabric):
        raise InputError(f"{routing} was made for another fabric ({stored.fabric}). Give that one.")
    if isinstance(stored, AdaptiveDesign | TwinDesign):
        return stored
    return replace(stored, fabric=replace(fabric, layout=fabric.layout or stored.fabric.layout))


def _cabling(fabric: Fabric) -> list[bytes]:
    channels = fabric.channels
    arrays = channels.source, channels.port, channels.reverse, fabric.host_switch, fabric.host_port
    return [array.tobytes() for array in arrays]
