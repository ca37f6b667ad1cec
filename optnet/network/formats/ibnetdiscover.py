"""The node records that `ibnetdiscover` prints, and ibsim's net files, which share their form."""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from itertools import count
from pathlib import Path

from optnet.helpers.errors import InputError
from optnet.helpers.files.writing import replacing
from optnet.network.assembly import Address, CableEnd, ListedNode
from optnet.network.cabling import FIRST_HOST_GUID, FIRST_SWITCH_GUID
from optnet.network.fabric import Fabric, without_guid
from optnet.network.formats.description import FabricFile, FabricFormat, FabricWriter
from optnet.network.formats.dumps import dump_reader
from optnet.network.nodes import may_compute

LANES_BY_CODE = (0, 1, 2, 4, 8, 15)  # VLCap, which `ibnetdiscover -f` prints as v=
NO_JOBS = "runs no jobs"  # our own remark on an adapter, for which the format has no field
MAX_DESCRIPTION = 63  # characters

_NODE_START = re.compile(r'(?im)^[ \t]*(?:Switch|Ca|Hca|Rt)[ \t]*\d+[ \t]*"')
_NODE = re.compile(r'([A-Za-z]+)\s*(\d{1,3})\s*"([^"]+)"\s*(?:#\s*(?:"(.*)")?(.*))?')
_PORT_START = re.compile(r"\[\d+\]")
_PORT = re.compile(
    r"\[(?P<port>\d{1,9})\](?:\[ext \d+\])?(?:\((?P<guid>[0-9a-f]{1,16})\))?\s*"
    r'"(?P<peer>[^"]+)"\s*(?:\[(?P<peer_port>\d{1,9})\])?[^#]*(?:#(?P<comment>.*))?',
    re.I,
)
_GUID_NAME = re.compile(r"[SHR]-([0-9a-f]{16})", re.I)
_GUID_LINE = re.compile(r"(switch|ca|hca|rt)guids?\s*=\s*0x([0-9a-f]{1,15}|[0-9a-f]{16})\b", re.I)
_LID = re.compile(r"\blid\s+(\d{1,5})\b(?:\s+lmc\s+([0-7])\b)?")
_SPEED = re.compile(r"(?<!\S)(?:[1-9]\d*|\?+)[xX](?: ?[A-Z?]\S*|\S*)|(?<!\S)[\d.]+Gbps\b")
_LANE_CAP = re.compile(r"(?<!\S)v=([1-5])(?!\S)")


def read_records(path: Path, text: str) -> dict[str, ListedNode]:
    """Return the switches and adapters in ibnetdiscover's output, by their quoted names.

    Other lines, such as progress, errors, prompts and headings, are passed over.
    """
    nodes: dict[str, ListedNode] = {}
    node = None
    # A net file need not give GUIDs. ibsim then counts them up, and so do we.
    next_guid = {True: FIRST_SWITCH_GUID, False: FIRST_HOST_GUID}
    for place, line in FabricFile(path, text).lines():
        if assignment := _GUID_LINE.match(line):
            next_guid[assignment[1].lower() == "switch"] = int(assignment[2], 16)
        elif _NODE_START.match(line):
            key, node = _read_node(line, place, next_guid)
            if key in nodes:
                raise InputError(
                    f"{place}: '{key}' is described twice ({nodes[key].place}). "
                    "Keep one dump in the file."
                )
            nodes[key] = node
        elif _PORT_START.match(line):
            _read_port(line, place, node)
    if not any(_GUID_NAME.fullmatch(key) for key in nodes):
        _fill_in_lids(nodes)
    return nodes


def _read_node(line: str, place: str, next_guid: dict[bool, int]) -> tuple[str, ListedNode]:
    """Parse the line that starts a node's record, and return the node's key and the node.

    `next_guid` holds the GUID for the next switch (True) and the next adapter (False) that names
    none. It is advanced.
    """
    match = _NODE.match(line)
    if match is None:
        raise InputError(f'{place}: cannot read this node. Write it like: Switch 8 "name"')
    kind, ports, key, description, remarks = match.groups()
    is_switch = kind.lower() == "switch"
    # The chips of a chassis may repeat `switchguid=`, but the quoted name holds each one's own.
    named = _GUID_NAME.fullmatch(key)
    guid = int(named[1], 16) if named else next_guid[is_switch]
    next_guid[is_switch] = guid + (1 if is_switch else int(ports) + 1)
    description = key if description is None else description
    is_marked = NO_JOBS in (remarks or "")
    computes = may_compute(description, is_router=kind.lower() == "rt") and not is_marked
    return key, ListedNode(
        place, is_switch, description, guid, _address_in(guid, remarks or ""), computes
    )


def _read_port(line: str, place: str, node: ListedNode | None) -> None:
    """Parse the line of one port, and plug its cable into `node`."""
    match = _PORT.match(line)
    if node is None:
        raise InputError(
            f"{place}: a port comes before any Switch or Ca line. "
            "The file seems cut off: save the whole of it again."
        )
    if match is None:
        raise InputError(
            f'{place}: cannot read this port. Write it like [1] "peer"[3], or, if the file is '
            "cut off, save the whole of it again."
        )
    port = int(match["port"])
    comment = match["comment"] or ""
    guid = int(match["guid"], 16) if match["guid"] else (node.guid + port) % 2**64
    # The peer's description stands in quotes, and may hold anything.
    before = comment.partition('"')[0]
    after = comment.rpartition('"')[2]
    speed, lane_cap = _SPEED.search(after), _LANE_CAP.search(after)
    peer_port = int(match["peer_port"] or 1)
    node.plug(
        port,
        CableEnd(
            place,
            match["peer"],
            peer_port,
            _address_in(guid, before),
            speed[0].replace(" ", "") if speed else "",
            LANES_BY_CODE[int(lane_cap[1])] if lane_cap else 0,
        ),
    )


def _address_in(port_guid: int, remarks: str) -> Address:
    """Return a port's address, with the LID and the LMC that its comment gives, if any."""
    match = _LID.search(remarks)
    return Address(port_guid, int(match[1]), int(match[2] or 0)) if match else Address(port_guid)


def _fill_in_lids(nodes: dict[str, ListedNode]) -> None:
    """Give a free LID to each switch and adapter port of a hand-written net that has none.

    OpenSM maps these LIDs to its own through the port GUIDs.
    """
    taken = [node.address for node in nodes.values()]
    taken += [cable.address for node in nodes.values() for cable in node.cables.values()]
    free = count(max(address.lid + 2**address.lmc for address in taken))
    for node in nodes.values():
        if node.is_switch:
            node.address = node.address._replace(lid=node.address.lid or next(free))
            continue
        for port, cable in node.cables.items():
            address = cable.address._replace(lid=cable.address.lid or next(free))
            node.cables[port] = cable._replace(address=address)


def write_net_file(fabric: Fabric, path: Path) -> None:
    """Write the fabric for ibsim, as ibnetdiscover's records, with GUIDs, LIDs and speeds."""
    switch_ids = [f'"S-{guid:016x}"' for guid in fabric.switch_addresses["node_guid"]]
    switch_lids = fabric.switch_addresses["lid"]
    switch_ports: list[dict[int, str]] = [{} for _ in switch_ids]
    adapters: dict[int, dict[int, tuple[int, str]]] = defaultdict(dict)
    adapter_ids: dict[int, int] = {}
    named = set[int]()
    ends = zip(fabric.channels.source, fabric.channels.port, strict=True)
    speeds = Counter(fabric.speed_of(*end) for end in ends)
    usual = max(filter(None, speeds), key=speeds.__getitem__, default="4xSDR")

    def speed(switch: int, port: int) -> str:
        """Return the remark on a cable's speed and, if they are known, its lanes."""
        lanes = 0 if fabric.port_lanes is None else fabric.port_lanes[switch, port]
        cap = f" v={bisect_right(LANES_BY_CODE, lanes) - 1}" if lanes else ""
        return (fabric.speed_of(switch, port) or usual) + cap

    for link in fabric.links.tolist():
        for a, port_a, b, port_b in (link, link[2:] + link[:2]):
            remark = f'"{_quotable_description(fabric.switch_names[b])}" lid {switch_lids[b]}'
            switch_ports[a][port_a] = f"{switch_ids[b]}[{port_b}]\t# {remark} {speed(a, port_a)}"
    for host in fabric.host_addresses["port"].argsort(kind="stable"):
        node, guid, port, lid, lmc = fabric.host_addresses[host].item()
        # ibsim ignores a port's GUID, and counts it up from `caguid`. Tables and policies name
        # ports, so it is the adapter's GUID that has to give way.
        base = (guid - port) % 2**64
        adapter = adapter_ids.setdefault(base, guid if node in named else node)
        named.add(adapter)
        switch, switch_port = fabric.host_switch[host], fabric.host_port[host]
        end = f'"H-{adapter:016x}"[{port}]({guid:x})'
        name = _quotable_description(fabric.host_names[host])
        rate = speed(switch, switch_port)
        switch_ports[switch][switch_port] = f'{end}\t# "{name}" lid {lid} {rate}'
        remark = f'lid {lid} lmc {lmc} "" lid {switch_lids[switch]} {rate}'
        cable = f"({guid:x})\t{switch_ids[switch]}[{switch_port}]\t# {remark}"
        adapters[base][port] = host, cable
    with replacing(path) as file:
        for switch, (guid, _, _, lid, lmc) in enumerate(fabric.switch_addresses.tolist()):
            name = _quotable_description(fabric.switch_names[switch])
            file.write(
                f"switchguid=0x{guid:x}\nSwitch\t{fabric.highest_port} {switch_ids[switch]}\t"
                f'# "{name}" base port 0 lid {lid} lmc {lmc}\n'
            )
            file.writelines(
                f"[{port}]\t{end}\n" for port, end in sorted(switch_ports[switch].items())
            )
            file.write("\n")
        for base, ports in adapters.items():
            hosts = [host for _, (host, _) in sorted(ports.items())]
            remark = f'"{_quotable_description(fabric.host_names[hosts[0]])}"'
            if not fabric.computes[hosts].any():
                remark += f" {NO_JOBS}"
            file.write(f"caguid=0x{base:x}\n")
            file.write(f'Ca\t{max(ports)} "H-{adapter_ids[base]:016x}"\t# {remark}\n')
            file.writelines(f"[{port}]{cable}\n" for port, (_, cable) in sorted(ports.items()))
            file.write("\n")


def _quotable_description(name: str) -> str:
    """Return a name as a node description: short enough, and with no quote to end it early."""
    return without_guid(name).replace('"', "'")[:MAX_DESCRIPTION]


RECORDS = FabricFormat(
    "ibnetdiscover's records",
    dump_reader(lambda file: read_records(file.path, file.text), holds_lmc=True),
    _NODE_START.pattern,
    writer=FabricWriter(write_net_file, (".net", ".topo")),
)
