"""Slurm's tree, in topology.conf or topology.yaml: each switch, with what hangs below it."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import yaml
from pydantic import AliasPath, BaseModel, Field, TypeAdapter, ValidationError, model_validator

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError, located
from optnet.helpers.files.writing import replacing
from optnet.network.fabric import Fabric
from optnet.network.graphs import from_graph
from optnet.network.hostlists import expand_hostlist, node_names
from optnet.network.limits import check_size

_KEYS = ("switchname", "nodes", "switches", "linkspeed", "level")  # scontrol adds the level
_WORD = re.compile(r"""(?:"[^"]*"|\S)+""")
_CABLES = re.compile(r"#\s*cables:(.*)")  # our own remark, for what Slurm has no key for


class _TextLoader(yaml.BaseLoader):
    """Keeps every value but null as text, or a switch named 01 would be a number."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """A key whose value is null is left out."""
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            raise yaml.MarkedYAMLError(problem="a key is given twice", problem_mark=node.start_mark)
        return {key: value for key, value in mapping.items() if value is not None}


_NULL = "tag:yaml.org,2002:null"
_TextLoader.add_implicit_resolver(_NULL, re.compile(r"(?:~|null|Null|NULL|)$"), [*"~nN", ""])
_TextLoader.add_constructor(_NULL, lambda loader, node: None)


class _Switch(BaseModel, extra="forbid"):
    switch: str
    nodes: str = ""
    children: str = ""


class _Topology(BaseModel):
    topology: str
    cluster_default: bool = False
    switches: list[_Switch] = Field(default=[], validation_alias=AliasPath("tree", "switches"))

    @model_validator(mode="before")
    @classmethod
    def _has_one_kind(cls, given: Any) -> Any:
        """Slurm keeps adding kinds, so a misspelt key only shows as a second one."""
        others = (
            [key for key in given if key not in cls.model_fields] if type(given) is dict else []
        )
        if len(others) > 1:
            raise ValueError(f"only one of {' and '.join(others)} can stand here")
        return given


# A place, a switch, and how many cables each below it has, if more than one
_Entry = tuple[str, _Switch, dict[str, str]]


def read_topology_conf(path: Path, text: str) -> Fabric:
    entries, speeds = [], set()
    for place, line in _lines(path, text):
        keys, remark = _keys_of(line.partition("#")[0], place), _CABLES.search(line)
        below = {"nodes": keys.get("nodes", ""), "children": keys.get("switches", "")}
        cables = dict(re.findall(r"(\S+)=(\d{1,3})\b", remark[1] if remark else ""))
        entries.append((place, _Switch(switch=keys["switchname"], **below), cables))
        speeds.add(keys.get("linkspeed", "1"))
    notes = ["As in Slurm, LinkSpeed is not used. A dump has speeds."] if len(speeds) > 1 else []
    return _tree(path, entries, notes)


def read_topology_yaml(path: Path, text: str) -> Fabric:
    """Of several trees, the cluster's default counts, or else the first."""
    try:
        topologies = TypeAdapter(list[_Topology]).validate_python(yaml.load(text, _TextLoader))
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
    inherited = _nodes_further_down(entries)
    for place, entry, cables in entries:
        switch = entry.switch
        if switch in graph:
            raise InputError(
                f"{place}: '{switch}' is defined twice ({graph.nodes[switch]['place']}). Keep one."
            )
        graph.add_node(switch, place=place, kind="switch")
        for node in dict.fromkeys(expand_hostlist(entry.nodes, place)):
            if node in inherited.get(switch, ()):
                continue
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


def _nodes_further_down(entries: list[_Entry]) -> dict[str, set[str]]:
    """For each switch with both nodes and children, the nodes that hang under its children.

    `scontrol show topology` lists those again at every switch above them.
    """
    below, nodes = nx.DiGraph(), {}
    for place, entry, _ in entries:
        nodes[entry.switch] = set(expand_hostlist(entry.nodes, place))
        children = expand_hostlist(entry.children, place)
        below.add_edges_from((entry.switch, child) for child in children)
    return {
        switch: set().union(*(nodes.get(lower, ()) for lower in nx.descendants(below, switch)))
        for switch in below
        if nodes.get(switch)
    }


def _lines(path: Path, text: str) -> list[tuple[str, str]]:
    """A backslash at its end joins a line to the next."""
    lines, joins = list[tuple[str, str]](), False
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        place, start = lines.pop() if joins else (f"{path}, line {number}", "")
        joins = line.endswith("\\") and "#" not in line
        lines.append((place, start + (line[:-1] if joins else line)))
    return [(place, line) for place, line in lines if line.partition("#")[0].strip()]


def _keys_of(line: str, place: str) -> dict[str, str]:
    words = _WORD.findall(re.sub(r"\s*([=,])\s*", r"\1", line))
    pairs = [word.partition("=") for word in words]
    keys = {key.lower(): value.strip('"') for key, _, value in pairs}
    if len(keys) < len(pairs) or not keys.get("switchname") or not keys.keys() <= set(_KEYS):
        raise InputError(
            f"{place}: cannot read this. Write it like SwitchName=s1 Nodes=n[1-4], or with "
            "Switches=. Blocks and Include lines hold no cables."
        )
    return {key: value for key, value in keys.items() if value != "(null)" or key == "switchname"}


def _levels(fabric: Fabric, leaves: Array) -> Array:
    """[switch] -> 0 for a leaf, and for any other switch more than for those below it."""
    levels = fabric.distances[leaves].min(axis=0)
    peers = np.diff(fabric.adjacency.indptr)
    is_tree = peers.sum() == 2 * (fabric.switch_count - 1)
    is_even = (levels[fabric.channels.source] != levels[fabric.channels.target]).all()
    is_leaf = np.isin(np.arange(fabric.switch_count), leaves)
    if not is_tree or is_leaf.all() or (is_leaf != (peers == 1)).any():
        return levels
    tops = [s for s in np.flatnonzero(~is_leaf).tolist() if _has_no_parent(fabric, levels, s)]
    if is_even and len(tops) == 1:
        return levels
    # The cabling of an uneven tree does not show its root. Files list that first or last.
    central = np.where(is_leaf, np.inf, fabric.distances.max(axis=0)).argmin()
    root = next(switch for switch in (0, fabric.switch_count - 1, central) if not is_leaf[switch])
    depths = fabric.distances[root]
    return np.where(is_leaf, 0, depths.max() - depths)


def _has_no_parent(fabric: Fabric, levels: Array, switch: int) -> bool:
    return all(levels[peer] <= levels[switch] for _, peer in fabric.neighbours[switch])


def write_topology_conf(fabric: Fabric, path: Path) -> None:
    channels, nodes = fabric.channels, node_names(fabric, np.flatnonzero(fabric.computes))
    homes = fabric.host_switch[fabric.computes]
    levels = _levels(fabric, np.unique(homes))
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
