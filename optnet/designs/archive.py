"""A design in one NumPy archive, with no pickles."""

import json
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from optnet.designs.adaptive import AdaptiveDesign
from optnet.designs.by_hop import RisingLanesDesign
from optnet.designs.design import Design
from optnet.designs.froots import FrootsDesign
from optnet.designs.local import IntermediateDesign
from optnet.designs.placed import PlacedDesign
from optnet.designs.records import Record
from optnet.designs.twin import TwinDesign
from optnet.errors import InputError, located
from optnet.files.formats import FORMAT, check_format, damaged
from optnet.files.inputs import note_input
from optnet.files.writing import replacing

BEST = "best.npz"
KINDS = {
    one.kind: one
    for one in (
        Design,
        AdaptiveDesign,
        FrootsDesign,
        IntermediateDesign,
        RisingLanesDesign,
        TwinDesign,
    )
}


class StoredDesign(NamedTuple):
    design: Design
    origin: str | None  # the cabling digest of its campaign's fabric, which a genome may change


def save_design(design: Design, folder: Path, origin: str | None = None) -> None:
    facts, arrays = design.record()
    header = {"format": FORMAT, "kind": design.kind, "origin": origin, **facts}
    with replacing(folder / BEST, "wb") as file:
        np.savez(file, header=json.dumps(header).encode(), **arrays)


def load_design(run_folder: str | Path) -> Design:
    """The best design of a run."""
    return read_stored(Path(run_folder)).design


def read_stored(folder: Path) -> StoredDesign:
    path = folder / BEST
    if not path.is_file():
        raise InputError(f"{folder}: holds no {BEST}. Give the folder of a run with a result.")
    note_input(path)
    try:
        with np.load(path) as archive:
            record = Record(json.loads(archive["header"].item()), dict(archive))
        check_format(record.facts["format"], path)
        if record.facts["format"] == 1:
            record = _from_format_1(record)
        with located(str(path)):
            design = KINDS[record.facts["kind"]].from_record(record)
            if "placement" in record.arrays:
                design = PlacedDesign(design, record.arrays["placement"])
        return StoredDesign(design, record.facts["origin"])
    except InputError:
        raise
    except (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile):
        raise damaged(path) from None


def _from_format_1(record: Record) -> Record:
    """It told the kinds apart by what they hold."""
    facts, arrays = record
    kind = FrootsDesign.kind if "leaf_layers" in arrays else Design.kind
    if "twin_radices" in facts or facts["adaptive"]:
        kind = TwinDesign.kind if "twin_radices" in facts else AdaptiveDesign.kind
    return Record(facts | {"kind": kind, "origin": None, "outer_lanes": None}, arrays)
