"""A page is mailed, so it names files as they would lie beside its campaign, and no more."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import Any

from optnet.designs.archive import BEST

_FOLDERS = re.compile(r"""(?<![\w./~+<-])(?:~|\.\.)?/(?:[^\s/'",]+/)+|(?<![\w./])\.\./""")


class ShortPaths:
    """`inputs` are paths from `start`. `others` are further folders to keep out of all text."""

    def __init__(self, start: Path, inputs: Iterable[str], others: Iterable[Path] = ()) -> None:
        self._start, self._names = start.resolve(), dict[Path, str]()
        paths = [(start / name).resolve() for name in inputs]
        outside: dict[Path, list[Path]] = {}
        for path in paths:
            if path.is_relative_to(self._start):
                self._names[path] = str(path.relative_to(self._start))
            else:
                outside.setdefault(path.parent, []).append(path)
        for folder, files in outside.items():
            self._names |= self._beside_the_rest(folder, files)
        runs = {path: name for path, name in self._names.items() if path.name == BEST}
        self._names |= {path.parent: f"{Path(name).parent}/" for path, name in runs.items()}
        self._spellings = {str(path): name for path, name in self._names.items()}
        hidden = {self._start, *outside, *(folder.resolve() for folder in others)}
        self._spellings |= {f"{folder}/": "" for folder in hidden if folder.name}

    def _beside_the_rest(self, folder: Path, files: list[Path]) -> dict[Path, str]:
        """They keep their folder's name only if it is a run's, or if their own is taken."""
        is_run = any(path.name == BEST for path in files)
        numbered = (f"{folder.name}-{number}/" for number in count(2))
        prefixes = iter([*[""] * (not is_run), f"{folder.name}/"])
        while True:
            prefix = next(prefixes, None)
            prefix = next(numbered) if prefix is None else prefix
            names = {path: prefix + path.name for path in files}
            if set(names.values()).isdisjoint(self._names.values()):
                return names

    def of(self, value: Any) -> Any:
        """A setting, or tables of them. A path may have a format before it, or a name behind."""
        if isinstance(value, dict):
            return {key: self.of(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.of(item) for item in value]
        if not isinstance(value, str):
            return value
        for part in _parts(value):
            at_home = re.sub("^~/", f"{Path.home()}/", part)
            name = self._names.get(Path(os.path.realpath(self._start / at_home)))
            if name is not None and (part.startswith(("/", "~")) or ".." in Path(part).parts):
                self._spellings[part] = name
                return value.replace(part, name)
        return self.text(value)

    def command(self, line: str) -> str:
        words = (self.of(word) for word in shlex.split(line))
        return shlex.join(Path(word).name if word.startswith("/") else word for word in words)

    def known(self, text: str) -> str:
        for spelling in sorted(self._spellings, key=len, reverse=True):
            text = text.replace(spelling, self._spellings[spelling])
        return text

    def text(self, text: str) -> str:
        return _FOLDERS.sub("", self.known(text))


def _parts(text: str) -> Iterator[str]:
    parts = text, text.partition(":")[2], text.rpartition(":")[0], text.partition("=")[2]
    return (part for part in parts if part and "\0" not in part)
