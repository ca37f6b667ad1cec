"""Replace several files of a folder in one step.

For a moment each name is a symbolic link through one further link, which is then turned from the
old files to the new. Whenever the process dies, all names lead to the same one of the two sets.
"""

import os
import shutil
from collections.abc import Collection
from pathlib import Path


def replace_all(folder: Path, names: Collection[str], new: Path, work: Path) -> None:
    """Replace the files `names` of `folder` by those in the folder `new`, all at one moment.

    A name that `new` lacks is removed. `work` is a folder to create for the links.
    """
    work.mkdir()
    try:
        new.rename(work / "new")
        _link_to_old(folder, names, work)
        _set_link(work / "current", "new", work)
    finally:
        finish_replacement(folder, names, work)


def _link_to_old(folder: Path, names: Collection[str], work: Path) -> None:
    """Copy the present files into `work`, and turn each name into a link that leads to its copy."""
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
            _set_link(path, target, work)


def _set_link(link: Path, target: str, work: Path) -> None:
    """Make `link` a symbolic link to `target` in one step, whatever it was before."""
    (work / "link").symlink_to(target)
    (work / "link").replace(link)


def is_being_replaced(path: Path, work: Path) -> bool:
    """Whether `path` is one of the links that stand in for files during a replacement."""
    return path.is_symlink() and f"{work.parent.name}/{work.name}/" in str(path.readlink())


def finish_replacement(folder: Path, names: Collection[str], work: Path) -> None:
    """Turn the links of a replacement back into the files that they lead to, and remove `work`.

    This also cleans up after a process that was killed in the middle of one.
    """
    if not work.exists():
        return
    for path in (folder / name for name in names):
        if is_being_replaced(path, work):
            if path.exists():
                path.resolve().replace(path)
            else:
                path.unlink()
    shutil.rmtree(work)
