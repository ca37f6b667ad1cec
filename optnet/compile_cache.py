"""Machine code on disk, which can neither go stale nor do harm when it is damaged."""

import hashlib
import inspect
import pickle
import re
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from platformdirs import user_cache_path

_DIGEST_BYTES = 32


def cache_root() -> Path:
    return Path(numba.config.CACHE_DIR or user_cache_path("optnet"))


def keep_on_disk(dispatcher: Any) -> None:
    """Numba only watches a kernel's own file, so a changed helper would leave stale code. A
    folder named after all the sources involved cannot go stale."""
    chosen = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(cache_root() / _source_digest(dispatcher.py_func.__module__))
    with suppress(RuntimeError):  # no writable folder: compile at every start
        dispatcher._cache = FunctionCache(dispatcher.py_func)
        dispatcher._cache._cache_file.__class__ = _CheckedFiles
    numba.config.CACHE_DIR = chosen


def is_on_disk(dispatcher: Any) -> bool:
    """True also where nothing can be kept, since compiling ahead would then be of no use."""
    files = getattr(dispatcher._cache, "_cache_file", None)
    return files is None or bool(files._load_index())


class _CheckedFiles(IndexDataCacheFile):
    """A damaged file counts as missing, so Numba compiles again and replaces it."""

    def _load_index(self) -> Any:
        try:
            return super()._load_index()
        except Exception:  # unpickling can raise anything
            return {}

    def _load_data(self, name: str) -> Any:
        """Damaged machine code may well unpickle, and crash only when it runs."""
        content = Path(self._data_path(name)).read_bytes()
        pickled, digest = content[:-_DIGEST_BYTES], content[-_DIGEST_BYTES:]
        return pickle.loads(pickled) if hashlib.sha256(pickled).digest() == digest else None

    def _dump(self, value: Any) -> bytes:
        pickled = super()._dump(value)
        return pickled + hashlib.sha256(pickled).digest()

    def save(self, key: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk costs only the next start's time
            super().save(key, data)


@cache
def _source_digest(module_name: str) -> str:
    """A hash of a module and of every optnet module that it draws on."""
    names = [module_name]
    for name in names:
        names += sorted(_imports_of(name).difference(names))
    return hashlib.sha256("".join(map(_source_of, sorted(names))).encode()).hexdigest()[:16]


@cache
def _imports_of(module_name: str) -> set[str]:
    """Read from the source, since an imported constant does not know where it came from."""
    names = set()
    for origin, members in re.findall(
        r"^from (optnet\S*) import (.*)", _source_of(module_name), re.M
    ):
        is_package = hasattr(sys.modules.get(origin), "__path__")
        names |= {f"{origin}.{one}" for one in members.split(", ")} if is_package else {origin}
    return names & sys.modules.keys()


@cache
def _source_of(module_name: str) -> str:
    return Path(inspect.getfile(sys.modules[module_name])).read_text(encoding="utf-8")
