"""Objectives by name: built in, or a user's function as `file.py:name` or `module:name`."""

import hashlib
import importlib
import importlib.util
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from types import ModuleType

from optnet.errors import InputError, suggest
from optnet.evaluators.builtin import OBJECTIVES
from optnet.evaluators.objective import Conditions, Direction, Objective
from optnet.routing.design import Design


def find_objective(name: str, direction: Direction | None, folder: Path) -> Objective:
    source, _, function = name.rpartition(":")
    if source:
        plugin = _Plugin(
            str((folder / source).resolve()) if source.endswith(".py") else source, function
        )
        _load(plugin.source, plugin.function)
        return Objective(name, plugin, direction or "min")
    known = OBJECTIVES.get(name.lower().replace("_", "-"))
    if known is None:
        raise InputError(
            f"unknown objective '{name}'. {suggest(name, OBJECTIVES)} "
            "Name your own as file.py:function."
        )
    return replace(known, direction=direction or known.direction)


@dataclass(frozen=True)
class _Plugin:
    """It travels to workers as two names, because a function loaded from a path cannot."""

    source: str
    function: str

    def __call__(self, design: Design, conditions: Conditions) -> float:
        return _load(self.source, self.function)(design)


def _load(source: str, name: str) -> Callable[[Design], float]:
    if source.endswith(".py") and not Path(source).is_file():
        raise InputError(f"{source}: no such file. Check the path.")
    try:
        module = _run_file(source) if source.endswith(".py") else importlib.import_module(source)
    except Exception as error:
        raise InputError(
            f"{source} cannot be imported ({type(error).__name__}: {error}). Mend that first."
        ) from None
    functions = [key for key, value in vars(module).items() if callable(value)]
    if name not in functions:
        raise InputError(f"{source} has no function '{name}'. {suggest(name, functions)}")
    return getattr(module, name)


@cache
def _run_file(path: str) -> ModuleType:
    name = "optnet_plugin_" + hashlib.sha256(path.encode()).hexdigest()[:12]
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(Path(path).parent))  # so that it can import its neighbours
    spec.loader.exec_module(module)
    return module
