"""Read a user's text file."""

from pathlib import Path

from optnet.errors import InputError
from optnet.files.inputs import note_input

MAX_FILE_BYTES = 4 * 2**30


def read_text(path: Path, max_bytes: int = MAX_FILE_BYTES) -> str:
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(
                f"{path}: larger than the limit of {max_bytes >> 20:,} MiB for this kind of file. "
                "Check that it is the right file."
            )
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    if "\0" in text:
        raise InputError(f"{path}: this is not UTF-8 text. Save it as plain text in UTF-8.")
    note_input(path)
    return text
