"""A Fabric from a networkx graph."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import networkx as nx

from optnet.helpers.errors import InputError, located
from optnet.network.assembly import Address, Cable, Node, assemble
from optnet.network.cabling import FIRST_HOST_GUID, FIRST_SWITCH_GUID
from optnet.network.delays import delay_among
from optnet.network.fabric import Fabric
from optnet.network.limits import MAX_PORT, check_size

HOST_KINDS = {
    "host",
    "ca",
    "hca",
    "server",
    "node",
    "compute",
    "endpoint",
    "terminal",
    "nic",
    "gpu",
}
SWITCH_KINDS = {"", "switch", "sw", "router", "leaf", "spine", "tor", "edge", "core"}
KIND_KEYS = ("kind", "type", "node_type", "nodetype", "role", "class", "layer")


def nodes_of_graph(name: str, graph: nx.Graph) -> dict[str, Node]:
    """From any of networkx's classes. In a directed one, an edge and its opposite are one cable."""
    plain, default = nx.MultiGraph(), graph.graph.get("node_default", {})
    for key, data in graph.nodes(data=True):
        if str(key) in plain:
            raise InputError(f"{name}: two nodes are named '{key}'. Rename one.")
        plain.add_node(str(key))
        plain.nodes[str(key)].update(default | data, place=f"{name}, node '{key}'")
    edge_default = graph.graph.get("edge_default", {})
    for a, b, data in graph.edges(data=True):
        if not graph.is_directed() or plain.number_of_edges(str(a), str(b)) < graph.number_of_edges(
            a, b
        ):
            place = {"place": f"{name}, edge '{a}' to '{b}'"}
            plain.add_edges_from([(str(a), str(b), edge_default | data | place)])
    return _nodes(name, plain)


def _kinds(graph: nx.MultiGraph) -> dict[str, str]:
    """`host`, `aggregation` or `switch`. An aggregation node is a host with one cable."""
    words = {}
    for key, data in graph.nodes.items():
        found = {str(name).lower(): str(value).strip().lower() for name, value in data.items()}
        flagged = any(found.get(flag) in ("true", "1") for flag in ("host", "is_host", "is_server"))
        words[key] = (
            "host" if flagged else next((found[one] for one in KIND_KEYS if one in found), "")
        )
    inner = {word for key, word in words.items() if graph.degree(key) > 1}
    has_switches = not set(words.values()) <= HOST_KINDS
    kinds = {}
    for key, word in words.items():
        is_aggregation = word == "aggregation" and word not in inner and "guid" in graph.nodes[key]
        kinds[key] = (
            word if is_aggregation else "host" if word in HOST_KINDS and has_switches else "switch"
        )
        if kinds[key] == "switch" and inner and word not in inner | SWITCH_KINDS:
            raise InputError(
                f"{graph.nodes[key]['place']}: all nodes marked '{word}' have one link, as hosts "
                "do. Give each a kind of host or switch."
            )
    return kinds


def from_graph(name: str, graph: nx.MultiGraph, notes: Sequence[str] = ()) -> Fabric:
    """Its nodes are strings, and they and its edges have a `place` for messages."""
    fabric = assemble(name, _nodes(name, graph))
    return replace(fabric, notes=(*fabric.notes, *notes))


def _nodes(name: str, graph: nx.MultiGraph) -> dict[str, Node]:
    kinds = _kinds(graph)
    lists_hosts = any(kind != "switch" for kind in kinds.values())
    host_counts = {
        key: _number(data, "hosts", int(not lists_hosts), MAX_PORT)
        for key, data in graph.nodes.items()
        if kinds[key] == "switch"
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
    return nodes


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
    speed, delay = str(data.get("ib_speed", "")), delay_among(data, place)
    for key, port, peer, peer_port in ((a, port_a, b, port_b), (b, port_b, a, port_a)):
        node = nodes[key]
        if node.cables and not node.is_switch:
            raise InputError(f"{place}: host '{key}' has two cables. Give each port a node.")
        node.plug(port, Cable(place, peer, peer_port, node.address, speed, delay=delay))
