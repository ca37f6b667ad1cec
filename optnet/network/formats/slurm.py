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
from optnet.network.fabric import Fabric, check_size
from optnet.network.formats.description import FabricFile, FabricFormat, FabricWriter
from optnet.network.graphs import fabric_from_graph
from optnet.network.hostlists import expand_hostlist, node_names

_KEYS = ("switchname", "nodes", "switches", "linkspeed", "level")  # scontrol adds the level
_WORD = re.compile(r"""(?:"[^"]*"|\S)+""")
_CABLES = re.compile(r"#\s*cables:(.*)")  # our own remark, for what Slurm has no key for


class _TextLoader(yaml.BaseLoader):
    """A YAML loader that keeps every value but null as text, so that 01 stays a name."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Build a dictionary without the keys whose value is null. Refuse a key given twice."""
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            raise yaml.MarkedYAMLError(problem="a key is given twice", problem_mark=node.start_mark)
        return {key: value for key, value in mapping.items() if value is not None}


_NULL = "tag:yaml.org,2002:null"
_TextLoader.add_implicit_resolver(_NULL, re.compile(r"(?:~|null|Null|NULL|)$"), [*"~nN", ""])
_TextLoader.add_constructor(_NULL, lambda loader, node: None)


class _TreeSwitch(BaseModel, extra="forbid"):
    """One switch of Slurm's tree, with the host lists of the nodes and the switches below it."""

    switch: str
    nodes: str = ""
    children: str = ""


class _Topology(BaseModel):
    """One topology of a topology.yaml. It has switches only if it is a tree."""

    topology: str
    cluster_default: bool = False
    switches: list[_TreeSwitch] = Field(default=[], validation_alias=AliasPath("tree", "switches"))

    @model_validator(mode="before")
    @classmethod
    def _has_one_kind(cls, given: Any) -> Any:
        """Refuse a topology that has more than one key for its kind, such as `tree` or `block`.

        Slurm keeps adding kinds, so a misspelt key only shows as a second one.
        """
        if isinstance(given, dict):
            kinds = [key for key in given if key not in cls.model_fields]
            if len(kinds) > 1:
                raise ValueError(f"only one of {' and '.join(kinds)} can stand here")
        return given


# An entry is a place, a switch, and the number of cables to each name below it that has several.
_SwitchEntry = tuple[str, _TreeSwitch, dict[str, str]]


def read_topology_conf(file: FabricFile) -> Fabric:
    """Read a fabric from Slurm's topology.conf, or from the output of `scontrol show topology`."""
    entries = []
    speeds = set()
    for place, line in _joined_lines(file):
        keys = _keys_of(line.partition("#")[0], place)
        remark = _CABLES.search(line)
        below = {"nodes": keys.get("nodes", ""), "children": keys.get("switches", "")}
        cables = dict(re.findall(r"(\S+)=(\d{1,3})\b", remark[1] if remark else ""))
        entries.append((place, _TreeSwitch(switch=keys["switchname"], **below), cables))
        speeds.add(keys.get("linkspeed", "1"))
    notes = ["As in Slurm, LinkSpeed is not used. A dump has speeds."] if len(speeds) > 1 else []
    return _fabric_of_tree(file.path, entries, notes)


def read_topology_yaml(file: FabricFile) -> Fabric:
    """Read a fabric from Slurm's topology.yaml: the cluster's default tree, or else the first."""
    path, text = file.path, file.text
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
    notes = [f"Of its topologies, '{trees[0].topology}' is read."] if len(topologies) > 1 else []
    return _fabric_of_tree(
        path, [(f"{path}, '{one.switch}'", one, {}) for one in trees[0].switches], notes
    )


def _fabric_of_tree(path: Path, entries: list[_SwitchEntry], notes: list[str]) -> Fabric:
    """Build the fabric of Slurm's switch entries. A node gets a host on each switch above it."""
    graph = nx.MultiGraph()
    children: list[tuple[str, str, str, int]] = []
    leaves_of_node: Counter[str] = Counter()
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
            leaves_of_node[node] += 1
            for number in range(int(cables.get(node, 1))):
                host = f"{switch}\0{node}\0{number}"
                graph.add_node(host, place=place, kind="host", name=node)
                graph.add_edge(switch, host, place=place)
        below = dict.fromkeys(expand_hostlist(entry.children, place))
        children += [(switch, child, place, int(cables.get(child, 1))) for child in below]
        with located(place):
            check_size(0, len(leaves_of_node), max(len(below), graph.degree(switch)))
    for switch, child, place, count in children:
        if child not in graph:
            raise InputError(f"{place}: nothing defines the switch '{child}'. Add it.")
        if not graph.has_edge(switch, child):
            graph.add_edges_from([(switch, child, {"place": place})] * count)
    if not leaves_of_node:
        raise InputError(f"{path}: no switch has Nodes. Give at least one.")
    notes.append(f"{path.name} may leave switches and parallel cables out. A dump has them all.")
    if several := sum(count > 1 for count in leaves_of_node.values()):
        notes.append(f"Nodes under several switches get a host on each ({several} found).")
    return fabric_from_graph(str(path), graph, notes)


def _nodes_further_down(entries: list[_SwitchEntry]) -> dict[str, set[str]]:
    """Return, for each switch with both nodes and children, the nodes under its children.

    `scontrol show topology` lists those again at every switch above them.
    """
    below = nx.DiGraph()
    nodes = {}
    for place, entry, _ in entries:
        nodes[entry.switch] = set(expand_hostlist(entry.nodes, place))
        children = expand_hostlist(entry.children, place)
        below.add_edges_from((entry.switch, child) for child in children)
    return {
        switch: set().union(*(nodes.get(lower, ()) for lower in nx.descendants(below, switch)))
        for switch in below
        if nodes.get(switch)
    }


def _joined_lines(file: FabricFile) -> list[tuple[str, str]]:
    """Return the place and the text of each line that holds more than a comment.

    A backslash at its end joins a line to the next.
    """
    lines: list[tuple[str, str]] = []
    joins = False
    for own_place, line in file.lines():
        place, start = lines.pop() if joins else (own_place, "")
        joins = line.endswith("\\") and "#" not in line
        lines.append((place, start + (line[:-1] if joins else line)))
    return [(place, line) for place, line in lines if line.partition("#")[0].strip()]


def _keys_of(line: str, place: str) -> dict[str, str]:
    """Parse a line of topology.conf into its values by lower-case key, or refuse it."""
    words = _WORD.findall(re.sub(r"\s*([=,])\s*", r"\1", line))
    pairs = [word.partition("=") for word in words]
    keys = {key.lower(): value.strip('"') for key, _, value in pairs}
    if len(keys) < len(pairs) or not keys.get("switchname") or not keys.keys() <= set(_KEYS):
        raise InputError(
            f"{place}: cannot read this. Write it like SwitchName=s1 Nodes=n[1-4], or with "
            "Switches=. Blocks and Include lines hold no cables."
        )
    return {key: value for key, value in keys.items() if value != "(null)" or key == "switchname"}


def _tree_levels(fabric: Fabric, leaves: Array) -> Array:
    """Return each switch's level: 0 for a leaf, and for any other more than for those below it."""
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
    """Whether none of the switch's neighbours lies on a higher level."""
    return all(levels[peer] <= levels[switch] for _, peer in fabric.neighbours[switch])


def write_topology_conf(fabric: Fabric, path: Path) -> None:
    """Write the fabric as Slurm's topology.conf, or refuse it if a link lies within one level."""
    channels = fabric.channels
    nodes = node_names(fabric, np.flatnonzero(fabric.computes))
    leaf_of = fabric.host_switch[fabric.computes]
    levels = _tree_levels(fabric, np.unique(leaf_of))
    flat = np.flatnonzero(levels[channels.source] == levels[channels.target])
    if len(flat):
        raise InputError(
            f"topology.conf holds only trees, but {fabric.describe_channel(flat[0])} joins two "
            "switches of one level. Write GraphML instead."
        )
    names = [re.sub(r"[^\w.-]+", "-", name, flags=re.ASCII) for name in fabric.switch_names]
    if len(set(names)) < len(names):
        names = [f"{name}-{n}" for n, name in enumerate(names)]
    with replacing(path) as file:
        for switch in np.argsort(levels, kind="stable"):
            peers = channels.target[slice(*channels.first[switch : switch + 2])]
            below = Counter(names[peer] for peer in peers if levels[peer] < levels[switch])
            if not below:
                below = Counter(nodes[host] for host in np.flatnonzero(leaf_of == switch))
            key = "Switches" if levels[switch] else "Nodes"
            cables = "".join(f" {name}={count}" for name, count in below.items() if count > 1)
            line = f"SwitchName={names[switch]} {key}={','.join(below)}"
            print(f"{line} # cables:{cables}" if cables else line, file=file)


TOPOLOGY_CONF = FabricFormat(
    "topology.conf",
    read_topology_conf,
    sign=r"(?im)^[ \t]*(?:Switch|Block)Name[ \t]*=",
    writer=FabricWriter(write_topology_conf, (".conf",)),
)
TOPOLOGY_YAML = FabricFormat(
    "topology.yaml",
    read_topology_yaml,
    sign=r"(?m)^[ \t]*-\s+(?:topology|cluster_default|tree|block|flat|ring|torus3d)[ \t]*:",
)
