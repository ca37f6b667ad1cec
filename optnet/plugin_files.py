"""A user's Python file as a module, in this process, in workers and in the children of those."""

import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import cache
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from optnet.errors import PLUGIN_MODULES, InputError, describe

# Users' files are submodules of this one. A process that an objective starts imports this first,
# and so learns where to find them.
__path__: list[str] = []


class _Finder:
    @staticmethod
    def find_spec(name: str, *_: object, **__: object) -> ModuleSpec | None:
        path = os.environ.get(_variable(name)) if name.startswith(PLUGIN_MODULES) else None
        return spec_from_file_location(name, path) if path else None


sys.meta_path.append(_Finder)


class PluginFile(NamedTuple):
    """A user's file with the neighbours that it imports, as it travels to workers."""

    path: Path
    contents: tuple[tuple[str, bytes], ...]  # by path from its folder, its own first

    def load(self, scratch: Path) -> None:
        """A worker that does not see the same files gets copies of them, under `scratch`."""
        folder = self.path.parent
        if not all(_holds(folder / name, content) for name, content in self.contents):
            scratch.parent.mkdir(0o700, exist_ok=True)  # a node's temporary folder is shared
            folder = scratch / _module_name(self.path, self.contents[0][1])
            for name, content in self.contents:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(content)
        with importing(str(self.path)):
            _run_file(self.path, self.contents[0][1], folder)


def load_file(path: Path) -> tuple[ModuleType, PluginFile]:
    with importing(str(path)):
        module, neighbours = _run_file(path, path.read_bytes(), path.parent)
    contents = tuple((name, (path.parent / name).read_bytes()) for name in (path.name, *neighbours))
    return module, PluginFile(path, contents)


@contextmanager
def importing(source: str) -> Iterator[None]:
    try:
        with redirect_stdout(sys.stderr):  # standard output is for results
            yield
    except (Exception, SystemExit) as error:
        raise InputError(
            f"{source} cannot be imported ({describe(error)}). Mend that first."
        ) from None


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.read_bytes() == content


def _module_name(path: Path, content: bytes) -> str:
    """It is the same in every process, so that what the module defines can be pickled."""
    return f"{PLUGIN_MODULES}file_{hashlib.sha256(bytes(path) + content).hexdigest()[:12]}"


def _variable(module_name: str) -> str:
    return module_name.replace(".", "_").upper()


@cache
def _run_file(path: Path, content: bytes, folder: Path) -> tuple[ModuleType, list[str]]:
    name = _module_name(path, content)
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = os.environ[_variable(name)] = str(folder / path.name)
    if str(folder) not in sys.path:
        sys.path.append(str(folder))  # so that it can import its neighbours
    before = set(sys.modules)
    exec(compile(content, module.__file__, "exec"), vars(module))
    neighbours: list[str] = []
    for new in sorted(sys.modules.keys() - before):
        stem = new.replace(".", "/")
        origin = getattr(sys.modules[new], "__file__", None)
        own = (
            file for file in (f"{stem}.py", f"{stem}/__init__.py") if str(folder / file) == origin
        )
        neighbours += [] if new.startswith("optnet.") else own
    return module, neighbours
