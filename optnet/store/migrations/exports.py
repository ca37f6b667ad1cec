"""The exports and upload plans of runs in formats 1 to 4, which stored no verdict on safety."""

import json
from pathlib import Path
from typing import Any

from optnet.helpers.quantities import counted

_ALL_TRAFFIC = ["hosts", "switches", "manager", "multicast"]


def with_verdict(content: dict[str, Any]) -> dict[str, Any]:
    """Bring a result's facts up to date, giving its export a verdict if enough was stored."""
    facts = []
    for fact in content["facts"]:
        if fact["kind"] == "export":
            facts += _export_and_verdict(fact)
        elif fact["kind"] == "repaired":
            facts += _repair_and_its_waves(fact)
        else:
            facts.append(fact)
    return content | {"facts": facts}


def _repair_and_its_waves(old: dict[str, Any]) -> list[dict[str, Any]]:
    """Turn an old repair's count of waves into a remark, since no plug-in carries those out."""
    repair = {key: value for key, value in old.items() if key not in ("waves", "paused_pairs")}
    repair |= {"steps": None, "upload": None}
    if not old["waves"]:
        return [repair]
    text = (
        f"An earlier release planned its upload in {counted(old['waves'], 'wave')}, with "
        f"{counted(old['paused_pairs'], 'pair')} paused, in upload-entries.csv and "
        "upload-traffic.csv. Neither OpenSM nor the plug-in follows that plan."
    )
    return [repair, {"kind": "remark", "text": text}]


def _export_and_verdict(old: dict[str, Any]) -> list[dict[str, Any]]:
    """Split an old export into a verdict and today's export.

    Format 3 stored only sentences. Unless they warned, it gets no verdict here, and its files are
    checked when it is shown.
    """
    export = {key: old[key] for key in old.keys() & {"kind", "is_static", "check", "remarks"}}
    if hazard := old.get("hazard"):
        reason = f"Do not load these files. {hazard}"
        return [{"kind": "verdict", "answer": "unsafe", "reason": reason}, export]
    if not (known := old.get("conditions")):
        return [export]
    for key in ("multicast_level", "manager_level", "paths"):
        if key in known:
            export[key] = known[key]
    if known.get("changes_lids"):
        export["raised_lmc"] = known["paths"].bit_length() - 1
    is_safe = known["is_safe_on_any_lanes"]
    export["drops_levels"] = is_safe and known["lanes"] == 1 and known["has_levels"]
    holds = {
        "separate-lanes": True,
        "hosts-ask-for-sl": known["has_levels"],
        "lanes-by-port": not old["is_static"],
        "one-way": known["is_one_way"],
    }
    verdict = {
        "kind": "verdict",
        "answer": "safe" if is_safe else "conditional",
        "conditions": [] if is_safe else [name for name, is_needed in holds.items() if is_needed],
        "lanes": known["lanes"],
        "covers": _ALL_TRAFFIC,
        "digest": old["digest"],
    }
    return [verdict, export]


def export_settings_in_campaign(folder: Path) -> dict[str, Any] | None:
    """What `export-settings.json` would hold, for an old run that has it only in its campaign.

    Such a run has no copy of the site's files. The result is None for any other folder.
    """
    path = folder / "campaign.json"
    content = json.loads(path.read_bytes()) if path.is_file() else {}
    if content.get("format", 5) >= 5:
        return None
    problem = content["campaign"]["problem"]
    if problem["kind"] != "lash-layers":
        return None
    site_files = {}
    if site := problem.get("site"):
        # The campaign's own folder may have moved along with the run, or have stayed behind.
        starts = folder / content["folder_from_here"], Path(content["folder"])
        start = next((one for one in starts if (one / site).is_file()), starts[1])
        was = Path(content["folder"], site).resolve()
        inputs = content["inputs"].items()
        digests = (one for name, one in inputs if Path(content["folder"], name).resolve() == was)
        site_files[str((start / site).resolve())] = next(digests, "")
    return {
        "lanes": problem.get("lanes") if problem.get("deployable") else None,
        "managers": problem.get("managers", []),
        "replace_adaptive": problem.get("replace_adaptive", False),
        "site_files": site_files,
    }
