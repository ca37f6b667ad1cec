"""Turn a networkx graph into a Fabric."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import networkx as nx

from optnet.helpers.errors import InputError, located
from optnet.network.assembly import Address, CableEnd, ListedNode, assemble
from optnet.network.cabling import FIRST_HOST_GUID, FIRST_SWITCH_GUID
from optnet.network.delays import delay_among
from optnet.network.fabric import MAX_PORT, Fabric, check_size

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


def fabric_from_networkx(name: str, graph: nx.Graph) -> Fabric:
    """Build a Fabric from a user's graph of any of networkx's classes.

    In a directed graph, an edge and its opposite are one cable.
    """
    plain = nx.MultiGraph()
    node_default = graph.graph.get("node_default", {})
    for key, data in graph.nodes(data=True):
        if str(key) in plain:
            raise InputError(f"{name}: two nodes are named '{key}'. Rename one.")
        plain.add_node(str(key))
        plain.nodes[str(key)].update(node_default | data, place=f"{name}, node '{key}'")
    edge_default = graph.graph.get("edge_default", {})
    for a, b, data in graph.edges(data=True):
        ends = str(a), str(b)
        if not graph.is_directed() or plain.number_of_edges(*ends) < graph.number_of_edges(a, b):
            place = {"place": f"{name}, edge '{a}' to '{b}'"}
            plain.add_edges_from([(*ends, edge_default | data | place)])
    return fabric_from_graph(name, plain)


def _declared_kind(attributes: dict[Any, Any]) -> str:
    """Return the word by which a graph's node states its kind, such as `leaf`, or "" for none."""
    found = {str(name).lower(): str(value).strip().lower() for name, value in attributes.items()}
    if any(found.get(flag) in ("true", "1") for flag in ("host", "is_host", "is_server")):
        return "host"
    return next((found[key] for key in KIND_KEYS if key in found), "")


def _node_kinds(graph: nx.MultiGraph) -> dict[str, str]:
    """Classify each node of the graph as `switch`, `host` or `aggregation`, by its attributes.

    An aggregation node is a host that runs no jobs. It must have a GUID and a single cable.
    """
    words = {key: _declared_kind(data) for key, data in graph.nodes.items()}
    inner = {word for key, word in words.items() if graph.degree(key) > 1}
    has_switches = not set(words.values()) <= HOST_KINDS
    kinds = {}
    for key, word in words.items():
        if word == "aggregation" and word not in inner and "guid" in graph.nodes[key]:
            kinds[key] = "aggregation"
        elif word in HOST_KINDS and has_switches:
            kinds[key] = "host"
        elif inner and word not in inner | SWITCH_KINDS:
            raise InputError(
                f"{graph.nodes[key]['place']}: all nodes marked '{word}' have one link, as hosts "
                "do. Give each a kind of host or switch."
            )
        else:
            kinds[key] = "switch"
    return kinds


def fabric_from_graph(name: str, graph: nx.MultiGraph, notes: Sequence[str] = ()) -> Fabric:
    """Build a Fabric from the graph that a file's reader has made, and add `notes` to it.

    The graph's nodes are strings. They and the edges have the attribute `place`, for messages.
    """
    fabric = assemble(name, _listed_nodes(name, graph))
    return replace(fabric, notes=(*fabric.notes, *notes))


def _listed_nodes(name: str, graph: nx.MultiGraph) -> dict[str, ListedNode]:
    """Return the graph's switches and adapters, with ports and addresses handed out.

    If the graph has no hosts as nodes, each switch gets one, or as many as its `hosts` says.
    """
    kinds = _node_kinds(graph)
    lists_hosts = any(kind != "switch" for kind in kinds.values())
    host_counts = {
        key: _whole_attribute(data, "hosts", 0 if lists_hosts else 1, MAX_PORT)
        for key, data in graph.nodes.items()
        if kinds[key] == "switch"
    }
    with located(name):
        check_size(len(host_counts), sum(host_counts.values()))
    nodes: dict[str, ListedNode] = {}
    for index, (key, data) in enumerate(graph.nodes.items()):
        is_switch = key in host_counts
        guid = _whole_attribute(
            data, "guid", FIRST_SWITCH_GUID + index if is_switch else 0, 2**64 - 1
        )
        address = Address(
            guid, _whole_attribute(data, "lid", 0, 0xFFFF), _whole_attribute(data, "lmc", 0, 7)
        )
        label = str(data.get("name", key))
        nodes[key] = ListedNode(
            data["place"], is_switch, label, guid, address, kinds[key] != "aggregation"
        )
    cables = [(a, b, data) for a, b, data in graph.edges(data=True)]
    for key, host_count in host_counts.items():
        for index in range(host_count):
            host = f"{key}\0{index}"
            switch = nodes[key]
            nodes[host] = ListedNode(switch.place, False, f"{switch.description}_h{index}", 0)
            cables.append((key, host, {"place": switch.place}))
    _invent_addresses(nodes)
    # Cables that name their ports go first; then hosts, and then links, take the free ports.
    cables.sort(key=lambda c: ("ports" not in c[2], nodes[c[0]].is_switch & nodes[c[1]].is_switch))
    for a, b, data in cables:
        _connect(nodes, a, b, data)
    return nodes


def _whole_attribute(data: dict[str, Any], key: str, default: int, most: int) -> int:
    """Return a node's attribute as a whole number from 0 to `most`, written in decimal or hex."""
    text = str(data.get(key, default)).strip().removesuffix(".0")
    if not re.fullmatch("0x[0-9a-fA-F]{1,16}|[1-9][0-9]{0,19}|0", text) or int(text, 0) > most:
        raise InputError(f"{data['place']}: {key} must be a whole number from 0 to {most}.")
    return int(text, 0)


def _invent_addresses(nodes: dict[str, ListedNode]) -> None:
    """Give a GUID to each node that lacks one, and LIDs to all nodes if none has any."""
    has_lids = any(node.address.lid for node in nodes.values())
    for index, node in enumerate(nodes.values()):
        if not node.guid:
            node.guid = FIRST_HOST_GUID + 2 * index
            node.address = node.address._replace(port_guid=node.guid + 1)
        if not has_lids:
            node.address = node.address._replace(lid=index + 1, lmc=0)


def _connect(nodes: dict[str, ListedNode], a: str, b: str, data: dict[str, Any]) -> None:
    """Plug the cable of one edge into both nodes, at the ports that it names or the next free."""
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
        port_b = port_a + 1 if a == b else max(nodes[b].cables, default=0) + 1
        with located(place):
            check_size(0, 0, max(port_a, port_b))
    speed = str(data.get("ib_speed", ""))
    delay = delay_among(data, place)
    for key, port, peer, peer_port in ((a, port_a, b, port_b), (b, port_b, a, port_a)):
        node = nodes[key]
        if node.cables and not node.is_switch:
            raise InputError(f"{place}: host '{key}' has two cables. Give each port a node.")
        node.plug(port, CableEnd(place, peer, peer_port, node.address, speed, delay=delay))
