"""The design of a routing that decides at each hop."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

from optnet.errors import InputError
from optnet.routing.dependencies import LaneChannel
from optnet.routing.design import Design
from optnet.routing.dragonfly.safeguards import Safeguard
from optnet.routing.dragonfly.terrain import Atlas, Terrain


@dataclass(frozen=True, eq=False, repr=False)
class AdaptiveDesign(Design):
    """`routing` holds the minimal routes that it departs from."""

    name: str
    parameters: Mapping[str, Any]
    terrain: Terrain
    safeguard: Safeguard
    adapts = True

    def __repr__(self) -> str:
        return f"AdaptiveDesign({self.fabric}; {self.spec})"

    @property
    def spec(self) -> str:
        """The text that `route_with` makes this design from."""
        return f"{self.name}:" + ",".join(f"{k}={value}" for k, value in self.parameters.items())

    @property
    def atlas(self) -> Atlas:
        return self.terrain.atlas

    @property
    def cycle(self) -> list[LaneChannel]:
        return self.safeguard.cycle

    @property
    def lanes(self) -> int:
        return self.safeguard.lanes

    @property
    def survey(self) -> NoReturn:
        raise InputError(
            f"{self.name} has no fixed routes to count or export. Simulate it instead."
        )

    def fault(self) -> str | None:
        return "can deadlock" if self.cycle else None
