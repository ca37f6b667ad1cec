"""Slurm's tree, in topology.conf or topology.yaml: each switch, with what hangs below it."""

import re
from collections import Counter
from pathlib import Path

import networkx as nx
import numpy as np
import yaml
from pydantic import AliasPath, BaseModel, Field, TypeAdapter, ValidationError

from optnet.errors import InputError, located
from optnet.files.writing import replacing
from optnet.network.fabric import Fabric
from optnet.network.graphs import from_graph
from optnet.network.hostlists import expand_hostlist, node_names
from optnet.network.limits import check_size

_KEYS = ("switchname", "nodes", "switches", "linkspeed")
_CABLES = re.compile(r"#\s*cables:(.*)")  # our own remark, for what Slurm has no key for


class _Switch(BaseModel, extra="forbid"):
    switch: str
    nodes: str = ""
    children: str = ""


class _Topology(BaseModel):
    topology: str
    cluster_default: bool = False
    switches: list[_Switch] = Field(default=[], validation_alias=AliasPath("tree", "switches"))


# A place, a switch, and how many cables each below it has, if more than one
_Entry = tuple[str, _Switch, dict[str, str]]


def read_topology_conf(path: Path, text: str) -> Fabric:
    entries = []
    for place, line in _lines(path, text):
        keys, remark = _keys_of(line.partition("#")[0], place), _CABLES.search(line)
        below = {"nodes": keys.get("nodes", ""), "children": keys.get("switches", "")}
        cables = dict(re.findall(r"(\S+)=(\d{1,3})\b", remark[1] if remark else ""))
        entries.append((place, _Switch(switch=keys["switchname"], **below), cables))
    return _tree(path, entries, [])


def read_topology_yaml(path: Path, text: str) -> Fabric:
    """Of several trees, the cluster's default counts, or else the first."""
    try:  # as plain text, or a switch named 01 would be a number
        topologies = TypeAdapter(list[_Topology]).validate_python(yaml.load(text, yaml.BaseLoader))
    except yaml.YAMLError as error:
        raise InputError(f"{path}: {' '.join(str(error).split())}. Correct its YAML.") from None
    except ValidationError as failure:
        first = failure.errors()[0]
        place = ", ".join([str(path), *map(str, first["loc"])])
        raise InputError(f"{place}: {first['msg']}. See Slurm's topology.yaml(5).") from None
    trees = sorted((one for one in topologies if one.switches), key=lambda t: not t.cluster_default)
    if not trees:
        raise InputError(f"{path}: it has no tree, and blocks hold no cables. Give a dump instead.")
    notes = [f"Of its topologies, '{trees[0].topology}' is read."] * (len(topologies) > 1)
    return _tree(path, [(f"{path}, '{one.switch}'", one, {}) for one in trees[0].switches], notes)


def _tree(path: Path, entries: list[_Entry], notes: list[str]) -> Fabric:
    graph, children, homes = nx.MultiGraph(), list[tuple[str, str, str, int]](), Counter[str]()
    for place, entry, cables in entries:
        switch = entry.switch
        if switch in graph:
            raise InputError(
                f"{place}: '{switch}' is defined twice ({graph.nodes[switch]['place']}). Keep one."
            )
        graph.add_node(switch, place=place, kind="switch")
        for node in dict.fromkeys(expand_hostlist(entry.nodes, place)):
            homes[node] += 1
            for number in range(int(cables.get(node, 1))):
                graph.add_node(
                    host := f"{switch}\0{node}\0{number}", place=place, kind="host", name=node
                )
                graph.add_edge(switch, host, place=place)
        below = dict.fromkeys(expand_hostlist(entry.children, place))
        children += [(switch, child, place, int(cables.get(child, 1))) for child in below]
        with located(place):
            check_size(0, len(homes), max(len(below), graph.degree(switch)))
    for switch, child, place, count in children:
        if child not in graph:
            raise InputError(f"{place}: nothing defines the switch '{child}'. Add it.")
        if not graph.has_edge(switch, child):
            graph.add_edges_from([(switch, child, {"place": place})] * count)
    if not homes:
        raise InputError(f"{path}: no switch has Nodes. Give at least one.")
    notes.append(f"{path.name} may leave switches and parallel cables out. A dump has them all.")
    if several := sum(count > 1 for count in homes.values()):
        notes.append(f"Nodes under several switches get a host on each ({several} found).")
    return from_graph(str(path), graph, notes)


def _lines(path: Path, text: str) -> list[tuple[str, str]]:
    """A backslash at its end joins a line to the next."""
    lines, joins = list[tuple[str, str]](), False
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        place, start = lines.pop() if joins else (f"{path}, line {number}", "")
        joins = line.endswith("\\") and "#" not in line
        lines.append((place, start + (line[:-1] if joins else line)))
    return [(place, line) for place, line in lines if line.partition("#")[0].strip()]


def _keys_of(line: str, place: str) -> dict[str, str]:
    pairs = [word.partition("=") for word in re.sub(r"\s*([=,])\s*", r"\1", line).split()]
    keys = {key.lower(): value.strip('"') for key, _, value in pairs}
    if len(keys) < len(pairs) or not keys.get("switchname") or not keys.keys() <= set(_KEYS):
        raise InputError(
            f"{place}: cannot read this. Write it like SwitchName=s1 Nodes=n[1-4], or with "
            "Switches=. Blocks and Include lines hold no cables."
        )
    return keys


def write_topology_conf(fabric: Fabric, path: Path) -> None:
    channels, nodes = fabric.channels, node_names(fabric, np.flatnonzero(fabric.computes))
    homes = fabric.host_switch[fabric.computes]
    levels = fabric.distances[np.unique(homes)].min(axis=0)
    for flat in np.flatnonzero(levels[channels.source] == levels[channels.target])[:1]:
        raise InputError(
            f"topology.conf holds only trees, but {fabric.describe_channel(flat)} joins two "
            "switches of one level. Write GraphML instead."
        )
    names = [re.sub(r"[^\w.-]+", "-", name, flags=re.ASCII) for name in fabric.switch_names]
    names = (
        names if len(set(names)) == len(names) else [f"{name}-{n}" for n, name in enumerate(names)]
    )
    with replacing(path) as file:
        for switch in np.argsort(levels, kind="stable"):
            peers = channels.target[slice(*channels.first[switch : switch + 2])]
            below = Counter(names[peer] for peer in peers if levels[peer] < levels[switch])
            below = below or Counter(nodes[host] for host in np.flatnonzero(homes == switch))
            key = "Switches" if levels[switch] else "Nodes"
            cables = "".join(f" {name}={count}" for name, count in below.items() if count > 1)
            line = f"SwitchName={names[switch]} {key}={','.join(below)}"
            print(f"{line} # cables:{cables}" if cables else line, file=file)
