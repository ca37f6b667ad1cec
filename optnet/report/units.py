"""What the figures of a campaign are measured in."""

from collections.abc import Mapping
from typing import Any

from optnet.campaign.read.settings import MeasureSettings
from optnet.evaluators.builtin import OBJECTIVES, SLOWDOWN
from optnet.plugins import plain_name

_SLOWDOWN, _LOAD = "times the ideal", "on the busiest link"
_UNITS = {
    "max-load": f"host pairs {_LOAD}",
    "hop-bytes": "traffic times links crossed",
    "stretch": "times the shortest route",
    "internal-crossings": "routes between cards",
    "slowdown": _SLOWDOWN,
    "shift": _SLOWDOWN,
    "bandwidth": "share of a link's rate",
    "throughput": "flits per host per cycle",
    "latency": "cycles",
    "completion-time": "cycles",
}


def measures_of(tables: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """The table of each figure, by its label. Built-in figures need none."""
    return {name: {"name": name} for name in OBJECTIVES} | named_measures(tables)


def named_measures(tables: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    measures = {}
    rows = [row for key in ("figure", "constraint", "objective") for row in tables.get(key, [])]
    for row in filter(None, [tables.get("finalists"), *rows]):
        name = plain_name(row["name"]) if plain_name(row["name"]) in OBJECTIVES else row["name"]
        measures[MeasureSettings.model_construct(**row).label_for(name)] = row | {"name": name}
    return measures


def unit_of(label: str, tables: Mapping[str, Any]) -> str:
    row = measures_of(tables).get(label, {"name": label})
    if row["name"] == "max-load" and _is_weighted(row, tables):
        return f"traffic {_LOAD}"
    return _UNITS.get(row["name"], "")


def _is_weighted(row: Mapping[str, Any], tables: Mapping[str, Any]) -> bool:
    """By the rules of `GoalResolver`."""
    named = [*row.get("traffic", []), tables["problem"].get("traffic")]
    if tables["share_traffic"]:
        simulated, first = tables["simulation"]["traffic"], tables["objective"][0]
        named += [simulated] * (simulated != "uniform")
        if "traffic" not in row and len(first["traffic"]) == 1:  # the problem's own figure
            named += first["traffic"] * (plain_name(first["name"]) != SLOWDOWN.name)
    return next(filter(None, named), "uniform") != "uniform"


def with_unit(label: str, tables: Mapping[str, Any]) -> str:
    return f"{label}\n({unit})" if (unit := unit_of(label, tables)) else label
