"""The digests of the files that a campaign reads, by which a resumed run sees a change."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

_inputs: ContextVar[dict[Path, str] | None] = ContextVar("inputs", default=None)


@contextmanager
def noting_inputs() -> Iterator[dict[Path, str]]:
    """Yields the digests of the files that are read meanwhile."""
    digests: dict[Path, str] = {}
    before = _inputs.set(digests)
    try:
        yield digests
    finally:
        _inputs.reset(before)


def note_input(path: Path) -> None:
    digests = _inputs.get()
    if digests is not None and path.resolve() not in digests:
        digests[path.resolve()] = digest_of(path)


def digest_of(path: Path) -> str:
    """Empty for a file that is gone."""
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
