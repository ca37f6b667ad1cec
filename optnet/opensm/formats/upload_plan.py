"""An upload plan as two CSV files."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from optnet.helpers.files.writing import write_csv
from optnet.opensm.addresses import BLOCK_LIDS, with_lids_for
from optnet.routing.by_table import TableRouting
from optnet.routing.repair.uploads import Wave

ENTRIES, TRAFFIC = "upload-entries.csv", "upload-traffic.csv"


def write_upload_plan(
    waves: Sequence[Wave], design: TableRouting, paths: int, folder: Path
) -> None:
    """`paths` are those that the waves tell apart."""
    header = "wave", "switch", "switch_guid", "block", "lid", "destination", "port"
    write_csv(folder / ENTRIES, header, _entries(waves, design, paths))
    write_csv(
        folder / TRAFFIC, ("wave", "action", "host", "other_host", "sl"), _traffic(waves, design)
    )


def _entries(waves: Sequence[Wave], design: TableRouting, paths: int) -> Iterator[tuple[Any, ...]]:
    fabric = with_lids_for(design.fabric, design.paths)
    for number, wave in enumerate(waves, 1):
        for switch, row in sorted(wave.entries[:, ::-1].tolist()):
            path, host = divmod(row, fabric.host_count)
            port = design.path_ports[path % design.paths, host, switch]
            guid = fabric.switch_addresses["node_guid"][switch]
            *_, base, lmc = fabric.host_addresses[host].item()
            for lid in range(base + path, base + (1 << lmc), paths):
                where = fabric.switch_names[switch], f"0x{guid:016x}", lid // BLOCK_LIDS, lid
                yield number, *where, fabric.host_names[host], port


def _traffic(waves: Sequence[Wave], design: TableRouting) -> Iterator[tuple[Any, ...]]:
    names = design.fabric.host_names
    levels = design.lane_rule.pair_levels()
    for number, wave in enumerate(waves, 1):
        yield from ((number, "pause", names[a], names[b], "") for a, b in wave.paused)
        yield from ((number, "send", names[a], names[b], levels[a, b]) for a, b in wave.pairs)
