"""Turn the argument --routing, which may be a run folder or left out, into a design."""

from contextlib import suppress
from pathlib import Path

from optnet.designs.archive import BEST
from optnet.designs.design import Design
from optnet.designs.routings import design_for
from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric
from optnet.routing.registry import ROUTINGS


def routing_of_run(source: str) -> str:
    """Return the default of --routing, which is the run folder that was given as FABRIC. If FABRIC
    is no folder, raise an InputError."""
    if not Path(source).is_dir():
        raise InputError("--routing is missing. Give a name from `optnet list`, or a run folder.")
    return source if "/" in source else f"{source}/"


def place_of_routing(fabric: str, is_given: bool) -> str:
    """Return what a message about the routing should name. That is --routing, unless the flag is
    left out and the run folder FABRIC brings the routing."""
    if not is_given and Path(fabric).is_dir():
        return f"the routing of the run {fabric}"
    return "--routing"


def asked_design(fabric: Fabric, routing: str) -> tuple[Design, list[str]]:
    """Return the design that --routing asks for, with any notes for the user. A run folder for this
    fabric goes before a built-in routing of the same name."""
    if routing.lower() in ROUTINGS.built_in and Path(routing, BEST).is_file():
        with suppress(InputError):
            note = (
                f"{routing} is the run folder here. For the routing of that name, write {routing}:"
            )
            return design_for(fabric, f"{routing}/"), [note]
    return design_for(fabric, routing), []


def recabling_note(routing: str, design: Design, fabric: Fabric) -> list[str]:
    """Return a note, in a list, if the design has another cabling than the fabric that the user
    gave. Otherwise the list is empty."""
    if design.fabric.cabling_digest == fabric.cabling_digest or design.on_fabric(fabric):
        return []
    return [f"{routing} brings its own cabling, in place of that of {fabric.name}."]
