"""JSON files and NumPy archives that carry their format. An old one is migrated as it is read."""

import json
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from optnet.helpers.errors import InputError
from optnet.helpers.files.writing import replacing
from optnet.store.migrations import format_of, migrated

FORMAT = 5


class Record(NamedTuple):
    """The content of an archive: plain JSON values, and arrays. It has no pickles."""

    facts: dict[str, Any]
    arrays: dict[str, Any]


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    """Write `content` with today's format number. The file is replaced in one step."""
    with replacing(path) as file:
        json.dump({"format": FORMAT, **content}, file, indent=2)
        file.write("\n")


def read_json(path: Path, *keys: str) -> dict[str, Any]:
    """Read a document in today's format. One that lacks any of `keys` is refused as damaged."""
    with decoding(path):
        content = _up_to_date(json.loads(path.read_bytes()), {}, path)
        for key in keys:
            if key not in content:
                raise KeyError(key)
        return content


def write_archive(path: Path, record: Record) -> None:
    """Write a NumPy archive, with the facts and the format number in a JSON header."""
    header = json.dumps({"format": FORMAT, **record.facts}).encode()
    with replacing(path, "wb") as file:
        np.savez(file, header=header, **record.arrays)


def read_archive(path: Path) -> Record:
    """Read a NumPy archive, and bring it to today's format."""
    with decoding(path), np.load(path) as archive:
        arrays = dict(archive)
        return Record(_up_to_date(json.loads(arrays.pop("header").item()), arrays, path), arrays)


def _up_to_date(content: dict[str, Any], arrays: dict[str, Any], path: Path) -> dict[str, Any]:
    """Migrate the content of an older file, and refuse that of a newer one."""
    if (version := format_of(content)) > FORMAT:
        raise InputError(
            f"{path}: format {version} is newer than this optnet's {FORMAT}. Upgrade optnet."
        )
    return content if version == FORMAT else migrated(content, arrays, version, path)


@contextmanager
def decoding(path: Path) -> Iterator[None]:
    """Turn any error in taking the stored file `path` apart into one message about that file."""
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    except (EOFError, LookupError, AttributeError, TypeError, ValueError, zipfile.BadZipFile):
        raise InputError(
            f"{path}: the file is damaged. Copy it again, or repeat the run."
        ) from None
