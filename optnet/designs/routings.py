"""The text that asks for a routing: a name, a file of tables, a run folder or FILE.py:NAME."""

import re
from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple

from optnet.designs.archive import read_stored
from optnet.designs.design import Design
from optnet.designs.loading import load_fabric
from optnet.helpers.errors import InputError
from optnet.helpers.user_code.registry import Plugins
from optnet.network.connectivity import check_usable
from optnet.network.drained_fabric import drained_links_of, whole_of
from optnet.network.fabric import Fabric
from optnet.network.spec_grammar import Family, Spec
from optnet.opensm.formats.lfts import read_routing
from optnet.routing.by_table import TableRouting
from optnet.routing.own.tabulating import OwnFunction, own_routing
from optnet.routing.registry import ROUTINGS, named_routing, routing_name
from optnet.routing.repair.drained_routes import on_drained_fabric, on_whole_fabric

_LANES = re.compile(r"(.+?)\s*[:,]\s*(lanes\s*=.*)", re.I)


class Source(Enum):
    """Where a routing that the user asks for comes from."""

    BUILT_IN = auto()
    FILES = auto()  # a file of tables, or a run folder
    CODE = auto()


class RoutingRequest(NamedTuple):
    """A request for a routing, taken apart: its source, its name or path, and its lanes, or 0 for
    as many as it needs."""

    source: Source
    text: str  # without the lanes, unless it is built in
    lanes: int = 0


def parsed(routing: str, folder: Path = Path()) -> RoutingRequest:
    """Work out whether a text names a built-in routing, files in `folder` or a user's code, and
    split off any `:lanes=N`."""
    is_there = routing.lower() not in ROUTINGS.built_in and (folder / routing).exists()
    if routing_name(routing) in ROUTINGS.built_in and not is_there:
        return RoutingRequest(Source.BUILT_IN, routing)
    text = routing
    lanes = 0
    if not is_there and (split := _LANES.fullmatch(routing)):
        spec = Spec(f"own:{split[2]}", {"own": Family(f"{split[1]}:lanes=4", ("lanes",))}, "")
        text = split[1]
        lanes = spec.integer("lanes")
    is_path = (folder / text).exists() or ("/" in text and ".py:" not in text)
    return RoutingRequest(
        Source.FILES if is_path and not text.endswith(".py") else Source.CODE, text, lanes
    )


def route_with(fabric: Any, routing: str | OwnFunction) -> Design:
    """Route a fabric in one of the ways that `optnet list` names, by a file of tables, or by a
    hop function of your own: as FILE.py:NAME, or itself."""
    fabric = fabric if isinstance(fabric, Fabric) else load_fabric(fabric)
    if callable(routing):
        name = getattr(routing, "__name__", "the routing")
        return Design.of(own_routing(check_usable(fabric), name, routing))
    return design_for(fabric, str(routing))


def design_for(fabric: Fabric, routing: str, plugins: Plugins | None = None) -> Design:
    """Return the design that a text asks for on this fabric: a built-in routing, a user's function,
    a file of tables, or a run folder's best design.

    Paths start at the folder of `plugins`.
    """
    check_usable(fabric)
    plugins = plugins or Plugins()
    source, text, lanes = parsed(routing, plugins.folder)
    if source is Source.BUILT_IN:
        return Design.of(named_routing(fabric, text))
    if source is Source.CODE:
        design = Design.of(own_routing(fabric, text, own_function(text, plugins)))
    elif (path := plugins.folder / text).is_file():
        design = _drained_if_possible(Design.of(tables_in_file(fabric, path)), fabric)
    else:
        design = _design_of_run(fabric, path)
    return design.routed_by(design.routing.on_lanes(lanes)) if lanes else design


def own_function(text: str, plugins: Plugins) -> OwnFunction:
    """Load the user's hop function that a text such as FILE.py:NAME names."""
    if "," in text and ":" not in text:
        raise InputError(f"unknown routing '{text}'. Name one at a time.")
    if ".py" not in text and "=" in text:
        text = routing_name(text)  # a misspelt name with its options
    # Workers get what the function gave, so its file need not travel to them.
    return Plugins(plugins.folder, plugins.given).find(ROUTINGS, text)


def tables_in_file(fabric: Fabric, path: Path) -> TableRouting:
    """Read a routing from a dump of forwarding tables. Tables hold no SLs, so all pairs are on one
    lane. Each LID of a range is a path. The routing is for the whole fabric, drained links too."""
    return read_routing(path, whole_of(fabric))


def _drained_if_possible(design: Design, fabric: Fabric) -> Design:
    """Move a design from the whole fabric to `fabric`, unless it uses links that are drained."""
    if not len(drained_links_of(fabric)) or type(design.routing) is not TableRouting:
        return design
    moved = on_drained_fabric(design.routing, fabric)
    return design.routed_by(moved) if moved else design


def _design_of_run(fabric: Fabric, path: Path) -> Design:
    """Load a run folder's best design for this fabric. One that was made for another fabric is
    refused."""
    if not path.exists():
        raise InputError(f"{path}: no such file of tables, or run folder. Check the path.")
    design, origin = read_stored(path)
    if fitted := design.on_fabric(fabric):
        return fitted
    if len(drained_links_of(design.fabric)):
        design = design.routed_by(on_whole_fabric(design.tables))
    if fitted := design.on_fabric(whole_of(fabric)):
        return _drained_if_possible(fitted, fabric)
    if fabric.cabling_digest in (origin, design.fabric.cabling_digest):
        return design  # the run chose the cabling too
    raise InputError(
        f"{path} was made for another fabric ({design.fabric}). Give that one, or the run "
        "folder as the fabric."
    )
