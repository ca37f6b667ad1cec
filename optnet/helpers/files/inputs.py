"""The files that a command reads: a resumed run must see a change, and no output replace one."""

import hashlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from optnet.helpers.errors import InputError

_inputs: ContextVar[dict[Path, str] | None] = ContextVar("inputs", default=None)


@contextmanager
def noting_inputs() -> Iterator[dict[Path, str]]:
    """Yield a dict that collects the path and digest of each file that is read meanwhile."""
    digests: dict[Path, str] = {}
    before = _inputs.set(digests)
    try:
        yield digests
    finally:
        _inputs.reset(before)


def note_input(path: Path) -> None:
    """Record a file's digest as an input of the command, if `noting_inputs` is collecting them."""
    digests = _inputs.get()
    if digests is not None and path.resolve() not in digests:
        digests[path.resolve()] = digest_of(path)


def check_not_inputs(outputs: Iterable[Path], inputs: Collection[Path]) -> None:
    """Raise an InputError if writing one of the outputs would replace one of the inputs."""
    for path in filter(Path.exists, outputs):
        if any(one.exists() and path.samefile(one) for one in inputs):
            raise InputError(f"{path}: this is an input too, and would be lost. Write elsewhere.")


def digest_of(path: Path) -> str:
    """Return the SHA-256 of a file's content, or "" for a file that is gone."""
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
