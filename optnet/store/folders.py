"""The one way to write a folder of outputs. Only what optnet wrote, and only if it is unchanged
since, is ever replaced or removed. Anything else in the way is refused, by name."""

import shutil
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from optnet.helpers.errors import InputError, StorageError
from optnet.helpers.files.inputs import check_not_inputs, digest_of
from optnet.helpers.files.writing import cannot_write
from optnet.store import atomic_replace
from optnet.store.file_list import FileList, Origin
from optnet.store.lock import is_locked, locked
from optnet.store.migrations.files import recognised_files

HIDDEN = ".optnet"  # in each folder: the list of files, the locks, and what is being written
REPLACED = "replaced"  # there: copies of files that were known as ours only by their look
RUN, REPORT = "run", "report"  # writers


def check_no_run_in(folder: Path) -> None:
    """Refuse a folder in which a run is under way.

    A run in a folder above it counts too, since a run fills that with folders of its own.
    """
    place = folder.resolve()
    for one in (place, *place.parents):
        if is_locked(one / HIDDEN / f"{RUN}.lock"):
            raise _in_use(folder if one == place else one)


def _in_use(folder: Path) -> InputError:
    """Return the error for a folder that another optnet process holds."""
    return InputError(f"{folder}: another optnet is running here. Wait for it, or stop it.")


@dataclass
class Draft:
    """A hidden folder for new files, which join their `destination` once all are written."""

    path: Path
    destination: Path
    is_one_step: bool = False  # whether no reader may see some old files and some new

    def __truediv__(self, name: str | Path) -> Path:
        return self.path / name

    def names(self) -> list[str]:
        """List the files written so far, as paths from the draft's folder."""
        files = (path for path in self.path.rglob("*") if path.is_file())
        return sorted(str(path.relative_to(self.path)) for path in files)


class OutputFolder:
    """A folder that a command writes into, without ever losing a file that is not optnet's.

    Names are paths from the folder, and may have a `*`. A `writer` is a kind of work, such as a run
    or a report, of which a folder has one at a time. A run has the folder to itself, but for its
    report, which shows its progress. The command's `inputs` are never replaced.
    """

    def __init__(self, path: Path, writer: str = RUN, inputs: Collection[Path] = ()) -> None:
        self.path = path
        self._writer = writer
        self._inputs = inputs
        self._hidden = path / HIDDEN
        self._work = self._hidden / "replacing"
        self._derived: FileList | None = None
        self._adopted: dict[str, list[str]] = {}

    @property
    def is_in_use(self) -> bool:
        """Whether a writer of this kind holds the folder now."""
        return is_locked(self._hidden / f"{self._writer}.lock")

    def origin(self, name: str) -> Origin:
        """Tell whether a file is absent, ours and unchanged, changed since, or someone else's."""
        return self._origin(self._list(), name)

    def listed(self, names: Iterable[str]) -> list[str]:
        """Return those of `names` that optnet wrote, even if they have changed or gone since."""
        known = self._list().digests
        return [name for name in names if name in known]

    def has_written(self, name: str) -> bool:
        """Whether the folder's list records that optnet wrote this file.

        A file of an earlier release that was only recognised by its look does not count.
        """
        files = self._list()
        return name in files.digests and name not in files.recognised

    def check_free(self, names: Iterable[str], remedy: str = "") -> None:
        """Refuse the folder if any of `names` exists in it. `remedy` is added to the message."""
        self._check_no_run()
        if present := self._present(names):
            raise InputError(
                f"{self.path}: holds {present[0]} already. Choose another folder{remedy}."
            )

    def check_ours(self, names: Iterable[str]) -> None:
        """Refuse the folder unless each of `names` is absent, or is optnet's and unchanged."""
        self._check_no_run()
        self._check_ours(self._present(names))

    @property
    def _gives_way_to_runs(self) -> bool:
        """Whether this writer must keep out of a folder while a run is under way in it."""
        return self._writer not in (RUN, REPORT)

    def _check_no_run(self) -> None:
        """Refuse the folder if a run is under way in it, and this writer must give way to runs."""
        if self._gives_way_to_runs:
            check_no_run_in(self.path)

    def adopt(self, twins: Draft) -> None:
        """Count unlisted files as ours if they equal the `twins` that optnet has just made."""
        self._adopted = {name: [digest_of(twins / name)] for name in twins.names()}

    @contextmanager
    def claimed(
        self, *, free: Sequence[str] = (), ours: Sequence[str] = (), remedy: str = ""
    ) -> Iterator["OutputFolder"]:
        """Lock the folder for this writer, and yield it.

        The names in `free` must not exist, and those in `ours` must be absent or optnet's own. A
        refusal writes nothing.
        """

        def check() -> None:
            self.check_free(free, remedy)
            self.check_ours(ours)

        if not self.is_in_use:
            check()
        with ExitStack() as locks:
            waits = self._writer != RUN  # A run may take days, so none waits for another.
            is_ours = locks.enter_context(locked(self._hidden / f"{self._writer}.lock", waits))
            if self._gives_way_to_runs:  # No run may start meanwhile either.
                runs_lock = self._hidden / f"{RUN}.lock"
                is_ours = locks.enter_context(locked(runs_lock, wait=False, shared=True))
            if not is_ours:
                raise _in_use(self.path)
            check()  # Another writer may have come and gone before we had the lock.
            yield self

    @contextmanager
    def writing(self, outdated: Sequence[str] = ()) -> Iterator[Draft]:
        """Yield a draft, whose files join the folder if the block ends without an error.

        The folder must be claimed. Those of our `outdated` files that the draft lacks are removed.
        """
        draft = Draft(self._hidden / self._writer, self.path)
        try:
            shutil.rmtree(draft.path, ignore_errors=True)  # A killed writer may have left it.
            draft.path.mkdir()
            yield draft
            with locked(self._hidden / "lock"):
                self._commit(draft, outdated)
        except OSError as error:
            raise cannot_write(self.path, error) from None
        except StorageError as error:
            raise StorageError(str(error).replace(str(draft.path), str(self.path))) from None
        finally:
            shutil.rmtree(draft.path, ignore_errors=True)

    def _commit(self, draft: Draft, outdated: Sequence[str]) -> None:
        """Move a draft's files into the folder, remove our `outdated` ones, and list it all."""
        files = self._list()
        atomic_replace.finish_replacement(self.path, files.digests, self._work)
        new = {name: digest_of(draft / name) for name in draft.names()}
        stale = [name for name in self._present(outdated) if name not in new]
        gone = [name for name in stale if self._origin(files, name) is Origin.OURS]
        self._check_ours([n for n in self._present(new) if digest_of(self.path / n) != new.get(n)])
        for name in set(files.recognised) & {*new, *gone}:
            files.recognised.remove(name)
            # It was taken as ours by its look alone, so a copy is kept.
            if digest_of(self.path / name) not in ("", new.get(name)):
                (self._hidden / REPLACED / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(self.path / name, self._hidden / REPLACED / name)
        files.enter(new)
        if draft.is_one_step:
            atomic_replace.replace_all(self.path, [*new, *gone], draft.path, self._work)
        else:
            for name in new:
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                (draft / name).replace(self.path / name)
        for name in gone:
            (self.path / name).unlink(missing_ok=True)
            del files.digests[name]
            if "/" in name:
                with suppress(OSError):  # The folder stays if it holds other files.
                    (self.path / name).parent.rmdir()
        if gone:
            files.save()

    def _check_ours(self, names: Sequence[str]) -> None:
        """Refuse to replace files that are inputs, are not optnet's, or have been changed."""
        check_not_inputs([self.path / name for name in names], self._inputs)
        if not names:
            return
        files = self._list()
        faults = {Origin.FOREIGN: "is not known to be optnet's", Origin.CHANGED: "has been changed"}
        found = [
            f"{name} {faults[origin]}"
            for name in names
            if (origin := self._origin(files, name)) in faults
            # A power cut leaves such files, and they have nothing to lose.
            and not (origin is Origin.CHANGED and not (self.path / name).stat().st_size)
        ]
        if found:
            them = "it" if len(found) == 1 else "them"
            raise InputError(
                f"{self.path}: {', and '.join(found)}, so nothing is written. Move {them} away, or "
                "choose another folder."
            )

    def _origin(self, files: FileList, name: str) -> Origin:
        """Look a file up in `files`. A link is foreign, unless a replacement of ours made it."""
        path = self.path / name
        if atomic_replace.is_being_replaced(path, self._work):
            return files.origin(name) if path.exists() else Origin.ABSENT
        return Origin.FOREIGN if path.is_symlink() else files.origin(name)

    def _present(self, names: Iterable[str]) -> list[str]:
        """Return the existing paths that `names` match, and any file in the way of one."""
        found: dict[str, None] = {}
        for name in names:
            for path in sorted(self.path.glob(name)) if "*" in name else [self.path / name]:
                if path.exists() or path.is_symlink():
                    found[str(path.relative_to(self.path))] = None
            above = (one for one in Path(name).parents[:-1] if "*" not in str(one))
            found |= {str(one): None for one in above if (self.path / one).is_file()}
        return list(found)

    def _list(self) -> FileList:
        """Read the folder's list of files. Without one, optnet's files are recognised by their
        look.
        """
        files = FileList(self.path, self._hidden / "files.json")
        if not files.is_stored:
            if self._derived is None:
                files.recognise(recognised_files(self.path))
                self._derived = files
            files = self._derived
        for name, digests in self._adopted.items():
            if digests == [digest_of(self.path / name)]:
                files.digests.setdefault(name, digests)
        return files
