"""The version of the files in a run folder."""

from pathlib import Path

from optnet.errors import InputError

FORMAT = 3


def check_format(version: int, path: Path) -> None:
    if version > FORMAT:
        raise InputError(
            f"{path}: format {version} is newer than this optnet's {FORMAT}. Upgrade optnet."
        )


def damaged(path: Path) -> InputError:
    return InputError(f"{path}: the file is damaged. Copy it again, or repeat the run.")
