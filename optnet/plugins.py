"""Find problems, drivers and objectives by name: built in, from an entry point, or a user's own."""

import hashlib
import importlib
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any, NamedTuple

from optnet.errors import InputError, suggest, user_frames
from optnet.files.inputs import note_input


class Catalogue(NamedTuple):
    noun: str
    built_in: Mapping[str, Any]  # a thing, or its `module:name` if it is slow to import

    @property
    def group(self) -> str:
        return f"optnet.{self.noun}s"

    def names(self) -> list[str]:
        return [*self.built_in, *sorted(entry_points(group=self.group).names)]


class PluginFile(NamedTuple):
    """A user's file with the neighbours that it imports, as it travels to workers."""

    path: Path
    contents: tuple[tuple[str, bytes], ...]  # by path from its folder, its own first

    def load(self, scratch: Path) -> None:
        """A worker that does not see the same files gets copies of them, under `scratch`."""
        folder = self.path.parent
        if not all(_holds(folder / name, content) for name, content in self.contents):
            folder = scratch / _module_name(self.path, self.contents[0][1])
            for name, content in self.contents:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(content)
        with _importing(str(self.path)):
            _run_file(self.path, self.contents[0][1], folder)


@dataclass
class Plugins:
    """The things that one campaign names."""

    folder: Path = Path()  # relative paths start here
    given: Mapping[str, Any] = field(default_factory=dict)  # handed over in Python, by name
    files: list[PluginFile] = field(default_factory=list)

    def find(self, catalogue: Catalogue, name: str) -> Any:
        if name in self.given:
            return self.given[name]
        known = catalogue.built_in.get(plain_name(name))
        if known is not None:
            return resolve_name(known) if isinstance(known, str) else known
        source, _, attribute = name.rpartition(":")
        if not source:
            offered = entry_points(group=catalogue.group)
            if name not in offered.names:
                raise InputError(
                    f"unknown {catalogue.noun} '{name}'. {suggest(name, catalogue.names())} "
                    "Name your own as file.py:name."
                )
            source, attribute = offered[name].module, offered[name].attr
        module = self._module(source)
        if not callable(getattr(module, attribute, None)):
            members = [key for key, value in vars(module).items() if callable(value)]
            raise InputError(
                f"{source} has no '{attribute}' to call. {suggest(attribute, members)}"
            )
        return getattr(module, attribute)

    def find_class(self, catalogue: Catalogue, name: str, base: type) -> Any:
        found = self.find(catalogue, name)
        if not (isinstance(found, type) and issubclass(found, base)):
            raise InputError(
                f"'{name}' is no {catalogue.noun}. Derive it from optnet.{base.__name__}."
            )
        if missing := sorted(getattr(found, "__abstractmethods__", ())):
            raise InputError(f"'{name}' lacks {', '.join(missing)}. Add those methods.")
        return found

    def _module(self, source: str) -> ModuleType:
        if source == "__main__":
            raise InputError("this was handed over in Python. Hand it to resume_campaign again.")
        path = self.folder / (source if source.endswith(".py") else f"{source}.py")
        if path.is_file():
            return self._file(path.resolve())
        if source.endswith(".py"):
            raise InputError(f"{path}: no such file. Check the path.")
        with _importing(source):
            module = importlib.import_module(source)
        if module.__file__:
            note_input(Path(module.__file__))
        return module

    def _file(self, path: Path) -> ModuleType:
        with _importing(str(path)):
            module, neighbours = _run_file(path, path.read_bytes(), path.parent)
        names = (path.name, *neighbours)
        contents = tuple((name, (path.parent / name).read_bytes()) for name in names)
        self.files.append(PluginFile(path, contents))
        for name in names:
            note_input(path.parent / name)
        return module


def plain_name(name: str) -> str:
    return name.strip().lower().replace("_", "-")


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.read_bytes() == content


@contextmanager
def _importing(source: str) -> Iterator[None]:
    try:
        with redirect_stdout(sys.stderr):  # standard output is for results
            yield
    except (Exception, SystemExit) as error:
        frames = user_frames(error)
        line = f", at {frames[-1].filename}, line {frames[-1].lineno}" if frames else ""
        raise InputError(
            f"{source} cannot be imported ({type(error).__name__}: {error}{line}). Mend that first."
        ) from None


def _module_name(path: Path, content: bytes) -> str:
    """It is the same in every process, so that what the module defines can be pickled."""
    return "optnet_plugin_" + hashlib.sha256(bytes(path) + content).hexdigest()[:12]


@cache
def _run_file(path: Path, content: bytes, folder: Path) -> tuple[ModuleType, list[str]]:
    name = _module_name(path, content)
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(folder / path.name)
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
