"""Bring an older `result.json` or `study.json` up to date. They held sentences for values."""

import json
import re
import shlex
import tomllib
from pathlib import Path
from typing import Any

import numpy as np

_LOAD_IT, _CHECK_IT = "Load it: ", "Check it: "
_FILES_OF_STUDIES = {
    "A sweep of": (["sweep.svg"], ["sweep.csv"], []),
    "Drivers on": (["convergence.svg"], ["convergence.csv", "runs.csv", "summary.csv"], []),
    "Jobs on": (["partitions.svg"], [], ["*/jobs.csv", "*/allocations.csv"]),
    "Failures of": ([], [], ["what-if-links.csv", "what-if-switches.csv", "added.csv"]),
}


def result(content: dict[str, Any], version: int, folder: Path) -> dict[str, Any]:
    """Return a result of formats 1 to 3 as format 4 has it."""
    first = content["best"] or content["nearest"] or {"problem": ""}
    return (
        {"simulated_cycles": 0, "gain": None, "refused": {}}
        | content
        | {
            "facts": _facts(content["outputs"], content["folder"], version),
            "unmeasured": bool(first["problem"]),
        }
        | _without_invented_layers(content, folder)
    )


def with_baseline_figures(content: dict[str, Any]) -> dict[str, Any]:
    """Gather each baseline's figures, which formats 1 to 4 spread over four keys."""
    figures = {
        name: {
            "objectives": content["baselines"].get(name, {}),
            "intervals": content["baseline_intervals"].get(name, {}),
            "problem": content["unusable_baselines"].get(name, ""),
            "refused": content["refused"].get(name, {}),
        }
        for name in (*content["baselines"], *content["unusable_baselines"])
    }
    return content | {"baseline_figures": figures}


def _facts(lines: list[str], was: str, version: int) -> list[dict[str, Any]]:
    """Turn the sentences of an old result into stored outputs. `was` is its old folder."""
    if not any(line.startswith(_LOAD_IT) for line in lines):
        return [_remark(line, was) for line in lines]
    hazards = [line for line in lines if line.startswith("NOT SAFE") or "replies that" in line]
    if version < 3:
        hazards.append("Multicast and the manager's traffic were not checked.")
    checks = [line.rpartition(" && ")[2] for line in lines if line.startswith(_CHECK_IT)]
    first = next(n for n, line in enumerate(lines) if line.startswith(("NOT SAFE", _LOAD_IT)))
    remarks = [line for line in lines[first:] if not line.startswith((_LOAD_IT, _CHECK_IT))]
    export = {"check": "".join(checks), "remarks": remarks, "hazard": "".join(hazards[:1])}
    return [*(_remark(line, was) for line in lines[:first]), {"kind": "export", **export}]


def _remark(line: str, was: str) -> dict[str, Any]:
    """Turn a sentence into a remark, with placeholders for the files in the old folder `was`.

    The folder may have moved since.
    """
    files = ("cabling.csv", "detours.csv", "mapping.csv", "rankfile", "slurm-hostfile")
    text = line.replace("{", "{{").replace("}", "}}")
    for number, path in enumerate(str(Path(was, name)) for name in files):
        spellings = "|".join(map(re.escape, (shlex.quote(path), path)))
        text = re.sub(rf"(?<![^\s=])(?:{spellings})(?!\S)", f"{{{number}}}", text)
    return {"kind": "remark", "text": text, "files": files}


def _without_invented_layers(content: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Return the keys that correct a result in which given tables had a credit loop.

    Such tables were then given layers that they did not have, and so seemed safe.
    """
    if not (folder / "campaign.json").is_file():
        return {}
    stored = json.loads((folder / "campaign.json").read_bytes())
    tables, inputs = stored["campaign"], {Path(name).name for name in stored["inputs"]}
    baselines = content["baselines"]
    looping = [
        name
        for name in tables["evaluator"].get("against", ())
        if Path(name).name in inputs and baselines.get(name, {}).get("lanes", 1) > 1
    ]
    repaired = baselines | {name: baselines[name] | {"lanes": 1} for name in looping}
    unusable = content["unusable_baselines"] | dict.fromkeys(looping, "can deadlock")
    routing = tables["problem"].get("routing") or ""
    if tables["problem"]["kind"] == "rank-placement" and Path(routing).name in inputs:
        with np.load(folder / "best.npz") as design:
            if design["levels"].any():
                looping.append(routing)
    loops: dict[str, list[str]] = {name: [] for name in looping}
    return {"baselines": repaired, "unusable_baselines": unusable, "given_loops": loops}


def analysis(content: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Return an old `study.json` or `what-if.json` with its plots and data files listed.

    Its page used to take whatever lay in the folder.
    """
    steps = content["steps"]
    patterns = next(
        some for start, some in _FILES_OF_STUDIES.items() if content["title"].startswith(start)
    )
    plots, data, details = (
        [str(path.relative_to(folder)) for one in some for path in sorted(folder.glob(one))]
        for some in patterns
    )
    steps = {key: value for key, value in steps.items() if key != "plugins"}
    steps |= {"campaign": tomllib.loads(steps["campaign"]), "folder": _start_of(content)}
    return content | {"steps": steps, "plots": plots, "data": data, "details": details}


def _start_of(content: dict[str, Any]) -> str:
    """Return where the paths of an analysis's inputs start, as a path from its own folder."""
    for source in content["sources"]:
        for name in content["steps"]["inputs"]:
            if f"/{source}".endswith(f"/{name}"):
                return source.removesuffix(name) or "."
    return ".."
