"""Bring a `campaign.json` of formats 1 to 3 to format 4, so that its scores keep their meaning."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from optnet.helpers.errors import InputError
from optnet.helpers.files.text import read_text
from optnet.helpers.user_code.registry import plain_name
from optnet.network.formats.registry import format_by_sign
from optnet.network.reading import MAX_FABRIC_BYTES, read_fabric
from optnet.store.migrations import designs, simulations

_CROSSINGS = "internal-crossings"
# The built-in objectives of format 3, each with its direction and its unit
_OBJECTIVES = {
    "lanes": ("min", ""),
    "max-load": ("min", "host pairs on the busiest link"),
    "hop-bytes": ("min", "traffic times links crossed"),
    "stretch": ("min", "times the shortest route"),
    _CROSSINGS: ("min", "routes between cards"),
    "slowdown": ("min", "times the ideal"),
    "bandwidth": ("max", "share of a link's rate"),
    "throughput": ("max", "flits per host per cycle"),
    "latency": ("min", "cycles"),
    "completion-time": ("min", "cycles"),
}


def campaign(content: dict[str, Any], version: int, run: Path) -> dict[str, Any]:
    """Return the document with its old defaults written out, and with its goals listed.

    `pinned` then names the keys that were set here, for which the campaign's own file cannot
    answer.
    """
    tables = content["campaign"]
    pinned: list[str] = []
    if version < 2:
        tables = _from_format_1(tables)
    if version < 3:
        folders = run / content["folder_from_here"], Path(content["folder"])
        tables = _with_fabric_as_read(_from_format_2(tables), folders)
        pinned += ["evaluator.race", "evaluator.redraw"]
        pinned += ["search.fair"]
    tables = _from_format_3(tables)
    pinned += ["problem.deployable", "problem.paths", "problem.replace_adaptive"]
    goals = _goals(tables, content["directions"])
    asked = {one["objective"] for one in goals.values() if one["is_asked_for"]}
    if asked <= _OBJECTIVES.keys() - {"throughput", "latency", "completion-time"}:
        pinned += simulations.PINNED  # No score depends on them.
    tables = simulations.written_out(tables, _adapts(run))
    return (
        {"earlier_budgets": []}
        | content
        | {"campaign": tables, "pinned": pinned, "goals": goals, "ranked": [*content["directions"]]}
    )


def _adapts(run: Path) -> bool:
    """Whether the run's best design has an adaptive routing.

    A user's problem shows its routing nowhere else.
    """
    with suppress(Exception), np.load(run / "best.npz") as design:
        return bool(json.loads(design["header"].item()).get("adaptive"))
    return False


def _with_fabric_as_read(tables: dict[str, Any], folders: tuple[Path, ...]) -> dict[str, Any]:
    """Make the campaign's fabric file be read as formats 1 and 2 did, with every line as a link."""
    problem = tables["problem"]
    for folder in folders:
        if (folder / problem["fabric"]).is_file():
            return tables | {"problem": problem | {"fabric": _as_lines(problem["fabric"], folder)}}
    return tables


def _as_lines(source: str, folder: Path) -> str:
    """Return `source` with the prefix `edges:`, if today it would not be read as that edge list."""
    with suppress(InputError, OSError):
        text = read_text(folder / source, MAX_FABRIC_BYTES)
        if format_by_sign(text) is None:
            as_lines = read_fabric(source, folder, format="edges").cabling_digest
            with suppress(InputError):
                if read_fabric(source, folder).cabling_digest == as_lines:
                    return source
            return f"edges:{source}"
    return source


def _from_format_1(tables: dict[str, Any]) -> dict[str, Any]:
    """Write out what format 1 assumed.

    All links were equally fast, each table's traffic served that table alone, and
    `internal-crossings` ignored a traffic of its own. The two keys that say so are replaced on the
    way to format 5.
    """

    def without_traffic(row: dict[str, Any]) -> dict[str, Any]:
        if plain_name(row["name"]) != _CROSSINGS or not row["traffic"]:
            return row
        return row | {"traffic": [], "label": row["label"] or f"{row['combine']} {_CROSSINGS}"}

    rows = {key: list(map(without_traffic, tables[key])) for key in ("objective", "constraint")}
    return tables | rows | {"share_traffic": False, "link_rates": False}


def _from_format_2(tables: dict[str, Any]) -> dict[str, Any]:
    """Write out what format 2 assumed.

    Each design was measured once and in full, under one draw of the traffic, and `halo` took the
    grid of the fabric.
    """
    tables = simulations.with_traffic(tables, ("halo",), "grid=fabric")
    return tables | {
        "evaluator": tables["evaluator"] | {"race": False, "redraw": False},
        "search": tables["search"] | {"simulated_cycles": None},
    }


def _from_format_3(tables: dict[str, Any]) -> dict[str, Any]:
    """Write out what format 3 assumed.

    `lanes` was the limit of the whole export too, and all LIDs of a host had one route.
    """
    problem, evaluator = dict(tables["problem"]), dict(tables["evaluator"])
    if problem.get("export") and problem.get("lanes"):
        problem["deployable"] = True
    if problem["kind"] == "lash-layers":
        problem |= {"paths": 1, "replace_adaptive": True}
    if isinstance(problem.get("routing"), str):
        problem["routing"] = designs.routing(problem["routing"])
    evaluator["against"] = list(map(designs.routing, evaluator.get("against", [])))
    return tables | {"problem": problem, "evaluator": evaluator}


def _goals(tables: dict[str, Any], directions: dict[str, str]) -> dict[str, Any]:
    """Return every goal that the run may show, by label. A later step adds their traffic."""
    named = [row for key in ("figure", "constraint", "objective") for row in tables.get(key, [])]
    rows = [*({"name": name} for name in _OBJECTIVES), *filter(None, [tables.get("finalists")])]
    goals = {}
    for row in rows + named:
        name = plain_name(row["name"]) if plain_name(row["name"]) in _OBJECTIVES else row["name"]
        has_variants = row.get("traffic") or row.get("failures")
        label = row.get("label") or (f"{row['combine']} {name}" if has_variants else name)
        usual, unit = _OBJECTIVES.get(name, ("min", ""))
        goals[label] = {
            "objective": "total-throughput" if name == "throughput" else name,
            "direction": directions.get(label) or row.get("direction") or usual,
            "unit": unit,
            "allocations": row.get("allocations") or "",
            "is_asked_for": "combine" in row,
        }
    return goals
