"""Where the files that a stored run was made from lie now, and whether they have changed."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from optnet.helpers.files.inputs import digest_of
from optnet.store.documents import decoding, read_json

CAMPAIGN = "campaign.json"
PLUGIN_FACTS = "plugin.json"  # which a plug-in's state/current has in place of a campaign
FRONT = "front"
BASELINES = "baselines"


def run_holding(folder: Path) -> Path:
    """The run folder of a member of a front or of a baseline. Any other folder is its own."""
    place = folder.resolve()
    is_numbered_design = place.parent.name in (FRONT, BASELINES) and place.name.isdigit()
    return place.parent.parent if is_numbered_design else folder


def folder_of_inputs(run: Path, campaign: Mapping[str, Any]) -> Path:
    """The folder at which the paths in a run's `campaign.json` start.

    The inputs are looked for where they would be had they moved along with the run, and else where
    they first were.
    """
    moved = (run / campaign["folder_from_here"]).resolve()
    has_all = all((moved / name).is_file() for name in campaign["inputs"])
    return moved if has_all else Path(campaign["folder"])


def changed_files(folder: Path, digests: Mapping[str, str]) -> list[Path]:
    """Those files, named by their paths from `folder`, that are gone or have another digest."""
    paths = {folder / name: digest for name, digest in digests.items()}
    return [path.resolve() for path, digest in paths.items() if digest_of(path) != digest]


def is_input_of(run: Path, file: Path) -> bool:
    """Whether a run read a file with the very content that `file` has now."""
    path = run_holding(run) / CAMPAIGN
    if not path.is_file():
        return False
    campaign = read_json(path)
    with decoding(path):
        return digest_of(file) in campaign["inputs"].values()


def warning_of_changed_fabric(run: Path) -> str:
    """Say that the file of a run's fabric has changed since, with the remedy, or return "".

    Every command that takes the fabric from a run folder gives this warning, and withdraws its
    verdict with it. A file that is only gone changes nothing.
    """
    if not (file := _changed_fabric_file(run)):
        return ""
    fabric, folder = shlex.quote(str(file)), shlex.quote(str(run))
    return (
        f"{file} has changed, and all that is known of {run} was found on the fabric as it was. "
        "Do not load its routes unchecked. If the cabling is the same, write them anew with optnet "
        f"export {fabric} --routing {folder}, and else repair them with optnet route {fabric} "
        f"--from {folder}."
    )


def _changed_fabric_file(folder: Path) -> Path | None:
    """The file that a run's fabric came from, through any earlier runs, if that has changed."""
    visited = set()  # A folder may since have taken the name of the run that it came from.
    run = run_holding(folder).resolve()
    while run not in visited and (run / CAMPAIGN).is_file():
        visited.add(run)
        campaign = read_json(run / CAMPAIGN)
        with decoding(run / CAMPAIGN):
            start = folder_of_inputs(run, campaign)
            inputs = {(start / name).resolve(): one for name, one in campaign["inputs"].items()}
            words = campaign["campaign"]["problem"]["fabric"].split(":")
        # Prefixes such as a format's name may stand before the path.
        texts = (":".join(words[first:]) for first in range(len(words)))
        for path in ((start / Path(text).expanduser()).resolve() for text in texts):
            if path in inputs:
                return path if digest_of(path) not in ("", inputs[path]) else None
            if any(one.parent == path for one in inputs):
                run = run_holding(path)
                break
    return None
