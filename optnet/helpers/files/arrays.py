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
    """Tell whether a value is an array, a sparse matrix or a list of numbers. A list of names or
    paths is not."""
    is_list = isinstance(value, list | tuple | range) and len(value) > 0
    return hasattr(value, "shape") or (is_list and not isinstance(value[0], str | Path))


def saved_array(value: Any, name: str, folder: Path | None = None) -> str:
    """Save an array as a .npy file that is named after its content, and return the path.

    Without a folder, the file is temporary, and is removed when this process ends.
    """
    dense = value.toarray() if hasattr(value, "toarray") else value
    content = io.BytesIO()
    np.save(content, numbers(dense, name, (None,) if name == "mapping" else (None, None)))
    return str(saved_by_content(content.getvalue(), folder or Path(_scratch().name), name, SUFFIX))


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    """Return this process's temporary folder for arrays, which is made at the first call."""
    return tempfile.TemporaryDirectory(prefix="optnet-")


def read_array(path: Path, shape: Shape) -> NDArray[Any]:
    """Read a .npy file, and check that it holds finite numbers in that shape."""
    try:
        values = np.load(io.BytesIO(read_bytes(path)))
    except (ValueError, EOFError) as error:
        raise InputError(f"{path}: not an array of numbers ({error}). Use numpy.save.") from None
    return numbers(values, str(path), shape)
