"""A design as files that any program can read."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from optnet.designs.archive import save_design
from optnet.designs.design import Design
from optnet.helpers.errors import InputError
from optnet.network.formats.ibnetdiscover import write_net_file
from optnet.network.layouts import Grid
from optnet.opensm.addresses import with_lids_for
from optnet.opensm.export.files import NET_FILE, TABLES
from optnet.opensm.formats.lfts_writing import write_lfts
from optnet.routing.base import RoutingAbility
from optnet.routing.paths import subnet_table
from optnet.routing.tables import NO_ROUTE
from optnet.simulator.link_model import link_delays
from optnet.simulator.settings import SimulationSettings


def write_design_files(
    design: Design, settings: SimulationSettings, more: Mapping[str, Any], folder: Path
) -> None:
    """Create `folder`, and write the design into it for an outside program: its fabric, its tables
    if it has any, and design.json.

    The entries of `more` join the simulation settings in design.json.
    """
    from optnet.network.formats.anynet import write_anynet  # networkx is slow to import

    fabric = design.fabric
    settings = settings.model_copy(update=design.hardware)
    if design.routing.can(RoutingAbility.TABLES):
        fabric = with_lids_for(fabric, design.tables.paths)
    folder.mkdir()
    save_design(design, folder)
    write_net_file(fabric, folder / NET_FILE)
    if fabric.adjacency.max() <= 1:  # anynet cannot hold parallel links
        write_anynet(fabric, folder / "fabric.anynet", link_delays(fabric, settings))
    if design.routing.can(RoutingAbility.TABLES):
        np.savetxt(folder / "ports.csv", design.tables.ports, "%d", ",")
        if (levels := design.tables.lane_rule.pair_levels()).any():
            np.savetxt(folder / "levels.csv", levels, "%d", ",")
        no_routes = np.full((fabric.switch_count,) * 2, NO_ROUTE, np.uint8)
        with suppress(InputError), (folder / TABLES).open("wb") as tables:  # it may lack LIDs
            write_lfts(fabric, subnet_table(design.tables.path_ports, no_routes), tables)
    facts = _facts(design) | {"simulation": settings.model_dump() | dict(more)}
    facts["link_delays"] = link_delays(fabric, settings)[fabric.link_channels].tolist()
    (folder / "design.json").write_text(json.dumps(facts))


def _facts(design: Design) -> dict[str, Any]:
    """Return the design's parameters, switches, hosts, links and placement as plain JSON values."""
    fabric = design.fabric
    layout = design.fabric.layout
    hosts = zip(
        fabric.host_names, fabric.host_switch.tolist(), fabric.host_port.tolist(), strict=True
    )
    return {
        "parameters": design.parameters,
        "lanes": design.lanes,
        "fabric": fabric.name,
        "switches": fabric.switch_names,
        "hosts": [{"name": name, "switch": switch, "port": port} for name, switch, port in hosts],
        "links": fabric.links.tolist(),
        "grid": vars(layout) if isinstance(layout, Grid) else None,
        "placement": None if design.placement is None else design.placement.tolist(),
    }
