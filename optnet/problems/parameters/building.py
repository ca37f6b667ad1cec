"""A user's function that turns the values of the parameters into a fabric or a design."""

import inspect
from collections.abc import Callable, Collection, Mapping
from copy import deepcopy
from typing import Any

from optnet.designs.design import Design
from optnet.designs.loading import load_fabric
from optnet.helpers.errors import InputError, suggest
from optnet.network.fabric import Fabric

FABRIC = "fabric"  # A function with this argument is given the campaign's, unless a parameter is.


class DesignFunction:
    """The function, with the names of the parameters that it takes."""

    def __init__(self, function: Callable[..., Any], parameters: Collection[str]) -> None:
        """Refuse a function that needs an argument which is no parameter."""
        self._function = function
        arguments = inspect.signature(function).parameters
        takes_all = any(one.kind is one.VAR_KEYWORD for one in arguments.values())
        self._names = [name for name in parameters if takes_all or name in arguments]
        self.takes_fabric = FABRIC in arguments and FABRIC not in parameters
        for name, argument in arguments.items():
            is_optional = argument.default is not argument.empty
            is_variadic = argument.kind in (argument.VAR_KEYWORD, argument.VAR_POSITIONAL)
            if not (name in parameters or name == FABRIC or is_optional or is_variadic):
                raise InputError(
                    f"the function takes '{name}', which is no parameter. "
                    f"{suggest(name, parameters)}"
                )

    def __call__(self, values: Mapping[str, Any], fabric: Fabric | None) -> Fabric | Design:
        """Call the function on copies of the values, so that it may change them."""
        arguments = {name: deepcopy(values[name]) for name in self._names}
        built = self._function(**arguments, **({FABRIC: fabric} if self.takes_fabric else {}))
        if isinstance(built, Design | Fabric):
            return built
        if not (isinstance(built, str) or hasattr(built, "edges")):
            raise TypeError(f"it returned {built!r:.80}, not a Fabric, a graph or a Design")
        return load_fabric(built)
