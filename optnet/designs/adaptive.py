"""The design of a routing that decides at each hop."""

from dataclasses import dataclass
from typing import NoReturn

from optnet.compiled import Array
from optnet.designs.design import Design
from optnet.designs.records import fabric_of, fabric_record
from optnet.errors import InputError
from optnet.network.fabric import Fabric
from optnet.network.options import Family, Spec
from optnet.routing.dependencies import LaneChannel
from optnet.routing.dragonfly.avoidance import DeadlockAvoidance
from optnet.routing.dragonfly.intact import IntactDragonfly, intact_dragonfly
from optnet.routing.routed import DEADLOCK
from optnet.routing.tables import Routing, one_lane
from optnet.simulator.adaptive.definition import AdaptiveSetup, Values
from optnet.simulator.adaptive.registry import find_adaptive
from optnet.simulator.forwarding import Router
from optnet.simulator.settings import SimulationSettings
from optnet.store.documents import Record


@dataclass(frozen=True, eq=False, repr=False)
class HopByHopDesign(Design):
    """`routing` holds the minimal routes that it departs from."""

    spec: str  # such as `ofar:local=70`
    adapts = True

    def __repr__(self) -> str:
        return f"AdaptiveDesign({self.fabric}; {self.spec})"

    @property
    def name(self) -> str:
        return routing_name(self.spec)

    @property
    def parameters(self) -> Values:
        return adaptive_values(self.spec)

    @property
    def summary(self) -> NoReturn:
        raise InputError(f"{self.name} has no fixed routes to count. Simulate it instead.")

    def fault(self) -> str | None:
        return DEADLOCK if self.cycle else None

    def tables_to_export(self) -> NoReturn:
        raise InputError(f"{self.name} has no tables to load. Export a routing by table.")

    def without_links(self, failed: Array) -> NoReturn:
        raise InputError(f"{self.name} needs every link. Leave out the failures.")


@dataclass(frozen=True, eq=False, repr=False)
class AdaptiveDesign(HopByHopDesign):
    """On a whole dragonfly."""

    dragonfly: IntactDragonfly  # without the links that a physical escape ring adds to `fabric`
    avoidance: DeadlockAvoidance
    kind = "adaptive"

    def __post_init__(self) -> None:
        if self.fabric is not self.avoidance.fabric:
            raise InputError(f"{self.name} was set up for another fabric. Use route_with.")
        super().__post_init__()

    @property
    def cycle(self) -> list[LaneChannel]:
        return list(self.avoidance.cycle)

    @property
    def lanes(self) -> int:
        return self.avoidance.lanes

    def router(self, settings: SimulationSettings) -> Router:
        setup = AdaptiveSetup(self.parameters, self.dragonfly.tables, self.avoidance)
        return find_adaptive(self.name).router(setup, settings)

    def record(self) -> Record:
        facts, arrays = fabric_record(self.dragonfly.fabric)
        return Record(facts | {"adaptive": self.spec}, arrays)

    @classmethod
    def from_record(cls, record: Record) -> "AdaptiveDesign":
        spec = record.facts["adaptive"]
        return adaptive_design(fabric_of(record), routing_name(spec), adaptive_values(spec))

    def on_fabric(self, fabric: Fabric) -> "AdaptiveDesign | None":
        return self if fabric.cabling_digest == self.dragonfly.fabric.cabling_digest else None


def adaptive_design(fabric: Fabric, name: str, values: Values) -> AdaptiveDesign:
    dragonfly = intact_dragonfly(fabric)
    avoidance = find_adaptive(name).avoidance(dragonfly, values)
    minimal = Routing(dragonfly.routes.ports, one_lane(avoidance.fabric))
    spec = f"{name}:" + ",".join(f"{key}={value}" for key, value in values.items())
    return AdaptiveDesign(avoidance.fabric, minimal, spec, dragonfly, avoidance)


def routing_name(routing: str) -> str:
    return routing.partition(":")[0].strip().lower()


def adaptive_values(routing: str) -> Values:
    """All the parameters of a spec such as `ofar:local=70`, with the defaults filled in."""
    name = routing_name(routing)
    parameters = find_adaptive(name).parameters
    example = ",".join(f"{key}={known.default}" for key, known in list(parameters.items())[:2])
    spec = Spec(routing, {name: Family(f"{name}:{example}", tuple(parameters))}, "routing")
    return {key: parameter.read(spec, key) for key, parameter in parameters.items()}
