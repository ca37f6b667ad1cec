"""Write the steps of an upload plan as two CSV files: of table entries, and of multicast links."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from optnet.helpers.files.writing import write_csv
from optnet.opensm.addresses import BLOCK_LIDS, end_addresses, with_lids_for
from optnet.routing.paths import ends_of_rows
from optnet.routing.subnet.routing import SubnetRouting

ENTRIES = "upload-entries.csv"
MULTICAST_LINKS = "upload-multicast.csv"


def write_upload_steps(loaded: SubnetRouting, steps: Iterable[SubnetRouting], folder: Path) -> int:
    """Write what each step changes, starting from `loaded`, and return the number of steps.

    A step that changes nothing is left out. All routings must have the same number of paths.
    """
    count = 0
    links: list[tuple[Any, ...]] = []

    def entries() -> Iterator[tuple[Any, ...]]:
        """Yield the rows of the file of entries, counting the steps and noting their links."""
        # The steps are written as they are made, since each holds all the subnet's tables.
        nonlocal count
        before = loaded
        for step in steps:
            if (before.ports != step.ports).any() or (before.tree != step.tree).any():
                count += 1
                links.extend((count, *link) for link in _changed_links(before, step))
                yield from ((count, *entry) for entry in _changed_entries(before, step))
            before = step

    header = "step", "switch", "switch_guid", "block", "lid", "destination", "port"
    write_csv(folder / ENTRIES, header, entries())
    write_csv(folder / MULTICAST_LINKS, ("step", "action", "switch", "switch_guid", "port"), links)
    return count


def _changed_entries(before: SubnetRouting, after: SubnetRouting) -> Iterator[tuple[Any, ...]]:
    """Yield the switch, GUID, block, LID, destination and new port of each changed entry."""
    paths = len(after.host_rows)
    fabric = with_lids_for(after.fabric, paths)
    names = fabric.host_names + fabric.switch_names
    guids = fabric.switch_addresses["node_guid"].tolist()
    addresses = end_addresses(fabric)
    bases, lid_counts = addresses["lid"].tolist(), (1 << addresses["lmc"]).tolist()
    end_of_row = ends_of_rows(fabric, len(after.ports)).tolist()
    path_of_row = np.zeros(len(after.ports), int)
    path_of_row[after.host_rows] = np.arange(paths)[:, None]
    for switch, row in np.argwhere((before.ports != after.ports).T).tolist():
        end = end_of_row[row]
        # The spare LIDs of a host repeat its paths, and all LIDs of a switch share one route.
        stride = paths if end < fabric.host_count else 1
        where = fabric.switch_names[switch], f"0x{guids[switch]:016x}"
        for lid in range(bases[end] + path_of_row[row], bases[end] + lid_counts[end], stride):
            yield *where, lid // BLOCK_LIDS, lid, names[end], after.ports[row, switch]


def _changed_links(before: SubnetRouting, after: SubnetRouting) -> Iterator[tuple[Any, ...]]:
    """Yield "add" or "remove", a switch, its GUID and a port, for each change to multicast."""
    fabric, channels = after.fabric, after.fabric.channels
    for channel in np.flatnonzero(before.tree != after.tree):
        switch = channels.source[channel]
        guid = fabric.switch_addresses["node_guid"][switch]
        action = "add" if after.tree[channel] else "remove"
        yield action, fabric.switch_names[switch], f"0x{guid:016x}", channels.port[channel]
