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
    """Loads a user's module from its source, never from bytecode."""

    def path_stats(self, path: str) -> NoReturn:
        """Always fail, so that Python reads no cached bytecode. That goes stale if an edit keeps
        the file's size and second."""
        raise OSError

    def exec_module(self, module: ModuleType) -> None:
        """Run the module, with its Numba cache keyed on the contents of the user's neighbouring
        files."""
        with cached_under(hashlib.sha256(repr(_neighbours).encode()).hexdigest()[:16]):
            super().exec_module(module)


class _Finder:
    """An import hook that finds users' files, and the neighbours that they import, by module
    name."""

    @staticmethod
    def find_spec(name: str, *_: object, **__: object) -> ModuleSpec | None:
        """Return how to load a user's file or its neighbour of that module name, or None for any
        other module."""
        path = None
        if name in _neighbours:
            path = str(_neighbours[name][0])
        elif name.startswith(PLUGIN_MODULES):
            path = os.environ.get(_path_variable(name))
        if not path:
            return None
        return spec_from_file_location(name, path, loader=_SourceLoader(name, path))


sys.meta_path.insert(0, _Finder)


class PluginFile(NamedTuple):
    """A user's file with the neighbours that it imports, as it travels to workers."""

    path: Path
    contents: tuple[tuple[str, bytes], ...]  # by path from its folder, its own first

    def load(self, scratch: Path) -> None:
        """Import the user's file in a worker. One that does not see the same files gets copies of
        them, under `scratch`."""
        folder = self.path.parent
        if not all(has_content(folder / name, content) for name, content in self.contents):
            scratch.parent.mkdir(0o700, exist_ok=True)  # a node's temporary folder is shared
            folder = scratch / _module_name(self)
            for name, content in self.contents:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(content)
        with importing(str(self.path)):
            _run_file(self, folder)


def load_file(path: Path) -> tuple[ModuleType, PluginFile]:
    """Import a user's Python file. Return its module, and the PluginFile by which workers load it
    too."""
    with importing(str(path)):
        file = PluginFile(path, tuple(with_neighbours(path, path.parent).items()))
        return _run_file(file, path.parent), file


def with_neighbours(path: Path, folder: Path) -> dict[str, bytes]:
    """Read a file, the files in `folder` that it imports anywhere in its text, and those that they
    import. Return their contents by relative path."""
    found = {str(path.relative_to(folder)): path.read_bytes()}
    others = [one for one in sys.path if str(Path(one).resolve()) not in {*_folders, str(folder)}]
    reserved = {"optnet", *sys.stdlib_module_names}
    files = list(found)
    for file in files:  # The list grows as neighbours are found.
        package = ".".join(Path(file).parent.parts)
        for name in sorted(imported_names(found[file].decode(errors="replace"), package)):
            stem = name.replace(".", "/")
            top = name.partition(".")[0]
            for own in {f"{stem}.py", f"{stem}/__init__.py"}.difference(found):
                is_there = (folder / own).is_file() and top not in reserved
                if is_there and not PathFinder.find_spec(top, others):
                    found[own] = (folder / own).read_bytes()
                    files.append(own)
    return found


@contextmanager
def importing(source: str) -> Iterator[None]:
    """Guard the import of a user's code: what it prints goes to standard error, and any failure
    becomes an InputError."""
    try:
        with redirect_stdout(sys.stderr):  # standard output is for results
            yield
    except (Exception, SystemExit) as error:
        raise InputError(
            f"{source} cannot be imported ({describe(error)}). Correct that first."
        ) from None


def has_content(path: Path, content: bytes) -> bool:
    """Tell whether a file exists with exactly that content."""
    return path.is_file() and path.read_bytes() == content


def _module_name(file: PluginFile) -> str:
    """Return the module name of a user's file, made from a hash of its path and contents. It is the
    same in every process, so that what the module defines can be pickled."""
    return f"{PLUGIN_MODULES}file_{hashlib.sha256(repr(file).encode()).hexdigest()[:12]}"


def _path_variable(module_name: str) -> str:
    """Return the name of the environment variable that tells child processes where that module's
    file is."""
    return module_name.replace(".", "_").upper()


def _run_file(file: PluginFile, folder: Path) -> ModuleType:
    """Import a user's file from `folder`, and return its module. Its neighbours are imported afresh
    if any of them has changed."""
    neighbours = {
        re.sub(r"(/__init__)?\.py$", "", path).replace("/", "."): (folder / path, content)
        for path, content in file.contents[1:]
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
    """Run a user's file as a new module. The same contents in the same folder are run only once."""
    name = _module_name(file)
    _, content = file.contents[0]
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = os.environ[_path_variable(name)] = str(folder / file.path.name)
    with cached_under(name.rpartition(".")[2]):
        exec(compile(content, module.__file__, "exec"), vars(module))
    return module
