"""The list of the files that optnet wrote in a folder, with their digests."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path

from optnet.helpers.errors import InputError
from optnet.helpers.files.inputs import digest_of
from optnet.store.documents import read_json, write_json


class Origin(Enum):
    ABSENT = auto()
    OURS = auto()  # optnet wrote it, and it is unchanged since
    CHANGED = auto()
    FOREIGN = auto()


class FileList:
    """A file is entered before it takes its place, and the one that it replaces stays entered. So
    whenever the process dies, the list covers what is there."""

    def __init__(self, folder: Path, path: Path) -> None:
        self._folder, self._path = folder, path
        self.digests: dict[str, list[str]] = {}
        self.recognised: list[str] = []  # those that were entered by their look alone
        self.is_stored = False
        with suppress(InputError):  # without a list, no file is known to be ours
            stored = read_json(path, "files", "recognised")
            self.digests, self.recognised = stored["files"], stored["recognised"]
            self.is_stored = True

    def origin(self, name: str) -> Origin:
        path = self._folder / name
        if not os.path.lexists(path):
            return Origin.ABSENT
        if name not in self.digests or not path.is_file():
            return Origin.FOREIGN
        return Origin.OURS if digest_of(path) in self.digests[name] else Origin.CHANGED

    def recognise(self, names: Iterable[str]) -> None:
        for name in names:
            self.digests[name] = [digest_of(self._folder / name)]
            self.recognised.append(name)

    def enter(self, digests: Mapping[str, str]) -> None:
        for name, digest in digests.items():
            before = digest_of(self._folder / name)
            self.digests[name] = [digest, *({before} & set(self.digests.get(name, ())) - {digest})]
        self.save()

    def save(self) -> None:
        write_json(self._path, {"files": self.digests, "recognised": self.recognised})
