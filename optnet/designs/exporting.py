"""Put a design's export into a folder, beside whatever else is there."""

from collections.abc import Collection
from pathlib import Path

from optnet.designs.design import Design
from optnet.opensm.export.deployment import Deployment, fitted_subnet
from optnet.opensm.export.files import EXPORTED_FILES, write_export
from optnet.opensm.export.outputs import Export
from optnet.store.folders import Draft, OutputFolder


def export_opensm(design: Design, folder: str | Path, *, one_way: bool = False) -> list[str]:
    """Write the files for OpenSM into `folder`, and return instructions for the administrator.

    A design that is incomplete or can deadlock is refused, and nothing is written. So is a folder
    in which one of the files' names is taken, other than by an earlier export that is unchanged.
    `one_way` states that the hosts' software never replies on the SL of the request.
    """
    return export_into(design, Path(folder), Deployment(one_way=one_way)).lines(Path(folder))


def export_into(
    design: Design, path: Path, to: Deployment, replace: bool = True, inputs: Collection[Path] = ()
) -> Export:
    folder = OutputFolder(path, "export", inputs)
    free = () if replace else EXPORTED_FILES
    if not folder.is_in_use:  # before the work
        folder.check_free(free, ", or give --replace")
    fitted_subnet(design.tables, to)  # a refusal leaves no folder behind
    with (
        folder.claimed(free=free, ours=EXPORTED_FILES, remedy=", or give --replace"),
        folder.writing(EXPORTED_FILES) as draft,
    ):
        return drafted_export(design, draft, to)


def drafted_export(design: Design, draft: Draft, to: Deployment) -> Export:
    draft.is_one_step = True
    return write_export(design.tables, draft.path, draft.destination, to)
