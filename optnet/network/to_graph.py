"""A Fabric as a networkx graph."""

from typing import Any

import networkx as nx


def to_networkx(fabric: Any) -> nx.MultiGraph:
    """Switches are the nodes s0, s1, ... and hosts h0, h1, ..."""
    graph = nx.MultiGraph()

    def speed(switch: int, port: int) -> dict[str, str]:
        return {"ib_speed": known} if (known := fabric.speed_of(switch, port)) else {}

    def delay(switch: int, port: int) -> dict[str, float]:
        own = fabric.channel_delays[fabric.channels.at[switch, port]]
        return {f"delay_{unit}": float(str(own[unit])) for unit in own.dtype.names if own[unit]}

    for prefix, names, addresses in (
        ("s", fabric.switch_names, fabric.switch_addresses),
        ("h", fabric.host_names, fabric.host_addresses),
    ):
        for index, (_, guid, _, lid, lmc) in enumerate(addresses.tolist()):
            kind = (
                "switch" if prefix == "s" else "host" if fabric.computes[index] else "aggregation"
            )
            details = {"name": names[index], "guid": f"0x{guid:016x}", "lid": lid, "lmc": lmc}
            graph.add_node(f"{prefix}{index}", kind=kind, **details)
    for a, port_a, b, port_b in fabric.links.tolist():
        ports = f"s{a}:{port_a} s{b}:{port_b}"
        graph.add_edge(f"s{a}", f"s{b}", ports=ports, **speed(a, port_a), **delay(a, port_a))
    for host, (switch, port) in enumerate(zip(fabric.host_switch, fabric.host_port, strict=True)):
        own_port = fabric.host_addresses["port"][host]
        ports = f"s{switch}:{port} h{host}:{own_port}"
        graph.add_edge(f"s{switch}", f"h{host}", ports=ports, **speed(switch, port))
    return graph
