"""What a finished run may still say of its export. A claim covers the files as they are now."""

import shlex
from pathlib import Path

from optnet.campaign.run_folder.result import CampaignResult
from optnet.designs.archive import BEST
from optnet.helpers.outputs import sentences
from optnet.opensm.export.files import FOR_OPENSM, TABLES, digest_of_export, folders_named_in
from optnet.opensm.export.outputs import Export
from optnet.opensm.export.settings import CONFIGURATION, PARTITIONS, POLICY
from optnet.store.file_list import Origin
from optnet.store.folders import OutputFolder

_FAULTS = {
    Origin.ABSENT: "is missing",
    Origin.CHANGED: "has changed since optnet wrote it",
    Origin.FOREIGN: "may have changed since optnet wrote it",
}


def advice_for(result: CampaignResult) -> list[str]:
    folder, export = result.folder, result.fact(Export)
    if export is None or result.is_in_use:
        return sentences(result.facts, folder, result.is_in_use)
    others = sentences((one for one in result.facts if one is not export), folder)
    if doubt := doubt_about_export(result):
        return [doubt, *others]
    if export.digest not in ("", digest_of_export(folder)):
        return ["The files were exported anew since this run: see what that printed.", *others]
    moved = f"First correct {CONFIGURATION}: it names files in another folder than its own."
    return [*[moved] * bool(folders_named_in(folder)), *sentences(result.facts, folder)]


def doubt_about_export(result: CampaignResult) -> str:
    """Why nothing is claimed for its files for OpenSM, if it has any; else nothing."""
    folder, export = result.folder, result.fact(Export)
    if export is None:
        return ""
    again = shlex.join(["optnet", "export", str(folder), "--out", "ANOTHER"])
    remedy = f"Check them with optnet verify, or write them anew: {again}"
    if export.hazard and not OutputFolder(folder).has_written(TABLES):
        return f"Do not load these files. {export.hazard} {remedy}"
    if name := _changed_file(folder, export):
        return f"Do not load these files: {name}, so nothing here covers them. {remedy}"
    for named in filter(Path.is_dir, folders_named_in(folder)):
        if digest_of_export(named) != digest_of_export(folder):
            return f"Do not load these files: {CONFIGURATION} names other files than them. {remedy}"
    return ""


def is_design_replaced(folder: Path) -> bool:
    return OutputFolder(folder).origin(BEST) in (Origin.CHANGED, Origin.FOREIGN)


def _changed_file(folder: Path, export: Export) -> str:
    if export.digest == digest_of_export(folder):
        return ""
    out = OutputFolder(folder)
    needed = FOR_OPENSM if export.is_static else (TABLES, POLICY)
    for name in needed:
        origin = out.origin(name)
        if origin is not Origin.OURS and (name != PARTITIONS or out.listed([name])):
            return f"{name} {_FAULTS[origin]}"
    return ""
