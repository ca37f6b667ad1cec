"""Draw figures into files. Matplotlib is slow to import, so it waits until one is drawn."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from optnet.helpers.errors import InputError
from optnet.helpers.files.writing import replacing
from optnet.helpers.terminal import printable
from optnet.report.short_names import short_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FORMATS = (".svg", ".png", ".pdf")
_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
WIDTH = 5.2  # inches, at which the text can still be read on a phone
_STYLE: Any = {
    "text.parse_math": False,  # a $ in a name stays a $
    "svg.fonttype": "none",  # text stays text
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
}


def line_style(index: int) -> dict[str, Any]:
    """Curves differ in more than colour, so that a figure can be printed in grey."""
    return {"color": f"C{index}", "linestyle": _DASHES[index % len(_DASHES)]}


def check_plot_path(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"{path}: unknown kind of picture. End its name in {', '.join(FORMATS)}.")


@contextmanager
def drawing(path: Path, inches: tuple[float, float]) -> Iterator["Figure"]:
    import matplotlib
    from matplotlib.figure import Figure

    check_plot_path(path)
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=inches, layout="constrained")
        yield figure
        picture, kind = io.BytesIO(), path.suffix.lower()[1:]
        figure.savefig(picture, format=kind, dpi=150)
    content = picture.getvalue()
    if kind == "svg":  # one control code in a name would make it invalid XML
        content = printable(content.decode()).encode()
    with replacing(path, "wb") as file:
        file.write(content)


def legend_below(figure: "Figure", keys: Iterable[Any], names: Iterable[str]) -> None:
    """Outside the axes, so that it covers no data, and with names that fit."""
    short = short_names(list(names))
    columns = 3 if max(map(len, short), default=0) <= 12 else 2
    figure.legend(list(keys), short, loc="outside lower center", ncols=columns, frameon=False)


def tidy(axes: "Axes") -> "Axes":
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    return axes
