"""Turn a FABRIC argument, a file, a spec or a graph, into a Fabric."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from optnet.helpers.errors import InputError, suggest
from optnet.helpers.files.text import read_text
from optnet.helpers.quantities import counted
from optnet.network.assembly import Node, assemble
from optnet.network.fabric import Fabric
from optnet.network.formats.ibnetdiscover import NODE_START
from optnet.network.formats.ibnetdiscover_ports import LINE_START
from optnet.network.specs import fabric_from_spec, is_spec
from optnet.opensm.addresses import check_not_masked, note_on_lmc
from optnet.opensm.site import Site, read_site
from optnet.traffic.compute_nodes import ComputeNodes, note_on_assumed

MAX_FABRIC_BYTES = 64 * 2**20
EQUAL_RATES = "equal-rates:"  # before a fabric whose links are all to count as equally fast
# Named as the readers of files are, since only the packages above this one know stored designs.
_RUN_FOLDER_READER = "optnet.designs.archive:load_fabric_of_run"
_NET_DUMP = "ibdiagnet's net_dump"
_BY_NETWORKX = "network.formats.by_networkx:read_graph"


class Format(NamedTuple):
    title: str
    sign: str | re.Pattern[str] = ""  # a pattern that only its files have
    reader: str = ""  # imported when it is needed, since networkx is slow to import


FORMATS = {
    "ibnetdiscover": Format(
        "ibnetdiscover's records",
        NODE_START,
        "network.formats.ibnetdiscover:read_records",
    ),
    "ports": Format(
        "ibnetdiscover -p",
        LINE_START,
        "network.formats.ibnetdiscover_ports:read_port_lines",
    ),
    "iblinkinfo": Format(
        "iblinkinfo", r"\][ \t]*==\(", "network.formats.iblinkinfo:read_link_info"
    ),
    "lst": Format(
        "a subnet list",
        r"(?im)^[ \t]*\{ (?:SW|CA|RT)\S* Ports:",
        "network.formats.subnet_list:read_subnet_list",
    ),
    "gexf": Format("GEXF", r"(?s)\A\s*<.{0,400}?gexf\b", _BY_NETWORKX),
    "graphml": Format("GraphML", r"\A\s*<", _BY_NETWORKX),
    "gml": Format("GML", r"(?m)^[ \t]*graph\s*\[", _BY_NETWORKX),
    "slurm": Format(
        "topology.conf",
        r"(?im)^[ \t]*(?:Switch|Block)Name[ \t]*=",
        "network.formats.slurm:read_topology_conf",
    ),
    "slurm-yaml": Format(
        "topology.yaml",
        r"(?m)^[ \t]*-\s+(?:topology|cluster_default|tree|block|flat|ring|torus3d)[ \t]*:",
        "network.formats.slurm:read_topology_yaml",
    ),
    "ns3": Format(
        "an ns-3 topology",
        r"(?im)^[ \t]*\d+[ \t]+\d+[ \t]+[\d.]+[KMGT]b(?:ps|/s)[ \t]",
        "network.formats.numbered:read_ns3",
    ),
    "metis": Format("a METIS graph", reader="network.formats.numbered:read_metis"),
    "anynet": Format(
        "anynet",
        r"(?m)^[ \t]*(?:router[ \t]+\d+[ \t]+node|node[ \t]+\d+[ \t]+router)[ \t]+\d",
        "network.formats.anynet:read_anynet",
    ),
    "edges": Format("an edge list"),
    "adjlist": Format("an adjacency list"),
    "matrix": Format("an adjacency matrix"),
}
_NOT_READ = {
    "JSON": r"\A\s*(?:\{\s*\"|\[\s*[\[{\"])",
    "Graphviz": r"(?m)^\s*(?:strict\s+)?(?:di)?graph\b[^\n]*\{",
    "Pajek": r"(?im)^\*(?:vertices|network)\b",
    "Matrix Market": r"\A%%MatrixMarket",
    "graph6 or sparse6": r"\A>>(?:graph|sparse)6<<",
    "LEDA": r"(?m)^LEDA\.GRAPH",
    "forwarding tables": r"(?im)^[ \t]*Unicast lids\b|dump_ucast_routes:",
    "a tree for htsim": r"(?im)^[ \t]*(?:Podsize|Radix_Down)[ \t]+\d",
    _NET_DUMP: r"(?m)^[ \t]*#[ \t]*:[ \t]*IB#[ \t]*:",
}
_INSTEAD = {
    "a tree for htsim": "Write it as a spec, such as leafspine:leaves=3,spines=4,hosts=4.",
    _NET_DUMP: "Give the .lst file that ibdiagnet writes beside it.",
}


def load_fabric(
    source: Any,
    folder: Path = Path(),
    *,
    format: str | None = None,
    compute_nodes: str | Path | None = None,
    site: str | Path | None = None,
) -> Fabric:
    """Read a fabric file, generate a spec such as `torus:8x8`, or convert a networkx graph.

    A run folder stands for the fabric of its best design.
    A relative path is taken from `folder`. The kind of a file is told by its content, unless
    `format` names it, or a prefix as in `matrix:links.txt`. After the prefix `equal-rates:` the
    links' speeds are not read, and all are equally fast. `compute_nodes` is a host list or a file.
    Without it, the opensm.conf of the `site` may name them.
    """
    if isinstance(source, str) and source.startswith(EQUAL_RATES):
        fabric = _loaded(source.removeprefix(EQUAL_RATES), folder, format, ignores_speeds=True)
        fabric = replace(fabric, port_speeds=None)
    else:
        fabric = _loaded(source, folder, format, ignores_speeds=False)
    named = None if compute_nodes is None else str(compute_nodes)
    asked = (read_site(folder / site) if site else Site()).computing(named)
    if asked != ComputeNodes():
        return asked.applied_to(fabric, folder)
    if not isinstance(source, str | Path) or not fabric.notes:  # only files have any
        return fabric
    return replace(fabric, notes=(*fabric.notes, note_on_assumed(fabric)))


def _loaded(source: Any, folder: Path, format: str | None, ignores_speeds: bool) -> Fabric:
    if not isinstance(source, str | Path):
        return source if isinstance(source, Fabric) else _of_graph(source)
    path = folder / Path(source).expanduser()
    if len(path.name) > 255 or not path.exists():
        prefix, _, rest = str(source).partition(":")
        if rest and prefix in FORMATS:
            return _loaded(Path(rest), folder, prefix, ignores_speeds)
        if is_spec(str(source)) and format is None:
            return fabric_from_spec(str(source))
        raise InputError(f"{path}: no such file. Check the path, or give a spec such as torus:8x8.")
    if path.is_dir():
        return resolve_name(_RUN_FOLDER_READER)(path)
    text = read_text(path, MAX_FABRIC_BYTES)
    kind, fabric = _read(path, text, format and format_named(format), ignores_speeds)
    counts = fabric.switch_count, fabric.host_count, len(fabric.links)
    found = ", ".join(map(counted, counts, ("switch", "host", "link")))
    notes = note_on_lmc(fabric) if kind in ("ports", "iblinkinfo", "lst") else ()
    return replace(
        fabric,
        notes=(*fabric.notes, *notes, f"Read {path.name} as {FORMATS[kind].title}: {found}."),
    )


def format_named(name: str) -> str:
    if (kind := name.strip().lower()) not in FORMATS:
        raise InputError(f"there is no format '{name}'. {suggest(kind, FORMATS)}")
    return kind


def _read(path: Path, text: str, forced: str | None, ignores_speeds: bool) -> tuple[str, Fabric]:
    kind = forced or next(
        (k for k, one in FORMATS.items() if one.sign and re.search(one.sign, text)), None
    )
    if kind is None and resolve_name("optnet.network.formats.numbered:is_metis")(path, text):
        kind = "metis"
    if kind and (reader := FORMATS[kind].reader):
        if kind in ("ibnetdiscover", "ports", "iblinkinfo", "lst"):
            check_not_masked(path, text)
        found = resolve_name(f"optnet.{reader}")(*[kind] * (reader == _BY_NETWORKX), path, text)
        if isinstance(found, Fabric):
            return kind, found
        if ignores_speeds:
            _forget_speeds(found)
        return kind, assemble(str(path), found)
    for name, sign in _NOT_READ.items() if not forced else ():
        if re.search(sign, text):
            remedy = _INSTEAD.get(name, "Give a dump, or GraphML.")
            raise InputError(f"{path}: this is {name}, not a kind of fabric file. {remedy}")
    from optnet.network.formats import cells, edge_list

    table = cells.cells_of(path, text)
    readers = {
        "edges": partial(edge_list.read_edges, is_forced=bool(forced)),
        "adjlist": edge_list.read_adjacency_list,
        "matrix": partial(edge_list.read_matrix, is_forced=bool(forced)),
    }
    kind = kind or edge_list.kind_of(table)
    return kind, readers[kind](table)  # type: ignore[operator]


def _forget_speeds(nodes: dict[str, Node]) -> None:
    """Blank the speeds of all cables, so that one which is unknown is not refused."""
    for node in nodes.values():
        node.cables = {port: cable._replace(speed="") for port, cable in node.cables.items()}


def _of_graph(graph: Any) -> Fabric:
    import networkx as nx

    from optnet.network.graphs import nodes_of_graph

    if not isinstance(graph, nx.Graph):
        raise InputError(
            f"a fabric cannot be a {type(graph).__name__}. Give a path, a spec or a networkx graph."
        )
    name = str(graph.name or "graph")
    return assemble(name, nodes_of_graph(name, graph))
