"""Turn the arguments FABRIC and --routing, either of which may be a run folder, into objects."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from optnet.designs.archive import BEST, load_design, read_stored
from optnet.designs.design import Design
from optnet.designs.routings import ROUTINGS, design_from_lfts, route_with
from optnet.errors import InputError
from optnet.loading import load_fabric
from optnet.network.fabric import Fabric


def fabric_for(source: str) -> Fabric:
    """A run folder stands for the fabric of its best design."""
    if not Path(source).is_dir():
        return load_fabric(source)
    return replace(load_design(source).fabric, notes=())  # they were about reading its file


def own_routing(source: str) -> str:
    """What --routing is when it is left out."""
    if not Path(source).is_dir():
        raise InputError("--routing is missing. Give a name from `optnet list`, or a run folder.")
    return source if "/" in source else f"{source}/"


def is_path(routing: str, folder: Path = Path()) -> bool:
    """Whether it stands for a file of tables or a run folder."""
    return routing.lower() not in ROUTINGS and ((folder / routing).exists() or "/" in routing)


def design_for(fabric: Fabric, routing: str, folder: Path = Path()) -> Design:
    """A fabric under a named routing or a file of tables, or the best design of a run for it."""
    path = folder / routing
    if not is_path(routing, folder):
        return route_with(fabric, routing)
    if path.is_file():
        return design_from_lfts(fabric, path)
    if not path.exists():
        raise InputError(f"{path}: no such file of tables, or run folder. Check the path.")
    design, origin = read_stored(path)
    if fitted := design.on_fabric(fabric):
        return fitted
    if fabric.cabling_digest in (origin, design.fabric.cabling_digest):
        return design  # the run chose the cabling too
    raise InputError(
        f"{routing} was made for another fabric ({design.fabric}). Give that one, or the run "
        "folder as the fabric."
    )


def asked_design(fabric: Fabric, routing: str) -> tuple[Design, list[str]]:
    """For --routing, with notes. A run for this fabric goes before a routing of the same name."""
    if routing.lower() in ROUTINGS and Path(routing, BEST).is_file():
        with suppress(InputError):
            note = (
                f"{routing} is the run folder here. For the routing of that name, write {routing}:"
            )
            return design_for(fabric, f"{routing}/"), [note]
    return design_for(fabric, routing), []


def recabling_note(routing: str, design: Design, fabric: Fabric) -> list[str]:
    if design.adapts or design.fabric.cabling_digest == fabric.cabling_digest:
        return []
    return [f"{routing} brings its own cabling, in place of that of {fabric.name}."]
