"""A Fabric from a networkx graph, and back."""

import re
from typing import Any

import networkx as nx

from optnet.errors import InputError, located
from optnet.network.assembly import Address, Cable, Node, assemble
from optnet.network.cabling import FIRST_HOST_GUID, FIRST_SWITCH_GUID
from optnet.network.fabric import Fabric
from optnet.network.limits import MAX_PORT, check_size

HOST_KINDS = {"host", "ca", "hca", "aggregation"}


def from_graph(name: str, graph: nx.MultiGraph, link_rates: bool = True) -> Fabric:
    kinds = {
        key: str(data.get("kind", data.get("type", ""))).lower()
        for key, data in graph.nodes.items()
    }
    lists_hosts = not HOST_KINDS.isdisjoint(kinds.values())
    host_counts = {
        key: _number(data, "hosts", int(not lists_hosts), MAX_PORT)
        for key, data in graph.nodes.items()
        if kinds[key] not in HOST_KINDS
    }
    with located(name):
        check_size(len(host_counts), sum(host_counts.values()))
    nodes: dict[str, Node] = {}
    for index, (key, data) in enumerate(graph.nodes.items()):
        is_switch = key in host_counts
        guid = _number(data, "guid", FIRST_SWITCH_GUID + index if is_switch else 0, 2**64 - 1)
        address = Address(guid, _number(data, "lid", 0, 0xFFFF), _number(data, "lmc", 0, 7))
        label = str(data.get("name", key))
        nodes[key] = Node(
            data["place"], is_switch, label, guid, address, kinds[key] != "aggregation"
        )
    cables = [(a, b, data) for a, b, data in graph.edges(data=True)]
    for key, host_count in host_counts.items():
        for index in range(host_count):
            host, switch = f"{key}\0{index}", nodes[key]
            nodes[host] = Node(switch.place, False, f"{switch.description}_h{index}", 0)
            cables.append((key, host, {"place": switch.place}))
    _invent_addresses(nodes)
    # Cables that name their ports go first; then hosts, and then links, take the free ports.
    cables.sort(key=lambda c: ("ports" not in c[2], nodes[c[0]].is_switch & nodes[c[1]].is_switch))
    for a, b, data in cables:
        _connect(nodes, a, b, data)
    return assemble(name, nodes, link_rates)


def _number(data: dict[str, Any], key: str, default: int, most: int) -> int:
    text = str(data.get(key, default)).strip().removesuffix(".0")
    if not re.fullmatch("0x[0-9a-fA-F]{1,16}|[1-9][0-9]{0,19}|0", text) or int(text, 0) > most:
        raise InputError(f"{data['place']}: {key} must be a whole number from 0 to {most}.")
    return int(text, 0)


def _invent_addresses(nodes: dict[str, Node]) -> None:
    has_lids = any(node.address.lid for node in nodes.values())
    for index, node in enumerate(nodes.values()):
        if not node.guid:
            node.guid = FIRST_HOST_GUID + 2 * index
            node.address = node.address._replace(port_guid=node.guid + 1)
        if not has_lids:
            node.address = node.address._replace(lid=index + 1, lmc=0)


def _connect(nodes: dict[str, Node], a: str, b: str, data: dict[str, Any]) -> None:
    place = data["place"]
    if "ports" in data:
        given = re.fullmatch(r"(.+):(\d{1,3}) (.+):(\d{1,3})", str(data["ports"]))
        if given is None or {given[1], given[3]} != {a, b}:
            raise InputError(f"{place}: write its ports like '{a}:1 {b}:3', or leave them out.")
        a = given[1]
        port_a = int(given[2])
        b = given[3]
        port_b = int(given[4])
    else:
        port_a = max(nodes[a].cables, default=0) + 1
        port_b = max(nodes[b].cables, default=0) + 1 + (a == b)
        with located(place):
            check_size(0, 0, max(port_a, port_b))
    for key, port, peer, peer_port in ((a, port_a, b, port_b), (b, port_b, a, port_a)):
        node = nodes[key]
        if node.cables and not node.is_switch:
            raise InputError(f"{place}: host '{key}' has two cables. Give each port a node.")
        node.plug(port, Cable(place, peer, peer_port, node.address, str(data.get("ib_speed", ""))))


def to_networkx(fabric: Fabric) -> nx.MultiGraph:
    """Switches are the nodes s0, s1, ... and hosts h0, h1, ..."""
    graph = nx.MultiGraph()

    def speed(switch: int, port: int) -> dict[str, str]:
        return {"ib_speed": known} if (known := fabric.speed_of(switch, port)) else {}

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
        graph.add_edge(f"s{a}", f"s{b}", ports=f"s{a}:{port_a} s{b}:{port_b}", **speed(a, port_a))
    for host, (switch, port) in enumerate(zip(fabric.host_switch, fabric.host_port, strict=True)):
        own_port = fabric.host_addresses["port"][host]
        ports = f"s{switch}:{port} h{host}:{own_port}"
        graph.add_edge(f"s{switch}", f"h{host}", ports=ports, **speed(switch, port))
    return graph
