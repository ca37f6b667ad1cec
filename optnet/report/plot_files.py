"""Draw figures into files, and fit names into them.

Matplotlib is slow to import, so it waits until a figure is drawn.
"""

import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from optnet.helpers.errors import InputError
from optnet.helpers.files.writing import replacing
from optnet.helpers.terminal import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FORMATS = (".svg", ".png", ".pdf")
_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
WIDTH = 5.2  # inches, at which the text can still be read on a phone
_STYLE: Any = {
    "text.parse_math": False,  # A $ in a name stays a $.
    "svg.fonttype": "none",  # Text stays text.
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
}
LONGEST_NAME = 18
_GUID = re.compile(r"(?:0x)?[0-9a-f]{16}")


def line_style(index: int) -> dict[str, Any]:
    """The colour and dashes of the curve with that number. Curves differ in more than colour, so
    that a figure can be printed in grey."""
    return {"color": f"C{index}", "linestyle": _DASHES[index % len(_DASHES)]}


def check_plot_path(path: Path) -> None:
    """Raise an InputError unless the file's name ends in a format that can be drawn."""
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"{path}: unknown kind of picture. End its name in {', '.join(FORMATS)}.")


@contextmanager
def drawing(path: Path, inches: tuple[float, float]) -> Iterator["Figure"]:
    """Yield an empty figure of that width and height, and save it to `path` afterwards, in the
    format that its name ends in."""
    import matplotlib
    from matplotlib.figure import Figure

    check_plot_path(path)
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=inches, layout="constrained")
        yield figure
        picture = io.BytesIO()
        kind = path.suffix.lower()[1:]
        figure.savefig(picture, format=kind, dpi=150)
    content = picture.getvalue()
    if kind == "svg":  # One control code in a name would make it invalid XML.
        content = printable(content.decode()).encode()
    with replacing(path, "wb") as file:
        file.write(content)


def legend_below(figure: "Figure", keys: Iterable[Any], names: Iterable[str]) -> None:
    """Add a legend below the axes, where it covers no data, with the names shortened to fit."""
    short = short_names(list(names))
    columns = 3 if max(map(len, short), default=0) <= 12 else 2
    figure.legend(list(keys), short, loc="outside lower center", ncols=columns, frameon=False)


def tidy(axes: "Axes") -> "Axes":
    """Give the axes a faint grid, remove their top and right edges, and return them."""
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def short_names(names: Sequence[str]) -> list[str]:
    """Shorten names for a drawing, keeping what tells them apart.

    If any name is too long, words that most names share are dropped, and so are the first digits
    that all GUIDs share. Names that would still be equal are numbered.
    """
    if max(map(len, names), default=0) <= LONGEST_NAME:
        return list(names)
    words = [re.findall(r"[^\s:;/()\[\]]+", name) for name in names]
    counts = Counter(word for some in words for word in set(some))
    digits = enumerate(zip(*filter(_GUID.fullmatch, counts), strict=False))
    shared = next((place for place, some in digits if len(set(some)) > 1), 0)
    kept = [
        [word for word in some if 2 * counts[word] <= len(names)] or some[-1:] for some in words
    ]
    short = [
        " ".join(word[min(shared, 12) :] if _GUID.fullmatch(word) else word for word in some)
        for some in kept
    ]
    short = [
        name if len(name) <= LONGEST_NAME else f"…{name[1 - LONGEST_NAME :]}" for name in short
    ]
    repeats = Counter(short)
    return [name if repeats[name] == 1 else f"{name} #{n}" for n, name in enumerate(short)]
