"""Save figures. Matplotlib is slow to import, so checking a file's name does without it."""

from pathlib import Path
from typing import TYPE_CHECKING

from optnet.errors import InputError
from optnet.files import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = (".svg", ".png", ".pdf")


def check_figure_path(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"{path}: unknown kind of picture. End its name in {', '.join(FORMATS)}.")


def save_figure(figure: "Figure", path: Path) -> None:
    check_figure_path(path)
    with replacing(path, "wb") as file:
        figure.savefig(file, format=path.suffix.lower()[1:], dpi=150)
