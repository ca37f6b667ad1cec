"""The campaign of an older run folder, put so that its scores keep their meaning."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from optnet.errors import InputError
from optnet.evaluators.builtin import CROSSINGS
from optnet.files.text import read_text
from optnet.loading import FORMATS, MAX_FABRIC_BYTES, load_fabric
from optnet.plugins import plain_name


def migrated(tables: dict[str, Any], version: int) -> dict[str, Any]:
    tables = _from_format_1(tables) if version == 1 else tables
    return _from_format_2(tables) if version < 3 else tables


def with_fabric_as_read(tables: dict[str, Any], version: int, folder: Path) -> dict[str, Any]:
    """Formats 1 and 2 took every line of a plain file as a link. Unlike the other changes this
    reads an input, so it waits until the run goes on."""
    if version >= 3:
        return tables
    problem = tables["problem"]
    return tables | {"problem": problem | {"fabric": _as_lines(problem["fabric"], folder)}}


def _as_lines(source: str, folder: Path) -> str:
    with suppress(InputError, OSError):
        text = read_text(folder / source, MAX_FABRIC_BYTES)
        if not any(one.sign and re.search(one.sign, text) for one in FORMATS.values()):
            as_lines = load_fabric(source, folder, format="edges").cabling_digest
            with suppress(InputError):
                if load_fabric(source, folder).cabling_digest == as_lines:
                    return source
            return f"edges:{source}"
    return source


def _from_format_1(tables: dict[str, Any]) -> dict[str, Any]:
    """Keep the meaning of its scores: all links were equally fast, each table's traffic served that
    table alone, and `internal-crossings` ignored a traffic of its own."""

    def without_traffic(row: dict[str, Any]) -> dict[str, Any]:
        if plain_name(row["name"]) != CROSSINGS.name or not row["traffic"]:
            return row
        return row | {"traffic": [], "label": row["label"] or f"{row['combine']} {CROSSINGS.name}"}

    rows = {key: list(map(without_traffic, tables[key])) for key in ("objective", "constraint")}
    return tables | rows | {"share_traffic": False, "link_rates": False}


def _from_format_2(tables: dict[str, Any]) -> dict[str, Any]:
    """Each design was measured once and in full, under one draw of the traffic.

    `halo` took the grid of the fabric.
    """
    tables = _with_fabrics_grid(tables)
    return tables | {
        "evaluator": tables["evaluator"] | {"race": False, "redraw": False},
        "search": tables["search"] | {"simulated_cycles": None},
    }


def _with_fabrics_grid(value: Any, key: str = "") -> Any:
    if isinstance(value, dict) and key != "params":
        return {name: _with_fabrics_grid(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_fabrics_grid(item, key) for item in value]
    if key == "traffic" and isinstance(value, str) and plain_name(value.split(":")[0]) == "halo":
        return f"{value}{',' if ':' in value else ':'}grid=fabric"
    return value
