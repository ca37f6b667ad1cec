"""Machine code on disk, which can neither go stale nor do harm when it is damaged."""

import hashlib
import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from platformdirs import user_cache_path

from optnet.helpers.compiling.imports import imported_names

_DIGEST_BYTES = 32
CACHE_ROOT = Path(numba.config.CACHE_DIR or user_cache_path("optnet"))


@contextmanager
def cached_under(digest: str) -> Iterator[None]:
    """Numba only watches a function's own file, so a changed helper would leave stale code. A
    folder named after all the sources involved cannot go stale."""
    chosen, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(CACHE_ROOT / digest)
    try:
        yield
    finally:
        numba.config.CACHE_DIR = chosen


def keep_on_disk(dispatcher: Any) -> None:
    # Without a writable folder, it is compiled at every start.
    with (
        cached_under(_source_digest(sys.modules[dispatcher.py_func.__module__])),
        suppress(RuntimeError),
    ):
        dispatcher._cache = FunctionCache(dispatcher.py_func)
        dispatcher._cache._cache_file.__class__ = _CheckedFiles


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
def _source_digest(module: ModuleType) -> str:
    """A hash of a module and of all that it draws on, but for other installed packages."""
    names, packages = [module.__name__], ("optnet", module.__name__.partition(".")[0])
    for name in names:
        imported = sorted((_read(sys.modules[name])[1] & sys.modules.keys()).difference(names))
        names += [one for one in imported if one.partition(".")[0] in packages or _is_loose(one)]
    sources = (_read(sys.modules[name])[0] for name in sorted(names))
    return hashlib.sha256("".join(sources).encode()).hexdigest()[:16]


def _is_loose(module_name: str) -> bool:
    file = getattr(sys.modules[module_name], "__file__", None) or sys.prefix
    return not file.startswith((sys.prefix, sys.base_prefix)) and "-packages" not in file


@cache
def _read(module: ModuleType) -> tuple[str, set[str]]:
    """Its source and its imports. A file that is loaded again is another module."""
    file = getattr(module, "__file__", None) or ""
    source = Path(file).read_text("utf-8", "replace") if file.endswith(".py") else ""
    is_ours = module.__name__.partition(".")[0] == "optnet" and module.__spec__ is not None
    return source, imported_names(source, module.__package__ or "", at_the_top=is_ours)
