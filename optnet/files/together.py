"""Replace several files of a folder in one step.

For a moment each name is a symbolic link through one further link, which is then turned from the
old files to the new. Whenever the process dies, all names lead to the same one of the two sets.
"""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from optnet.files.writing import cannot_write

WORK = ".replacing"


@contextmanager
def replacing_together(folder: Path, names: Sequence[str]) -> Iterator[Path]:
    """Give a folder in which to write the new files. Those of `names` that it lacks are removed."""
    work = folder / WORK
    try:
        _finish(folder, names)
        (work / "new").mkdir(parents=True)
        try:
            yield work / "new"
            _link_to_old(folder, names)
            _point(work / "current", "new", work)
        finally:
            _finish(folder, names)
    except OSError as error:
        raise cannot_write(folder, error) from None


def _link_to_old(folder: Path, names: Sequence[str]) -> None:
    work = folder / WORK
    (work / "current").symlink_to("old")
    for name in names:
        path, old, new = folder / name, work / "old" / name, work / "new" / name
        if path.exists():
            old.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, old)
        if new.exists():
            with new.open("rb") as file:
                os.fsync(file.fileno())
        if old.exists() or new.exists():
            path.parent.mkdir(exist_ok=True)
            _point(path, os.path.relpath(work / "current" / name, path.parent), work)


def _point(link: Path, target: str, work: Path) -> None:
    (work / "link").symlink_to(target)
    (work / "link").replace(link)


def _finish(folder: Path, names: Sequence[str]) -> None:
    """Put the files that the links lead to in their place."""
    for path in (folder / name for name in names):
        if path.is_symlink() and WORK in path.readlink().parts:
            if path.exists():
                path.resolve().replace(path)
            else:
                path.unlink()
    if (folder / WORK).exists():
        shutil.rmtree(folder / WORK)
