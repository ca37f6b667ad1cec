"""The baselines in a run folder. They are written first, so that a running campaign shows them."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from optnet.campaign.folder import BASELINES, read_json, write_json
from optnet.campaign.measuring import Entrant
from optnet.campaign.result import Figures
from optnet.problems.design_file import save_design

_INDEX = Path(BASELINES, "index.json")


def save_baselines(
    baselines: Mapping[str, Entrant], bounds: Mapping[str, float], folder: Path
) -> None:
    """Names may be a plug-in's, so the designs' folders are numbered."""
    for number, (designs, _) in enumerate(baselines.values()):
        if len(designs) == 1:
            save_design(designs[0], baseline_folder(folder, number) / "best.npz")
    figures = {name: asdict(one.figures) for name, one in baselines.items()}
    write_json(folder / _INDEX, {"figures": figures, "bounds": bounds})


def load_baselines(folder: Path) -> tuple[dict[str, Figures], dict[str, float]]:
    """With the problem's bounds."""
    if not (folder / _INDEX).is_file():
        return {}, {}
    content = read_json(folder / _INDEX, "figures", "bounds")
    return {name: Figures(**one) for name, one in content["figures"].items()}, content["bounds"]


def baseline_folder(folder: Path, number: int) -> Path:
    return folder / BASELINES / str(number)
