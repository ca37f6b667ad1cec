"""Check the files that a running plug-in goes on reading: the job list, next/ and their like.

Monitoring asks often, so what is slow to import is imported only for a folder that needs it.
"""

from pathlib import Path

from pydantic import BaseModel

from optnet.helpers.errors import InputError
from optnet.helpers.files.inputs import digest_of
from optnet.live.layout import FABRIC, NEXT, OPTIONS, SETTINGS


class _NamedInputs(BaseModel):
    """Those of the `EngineOptions` that say which files count."""

    lanes: int = 1
    allocations: str | None = None
    compute_nodes: tuple[str | None, str | None] = (None, None)


def faults_of_inputs(folder: Path, is_master: bool) -> list[str]:
    """Say which inputs are bad, and for a master which ones wait for a sweep."""
    try:
        named = _NamedInputs.model_validate_json((folder / OPTIONS).read_bytes())
    except (OSError, ValueError):
        return [f"{folder / OPTIONS} cannot be read. Remove the folder, and run optnet plugin."]
    found = []
    if named.allocations:
        found += _faults_of_job_list(Path(named.allocations), folder)
    if named.lanes > 1:
        found += _faults_of_partitions(folder, named.lanes)
    if is_master:
        found += _waiting_routing(folder)
        found += _waiting_lists([Path(one) for one in named.compute_nodes if one], folder)
    return found


def _faults_of_job_list(path: Path, folder: Path) -> list[str]:
    """Read the job list against the last sweep's fabric, and say why if that fails."""
    from optnet.designs.loading import load_fabric
    from optnet.helpers.files.text import read_text
    from optnet.traffic.node_lists import MAX_JOB_FILE_BYTES
    from optnet.traffic.workload import LiveJobs

    try:
        if (folder / FABRIC).is_file():
            LiveJobs("shift", allocations=str(path)).jobs_on(load_fabric(folder / FABRIC))
        else:  # A standby that has never routed has no names to hold the list against.
            read_text(path, MAX_JOB_FILE_BYTES)
    except InputError as error:
        return [
            f"The job list cannot be used, so the routes are not tuned for the jobs: {error} "
            "Check the command that writes it."
        ]
    return []


def _faults_of_partitions(folder: Path, lanes: int) -> list[str]:
    """Say whether the partitions that OpenSM reads at each sweep have come to use other SLs."""
    from optnet.opensm.site import read_site

    try:
        partitions = read_site(folder / SETTINGS).partitions
    except InputError as error:
        return [f"The SLs of the partitions cannot be checked: {error}"]
    return [
        f"{one.place}: this partition has an SL other than 0, which routes on {lanes} lanes are "
        "not checked for, so they may deadlock. Take its sl= out, or run optnet plugin again with "
        "--lanes 1 and restart OpenSM."
        for one in partitions
        if one.multicast_levels != {0}
    ]


def _waiting_routing(folder: Path) -> list[str]:
    """Say whether next/ holds a routing that the engine has not looked at, or holds none."""
    if not (folder / NEXT).exists():
        return []
    from optnet.designs.archive import BEST
    from optnet.live.state import EngineState

    if not (digest := digest_of(folder / NEXT / BEST)):
        return [f"{folder / NEXT} has no {BEST}. Put a run folder in its place, or remove it."]
    if EngineState.load(folder).taken.get(NEXT) != digest:
        return [f"A routing waits in {folder / NEXT}. Send OpenSM a SIGHUP to load it."]
    return []


def _waiting_lists(lists: list[Path], folder: Path) -> list[str]:
    """Name those files, of the ones that each sweep reads, that are newer than the last sweep."""
    if not (folder / FABRIC).is_file():
        return []
    swept = (folder / FABRIC).stat().st_mtime_ns
    # A list of hosts that was given in place of a file is no absolute path.
    return [
        f"{path} has changed since the last sweep. Send OpenSM a SIGHUP."
        for path in lists
        if path.is_absolute() and path.is_file() and path.stat().st_mtime_ns > swept
    ]
