"""A design in one NumPy archive, with no pickles."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from optnet.designs.design import Design
from optnet.designs.export_settings import load_export_settings
from optnet.helpers.errors import InputError, located
from optnet.helpers.files.inputs import note_input
from optnet.routing.registry import restored
from optnet.store.documents import Record, decoding, read_archive, write_archive
from optnet.store.fabrics import fabric_of, fabric_record

BEST = "best.npz"


class StoredDesign(NamedTuple):
    """A design as it was read from a run folder, with the fabric that its campaign started from."""

    design: Design
    origin: str | None  # the cabling digest of its campaign's fabric, which a genome may change


def save_design(design: Design, folder: Path, origin: str | None = None) -> None:
    """Write a design to best.npz in that folder. `origin` is the cabling digest of its campaign's
    fabric."""
    write_archive(folder / BEST, design_record(design, origin))


def design_record(design: Design, origin: str | None = None) -> Record:
    """Return all that is stored of a design."""
    stored: dict[str, Any] = design.routing.stored() | {"placement": design.placement}
    facts, arrays = fabric_record(stored.pop("fabric")) if "fabric" in stored else ({}, {})
    for key, value in stored.items():
        if isinstance(value, np.ndarray):
            arrays[key] = value
        else:
            facts[key] = value
    facts |= {"kind": design.routing.kind, "origin": origin, "hardware": design.hardware}
    if design.parameters:
        facts["parameters"] = design.parameters
    return Record(facts, arrays)


def load_design(run_folder: str | Path) -> Design:
    """Load the best design of a run from its folder."""
    return read_stored(Path(run_folder)).design.loaded_from(Path(run_folder))


def read_stored(folder: Path) -> StoredDesign:
    """Read the design in a run folder's best.npz, with the digest of its campaign's fabric."""
    path = folder / BEST
    if not path.is_file():
        raise InputError(f"{folder}: holds no {BEST}. Give the folder of a run with a result.")
    note_input(path)
    record = read_archive(path)
    with decoding(path), located(str(path)):
        stored = record.facts | record.arrays
        if "links" in stored:
            stored["fabric"] = fabric_of(record)
        design = Design(
            None,
            restored(stored),
            stored["placement"],
            stored["hardware"],
            stored.get("parameters"),
        )
        origin = record.facts["origin"]
    return StoredDesign(design.with_export_settings(load_export_settings(folder)), origin)
