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
    """Have the kernels that are defined meanwhile keep their machine code in a cache folder named
    `digest`.

    Numba only watches a function's own file, so a changed helper would leave stale code. A folder
    named after all the sources involved cannot go stale.
    """
    chosen = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(CACHE_ROOT / digest)
    try:
        yield
    finally:
        numba.config.CACHE_DIR = chosen


def keep_on_disk(dispatcher: Any) -> None:
    """Give a Numba function a cache on disk, keyed on all the sources that its module draws on."""
    # Without a writable folder, it is compiled at every start.
    with (
        cached_under(_source_digest(sys.modules[dispatcher.py_func.__module__])),
        suppress(RuntimeError),
    ):
        dispatcher._cache = FunctionCache(dispatcher.py_func)
        dispatcher._cache._cache_file.__class__ = _CheckedFiles


def is_on_disk(dispatcher: Any) -> bool:
    """Tell whether a kernel's machine code is in the cache. It is true also where nothing can be
    cached, since compiling ahead would then be of no use."""
    files = getattr(dispatcher._cache, "_cache_file", None)
    return files is None or bool(files._load_index())


class _CheckedFiles(IndexDataCacheFile):
    """Numba's cache files, with checksums. A damaged file counts as missing, so Numba compiles
    again and replaces it."""

    def _load_index(self) -> Any:
        """Read the index of a kernel's cached versions. A damaged one counts as empty."""
        try:
            return super()._load_index()
        except Exception:  # unpickling can raise anything
            return {}

    def _load_data(self, name: str) -> Any:
        """Read cached machine code, or return None if its checksum is wrong. Damaged machine code
        may well unpickle, and crash only when it runs."""
        content = Path(self._data_path(name)).read_bytes()
        pickled, digest = content[:-_DIGEST_BYTES], content[-_DIGEST_BYTES:]
        return pickle.loads(pickled) if hashlib.sha256(pickled).digest() == digest else None

    def _dump(self, value: Any) -> bytes:
        """Pickle a value, and append its checksum."""
        pickled = super()._dump(value)
        return pickled + hashlib.sha256(pickled).digest()

    def save(self, key: Any, data: Any) -> None:
        """Write machine code to the cache, or do nothing if it cannot be written."""
        with suppress(OSError):  # a full disk costs only the next start's time
            super().save(key, data)


@cache
def _source_digest(module: ModuleType) -> str:
    """Return a hash of a module's source and of all that it imports, directly or not, except for
    other installed packages."""
    names = [module.__name__]
    packages = ("optnet", module.__name__.partition(".")[0])
    for name in names:
        imported = sorted((_read(sys.modules[name])[1] & sys.modules.keys()).difference(names))
        names += [
            one for one in imported if one.partition(".")[0] in packages or _is_users_file(one)
        ]
    sources = (_read(sys.modules[name])[0] for name in sorted(names))
    return hashlib.sha256("".join(sources).encode()).hexdigest()[:16]


def _is_users_file(module_name: str) -> bool:
    """Tell whether a module is a user's own file, which lies outside Python and its installed
    packages."""
    file = getattr(sys.modules[module_name], "__file__", None) or sys.prefix
    return not file.startswith((sys.prefix, sys.base_prefix)) and "-packages" not in file


@cache
def _read(module: ModuleType) -> tuple[str, set[str]]:
    """Return a module's source and the names that it imports. The answer is cached by module
    object, so a file that is loaded again is read again."""
    file = getattr(module, "__file__", None) or ""
    source = Path(file).read_text("utf-8", "replace") if file.endswith(".py") else ""
    is_ours = module.__name__.partition(".")[0] == "optnet" and module.__spec__ is not None
    return source, imported_names(source, module.__package__ or "", at_the_top=is_ours)
