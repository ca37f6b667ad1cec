"""Turn a FABRIC argument, a file or a spec, into a Fabric."""

from pathlib import Path

from optnet.errors import InputError
from optnet.files.text import read_text
from optnet.infiniband.port_lines import has_port_lines, read_port_lines
from optnet.infiniband.records import has_records, read_records
from optnet.network.fabric import Fabric
from optnet.network.specs import fabric_from_spec, is_spec

MAX_FABRIC_BYTES = 64 * 2**20


def load_fabric(source: str | Path, folder: Path = Path(), *, link_rates: bool = True) -> Fabric:
    """Read a fabric file, or generate a spec such as `torus:8x8`.

    A relative path is taken from `folder`. The kind of a file is told by its content. Without
    `link_rates`, a dump's speeds are not read, and all links are equally fast.
    """
    path = folder / Path(source).expanduser()
    if not path.exists():
        if is_spec(str(source)):
            return fabric_from_spec(str(source))
        raise InputError(f"{path}: no such file. Check the path, or give a spec such as torus:8x8.")
    text = read_text(path, MAX_FABRIC_BYTES)
    if has_records(text):
        return read_records(path, text, link_rates)
    if has_port_lines(text):
        return read_port_lines(path, text, link_rates)
    from optnet.network import edge_list, graphml  # networkx is slow to import

    if text.lstrip().startswith("<"):
        return graphml.read_graphml(path, link_rates)
    return edge_list.read_edge_list(path, text)
