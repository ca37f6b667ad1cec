"""Arrays in place of the files of traffic and mappings. They go through NumPy's own files."""

import io
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optnet.helpers.arrays import Shape, numbers
from optnet.helpers.errors import InputError
from optnet.helpers.files.text import read_bytes
from optnet.helpers.files.writing import saved_by_content

SUFFIX = ".npy"


def is_array(value: Any) -> bool:
    """A list of names is none."""
    is_list = isinstance(value, list | tuple | range) and len(value) > 0
    return hasattr(value, "shape") or (is_list and not isinstance(value[0], str | Path))


def saved_array(value: Any, name: str, folder: Path | None = None) -> str:
    """The path of a file that is named after its content. Without a folder it ends with us."""
    dense = value.toarray() if hasattr(value, "toarray") else value
    content = io.BytesIO()
    np.save(content, numbers(dense, name, (None,) if name == "mapping" else (None, None)))
    return str(saved_by_content(content.getvalue(), folder or Path(_scratch().name), name, SUFFIX))


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="optnet-")


def read_array(path: Path, shape: Shape) -> NDArray[Any]:
    try:
        values = np.load(io.BytesIO(read_bytes(path)))
    except (ValueError, EOFError) as error:
        raise InputError(f"{path}: not an array of numbers ({error}). Use numpy.save.") from None
    return numbers(values, str(path), shape)
