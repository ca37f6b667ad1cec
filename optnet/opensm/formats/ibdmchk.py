"""The files from which ibdmchk checks a routing for credit loops.

It takes one level for each source node, so every adapter port is written as a node of its own.
It fails on LMC ranges, so each further path to a host is a host of its own, on a port past all
the real ones. No loop passes a host, so that makes none and breaks none.
"""

from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np

from optnet.helpers.arrays import occurrence
from optnet.network.fabric import MAX_PORT, Fabric
from optnet.opensm.addresses import Lids, end_addresses, list_lids
from optnet.opensm.formats.lfts_writing import PortLines
from optnet.routing.engines.minhop import nearer
from optnet.routing.subnet.routing import MULTICAST, SWITCHES, SubnetRouting
from optnet.routing.tables import SERVICE_LEVELS, LaneRule, delivering, uniform_ports

MULTICAST_FILE = "multicast.fdbs"
FILES = ("subnet.lst", "unicast.fdbs", MULTICAST_FILE, "paths.psl", "sl2vl.txt")
MAX_HOSTS = 4096  # the file of levels has a line for every pair
MULTICAST_PORTS = 64  # it refuses a group on a higher port, and takes port 65 for port 1
HISTOGRAM_BINS = 50  # it counts hops and equal ports in these, and writes past their end


def is_too_large(fabric: Fabric, paths: int) -> str | None:
    """Say why the files for ibdmchk would be too large to write, or return None if they are not."""
    if fabric.host_count * paths > MAX_HOSTS:
        return f"more than {MAX_HOSTS:,} {'hosts' if paths == 1 else 'LIDs of hosts'}"
    if fabric.highest_port + (paths - 1) * np.diff(fabric.first_host).max() > MAX_PORT:
        return "more LIDs on a switch than that can have ports"
    return None


def beyond_ibdmchk(fabric: Fabric, paths: int = 1) -> str | None:
    """Say what keeps ibdmchk from checking this fabric, or return None if nothing does."""
    if reason := is_too_large(fabric, paths):
        return reason
    if fabric.distances.max() + 2 >= HISTOGRAM_BINS:
        return f"routes of {HISTOGRAM_BINS} links or more"
    choices = (
        np.bincount(fabric.channels.source[nearer(fabric, home)]) for home in fabric.edge_switches
    )
    if any(counts.max(initial=0) >= HISTOGRAM_BINS for counts in choices):
        return f"a switch with {HISTOGRAM_BINS} or more equally short ways to a host"
    return None


def command(subnet: SubnetRouting) -> str:
    """The ibdmchk command that checks the files, from inside their folder.

    It takes in switches and multicast where ibdmchk can check them.
    """
    files = " ".join(f"-{flag} {name}" for flag, name in zip("sfmcd", FILES, strict=True))
    rule = _renumbered_for_ibdmchk(subnet)
    used = np.unique(rule.levels)
    # It starts a switch's own packets on the lane of their SL's number.
    can_start = (rule.turn_lanes[used, 0] == used[:, None]).all()
    holds_tree = subnet.fabric.channels.port.max(initial=0) < MULTICAST_PORTS
    words = ["ibdmchk", files]
    if can_start and SWITCHES not in subnet.unsafe:
        words.append("-a")
    if holds_tree and MULTICAST not in subnet.unsafe:
        words.append("-M")
    return " ".join(words)


def write_ibdmchk_files(subnet: SubnetRouting, folder: Path) -> None:
    """Make `folder`, and write the five files that describe the subnet to ibdmchk."""
    subnet = _with_a_host_for_each_path(subnet)
    fabric, lids = subnet.fabric, list_lids(subnet.fabric)
    base = np.sort(np.unique(lids.owner, return_index=True)[1])
    lids = Lids._make(column[base] for column in lids)
    rule = _renumbered_for_ibdmchk(subnet)
    folder.mkdir()
    with (folder / "subnet.lst").open("w") as file:
        _write_subnet(fabric, file)
    with (folder / "unicast.fdbs").open("wb") as tables:
        lines = PortLines([f"0x{lid:04X} : ...  : 00   : yes\n" for lid in lids.lid])
        for switch, guid in enumerate(fabric.switch_addresses["node_guid"]):
            tables.write(f"dump_ucast_routes: Switch 0x{guid:016x}\n".encode())
            tables.write(b"LID    : Port : Hops : Optimal\n")
            tables.write(lines.filled(subnet.ports[lids.owner, switch]))
    with (folder / MULTICAST_FILE).open("w") as file:
        _write_broadcast(subnet, file)
    with (folder / "paths.psl").open("w") as file:
        _write_levels(fabric, rule, lids, file)
    with (folder / "sl2vl.txt").open("w") as file:
        _write_lanes(fabric, rule, file)


def _with_a_host_for_each_path(subnet: SubnetRouting) -> SubnetRouting:
    """Return the subnet with each further path of a host turned into a host of its own."""
    fabric, rows, rule = subnet.fabric, subnet.host_rows, subnet.lane_rule
    if len(rows) == 1:
        return subnet
    path, host = np.divmod(
        np.argsort(np.tile(fabric.host_switch, len(rows)), kind="stable"), rows.shape[1]
    )
    ports = fabric.host_port[host]
    ports[path > 0] = fabric.highest_port + 1 + occurrence(fabric.host_switch[host][path > 0])
    addresses = fabric.host_addresses[host]
    addresses["lid"] += path.astype(addresses["lid"].dtype)
    addresses["lmc"] = 0
    addresses["port_guid"] ^= path.astype(np.uint64) << np.uint64(56)
    widened = replace(
        fabric,
        host_names=tuple(fabric.host_names[one] for one in host),
        host_switch=fabric.host_switch[host],
        host_port=ports,
        computes=fabric.computes[host],
        host_addresses=addresses,
    )
    switches = np.arange(fabric.host_count, len(fabric.end_switch))
    ends = np.append(host, switches)
    kinds = uniform_ports(widened)
    kinds[:, : fabric.highest_port + 1] = rule.port_kind[:, : fabric.highest_port + 1]
    rule = rule._replace(
        source_class=rule.source_class[ends], target_class=rule.target_class[ends], port_kind=kinds
    )
    table = delivering(widened, subnet.ports[np.append(rows[path, host], switches)])
    return replace(subnet, fabric=widened, ports=table, lane_rule=rule)


def _renumbered_for_ibdmchk(subnet: SubnetRouting) -> LaneRule:
    """Return the subnet's lane rule, with SLs and lanes renumbered as ibdmchk assumes them.

    It puts multicast on SL 0, and a switch's own packet first on the lane of its SL's number.
    Renumbering makes no loop and breaks none.
    """
    rule, level = subnet.lane_rule, subnet.multicast_levels[0]
    lanes = rule.turn_lanes[:, 0, 0]
    swap = np.arange(SERVICE_LEVELS)
    if (rule.turn_lanes == lanes[:, None, None]).all():
        swap[[0, lanes[level]]] = lanes[level], 0
        same = np.arange(lanes.max() + 1, dtype=np.uint8)[:, None, None]
        turn_lanes = np.broadcast_to(same, (len(same), *rule.turn_lanes.shape[1:]))
        return rule._replace(levels=swap[lanes[rule.levels]], turn_lanes=turn_lanes)
    swap[[0, level]] = level, 0
    return rule._replace(levels=swap[rule.levels], turn_lanes=rule.turn_lanes[swap[: len(lanes)]])


def _write_broadcast(subnet: SubnetRouting, file: IO[str]) -> None:
    """Write multicast tables with one group, which follows the subnet's tree to all hosts."""
    fabric, channels = subnet.fabric, subnet.fabric.channels
    for switch, guid in enumerate(fabric.switch_addresses["node_guid"]):
        own = slice(*channels.first[switch : switch + 2])
        hosts = fabric.host_port[fabric.hosts_of(switch)]  # No loop passes one that is left out.
        ports = [*channels.port[own][subnet.tree[own]], *hosts[hosts < MULTICAST_PORTS]]
        file.write(f"\nSwitch 0x{guid:016x}\nLID    : Out Port(s)\n0xC000 :")
        file.write("".join(f" 0x{port:03X} " for port in sorted(ports)) + "\n")


def _highest_ports(fabric: Fabric) -> list[int]:
    """The highest port with a cable on each switch.

    The files end each switch there, so that no free port is taken for a multicast group's.
    """
    highest = np.ones(fabric.switch_count, int)
    np.maximum.at(highest, fabric.channels.source, fabric.channels.port)
    np.maximum.at(highest, fabric.host_switch, fabric.host_port)
    return highest.tolist()


def _write_subnet(fabric: Fabric, file: IO[str]) -> None:
    """Write subnet.lst, which has a line for each direction of each cable."""

    def end(kind: str, ports: int, name: str, guid: int, lid: int, port: int) -> str:
        """Describe one end of a cable. `kind` is SW or CA, and `ports` how many the node has."""
        guids = " ".join(f"{role}GUID:{guid:016x}" for role in ("System", "Node", "Port"))
        return (
            f"{{ {kind} Ports:{ports:02X} {guids} VenID:000000 DevID:0000 Rev:00000000 "
            f"{{{name}}} LID:{lid:04X} PN:{port:02X} }}"
        )

    def switch_end(switch: int, port: int) -> str:
        guid, _, _, lid, _ = fabric.switch_addresses[switch]
        return end("SW", highest[switch], f"S{switch}", guid, lid, port)

    highest = _highest_ports(fabric)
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


def _write_levels(fabric: Fabric, rule: LaneRule, lids: Lids, file: IO[str]) -> None:
    """Write paths.psl, which has the SL from each end to each of `lids`."""
    addresses, hosts = end_addresses(fabric), fabric.host_count
    guids = np.concatenate([addresses["port_guid"][:hosts], addresses["node_guid"][hosts:]])
    lines = np.array(
        [[f" {lid} {sl}\n" for sl in range(SERVICE_LEVELS)] for lid in lids.lid], object
    )
    for source, guid in enumerate(guids.tolist()):
        levels = rule.levels_from(source)[lids.owner]
        file.write(f"0x{guid:016x}".join(["", *lines[np.arange(len(lines)), levels]]))


def _write_lanes(fabric: Fabric, rule: LaneRule, file: IO[str]) -> None:
    """Write sl2vl.txt, which has the lane of each SL for each pair of ports of each switch."""
    lanes = rule.turn_lanes[np.arange(SERVICE_LEVELS) % len(rule.turn_lanes)]
    packed = (lanes[0::2] << 4 | lanes[1::2]).transpose(1, 2, 0)
    words = [[" ".join(f"0x{byte:02x}" for byte in turn) for turn in row] for row in packed]
    guids, highest = fabric.switch_addresses["node_guid"], _highest_ports(fabric)
    for guid, all_kinds, last in zip(guids, rule.port_kind.tolist(), highest, strict=True):
        kinds = all_kinds[: last + 1]
        file.writelines(
            f"0x{guid:016x} {port_in} {port_out} {words[kind_in][kind_out]}\n"
            for port_in, kind_in in enumerate(kinds)
            for port_out, kind_out in enumerate(kinds[1:], 1)
        )
