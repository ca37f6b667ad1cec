"""The files from which ibdmchk checks a routing for credit loops.

It takes one level for each source node, so every adapter port is written as a node of its own.
It fails on LMC ranges; all LIDs of a port share their route and level, so the first stands for all.
"""

from pathlib import Path
from typing import IO

import numpy as np

from optnet.files.writing import replacing
from optnet.infiniband.addresses import Lids, list_lids
from optnet.infiniband.lfts import PortLines, tables_by_switch
from optnet.infiniband.policy import SERVICE_LEVELS
from optnet.network.fabric import Fabric
from optnet.routing.minhop import nearer
from optnet.routing.routed import RoutedFabric

MAX_HOSTS = 4096  # the file of levels has a line for every pair
HISTOGRAM_BINS = 50  # it counts hops and equal ports in these, and writes past their end


def beyond_ibdmchk(fabric: Fabric) -> str | None:
    """What keeps it from checking this fabric."""
    if fabric.host_count > MAX_HOSTS:
        return f"more than {MAX_HOSTS:,} hosts"
    if fabric.distances.max() + 2 >= HISTOGRAM_BINS:
        return f"routes of {HISTOGRAM_BINS} links or more"
    choices = (np.bincount(fabric.channels.source[nearer(fabric, home)]) for home in fabric.homes)
    if any(counts.max(initial=0) >= HISTOGRAM_BINS for counts in choices):
        return f"a switch with {HISTOGRAM_BINS} or more equally short ways to a host"
    return None


def write_ibdmchk_files(design: RoutedFabric, folder: Path) -> list[str]:
    """Write the files, and return the command that checks them inside `folder`."""
    fabric, lids = design.fabric, list_lids(design.fabric)
    base = np.sort(np.unique(lids.owner, return_index=True)[1])
    lids = Lids._make(column[base] for column in lids)
    with replacing(folder / "subnet.lst") as file:
        _write_subnet(fabric, file)
    with replacing(folder / "unicast.fdbs", "wb") as file:
        lines = PortLines([f"0x{lid:04X} : ...  : 00   : yes\n" for lid in lids.lid])
        tables = tables_by_switch(design, lids)
        for guid, ports in zip(fabric.switch_addresses["node_guid"], tables, strict=True):
            file.write(f"dump_ucast_routes: Switch 0x{guid:016x}\n".encode())
            file.write(b"LID    : Port : Hops : Optimal\n" + lines.filled(ports))
    with replacing(folder / "multicast.fdbs"):
        pass  # ibdmchk wants the file, and optnet does not route multicast
    with replacing(folder / "paths.psl") as file:
        _write_levels(design, lids, file)
    with replacing(folder / "sl2vl.txt") as file:
        _write_lanes(design, file)
    files = "-s subnet.lst -f unicast.fdbs -m multicast.fdbs -c paths.psl -d sl2vl.txt"
    return ["ibdmchk", *files.split()]


def _write_subnet(fabric: Fabric, file: IO[str]) -> None:
    def end(kind: str, ports: int, name: str, guid: int, lid: int, port: int) -> str:
        guids = " ".join(f"{role}GUID:{guid:016x}" for role in ("System", "Node", "Port"))
        return (
            f"{{ {kind} Ports:{ports:02X} {guids} VenID:000000 DevID:0000 Rev:00000000 "
            f"{{{name}}} LID:{lid:04X} PN:{port:02X} }}"
        )

    def switch_end(switch: int, port: int) -> str:
        guid, _, _, lid, _ = fabric.switch_addresses[switch]
        return end("SW", fabric.highest_port, f"S{switch}", guid, lid, port)

    cables = [
        (switch_end(a, port_a), switch_end(b, port_b)) for a, port_a, b, port_b in fabric.links
    ]
    for host, (_, guid, _, lid, _) in enumerate(fabric.host_addresses):
        switch = switch_end(fabric.host_switch[host], fabric.host_port[host])
        cables.append((end("CA", 1, f"H{host}", guid, lid, 1), switch))
    for one, other in cables:
        file.writelines(
            f"{a} {b} PHY=4x LOG=ACT SPD=2.5\n" for a, b in ((one, other), (other, one))
        )


def _write_levels(design: RoutedFabric, lids: Lids, file: IO[str]) -> None:
    of_hosts = lids.owner < design.fabric.host_count
    targets = lids.lid[of_hosts].tolist()
    owners = lids.owner[of_hosts]
    for source, guid in enumerate(design.fabric.host_addresses["port_guid"].tolist()):
        levels = design.routing.lane_rule.levels_from(source)[owners].tolist()
        name = f"0x{guid:016x}"
        file.writelines(f"{name} {lid} {sl}\n" for lid, sl in zip(targets, levels, strict=True))


def _write_lanes(design: RoutedFabric, file: IO[str]) -> None:
    fabric, rule = design.fabric, design.routing.lane_rule
    lanes = rule.turn_lanes[np.arange(SERVICE_LEVELS) % len(rule.turn_lanes)]
    packed = (lanes[0::2] << 4 | lanes[1::2]).transpose(1, 2, 0)
    words = [[" ".join(f"0x{byte:02x}" for byte in turn) for turn in row] for row in packed]
    for guid, kinds in zip(
        fabric.switch_addresses["node_guid"], rule.port_kind.tolist(), strict=True
    ):
        file.writelines(
            f"0x{guid:016x} {port_in} {port_out} {words[kind_in][kind_out]}\n"
            for port_in, kind_in in enumerate(kinds)
            for port_out, kind_out in enumerate(kinds[1:], 1)
        )
