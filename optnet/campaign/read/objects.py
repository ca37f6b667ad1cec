"""Save the graphs, fabrics and arrays of a campaign's dictionary, so that it can be resumed."""

import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from optnet.campaign.read.source import is_users_problem
from optnet.designs.loading import load_fabric
from optnet.helpers.errors import InputError
from optnet.helpers.files.arrays import is_array, saved_array
from optnet.helpers.files.writing import saved_by_content
from optnet.helpers.user_code.registry import Plugins
from optnet.helpers.validation import OWN_KEYS, plain_key
from optnet.network.fabric import Fabric
from optnet.network.generators.specs import is_spec
from optnet.problems.campaign_problem import TrafficOptions
from optnet.problems.registry import find_problem

INPUTS = "inputs"


def with_files(tables: Any, folder: Path, key: str = "") -> Any:
    """Return the tables with each graph, fabric or array replaced by a file's name.

    The files are written into `folder`. `key` is the key under which `tables` stands.
    """
    name = plain_key(key).rpartition(".")[2]
    if name == "problem" and is_users_problem(tables):
        ours = ("fabric", "traffic", "mapping") if _takes_our_traffic(tables) else ("fabric",)
        return {
            key: with_files(value, folder, key) if plain_key(key) in ours else value
            for key, value in tables.items()
        }
    if isinstance(tables, Mapping) and name not in OWN_KEYS:
        return {key: with_files(value, folder, str(key)) for key, value in tables.items()}
    holds_several = "." in key or name in ("objective", "constraint", "figure")  # "." is a sweep's
    if holds_several and isinstance(tables, list | tuple):
        return [with_files(item, folder, name) for item in tables]
    if name == "fabric" and not isinstance(tables, str | Path | None):
        return _fabric_file(load_fabric(tables), folder)
    if name in ("traffic", "mapping") and is_array(tables):
        return saved_array(tables, name, folder.resolve())
    return tables


def _takes_our_traffic(table: Mapping[str, Any]) -> bool:
    """Whether the keys `traffic` and `mapping` of a user's problem are the campaign's."""
    kind = next(value for key, value in table.items() if plain_key(str(key)) == "kind")
    if not any(is_array(value) for value in table.values()):  # Nothing would have to be saved.
        return False
    with suppress(InputError):  # A faulty problem is refused later, with its place.
        plugins = Plugins(given={str(kind): kind} if callable(kind) else {})
        return issubclass(find_problem(plugins, str(kind)).Options, TrafficOptions)
    return False


def _is_the_same(fabric: Fabric, of_its_spec: Fabric) -> bool:
    """Whether a fabric is still exactly what its spec generates, with no delays or speeds added."""
    return (
        fabric.cabling_digest == of_its_spec.cabling_digest
        and fabric.port_delays is None
        and fabric.port_speeds is None
        and np.array_equal(fabric.computes, of_its_spec.computes)
    )


def _fabric_file(fabric: Fabric, folder: Path) -> str:
    """Return a text that names the fabric: its spec, or else a GraphML file saved in `folder`.

    The spec is preferred since it knows its layout, which a file would lose.
    """
    from optnet.network.formats.by_networkx import write_graphml  # networkx is slow to import

    if is_spec(fabric.name) and _is_the_same(fabric, load_fabric(fabric.name)):
        return fabric.name
    with tempfile.TemporaryDirectory() as scratch:
        write_graphml(fabric, path := Path(scratch, "fabric.graphml"))
        return str(saved_by_content(path.read_bytes(), folder.resolve(), "fabric", path.suffix))
