"""Turn a FABRIC argument into a Fabric whose compute nodes are known."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from optnet.designs.archive import load_design
from optnet.helpers.files.text import can_be_looked_up
from optnet.network.drained_fabric import whole_of
from optnet.network.fabric import Fabric
from optnet.network.reading import read_fabric
from optnet.opensm.site import Site, read_site
from optnet.store.run_inputs import warning_of_changed_fabric
from optnet.traffic.compute_nodes import ComputeNodes, note_on_assumed


def load_fabric(
    source: Any,
    folder: Path = Path(),
    *,
    format: str | None = None,
    compute_nodes: str | Path | None = None,
    site: str | Path | None = None,
) -> Fabric:
    """Return the fabric of a file, a spec such as `torus:8x8`, a networkx graph or a run folder.

    A run folder stands for the fabric of its best design, with any links that it drained. A
    relative path is taken from `folder`, and `format` names the kind of a file where its content
    does not tell. `compute_nodes` is a host list or a file. Without it, the opensm.conf of the
    `site` may name them.
    """
    if run := run_folder_named(source, folder):
        # The stored notes tell how the run's file was read, which is no news now.
        warning = warning_of_changed_fabric(run)
        fabric = replace(whole_of(load_design(run).fabric), notes=(warning,) if warning else ())
    else:
        fabric = read_fabric(source, folder, format)
    named = None if compute_nodes is None else str(compute_nodes)
    asked = (read_site(folder / site) if site else Site()).computing(named)
    if asked != ComputeNodes():
        return asked.applied_to(fabric, folder)
    if run or not isinstance(source, str | Path) or not fabric.notes:  # Only files have notes.
        return fabric
    return replace(fabric, notes=(*fabric.notes, note_on_assumed(fabric)))


def run_folder_named(source: Any, folder: Path = Path()) -> Path | None:
    """Return the folder that `source` names, or None if it names no folder."""
    if not isinstance(source, str | Path):
        return None
    path = folder / Path(source).expanduser()
    return path if can_be_looked_up(path) and path.is_dir() else None
