"""Turn a file, a spec or a graph into a Fabric."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from optnet.helpers.errors import InputError
from optnet.helpers.files.text import can_be_looked_up, read_text
from optnet.helpers.quantities import counted
from optnet.network.fabric import Fabric
from optnet.network.formats.description import FabricFile
from optnet.network.formats.registry import FORMATS, format_named, recognise_format
from optnet.network.generators.specs import fabric_from_spec, is_spec

MAX_FABRIC_BYTES = 64 * 2**20
EQUAL_RATES = "equal-rates:"  # before a fabric whose links are all to count as equally fast


def read_fabric(source: Any, folder: Path = Path(), format: str | None = None) -> Fabric:
    """Read a fabric file, generate a spec such as `torus:8x8`, or convert a networkx graph.

    A relative path is taken from `folder`. The kind of a file is told by its content, unless
    `format` names it, or a prefix as in `matrix:links.txt`. After the prefix `equal-rates:` the
    links' speeds are not read, and all are equally fast.
    """
    if isinstance(source, str) and source.startswith(EQUAL_RATES):
        fabric = _fabric_from(source.removeprefix(EQUAL_RATES), folder, format, ignores_speeds=True)
        return replace(fabric, port_speeds=None)
    return _fabric_from(source, folder, format, ignores_speeds=False)


def _fabric_from(source: Any, folder: Path, format: str | None, ignores_speeds: bool) -> Fabric:
    """Tell a file, a spec and a graph apart, and return the fabric that the source stands for."""
    if not isinstance(source, str | Path):
        return source if isinstance(source, Fabric) else _fabric_from_object(source)
    path = folder / Path(source).expanduser()
    if not (can_be_looked_up(path) and path.exists()):
        prefix, _, rest = str(source).partition(":")
        if rest and prefix in FORMATS:
            return _fabric_from(Path(rest), folder, prefix, ignores_speeds)
        if is_spec(str(source)) and format is None:
            return fabric_from_spec(str(source))
        raise InputError(f"{path}: no such file. Check the path, or give a spec such as torus:8x8.")
    return _read_file(path, format, ignores_speeds)


def _read_file(path: Path, format: str | None, ignores_speeds: bool) -> Fabric:
    """Read a fabric file in the given format or the one that it shows, and note what was found."""
    file = FabricFile(path, read_text(path, MAX_FABRIC_BYTES), bool(format), ignores_speeds)
    file_format = format_named(format) if format else recognise_format(file)
    fabric = file_format.read(file)
    counts = fabric.switch_count, fabric.host_count, len(fabric.links)
    found = ", ".join(map(counted, counts, ("switch", "host", "link")))
    note = f"Read {path.name} as {file_format.title}: {found}."
    return replace(fabric, notes=(*fabric.notes, note))


def _fabric_from_object(graph: Any) -> Fabric:
    """Convert a networkx graph into a fabric, and refuse an object of any other type."""
    import networkx as nx

    from optnet.network.graphs import fabric_from_networkx

    if not isinstance(graph, nx.Graph):
        raise InputError(
            f"a fabric cannot be a {type(graph).__name__}. Give a path, a spec or a networkx graph."
        )
    return fabric_from_networkx(str(graph.name or "graph"), graph)
