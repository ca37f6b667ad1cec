"""The routing that a repair starts from, what it changed, and the plan for loading it."""

import json
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from optnet.designs.archive import load_design
from optnet.designs.design import Design
from optnet.designs.routings import design_from_lfts
from optnet.errors import InputError
from optnet.files.writing import replacing
from optnet.infiniband.upload_files import ENTRIES, TRAFFIC, write_upload_plan
from optnet.network.fabric import Fabric
from optnet.quantities import counted
from optnet.routing.previous import NEW, PreviousRouting
from optnet.routing.routed import RoutedFabric
from optnet.routing.uploads import plan_uploads

CHANGES = "changes.json"
NAMES_SHOWN = 3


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
        return PreviousRouting(design_from_lfts(fabric, path), fabric)
    old = load_design(path)
    rule, previous = old.routing.lane_rule, PreviousRouting(old, fabric)
    if old.adapts or not rule.is_end_to_end or rule.hop_lanes.any() or _plannable(old).cycle:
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


def changes_of(previous: PreviousRouting, design: Design) -> Changes:
    hosts, homes = previous.old_host != NEW, design.fabric.host_switch
    entries = np.outer(hosts, previous.old_switch != NEW)
    pairs = np.outer(hosts, hosts) & (homes[:, None] < homes)
    ported = entries & (design.routing.ports != previous.loaded_ports)
    moved = pairs & (design.routing.lane_rule.pair_levels() != previous.levels)
    return Changes._make(int(mask.sum()) for mask in (ported, entries, moved, pairs))


def write_changes(previous: PreviousRouting, design: Design, folder: Path) -> list[str]:
    changes = changes_of(previous, design)
    final = _plannable(design)
    waves = plan_uploads(replace(previous, old=_plannable(previous.old)), final)
    differences = previous.differences()
    paused = sum(len(wave.paused) for wave in waves)
    write_upload_plan(waves, final, folder)
    with replacing(folder / CHANGES) as file:
        facts = {heading.replace(" ", "_"): names for heading, names in differences.items()}
        facts_of_plan = {
            "waves": len(waves),
            "paused_pairs": paused,
            "lanes_before": previous.old.lanes,
        }
        json.dump({**changes._asdict(), **facts_of_plan, **facts}, file, indent=2)
    lines = [
        f"{heading.capitalize()} ({len(names)}): {'; '.join(names[:NAMES_SHOWN])}"
        + ("; ..." if len(names) > NAMES_SHOWN else "")
        for heading, names in differences.items()
        if names
    ] or ["The cabling is as it was."]
    lines.append(
        f"Changed: {changes.entries:,} of {changes.of_entries:,} table entries, and the SL of "
        f"{changes.levels:,} of {changes.of_levels:,} pairs. Before, the routing had "
        f"{counted(previous.old.lanes, 'lane')} and a peak load of "
        f"{previous.old.peak_load():,.0f}."
    )
    if idle := int((design.channel_loads[previous.old_channel == NEW] == 0).sum()):
        lines.append(
            f"Added links are idle in {counted(idle, 'direction')}. Routing afresh may use them."
        )
    if previous.old.cycle:
        lines.append("The old tables can deadlock on one lane. The plan does not know their SLs.")
    if _lids_moved(previous):
        lines.append(
            "LIDs have changed too, so the switches do not hold what the upload plan assumes."
        )
    if paused:
        lines.append(
            f"No order of uploads was found that lets all traffic run: "
            f"{counted(paused, 'pair')} must pause."
        )
    if waves:
        lines.append(
            f"Upload plan: {counted(len(waves), 'wave')}, in {ENTRIES} and {TRAFFIC}. Stock OpenSM "
            "uploads in its own order instead, so a deadlock is possible while it loads the tables."
        )
    return lines


def _plannable(design: RoutedFabric) -> RoutedFabric:
    """Lanes by destination are planned as one lane: what is safe on one is safe on any."""
    levels = design.routing.lane_rule.pair_levels()
    return design if (levels == levels.T).all() else design.on_one_lane()


def _lids_moved(previous: PreviousRouting) -> bool:
    stayed = previous.old_host != NEW
    before = previous.old.fabric.host_addresses["lid"][previous.old_host[stayed]]
    return bool((before != previous.fabric.host_addresses["lid"][stayed]).any())
