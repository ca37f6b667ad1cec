"""Files that a flag names, such as --csv. They may lie anywhere, so their lists are kept in the
user's cache folder, where they litter no one's work."""

import hashlib
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path

from optnet.helpers.errors import InputError, StorageError
from optnet.helpers.files.inputs import check_not_inputs, digest_of
from optnet.helpers.files.writing import check_not_folders
from optnet.store.file_list import FileList, Origin
from optnet.store.folders import check_no_run_in
from optnet.store.lock import locked


class NamedFiles:
    """Guards the single files that a command writes where its flags say.

    A command may replace what it wrote there itself. Other files need `replace`, and its inputs are
    never replaced. Make this before the work, so that a refusal wastes none.
    """

    def __init__(
        self, command: str, *paths: Path | None, inputs: Collection[Path], replace: bool
    ) -> None:
        self._command = command
        self._inputs = inputs
        self._replace = replace
        self._paths = [path for path in paths if path is not None]
        self._check()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Check the paths again, let the block write the files, and then record them as ours."""
        self._check()  # The work may have taken hours.
        yield
        for path in self._paths:
            # Without its entry, a file needs `replace` next time.
            with suppress(StorageError), locked(self._list_folder(path) / "lock"):
                self._list(path).enter({path.resolve().name: digest_of(path)})

    def _check(self) -> None:
        """Refuse any path that this command may not write."""
        check_not_folders(*self._paths)
        check_not_inputs(self._paths, self._inputs)
        for number, path in enumerate(self._paths):
            check_no_run_in(path.resolve().parent)
            if path.resolve() in map(Path.resolve, self._paths[:number]):
                raise InputError(f"{path}: two outputs have this name. Give each its own.")
            if path.exists() and not path.is_file():
                raise InputError(f"{path}: this is no plain file. Give another name.")
            origin = self._list(path).origin(path.resolve().name)
            if origin in (Origin.CHANGED, Origin.FOREIGN) and not self._replace:
                cause = "has been changed since it was written"
                raise InputError(
                    f"{path}: {cause if origin is Origin.CHANGED else 'exists already'}. Choose "
                    "another name, or give --replace."
                )

    def _list_folder(self, path: Path) -> Path:
        """Return the cache folder with this command's list for the folder in which `path` lies."""
        key = hashlib.sha256(os.fsencode(path.resolve().parent)).hexdigest()[:20]
        return user_cache_path("optnet") / "outputs" / f"{self._command}-{key}"

    def _list(self, path: Path) -> FileList:
        """Read the list of the files that this command has written beside `path`."""
        return FileList(path.resolve().parent, self._list_folder(path) / "files.json")
