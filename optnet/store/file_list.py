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
    """Who made a file in an output folder, as far as the folder's list tells."""

    ABSENT = auto()
    OURS = auto()  # optnet wrote it, and it is unchanged since
    CHANGED = auto()  # optnet wrote it, and something else has changed it
    FOREIGN = auto()  # optnet is not known to have written it


class FileList:
    """The digests of the files that optnet wrote in a folder, kept in the file at `path`.

    A file is entered before it takes its place, and the one that it replaces stays entered. So
    whenever the process dies, the list covers what is there.
    """

    def __init__(self, folder: Path, path: Path) -> None:
        self._folder = folder
        self._path = path
        self.digests: dict[str, list[str]] = {}
        self.recognised: list[str] = []  # those that were entered by their look alone
        self.is_stored = False
        with suppress(InputError):  # Without a list, no file is known to be ours.
            stored = read_json(path, "files", "recognised")
            self.digests, self.recognised = stored["files"], stored["recognised"]
            self.is_stored = True

    def origin(self, name: str) -> Origin:
        """Tell whether a file is absent, ours and unchanged, changed since, or someone else's."""
        path = self._folder / name
        if not os.path.lexists(path):
            return Origin.ABSENT
        if name not in self.digests or not path.is_file():
            return Origin.FOREIGN
        return Origin.OURS if digest_of(path) in self.digests[name] else Origin.CHANGED

    def recognise(self, names: Iterable[str]) -> None:
        """Take existing files as ours because they look so. The list is not saved."""
        for name in names:
            self.digests[name] = [digest_of(self._folder / name)]
            self.recognised.append(name)

    def enter(self, digests: Mapping[str, str]) -> None:
        """Save the digests of files that are about to be written, beside those of their old
        content.
        """
        for name, digest in digests.items():
            before = digest_of(self._folder / name)
            was_ours = before in self.digests.get(name, ())
            self.digests[name] = [digest, before] if was_ours and before != digest else [digest]
        self.save()

    def save(self) -> None:
        write_json(self._path, {"files": self.digests, "recognised": self.recognised})
