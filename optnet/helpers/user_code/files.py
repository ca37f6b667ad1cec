"""A user's Python file as a module, in this process, in workers and in the children of those."""

import hashlib
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import NamedTuple, NoReturn

from optnet.helpers.compiling.cache import cached_under
from optnet.helpers.compiling.imports import imported_names
from optnet.helpers.errors import PLUGIN_MODULES, InputError, describe

# Users' files are submodules of this one. A process that an objective starts imports this first,
# and so learns where to find them.
__path__: list[str] = []


_neighbours: dict[str, tuple[Path, bytes]] = {}  # by module name: the file, as it was read
_folders: set[str] = set()  # of users' files


class _SourceLoader(SourceFileLoader):
    def path_stats(self, path: str) -> NoReturn:
        """So no bytecode is read, which goes stale if an edit keeps the size and the second."""
        raise OSError

    def exec_module(self, module: ModuleType) -> None:
        with cached_under(hashlib.sha256(repr(_neighbours).encode()).hexdigest()[:16]):
            super().exec_module(module)


class _Finder:
    @staticmethod
    def find_spec(name: str, *_: object, **__: object) -> ModuleSpec | None:
        path = os.environ.get(_variable(name)) if name.startswith(PLUGIN_MODULES) else None
        path = str(_neighbours[name][0]) if name in _neighbours else path
        return (
            spec_from_file_location(name, path, loader=_SourceLoader(name, path)) if path else None
        )


sys.meta_path.insert(0, _Finder)


class PluginFile(NamedTuple):
    """A user's file with the neighbours that it imports, as it travels to workers."""

    path: Path
    contents: tuple[tuple[str, bytes], ...]  # by path from its folder, its own first

    def load(self, scratch: Path) -> None:
        """A worker that does not see the same files gets copies of them, under `scratch`."""
        folder = self.path.parent
        if not all(holds(folder / name, content) for name, content in self.contents):
            scratch.parent.mkdir(0o700, exist_ok=True)  # a node's temporary folder is shared
            folder = scratch / _module_name(self)
            for name, content in self.contents:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(content)
        with importing(str(self.path)):
            _run_file(self, folder)


def load_file(path: Path) -> tuple[ModuleType, PluginFile]:
    with importing(str(path)):
        file = PluginFile(path, tuple(with_neighbours(path, path.parent).items()))
        return _run_file(file, path.parent), file


def with_neighbours(path: Path, folder: Path) -> dict[str, bytes]:
    """The files in the folder that it imports, anywhere in its text, and those that they import."""
    found = {str(path.relative_to(folder)): path.read_bytes()}
    others = [one for one in sys.path if str(Path(one).resolve()) not in {*_folders, str(folder)}]
    for file in (files := [*found]):
        package = ".".join(Path(file).parent.parts)
        for name in sorted(imported_names(found[file].decode(errors="replace"), package)):
            stem, top = name.replace(".", "/"), name.partition(".")[0]
            for own in {f"{stem}.py", f"{stem}/__init__.py"}.difference(found):
                is_there = (folder / own).is_file() and top not in {
                    "optnet",
                    *sys.stdlib_module_names,
                }
                if is_there and not PathFinder.find_spec(top, others):
                    found[own] = (folder / own).read_bytes()
                    files.append(own)
    return found


@contextmanager
def importing(source: str) -> Iterator[None]:
    try:
        with redirect_stdout(sys.stderr):  # standard output is for results
            yield
    except (Exception, SystemExit) as error:
        raise InputError(
            f"{source} cannot be imported ({describe(error)}). Correct that first."
        ) from None


def holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.read_bytes() == content


def _module_name(file: PluginFile) -> str:
    """It is the same in every process, so that what the module defines can be pickled."""
    return f"{PLUGIN_MODULES}file_{hashlib.sha256(repr(file).encode()).hexdigest()[:12]}"


def _variable(module_name: str) -> str:
    return module_name.replace(".", "_").upper()


def _run_file(file: PluginFile, folder: Path) -> ModuleType:
    neighbours = {
        re.sub(r"(/__init__)?\.py$", "", path).replace("/", "."): (folder / path, its)
        for path, its in file.contents[1:]
    }
    # Those that are unchanged may hold on to one that is not.
    if any(key in sys.modules and _neighbours.get(key) != one for key, one in neighbours.items()):
        for key in neighbours:
            sys.modules.pop(key, None)
    _neighbours.update(neighbours)
    _folders.add(str(folder))
    if str(folder) not in sys.path:
        sys.path.append(str(folder))  # for the processes that it starts
    return _module_of(file, folder)


@cache
def _module_of(file: PluginFile, folder: Path) -> ModuleType:
    name, (_, content) = _module_name(file), file.contents[0]
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = os.environ[_variable(name)] = str(folder / file.path.name)
    with cached_under(name.rpartition(".")[2]):
        exec(compile(content, module.__file__, "exec"), vars(module))
    return module
