"""Read a user's file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from optnet.helpers.errors import InputError
from optnet.helpers.files.inputs import note_input

MAX_FILE_BYTES = 4 * 2**30
MAX_NAME_BYTES = 255


def can_be_looked_up(path: Path) -> bool:
    """Whether each name in a path is short enough for a file.

    A text that may be a path or something else, such as a spec or a list of hosts, can be longer.
    To ask whether such a file exists raises an error.
    """
    return all(len(os.fsencode(name)) <= MAX_NAME_BYTES for name in path.parts)


def read_text(path: Path, max_bytes: int = MAX_FILE_BYTES, *, as_saved: bool = False) -> str:
    """Read a user's file as UTF-8 text, and note it as an input. Any failure is an InputError.

    `as_saved` keeps a byte order mark and CRLF, for files that another program will read.
    """
    encoding, newline = ("utf-8", "") if as_saved else ("utf-8-sig", None)
    with (
        _reading(path, max_bytes),
        path.open(encoding=encoding, newline=newline) as file,
    ):
        text = file.read()
    if "\0" in text:
        raise InputError(f"{path}: this is not UTF-8 text. Save it as plain text in UTF-8.")
    return text


def read_bytes(path: Path) -> bytes:
    """Read a user's binary file, and note it as an input. Any failure is an InputError."""
    with _reading(path, MAX_FILE_BYTES):
        return path.read_bytes()


@contextmanager
def _reading(path: Path, max_bytes: int) -> Iterator[None]:
    """Guard the reading of a file: refuse one that is too large, turn failures into InputErrors,
    and afterwards note the file as an input."""
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(
                f"{path}: larger than the limit of {max_bytes >> 20:,} MiB for this kind of file. "
                "Check that it is the right file."
            )
        yield
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: this is not UTF-8 text. Save it as UTF-8."
        ) from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    note_input(path)


def place_in(path: Path, text: str, offset: int) -> str:
    """Return "PATH, line N" for an offset into a file's text."""
    line = text.count("\n", 0, offset) + 1
    return f"{path}, line {line}"
