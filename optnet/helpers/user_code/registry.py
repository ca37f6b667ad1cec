"""Find problems, drivers and objectives by name: built in, from an entry point, or a user's own."""

import importlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any, NamedTuple

from optnet.helpers.errors import InputError, suggest
from optnet.helpers.files.inputs import note_input
from optnet.helpers.user_code.files import PluginFile, importing, load_file


class Registry(NamedTuple):
    """The names of one sort of thing, such as drivers: those built in, and those that installed
    packages offer."""

    noun: str
    built_in: Mapping[str, Any]  # a thing, or its `module:name` if it is slow to import

    @property
    def group(self) -> str:
        """The group of entry points under which installed packages offer such things."""
        return f"optnet.{self.noun}s"

    def is_built_in(self, name: str) -> bool:
        return plain_name(name) in self.built_in

    def checked_class(self, found: Any, name: str, base: type) -> Any:
        """Return `found` if it is a subclass of `base` with no abstract methods left, and else
        raise an InputError."""
        if not (isinstance(found, type) and issubclass(found, base)):
            raise InputError(f"'{name}' is no {self.noun}. Derive it from optnet.{base.__name__}.")
        if missing := sorted(getattr(found, "__abstractmethods__", ())):
            raise InputError(f"'{name}' lacks {', '.join(missing)}. Add those methods.")
        return found

    def names(self) -> list[str]:
        """List the built-in names, and then those of installed packages."""
        return [*self.built_in, *sorted(entry_points(group=self.group).names)]


@dataclass
class Plugins:
    """Finds the things that one campaign names, and remembers the users' files that it has loaded
    for them."""

    folder: Path = Path()  # relative paths start here
    given: Mapping[str, Any] = field(default_factory=dict)  # handed over in Python, by name
    files: list[PluginFile] = field(default_factory=list)

    def find(self, registry: Registry, name: str) -> Any:
        """Return the thing that a name stands for: one handed over in Python, a built-in one, an
        entry point, or FILE.py:NAME or MODULE:NAME."""
        if name in self.given:
            return self.given[name]
        known = registry.built_in.get(plain_name(name))
        if known is not None:
            return resolve_name(known) if isinstance(known, str) else known
        source, _, attribute = name.rpartition(":")
        if name.endswith(".py"):
            raise InputError(f"'{name}' names a file alone. Write it like {name}:name.")
        if source.endswith(":"):
            raise InputError(f"'{name}' has two colons. Write it like {source}{attribute}.")
        if not source:
            offered = entry_points(group=registry.group)
            if name not in offered.names:
                raise InputError(
                    f"unknown {registry.noun} '{name}'. {suggest(name, registry.names())} "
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

    def _module(self, source: str) -> ModuleType:
        """Import the module that `source` names: a file in the campaign's folder if there is one,
        and else an installed module."""
        if source == "__main__":
            raise InputError("this was handed over in Python. Hand it to resume_campaign again.")
        path = self.folder / (source if source.endswith(".py") else f"{source}.py")
        if path.is_file():
            return self._file(path.resolve())
        if source.endswith(".py"):
            raise InputError(f"{path}: no such file. Check the path.")
        with importing(source):
            module = importlib.import_module(source)
        if module.__file__:
            note_input(Path(module.__file__))
        return module

    def _file(self, path: Path) -> ModuleType:
        """Import a user's file, keep it for the workers, and note it and its neighbours as
        inputs."""
        module, file = load_file(path)
        self.files.append(file)
        for name, _ in file.contents:
            note_input(path.parent / name)
        return module


def plain_name(name: str) -> str:
    """Return a name in lower case, with hyphens for underscores."""
    return name.strip().lower().replace("_", "-")
