"""Replace several files of a folder in one step.

For a moment each name is a symbolic link through one further link, which is then turned from the
old files to the new. Whenever the process dies, all names lead to the same one of the two sets.
"""

import os
import shutil
from collections.abc import Collection
from pathlib import Path


def replace_together(folder: Path, names: Collection[str], new: Path, work: Path) -> None:
    """With the files in `new`. Those of `names` that it lacks are removed."""
    work.mkdir()
    try:
        new.rename(work / "new")
        _link_to_old(folder, names, work)
        _point(work / "current", "new", work)
    finally:
        finish(folder, names, work)


def _link_to_old(folder: Path, names: Collection[str], work: Path) -> None:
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
            path.parent.mkdir(parents=True, exist_ok=True)
            target = os.path.relpath(work.resolve() / "current" / name, path.parent.resolve())
            _point(path, target, work)


def _point(link: Path, target: str, work: Path) -> None:
    (work / "link").symlink_to(target)
    (work / "link").replace(link)


def is_in_passage(path: Path, work: Path) -> bool:
    return path.is_symlink() and f"{work.parent.name}/{work.name}/" in str(path.readlink())


def finish(folder: Path, names: Collection[str], work: Path) -> None:
    """Put the files that the links lead to in their place."""
    if not work.exists():
        return
    for path in (folder / name for name in names):
        if is_in_passage(path, work):
            if path.exists():
                path.resolve().replace(path)
            else:
                path.unlink()
    shutil.rmtree(work)
