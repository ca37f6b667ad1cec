"""Write a fabric for ibsim, in the form of ibnetdiscover's records, GUIDs and LIDs included."""

from bisect import bisect_right
from collections import Counter, defaultdict
from pathlib import Path

from optnet.helpers.files.writing import replacing
from optnet.network.fabric import Fabric, described
from optnet.network.formats.ibnetdiscover import LANES_BY_CODE, NO_JOBS

MAX_DESCRIPTION = 63


def write_net_file(fabric: Fabric, path: Path) -> None:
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
        lanes = 0 if fabric.port_lanes is None else fabric.port_lanes[switch, port]
        cap = f" v={bisect_right(LANES_BY_CODE, lanes) - 1}" if lanes else ""
        return (fabric.speed_of(switch, port) or usual) + cap

    for link in fabric.links.tolist():
        for a, port_a, b, port_b in (link, link[2:] + link[:2]):
            remark = f'"{_description(fabric.switch_names[b])}" lid {switch_lids[b]}'
            switch_ports[a][port_a] = f"{switch_ids[b]}[{port_b}]\t# {remark} {speed(a, port_a)}"
    for host in fabric.host_addresses["port"].argsort(kind="stable"):
        node, guid, port, lid, lmc = fabric.host_addresses[host].item()
        # ibsim ignores a port's GUID, and counts it up from `caguid`. Tables and policies name
        # ports, so it is the adapter's GUID that has to give way.
        base = (guid - port) % 2**64
        named.add(adapter := adapter_ids.setdefault(base, guid if node in named else node))
        switch, switch_port = fabric.host_switch[host], fabric.host_port[host]
        end = f'"H-{adapter:016x}"[{port}]({guid:x})'
        name, rate = _description(fabric.host_names[host]), speed(switch, switch_port)
        switch_ports[switch][switch_port] = f'{end}\t# "{name}" lid {lid} {rate}'
        remark = f'lid {lid} lmc {lmc} "" lid {switch_lids[switch]} {rate}'
        cable = f"({guid:x})\t{switch_ids[switch]}[{switch_port}]\t# {remark}"
        adapters[base][port] = host, cable
    with replacing(path) as file:
        for switch, (guid, _, _, lid, lmc) in enumerate(fabric.switch_addresses.tolist()):
            file.write(
                f"switchguid=0x{guid:x}\nSwitch\t{fabric.highest_port} {switch_ids[switch]}\t"
                f'# "{_description(fabric.switch_names[switch])}" base port 0 lid {lid} lmc {lmc}\n'
            )
            file.writelines(
                f"[{port}]\t{end}\n" for port, end in sorted(switch_ports[switch].items())
            )
            file.write("\n")
        for base, ports in adapters.items():
            hosts = [host for _, (host, _) in sorted(ports.items())]
            remark = f'"{_description(fabric.host_names[hosts[0]])}"'
            if not fabric.computes[hosts].any():
                remark += f" {NO_JOBS}"
            file.write(f"caguid=0x{base:x}\n")
            file.write(f'Ca\t{max(ports)} "H-{adapter_ids[base]:016x}"\t# {remark}\n')
            file.writelines(f"[{port}]{cable}\n" for port, (_, cable) in sorted(ports.items()))
            file.write("\n")


def _description(name: str) -> str:
    """With no quote to end it early."""
    return described(name).replace('"', "'")[:MAX_DESCRIPTION]
