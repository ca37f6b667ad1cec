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
from optnet.network.dead_ends import dead_ends
from optnet.network.drained_fabric import drained_links_of
from optnet.network.fabric import Fabric
from optnet.opensm.addresses import end_addresses, with_lids_for
from optnet.opensm.formats.upload_steps import ENTRIES, MULTICAST_LINKS, write_upload_steps
from optnet.problems.lash_layers.outputs import Repaired, Upload
from optnet.routing.by_table import TableRouting
from optnet.routing.paths import on_paths
from optnet.routing.repair.drained_routes import on_whole_fabric, subnet_on_whole_fabric
from optnet.routing.repair.multicast_tree import with_tree_kept
from optnet.routing.repair.previous import NEW, PreviousRouting
from optnet.routing.repair.subnet import CarriedOverRouting
from optnet.routing.repair.upload_plan import plan_upload, with_paths
from optnet.routing.subnet.fitting import with_multicast
from optnet.routing.subnet.multicast import shortest_tree, tree_roots
from optnet.routing.subnet.routing import SubnetRouting
from optnet.routing.subnet.switch_routes import ports_to_ends, rule_for_ends
from optnet.routing.tables import USUAL_DATA_LANES

CHANGES = "changes.json"
# The last is never written. It is listed so that a run which goes on drops its outdated plan whole.
REPAIR_FILES = (CHANGES, ENTRIES, MULTICAST_LINKS, "upload-traffic.csv")


class ChangeCounts(NamedTuple):
    """How many entries and SLs changed, among the hosts and switches that were there before."""

    entries: int
    of_entries: int
    levels: int  # pairs, not ordered
    of_levels: int


def read_previous(source: str | None, folder: Path, fabric: Fabric) -> PreviousRouting | None:
    """Read the routing to repair, from a run folder or from a file of tables for this fabric.

    `source` is a path from `folder`. Without one, the result is None.
    """
    if source is None:
        return None
    if (path := folder / source).is_file():
        return PreviousRouting(tables_in_file(fabric, path), fabric, is_dump=True)
    old = load_design(path).tables
    previous = PreviousRouting(old, fabric)
    if not _is_repairable_on_layers(old):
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


def changes_of(previous: PreviousRouting, design: TableRouting) -> ChangeCounts:
    """Count the table entries and SLs in which a design differs from the routing before it."""
    kept_hosts = previous.old_host != NEW
    switch_of = design.fabric.host_switch
    loaded = previous.loaded_ports
    entries = np.broadcast_to(np.outer(kept_hosts, previous.old_switch != NEW), loaded.shape)
    changed_entries = entries & (on_paths(design.path_ports, len(loaded)) != loaded)
    pairs = np.outer(kept_hosts, kept_hosts) & (switch_of[:, None] < switch_of)
    changed_pairs = pairs & (design.lane_rule.pair_levels() != previous.levels)
    return ChangeCounts(
        entries=int(changed_entries.sum()),
        of_entries=int(entries.sum()),
        levels=int(changed_pairs.sum()),
        of_levels=int(pairs.sum()),
    )


def write_changes(previous: PreviousRouting, design: TableRouting, folder: Path) -> Repaired:
    """Write what a repair changed, and the plan by which the plug-in would load it."""
    paths = max(design.paths, previous.old.paths)
    previous = replace(previous, paths=paths)
    old, goal = _as_loaded(previous.old), _as_loaded(design)
    in_use = CarriedOverRouting(old, design.fabric).subnet()
    kept = with_tree_kept(goal, in_use.tree)
    if np.array_equal(kept.ports, goal.ports):  # The plan must end with the exported entries.
        goal = kept
    # Drained links still work, so no route over them is broken, and all can move in safe steps.
    goal = subnet_on_whole_fabric(goal)
    old = subnet_on_whole_fabric(old)
    loaded = with_paths(CarriedOverRouting(old, goal.fabric).subnet(), paths)
    plan = plan_upload(loaded, goal)
    steps = write_upload_steps(loaded, plan.steps(), folder)
    # Until they are replaced, entries for a cable that has moved send packets to other switches.
    if not steps or not (plan.warning or previous.misleading.any()):
        upload = Upload.SAFE
    elif not plan.is_at_once:
        upload = Upload.FIRST_STEP_AT_RISK
    else:
        upload = Upload.AT_ONCE
    cabled = PreviousRouting(on_whole_fabric(previous.old), goal.fabric, paths)
    counts = changes_of(cabled, on_whole_fabric(design))
    drains = _changes_of_drains(previous, cabled)
    if counts.entries and drains:  # Around a drained part, the export moves idle entries too.
        exported = cabled if previous.is_dump else replace(cabled, old=old.between_hosts())
        counts = counts._replace(entries=changes_of(exported, goal.between_hosts()).entries)
    repaired = Repaired(
        **counts._asdict(),
        steps=steps,
        upload=upload,
        lanes_before=previous.old.lanes,
        load_before=previous.old.max_load(),
        idle_channels=int((design.loads_under()[previous.old_channel == NEW] == 0).sum()),
        had_loop=bool(previous.old.cycle),
        lids_moved=_lids_moved(previous, design.paths),
        differences=cabled.differences() | drains,
    )
    with replacing(folder / CHANGES) as file:
        json.dump(repaired.summary(), file, indent=2)
    return repaired


def _changes_of_drains(previous: PreviousRouting, cabled: PreviousRouting) -> dict[str, list[str]]:
    """The names of what has been drained or is back in use, or nothing if neither run drains.

    `cabled` is `previous` with the drained links of both fabrics.
    """
    before, after = previous.old.fabric, previous.fabric
    if not len(drained_links_of(before)) + len(drained_links_of(after)):
        return {}
    stayed = np.flatnonzero(previous.old_switch != NEW)
    was_idle = dead_ends(before)[previous.old_switch[stayed]]
    is_idle = dead_ends(after)[stayed]
    found = {
        "switches drained": [after.switch_names[n] for n in stayed[is_idle & ~was_idle]],
        "switches back in use": [after.switch_names[n] for n in stayed[was_idle & ~is_idle]],
    }
    in_use, recabled = previous.differences(), cabled.differences()
    for heading, change, fabric, idle in (
        ("links drained", "links lost", before, previous.old_switch[stayed[is_idle]]),
        ("links back in use", "links added", after, stayed[was_idle]),
    ):
        # The links of a whole switch go without saying.
        at_idle = np.isin(fabric.channels.source, idle) | np.isin(fabric.channels.target, idle)
        known = {*recabled[change], *map(fabric.describe_channel, np.flatnonzero(at_idle).tolist())}
        found[heading] = [name for name in in_use[change] if name not in known]
    return found


def _as_loaded(routing: TableRouting) -> SubnetRouting:
    """A routing between hosts, with the routes that the plug-in adds for switches and multicast.

    Nothing can be fitted beside tables that have gaps or loops, so those get the plainest.
    """
    if not routing.fault():
        return with_multicast(routing, max(USUAL_DATA_LANES, routing.lane_rule.lane_count))
    fabric = routing.fabric
    return SubnetRouting(
        fabric,
        ports_to_ends(fabric, routing.path_ports),
        rule_for_ends(fabric, routing.lane_rule),
        shortest_tree(fabric, tree_roots(fabric)[0]),
    )


def _is_repairable_on_layers(routing: TableRouting) -> bool:
    """Whether each pair keeps one lane in both directions, or could do so without a loop.

    Lanes by destination pass if they are safe on one lane: what is safe on one is safe on any.
    """
    if not routing.keeps_pairs_on_one_lane:
        return False
    return not (routing if routing.lane_rule.is_symmetric else routing.on_one_lane()).cycle


def _lids_moved(previous: PreviousRouting, paths: int) -> bool:
    """Whether a host or a switch that has stayed has other LIDs under the new tables, which have
    so many `paths`, than it had under the old ones."""
    old_fabric = with_lids_for(previous.old.fabric, previous.old.paths)
    new_fabric = with_lids_for(previous.fabric, paths)
    stayed = np.append(previous.old_host, previous.old_switch) != NEW
    old_ends = np.append(previous.old_host, old_fabric.host_count + previous.old_switch)
    before = end_addresses(old_fabric)[old_ends[stayed]]
    after = end_addresses(new_fabric)[stayed]
    if (before["lmc"] != after["lmc"]).any():
        return True
    # If the old tables raised the LMC, OpenSM chose their LIDs, and keeps them while that stays.
    if old_fabric is not previous.old.fabric:
        return False
    return bool((before["lid"] != after["lid"]).any())
