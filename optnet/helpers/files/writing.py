"""Write results without tearing them."""

import csv
import hashlib
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any
from uuid import uuid4

from optnet.helpers.errors import StorageError
from optnet.helpers.terminal import printable


@contextmanager
def replacing(path: Path, mode: str = "w") -> Iterator[IO[Any]]:
    """Write a file beside `path` and move it into place, so that readers never see half."""
    check_not_folders(path)
    target = path.resolve()
    partial = target.with_name(f".optnet-{uuid4().hex}")
    text = {} if "b" in mode else {"encoding": "utf-8", "newline": "", "errors": "backslashreplace"}
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with partial.open(mode, **text) as file:  # type: ignore[call-overload]
            yield file
        partial.replace(target)
    except OSError as error:
        raise cannot_write(path, error) from None
    finally:
        if partial.is_file():
            partial.unlink()


def saved_by_content(content: bytes, folder: Path, stem: str, suffix: str) -> Path:
    """Save bytes under a name that includes their hash, so that nothing is ever replaced. Return
    the path."""
    path = folder / f"{stem}-{hashlib.sha256(content).hexdigest()[:12]}{suffix}"
    if not path.exists():
        with replacing(path, "wb") as file:
            file.write(content)
    elif path.read_bytes() != content:
        raise StorageError(f"{path}: has been changed. Move it away.")
    return path


def check_not_folders(*paths: Path | None) -> None:
    """Refuse any of these output paths that is an existing folder."""
    for path in paths:
        if path is not None and path.is_dir():
            raise StorageError(f"{path}: this is a folder. Give the name of a file.")


def cannot_write(path: Path, error: OSError) -> StorageError:
    """Return the error that tells a user why a file could not be written."""
    return StorageError(
        f"{path}: cannot be written ({error.strerror}). Make room, or choose another place."
    )


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a CSV file whole or not at all, with cells that are safe to open in a spreadsheet."""
    with replacing(path) as file:
        csv.writer(file).writerows(map(_for_spreadsheet, row) for row in chain([header], rows))


def _for_spreadsheet(cell: object) -> object:
    """Return a cell as it is to be written: text is kept from running as a formula, and NaN is left
    empty."""
    if isinstance(cell, float) and math.isnan(cell):
        return ""
    if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")):
        return "'" + printable(cell)
    return printable(cell) if isinstance(cell, str) else cell
