"""What an adaptive routing declares: parameters, deadlock avoidance and a compiled loop."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from optnet.errors import InputError
from optnet.network.options import Spec
from optnet.routing.dragonfly.avoidance import DeadlockAvoidance, rising_lanes
from optnet.routing.dragonfly.intact import DragonflyTables, IntactDragonfly
from optnet.simulator.forwarding import Router
from optnet.simulator.settings import ADAPTIVE_ROUNDS, SimulationSettings

Values = Mapping[str, Any]
FOGSIM_DEFAULTS = {
    "buffer_flits": 32,
    "global_buffer_flits": 256,
    "injection_buffer_flits": 256,
    "arbitration": "transit-first",
    "allocator_rounds": ADAPTIVE_ROUNDS,
}


class Parameter(NamedTuple):
    """A whole number from `least` to `most`, or else one of `words`."""

    default: int | str
    tried: Sequence[int | str] = ()  # what tuning chooses from; nothing for what costs hardware
    words: tuple[str, ...] = ()
    least: int = 0
    most: int = 10_000
    only_with: tuple[tuple[str, str], ...] = ()  # the other values without which it does nothing

    def read(self, spec: Spec, key: str) -> int | str:
        if isinstance(self.default, str):
            return spec.choice(key, self.words)
        value = spec.integer(key, self.default, self.least)
        if value > self.most:
            raise InputError(f"{key} can be at most {self.most}. Lower it.")
        return value


def one_of(*words: str, tuned: bool = True) -> Parameter:
    """The first word is the default."""
    return Parameter(words[0], words if tuned else (), words)


class AdaptiveSetup(NamedTuple):
    """One adaptive routing on one dragonfly."""

    parameters: Values
    tables: DragonflyTables
    avoidance: DeadlockAvoidance

    @property
    def lanes(self) -> int:
        return self.avoidance.lanes


@dataclass(frozen=True)
class AdaptiveRouting:
    parameters: Mapping[str, Parameter]
    make_router: Callable[[AdaptiveSetup, SimulationSettings], Router]
    avoidance: Callable[[IntactDragonfly, Values], DeadlockAvoidance] = lambda dragonfly, _: (
        rising_lanes(dragonfly)
    )

    def router(self, setup: AdaptiveSetup, settings: SimulationSettings) -> Router:
        return self.make_router(setup, with_adaptive_defaults(settings))


def with_adaptive_defaults(settings: SimulationSettings) -> SimulationSettings:
    unset = {key: value for key, value in FOGSIM_DEFAULTS.items() if not getattr(settings, key)}
    return settings if settings.same_router else settings.model_copy(update=unset)
