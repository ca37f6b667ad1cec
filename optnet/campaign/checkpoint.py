"""The state of a search between two rounds. It spares a resumed run from replaying them all."""

import json
import zipfile
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np

from optnet.files.writing import replacing
from optnet.problems.design_file import FORMAT
from optnet.searches.driver import DriverState, Scored

CHECKPOINT = "checkpoint.npz"


@dataclass
class Position:
    round: int = 0
    evaluations: int = 0
    stale_rounds: int = 0
    stale_proposals: int = 0
    finished: bool = False


@dataclass
class Checkpoint:
    position: Position = field(default_factory=Position)
    driver: DriverState = field(default_factory=DriverState)
    # These may come from the round under way, which a resumed run goes through again.
    best: list[Scored] = field(default_factory=list)  # one or none
    front: list[Scored] = field(default_factory=list)
    journal_length: int = 0
    elapsed: float = 0.0


def save_checkpoint(checkpoint: Checkpoint, folder: Path) -> None:
    groups = {"kept": checkpoint.driver.kept, "best": checkpoint.best, "front": checkpoint.front}
    bare = replace(checkpoint, driver=replace(checkpoint.driver, kept=[]), best=[], front=[])
    costs = {name: [one.cost for one in group] for name, group in groups.items()}
    arrays = {
        f"{name}{index}": one.genome
        for name, group in groups.items()
        for index, one in enumerate(group)
    }
    header = json.dumps({"format": FORMAT, **asdict(bare), "costs": costs})
    with replacing(folder / CHECKPOINT, "wb") as file:
        np.savez(file, header=header.encode(), **arrays)  # type: ignore[arg-type]


def load_checkpoint(folder: Path) -> Checkpoint:
    """Without a readable one, the search starts afresh and takes its scores from the journal."""
    try:
        with np.load(folder / CHECKPOINT) as archive:
            header = json.loads(archive["header"].item())
            kept, best, front = (
                [
                    Scored(archive[f"{name}{index}"], tuple(cost))
                    for index, cost in enumerate(header["costs"][name])
                ]
                for name in ("kept", "best", "front")
            )
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile):
        return Checkpoint()
    driver = DriverState(**header["driver"] | {"kept": kept})
    position = Position(**header["position"])
    return Checkpoint(position, driver, best, front, header["journal_length"], header["elapsed"])
