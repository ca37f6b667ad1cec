"""Bring what earlier releases stored up to date as it is read.

No other code knows a past format. The files on disk stay as they are, so a folder opens even
where it cannot be written.
"""

import json
from pathlib import Path
from typing import Any

from optnet.helpers.files.inputs import noting_inputs
from optnet.helpers.user_code.registry import plain_name
from optnet.store.migrations import (
    campaigns,
    comparisons,
    designs,
    exports,
    links,
    rates,
    results,
    simulations,
    traffic,
)

# The problems that formats 1 to 4 had built in, and the keys that a user's problem shares with them
_BUILT_IN_PROBLEMS = (
    *("lash-layers", "dragonfly-lanes", "ndt-ports", "froots-layers", "adaptive-tuning"),
    *("rank-placement", "intermediate-nodes", "added-cables", "parameters", "cabling"),
)
_COMMON_KEYS = ("kind", "fabric", "compute_nodes")


def format_of(content: dict[str, Any]) -> int:
    """Return the format of a stored document. The OpenSM plug-in's state had no number at first."""
    return content.get("format", 3)


def migrated(
    content: dict[str, Any], arrays: dict[str, Any], version: int, path: Path
) -> dict[str, Any]:
    """Return the content of the file at `path`, which is of format `version`, in today's format.

    `arrays` are those of the file, if it is an archive.
    """
    users_keys = _users_own_keys(content, path)
    if users_keys:
        problem = content["campaign"]["problem"]
        content = _with_problem(content, {key: problem[key] for key in problem.keys() - users_keys})
    with noting_inputs():  # What is read for this is no input of the command.
        if version < 4:
            content = _to_format_4(content, arrays, version, path)
        content = _to_format_5(content, version, path)
    if users_keys:
        content = _with_problem(content, content["campaign"]["problem"] | users_keys)
    return content


def engine_options(stored: dict[str, Any]) -> dict[str, Any]:
    """Return the options in the OpenSM plug-in's `engine.json` as today's engine takes them.

    That file has no format number. Earlier releases gave multicast an SL of its own in it.
    """
    return {key: value for key, value in stored.items() if key != "multicast_level"}


def _users_own_keys(content: dict[str, Any], path: Path) -> dict[str, Any]:
    """Return the keys that a user's problem added to [problem], which no migration may read."""
    if path.name not in ("campaign.json", "sweep.json"):
        return {}
    problem = content["campaign"].get("problem", {})
    if "kind" not in problem or plain_name(problem["kind"]) in _BUILT_IN_PROBLEMS:
        return {}
    return {key: value for key, value in problem.items() if key not in _COMMON_KEYS}


def _with_problem(content: dict[str, Any], problem: dict[str, Any]) -> dict[str, Any]:
    """Return a stored campaign or sweep with another [problem] table."""
    return content | {"campaign": content["campaign"] | {"problem": problem}}


def _to_format_4(
    content: dict[str, Any], arrays: dict[str, Any], version: int, path: Path
) -> dict[str, Any]:
    """Bring a document of format 1, 2 or 3 to format 4. Its file's name tells its kind."""
    match path.name:
        case "campaign.json":
            return campaigns.campaign(content, version, path.parent)
        case "result.json":
            return results.result(content, version, path.parent)
        case "study.json" | "what-if.json":
            return results.analysis(content, path.parent)
        case "sweep.json":
            return content | {"campaign": simulations.written_out(content["campaign"])}
        case "best.npz":
            return designs.design(content, arrays, version)
        case "checkpoint.npz":
            return content | {"costs": {"reserves": []} | content["costs"]}
    return content


def _to_format_5(content: dict[str, Any], version: int, path: Path) -> dict[str, Any]:
    """Bring a document of format 4 to format 5. `version` is the one that it was stored in."""
    match path.name:
        case "campaign.json":
            content = {"notes": []} | traffic.campaign(links.campaign(content))
            folders = path.parent / content["folder_from_here"], Path(content["folder"])
            return content | {"campaign": rates.written_out(content["campaign"], folders)}
        case "result.json":
            content = exports.with_verdict(results.with_baseline_figures(content))
            campaign = _campaign_beside(path, version)
            return traffic.result(comparisons.with_comparisons(content, campaign), campaign)
        case "sweep.json":
            tables = traffic.sweep(links.written_out(content["campaign"]), path.parent)
            return content | {"campaign": rates.written_out(tables, [Path(content["folder"])])}
        case "study.json" | "what-if.json":
            return {"answer": [], "notes": []} | content
    return content


def _campaign_beside(result: Path, version: int) -> dict[str, Any]:
    """Read and migrate the `campaign.json` that belongs to a result of that version."""
    path = result.with_name("campaign.json")
    content = json.loads(path.read_bytes())
    return migrated(content, {}, version, path) if format_of(content) == version else content
