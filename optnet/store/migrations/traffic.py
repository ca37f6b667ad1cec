"""Write out the traffic that formats 1 to 4 gave each goal, where today's default would differ.

Those formats had two defaults. The traffic of [problem] weighted counts, and that of [simulation]
was simulated. Unless `share_traffic` was false, either served both uses if the other was missing.
With neither, the figures that a problem always shows took the first objective's traffic.
"""

import json
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from optnet.helpers.user_code.registry import plain_name

_WEIGHTED = {"max-load", "hop-bytes", "internal-crossings"}
_WITHOUT_TRAFFIC = {"lanes", "stretch", "bandwidth", "mean-distance", "diameter"}
_SIMULATED = {"throughput", "total-throughput", "latency", "completion-time"}
_BUILT_IN = {"slowdown", *_WEIGHTED, *_WITHOUT_TRAFFIC, *_SIMULATED}
_SEEKS_THROUGHPUT = ("dragonfly-lanes", "adaptive-tuning", "parameters")  # by default

Json = dict[str, Any]


class _MappedTraffic(NamedTuple):
    """A traffic and the mapping of its ranks. Without a name, all pairs of hosts count alike."""

    name: str | None
    mapping: str


def campaign(content: Json) -> Json:
    """Return a `campaign.json` with one default traffic, and with each goal's traffic stored."""
    tables = written_out(content["campaign"])
    pinned = [key for key in content["pinned"] if key not in ("share_traffic", "link_rates")]
    if _lent_by_first_objective(content["campaign"]):
        pinned += ["problem.traffic", "simulation.traffic"]  # No score depends on them.
    rows = {_label_of(row): row for row in _rows_of(tables)}
    goals = {
        label: _resolved(goal, rows.get(label, {"name": goal["objective"]}), tables)
        for label, goal in content["goals"].items()
    }
    return content | {"campaign": tables, "pinned": pinned, "goals": goals}


def result(content: Json, campaign: Json) -> Json:
    """Return a `result.json` with its columns' traffic, from the migrated `campaign.json`."""
    headings = {label: goal["measured_under"] for label, goal in campaign["goals"].items()}
    return content | {"measured_under": {label: one for label, one in headings.items() if one}}


def sweep(tables: Json, folder: Path) -> Json:
    """Return the campaign of a `sweep.json` with one default traffic.

    It is stored as the user wrote it. Whether the traffic of [problem] was simulated too depended
    on the kind of that traffic, and the sweep's first run shows how that was decided.
    """
    simulation = tables.get("simulation", {})
    first_run = min(folder.glob("*/campaign.json"), default=None)
    if first_run and "traffic" not in simulation and not _is_swept(tables, "simulation"):
        stored = json.loads(first_run.read_bytes())
        problem, simulated = stored["campaign"]["problem"], stored["campaign"]["simulation"]
        is_named = tables.get("problem", {}).get("traffic") or _is_swept(tables, "problem")
        if is_named and simulated["traffic"] != problem.get("traffic"):
            as_run = {"traffic": simulated["traffic"], "mapping": simulated["mapping"]}
            tables = tables | {"simulation": simulation | as_run}
    return written_out(tables)


def written_out(tables: Json) -> Json:
    """Return the tables with one default traffic, and with their own in the goals that differ."""
    weights, simulated = _old_defaults(tables)
    default = weights
    if lent := _lent_by_first_objective(tables):
        default = _MappedTraffic(lent, simulated.mapping)

    def written(row: Json) -> Json:
        return _with_own_traffic(row, weights, simulated, default)

    new = {key: table for key, table in tables.items() if key != "share_traffic"}
    kind = plain_name(str(tables.get("problem", {}).get("kind")))
    if not tables.get("objective") and kind in _SEEKS_THROUGHPUT:
        new["objective"] = [{"name": "throughput"}]
    for key in new.keys() & {"objective", "constraint", "figure"}:
        new[key] = list(map(written, new[key]))
    if new.get("finalists"):
        new["finalists"] = written(new["finalists"])
    return new | _with_default(tables, default)


def _old_defaults(tables: Json) -> tuple[_MappedTraffic, _MappedTraffic]:
    """Return the traffic that weighted the counts, and the traffic that was simulated."""
    problem, simulation = tables.get("problem", {}), tables.get("simulation", {})
    weights = _MappedTraffic(problem.get("traffic"), problem.get("mapping", "linear"))
    if _is_swept(tables, "problem"):
        weights = weights._replace(name="the swept one")
    simulated = _MappedTraffic(
        simulation.get("traffic", "uniform"), simulation.get("mapping", "linear")
    )
    shares = tables.get("share_traffic", True)
    if shares and (weights.name is None or "traffic" not in simulation):
        if "mapping" not in problem:
            weights = weights._replace(mapping=simulated.mapping)
        if "mapping" not in simulation:
            simulated = simulated._replace(mapping=weights.mapping)
        simulated = simulated._replace(name=weights.name or simulated.name)
    if weights.name is None:
        is_shared = shares and not _is_uniform(simulated.name)
        weights = _MappedTraffic(simulated.name if is_shared else None, simulated.mapping)
    return weights, simulated


def _lent_by_first_objective(tables: Json) -> str | None:
    """Return the first objective's traffic, if the problem's own figures were measured under it."""
    objectives = tables.get("objective")
    if not objectives or not tables.get("share_traffic", True) or _old_defaults(tables)[0].name:
        return None
    for row in objectives + tables.get("constraint", []):
        if _objective_of(row) in _WEIGHTED and not (row.get("traffic") or row.get("allocations")):
            return None
    names = _own_names(objectives[0])
    if len(names) != 1 or _is_uniform(names[0]) or _objective_of(objectives[0]) == "slowdown":
        return None
    return names[0]


def _with_own_traffic(
    row: Json, weights: _MappedTraffic, simulated: _MappedTraffic, default: _MappedTraffic
) -> Json:
    """Return a goal's table with as much of its old traffic as differs from the new default."""
    objective = _objective_of(row)
    if objective in _WITHOUT_TRAFFIC or row.get("formula"):
        return row
    old = simulated
    if not (row.get("traffic") or row.get("allocations") or objective == "slowdown"):
        if objective in _WEIGHTED:
            old = weights
        if (old.name or "uniform") != (default.name or "uniform"):
            # A goal with traffic of its own would get another label.
            row = row | {"traffic": [old.name or "uniform"], "label": _label_of(row)}
            if not row.get("failures"):
                row["combine"] = "mean"
    return row if old.mapping == default.mapping else row | {"mapping": old.mapping}


def _with_default(tables: Json, default: _MappedTraffic) -> Json:
    """Return [problem] and [simulation], changed so that they agree on the default."""
    problem, simulation = dict(tables.get("problem", {})), dict(tables.get("simulation", {}))
    if _is_swept(tables, "problem"):
        simulation.pop("traffic", None)
    elif not _is_swept(tables, "simulation"):
        simulation["traffic"] = default.name or "uniform"
    for table in (problem, simulation):
        if "mapping" in table:
            table["mapping"] = default.mapping
    return {"problem": problem, "simulation": simulation}


def _resolved(goal: Json, row: Json, tables: Json) -> Json:
    """Return a stored goal with the traffic that `row` has in the migrated tables."""
    objective = _objective_of(row)
    problem, simulation = tables["problem"], tables["simulation"]
    uses_traffic = objective not in _WITHOUT_TRAFFIC and not row.get("formula")
    if row.get("traffic") or not uses_traffic:
        names = _own_names(row)
    elif objective == "slowdown" or row.get("allocations"):
        names = [problem["traffic"] if plain_name(problem["kind"]) == "rank-placement" else "shift"]
    elif objective in _WEIGHTED and _old_defaults(tables)[0].name is None:
        names = []
    else:
        names = [simulation["traffic"]]
    if goal["objective"] == "max-load" and names not in ([], ["uniform"]):
        goal = goal | {"unit": "traffic on the busiest link"}
    mapping = row.get("mapping") or simulation["mapping"]
    is_named = row.get("traffic") or not _is_uniform(simulation["traffic"])
    heading = ""
    if uses_traffic and (objective or is_named):
        heading = _heading(names, mapping, goal["allocations"])
    return goal | {"traffic": names, "mapping": mapping, "measured_under": heading}


def _heading(names: list[str], mapping: str, allocations: str) -> str:
    """Describe traffic for the heading of a column, in the words of format 5."""
    if not names:
        return "all pairs"
    shown = [PurePath(name).name for name in names]
    heading = " and ".join(shown)
    if allocations:
        return f"{heading} in the jobs of {PurePath(allocations).name}"
    if mapping == "linear":
        return heading
    by_placement: dict[str, list[str]] = {}
    for name in shown:
        by_placement.setdefault(_placement_of(name, mapping), []).append(name)
    for placement, placed in by_placement.items():
        heading += f", {placement}"
        if placed != shown:
            heading += f" for {' and '.join(placed)}"
    return heading


def _placement_of(traffic: str, mapping: str) -> str:
    """Say where the ranks of `traffic` ran. Some collectives took their own order of hosts."""
    family, _, options = traffic.lower().replace(" ", "").partition(":")
    order = "leaves" if family in ("shift", "doubling", "ring") else "mapping"
    for option in options.split(","):
        if option.startswith("ranks="):
            order = option.removeprefix("ranks=")
    return f"mapping {PurePath(mapping).name}" if order == "mapping" else f"ranks by {order}"


def _rows_of(tables: Json) -> list[Json]:
    """Return the tables of all objectives, constraints, figures and finalists."""
    rows = [row for key in ("objective", "constraint", "figure") for row in tables.get(key, [])]
    return [*rows, tables["finalists"]] if tables.get("finalists") else rows


def _objective_of(row: Json) -> str | None:
    """Return the name of a goal's objective if that is built in, and else None."""
    name = plain_name(row.get("name", ""))
    is_built_in = name in _BUILT_IN and not (row.get("command") or row.get("formula"))
    return name if is_built_in else None


def _label_of(row: Json) -> str:
    """Return the key that a goal's table has in results."""
    if row.get("label"):
        return row["label"]
    name = row.get("name") or row.get("formula", "")
    if not (row.get("command") or row.get("formula")):
        name = row.get("field") or _objective_of(row) or name
    if not row.get("stripe", True):
        name = f"base {name}"
    has_variants = row.get("traffic") or row.get("failures")
    return f"{row.get('combine', 'mean')} {name}" if has_variants else name


def _own_names(row: Json) -> list[str]:
    """Return a goal's own traffic as a list. A user may have written one name alone."""
    names = row.get("traffic") or []
    return [names] if isinstance(names, str) else names


def _is_uniform(name: str | None) -> bool:
    return str(name).strip().lower() == "uniform"


def _is_swept(tables: Json, heading: str) -> bool:
    """Whether the campaign sweeps the `traffic` of that table."""
    swept = tables.get("sweep", {})
    return f"{heading}.traffic" in swept or "traffic" in swept.get(heading, {})
