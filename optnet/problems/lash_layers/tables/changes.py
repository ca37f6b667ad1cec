"""The routing that a repair starts from, what it changed, and the plan for loading it."""

import json
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from optnet.designs.archive import load_design
from optnet.designs.routings import tables_in_file
from optnet.helpers.errors import InputError
from optnet.helpers.files.writing import replacing
from optnet.network.fabric import Fabric
from optnet.opensm.formats.upload_plan import ENTRIES, TRAFFIC, write_upload_plan
from optnet.problems.lash_layers.outputs import Repaired
from optnet.routing.by_table import TableRouting
from optnet.routing.paths import lids_per_host, on_paths
from optnet.routing.repair.previous import NEW, PreviousRouting
from optnet.routing.repair.uploads import plan_uploads

CHANGES = "changes.json"
REPAIR_FILES = (CHANGES, ENTRIES, TRAFFIC)


class Changes(NamedTuple):
    """Among the hosts and switches that were there before."""

    entries: int
    of_entries: int
    levels: int  # pairs, not ordered
    of_levels: int


def read_previous(source: str | None, folder: Path, fabric: Fabric) -> PreviousRouting | None:
    """From a run folder, or from a file of tables for this fabric."""
    if source is None:
        return None
    if (path := folder / source).is_file():
        return PreviousRouting(tables_in_file(fabric, path), fabric)
    old = load_design(path).tables
    rule, previous = old.lane_rule, PreviousRouting(old, fabric)
    if not rule.is_end_to_end or rule.hop_lanes.any() or _plannable(old).cycle:
        raise InputError(
            f"{path} does not keep each pair on one lane in both directions. "
            "Give a run of optnet route, or of lash-layers."
        )
    if (previous.old_host == NEW).all():
        raise InputError(
            f"{source} shares no host with {fabric.name}, by GUID and place. "
            "Give the run of this fabric, or route it afresh."
        )
    return previous


def changes_of(previous: PreviousRouting, design: TableRouting) -> Changes:
    hosts, homes = previous.old_host != NEW, design.fabric.host_switch
    loaded = previous.loaded_ports
    entries = np.broadcast_to(np.outer(hosts, previous.old_switch != NEW), loaded.shape)
    pairs = np.outer(hosts, hosts) & (homes[:, None] < homes)
    ported = entries & (on_paths(design.path_ports, len(loaded)) != loaded)
    moved = pairs & (design.lane_rule.pair_levels() != previous.levels)
    return Changes._make(int(mask.sum()) for mask in (ported, entries, moved, pairs))


def write_changes(previous: PreviousRouting, design: TableRouting, folder: Path) -> Repaired:
    final = _plannable(design)
    previous = replace(previous, paths=max(design.paths, previous.old.paths))
    waves = plan_uploads(replace(previous, old=_plannable(previous.old)), final)
    write_upload_plan(waves, final, previous.paths, folder)
    repaired = Repaired(
        **changes_of(previous, design)._asdict(),
        waves=len(waves),
        paused_pairs=sum(len(wave.paused) for wave in waves),
        lanes_before=previous.old.lanes,
        load_before=previous.old.max_load(),
        idle_channels=int((design.loads_under()[previous.old_channel == NEW] == 0).sum()),
        had_loop=bool(previous.old.cycle),
        lids_moved=_lids_moved(previous) or design.paths > lids_per_host(design.fabric),
        differences=previous.differences(),
    )
    with replacing(folder / CHANGES) as file:
        json.dump(repaired.summary(), file, indent=2)
    return repaired


def _plannable(design: TableRouting) -> TableRouting:
    """Lanes by destination are planned as one lane: what is safe on one is safe on any."""
    return design if design.lane_rule.is_symmetric else design.on_one_lane()


def _lids_moved(previous: PreviousRouting) -> bool:
    stayed = previous.old_host != NEW
    before = previous.old.fabric.host_addresses["lid"][previous.old_host[stayed]]
    return bool((before != previous.fabric.host_addresses["lid"][stayed]).any())
