"""Short names for the files that a page mentions. A page is mailed, so it must name no folder of
this machine."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from itertools import chain, count
from pathlib import Path
from typing import Any

from optnet.designs.archive import BEST

_FOLDERS = re.compile(r"""(?<![\w./~+<-])(?:~|\.\.)?/(?:[^\s/'",]+/)+|(?<![\w./])\.\./""")


class ShortPaths:
    """Replaces paths by the names that the files would have if they lay beside the campaign.

    `inputs` are paths from `start`. `others` are further folders to keep out of all text.
    """

    def __init__(self, start: Path, inputs: Iterable[str], others: Iterable[Path] = ()) -> None:
        self._start = start.resolve()
        self._names: dict[Path, str] = {}
        paths = [(start / name).resolve() for name in inputs]
        outside: dict[Path, list[Path]] = {}
        for path in paths:
            if path.is_relative_to(self._start):
                self._names[path] = str(path.relative_to(self._start))
            else:
                outside.setdefault(path.parent, []).append(path)
        for folder, files in outside.items():
            self._names |= self._names_for_outside_files(folder, files)
        runs = {path: name for path, name in self._names.items() if path.name == BEST}
        self._names |= {path.parent: f"{Path(name).parent}/" for path, name in runs.items()}
        self._spellings = {str(path): name for path, name in self._names.items()}
        hidden = {self._start, *outside, *(folder.resolve() for folder in others)}
        self._spellings |= {f"{folder}/": "" for folder in hidden if folder.name}

    def _names_for_outside_files(self, folder: Path, files: list[Path]) -> dict[Path, str]:
        """Choose short names for `files`, which lie in a `folder` outside the campaign's.

        They keep the folder's name only if it is a run's, or if their own names are taken.
        """
        numbered = (f"{folder.name}-{number}/" for number in count(2))
        prefixes = chain([f"{folder.name}/"], numbered)
        if not any(path.name == BEST for path in files):
            prefixes = chain([""], prefixes)
        taken = set(self._names.values())
        prefix = next(one for one in prefixes if taken.isdisjoint(one + p.name for p in files))
        return {path: prefix + path.name for path in files}

    def of(self, value: Any) -> Any:
        """Shorten the paths in a setting, or in nested tables of them. A path may have a format
        before it, or a name behind."""
        if isinstance(value, dict):
            return {key: self.of(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.of(item) for item in value]
        if not isinstance(value, str):
            return value
        for part in _possible_paths(value):
            at_home = re.sub("^~/", f"{Path.home()}/", part)
            name = self._names.get(Path(os.path.realpath(self._start / at_home)))
            if name is not None and (part.startswith(("/", "~")) or ".." in Path(part).parts):
                self._spellings[part] = name
                return value.replace(part, name)
        return self.text(value)

    def command(self, line: str) -> str:
        """Shorten the paths in a command line. Any other absolute path is cut to its last name."""
        words = (self.of(word) for word in shlex.split(line))
        return shlex.join(Path(word).name if word.startswith("/") else word for word in words)

    def known(self, text: str) -> str:
        """Replace the known paths in `text` by their short names, and leave all else."""
        for spelling in sorted(self._spellings, key=len, reverse=True):
            text = text.replace(spelling, self._spellings[spelling])
        return text

    def text(self, text: str) -> str:
        """Replace the known paths in `text`, and strip the folders from anything else that looks
        like a path."""
        return _FOLDERS.sub("", self.known(text))


def _possible_paths(text: str) -> Iterator[str]:
    """Yield the parts of a setting that may be a path: all of it, or what is before or after a
    colon, or after an equals sign."""
    parts = text, text.partition(":")[2], text.rpartition(":")[0], text.partition("=")[2]
    return (part for part in parts if part and "\0" not in part)
