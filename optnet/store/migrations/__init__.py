"""What earlier releases stored, brought up to date as it is read. No other code knows a past
format. The files on disk stay as they are, so a folder opens even where it cannot be written."""

import json
from pathlib import Path
from typing import Any

from optnet.helpers.files.inputs import noting_inputs
from optnet.store.migrations import (
    campaigns,
    comparisons,
    designs,
    links,
    rates,
    results,
    simulations,
)


def format_of(content: dict[str, Any]) -> int:
    """The OpenSM plug-in's state had no number at first."""
    return content.get("format", 3)


def migrated(
    content: dict[str, Any], arrays: dict[str, Any], version: int, path: Path
) -> dict[str, Any]:
    if version < 4:
        content = _to_format_4(content, arrays, version, path)
    match path.name:
        case "campaign.json":
            folders = path.parent / content["folder_from_here"], Path(content["folder"])
            content = content | {"campaign": rates.written_out(content["campaign"], folders)}
            return {"notes": []} | links.campaign(content)
        case "result.json":
            content = results.with_baseline_figures(content)
            return comparisons.with_comparisons(content, _campaign_beside(path, version))
        case "sweep.json":
            tables = rates.written_out(content["campaign"], [Path(content["folder"])])
            return content | {"campaign": links.written_out(tables)}
    return content


def _campaign_beside(result: Path, version: int) -> dict[str, Any]:
    """Read and migrate the `campaign.json` that belongs to a result of that version."""
    path = result.with_name("campaign.json")
    content = json.loads(path.read_bytes())
    return migrated(content, {}, version, path) if format_of(content) == version else content


def _to_format_4(
    content: dict[str, Any], arrays: dict[str, Any], version: int, path: Path
) -> dict[str, Any]:
    with noting_inputs():  # what is read for this is no input of the command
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
