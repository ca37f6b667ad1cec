"""A design in one NumPy archive, with no pickles."""

from pathlib import Path
from typing import NamedTuple

from optnet.designs.adaptive import AdaptiveDesign
from optnet.designs.by_hop import RisingLanesDesign
from optnet.designs.design import Design
from optnet.designs.froots import FrootsDesign
from optnet.designs.local import IntermediateDesign
from optnet.designs.placed import PlacedDesign
from optnet.designs.twin import TwinDesign
from optnet.errors import InputError, located
from optnet.files.inputs import note_input
from optnet.store.documents import Record, decoding, read_archive, write_archive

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
    write_archive(folder / BEST, Record({"kind": design.kind, "origin": origin, **facts}, arrays))


def load_design(run_folder: str | Path) -> Design:
    """The best design of a run."""
    return read_stored(Path(run_folder)).design


def read_stored(folder: Path) -> StoredDesign:
    path = folder / BEST
    if not path.is_file():
        raise InputError(f"{folder}: holds no {BEST}. Give the folder of a run with a result.")
    note_input(path)
    record = read_archive(path)
    with decoding(path), located(str(path)):
        design = KINDS[record.facts["kind"]].from_record(record)
        if "placement" in record.arrays:
            design = PlacedDesign(design, record.arrays["placement"])
        return StoredDesign(design, record.facts["origin"])
