"""The formats of fabric files by name, and how a file's format is told."""

import re
from collections.abc import Iterator
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

from optnet.helpers.errors import InputError, suggest
from optnet.network.formats.description import FabricFile, FabricFormat, FabricWriter

# Each is a FabricFormat in a module of this package. They are tried in this order, and imported
# only when their turn comes, so that reading a dump need not wait for networkx.
FORMATS = {
    "ibnetdiscover": "ibnetdiscover:RECORDS",
    "ports": "ibnetdiscover_ports:PORT_LINES",
    "iblinkinfo": "iblinkinfo:LINK_INFO",
    "lst": "subnet_list:SUBNET_LIST",
    "gexf": "by_networkx:GEXF",
    "graphml": "by_networkx:GRAPHML",
    "gml": "by_networkx:GML",
    "slurm": "slurm:TOPOLOGY_CONF",
    "slurm-yaml": "slurm:TOPOLOGY_YAML",
    "ns3": "numbered:NS3",
    "metis": "numbered:METIS",
    "anynet": "anynet:ANYNET",
    # These come last, since they take or refuse any file that no other format has recognised.
    "matrix": "plain_tables:ADJACENCY_MATRIX",
    "adjlist": "plain_tables:ADJACENCY_LIST",
    "edges": "plain_tables:EDGE_LIST",
}


class _UnreadFormat(NamedTuple):
    """A kind of file that users may take for a fabric, and that is refused by name."""

    title: str
    sign: str
    remedy: str = "Give a dump, or GraphML."


_UNREAD_FORMATS = (
    _UnreadFormat("JSON", r"\A\s*(?:\{\s*\"|\[\s*[\[{\"])"),
    _UnreadFormat("Graphviz", r"(?m)^\s*(?:strict\s+)?(?:di)?graph\b[^\n]*\{"),
    _UnreadFormat("Pajek", r"(?im)^\*(?:vertices|network)\b"),
    _UnreadFormat("Matrix Market", r"\A%%MatrixMarket"),
    _UnreadFormat("graph6 or sparse6", r"\A>>(?:graph|sparse)6<<"),
    _UnreadFormat("LEDA", r"(?m)^LEDA\.GRAPH"),
    _UnreadFormat("forwarding tables", r"(?im)^[ \t]*Unicast lids\b|dump_ucast_routes:"),
    _UnreadFormat(
        "a tree for htsim",
        r"(?im)^[ \t]*(?:Podsize|Radix_Down)[ \t]+\d",
        "Write it as a spec, such as leafspine:leaves=3,spines=4,hosts=4.",
    ),
    _UnreadFormat(
        "ibdiagnet's net_dump",
        r"(?m)^[ \t]*#[ \t]*:[ \t]*IB#[ \t]*:",
        "Give the .lst file that ibdiagnet writes beside it.",
    ),
)


def checked_format_name(name: str) -> str:
    """Return a format's name as FORMATS spells it, or raise an InputError if there is none such."""
    plain = name.strip().lower()
    if plain not in FORMATS:
        raise InputError(f"there is no format '{name}'. {suggest(plain, FORMATS)}")
    return plain


def format_named(name: str) -> FabricFormat:
    """Import and return the description of the format of that name."""
    return resolve_name(f"{__package__}.{FORMATS[checked_format_name(name)]}")


def _all_formats() -> Iterator[FabricFormat]:
    """Yield the description of each format in order, importing its module only then."""
    return map(format_named, FORMATS)


def format_by_sign(text: str) -> FabricFormat | None:
    """Return the first format whose distinctive pattern occurs in the text, or None."""
    return next((one for one in _all_formats() if one.sign and re.search(one.sign, text)), None)


def recognise_format(file: FabricFile) -> FabricFormat:
    """Tell a file's format from its content. Refuse it if it is in doubt, or cannot be read."""
    if marked := format_by_sign(file.text):
        return marked
    for title, sign, remedy in _UNREAD_FORMATS:
        if re.search(sign, file.text):
            raise InputError(f"{file.path}: this is {title}, not a kind of fabric file. {remedy}")
    return next(one for one in _all_formats() if one.resembles and one.resembles(file))


def writers_by_suffix() -> dict[str, FabricWriter]:
    """Return the writer for each ending of a file's name that `optnet convert` knows."""
    writers = [one.writer for one in _all_formats() if one.writer]
    return {suffix: writer for writer in writers for suffix in writer.suffixes}


def writer_for(path: Path) -> FabricWriter:
    """Return the writer that the ending of the file's name asks for, or raise an InputError."""
    writers = writers_by_suffix()
    if path.suffix.lower() not in writers:
        raise InputError(f"{path}: unknown kind of file. End its name in {', '.join(writers)}.")
    return writers[path.suffix.lower()]
