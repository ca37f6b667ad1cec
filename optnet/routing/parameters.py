"""The parameters that a routing takes, as in `ofar:local=70`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric
from optnet.network.spec_grammar import Spec
from optnet.routing.base import Routing

Values = Mapping[str, Any]


class RoutingParameter(NamedTuple):
    """One option of a routing. Its value is a whole number from `least` to `most`, or else one of
    `words`."""

    default: int | str
    tried: Sequence[int | str] = ()  # what tuning chooses from; nothing for what costs hardware
    words: tuple[str, ...] = ()
    least: int = 0
    most: int = 10_000
    only_with: tuple[tuple[str, str], ...] = ()  # the other values without which it does nothing

    def read(self, spec: Spec, key: str) -> int | str:
        """Read and check this parameter's value, named `key` in a spec, or return its default."""
        if isinstance(self.default, str):
            return spec.choice(key, self.words)
        value = spec.integer(key, self.default, self.least)
        if value > self.most:
            raise InputError(f"{key} can be at most {self.most}. Lower it.")
        return value


LANES_GIVEN = RoutingParameter(0, least=1)  # by default, as many as it needs


def one_of(*words: str, tuned: bool = True) -> RoutingParameter:
    """Return a parameter whose value is one of these words, by default the first. Tuning tries them
    all, unless `tuned` is false."""
    return RoutingParameter(words[0], words if tuned else (), words)


class RoutingKind(NamedTuple):
    """How to build a routing, and the parameters that it takes. Unless `lanes` is among those, the
    built routing is spread over the lanes afterwards."""

    build: Callable[[Fabric, Values], Routing]
    parameters: Mapping[str, RoutingParameter]


def spec_of(name: str, values: Values) -> str:
    """Write a routing's name and values as a spec, such as `ofar:local=70`."""
    options = ",".join(f"{key}={value}" for key, value in values.items())
    return f"{name}:{options}" if options else name
