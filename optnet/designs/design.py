"""What every problem decodes to, and every objective scores."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from optnet.designs.export_settings import ExportSettings
from optnet.helpers.arrays import Immutable, whole_numbers
from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError, located, suggest
from optnet.helpers.validation import validated
from optnet.network.fabric import Fabric, LaneChannel
from optnet.routing.base import Routing
from optnet.routing.by_table import TableRouting, tables_of
from optnet.routing.repair.repairer import repair
from optnet.routing.tables import MAX_LANES, layered, one_lane
from optnet.simulator.forwarding import Forwarding
from optnet.simulator.link_model import longest_trip
from optnet.simulator.settings import SimulationSettings
from optnet.traffic.model import Units
from optnet.traffic.workload import Workload

# The default warm-up and cycles are so many times the longest trip that they suit.
USUAL_LONGEST_TRIP, TRIPS_OF_WARMUP, TRIPS_MEASURED = 500, 6, 12
# The settings that say what is simulated, and not on which hardware
_OF_THE_EXPERIMENT = {"traffic", "mapping", "warmup", "cycles", "every_packet", "stripe"}
_OF_THE_EXPERIMENT |= set(Units._fields)
HARDWARE = [key for key in SimulationSettings.model_fields if key not in _OF_THE_EXPERIMENT]


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Design(Immutable):
    """A fabric, its routing, and where they are part of it, a placement and hardware settings."""

    routing: Routing
    placement: Array | None  # [rank] -> host
    hardware: Mapping[str, Any]  # the settings that it was made for
    parameters: Mapping[str, Any]  # the values that made it, if a campaign has any
    export_settings: ExportSettings | None = None  # those of its run, which its exports keep
    run_folder: Path | None = None  # from which it was loaded, with that run's fabric

    def __init__(
        self,
        fabric: Fabric | None,
        routing: Routing,
        placement: ArrayLike | None = None,
        hardware: Mapping[str, Any] | None = None,
        parameters: Mapping[str, Any] | None = None,
    ) -> None:
        """Check the parts, and move the routing onto `fabric`. Without a fabric, the design has the
        routing's own."""
        if not isinstance(routing, Routing):
            raise InputError(f"{routing!r:.80} is no routing. Give that of another design.")
        if fabric is not None and fabric is not routing.fabric:
            tables = tables_of(routing)
            routing = routing.on_fabric(fabric) or TableRouting(
                fabric, tables.path_ports, tables.lane_rule, tables.outer_lanes
            )
        if placement is not None:
            last = routing.fabric.host_count - 1
            placement = whole_numbers(placement, "placement", (None,), int, last)
        vars(self).update(
            routing=routing, placement=placement, hardware=_checked_hardware(hardware or {})
        )
        vars(self).update(parameters=dict(parameters or {}))

    @staticmethod
    def of(routing: Routing) -> "Design":
        """Return the design that consists of a routing alone, on its own fabric."""
        return Design(None, routing)

    @staticmethod
    def from_tables(
        fabric: Fabric,
        ports: ArrayLike,
        layers: ArrayLike | None = None,
        hop_lanes: ArrayLike | None = None,
    ) -> "Design":
        """Build a design from forwarding tables, and optionally their lanes.

        `ports` is [destination host, switch], or an array of such tables, one for each path.
        `layers` is the lane of each [source host, destination host], by default 0. `hop_lanes`,
        shaped as a table, is added to that lane on the link by which a packet leaves each switch.
        """
        hosts = fabric.host_count
        rule = one_lane(fabric)
        if layers is not None:
            lanes = whole_numbers(layers, "layers", (hosts, hosts), np.uint8, MAX_LANES - 1)
            rule = layered(fabric, np.arange(hosts), lanes)
        if hop_lanes is not None:
            shape = (hosts, fabric.switch_count)
            most = MAX_LANES - rule.lane_count
            rule = rule._replace(
                hop_lanes=whole_numbers(hop_lanes, "hop_lanes", shape, np.uint8, most)
            )
        return Design.of(TableRouting(fabric, ports, rule))

    def __repr__(self) -> str:
        return f"Design({self.routing!r})"

    @property
    def fabric(self) -> Fabric:
        return self.routing.fabric

    @property
    def tables(self) -> TableRouting:
        """The routing as forwarding tables. An InputError says why, if it has none."""
        return tables_of(self.routing)

    @property
    def lanes(self) -> int:
        """How many virtual lanes the routing needs."""
        return self.routing.lanes

    @property
    def cycle(self) -> list[LaneChannel]:
        """Channels that can wait for each other in a ring. The list is empty if the routing cannot
        deadlock."""
        return self.routing.cycle

    @property
    def channel_loads(self) -> Array:
        """For each channel, how many routes between pairs of hosts cross it."""
        return self.routing.loads_under()

    def route(self, source: int, destination: int, path: int = 0) -> list[LaneChannel]:
        """Return the channel and lane of each hop from one host to another, on one of its paths."""
        return self.tables.route(source, destination, path)

    def peak_load(self, demand: ArrayLike | None = None) -> float:
        """Return the load of the busiest channel over its rate, under a demand [destination, source
        switch] or all host pairs."""
        return self.routing.max_load(demand)

    def stretch(self) -> float:
        """Return the mean length of a route, relative to that of a shortest route."""
        return self.routing.stretch()

    def fault(self) -> str | None:
        """Return why the routing must not be used, or None if it is complete and deadlock-free."""
        return self.routing.fault()

    def routed_by(self, routing: Routing) -> "Design":
        """Return a design with another routing, and this one's placement, hardware and
        parameters."""
        design = Design(None, routing, self.placement, self.hardware, self.parameters)
        return design.with_export_settings(self.export_settings)

    def with_export_settings(self, settings: ExportSettings | None) -> "Design":
        """Return a copy of this design whose exports keep to a run's settings."""
        design = copy(self)
        vars(design).update(export_settings=settings)
        return design

    def loaded_from(self, run_folder: Path) -> "Design":
        """Return a copy of this design that knows the run whose fabric it stands on."""
        design = copy(self)
        vars(design).update(run_folder=run_folder.absolute())
        return design

    def on_fabric(self, fabric: Fabric) -> "Design | None":
        """Return this design with that fabric's names and addresses, or None if it was made for
        another cabling."""
        routing = self.routing.on_fabric(fabric)
        return self.routed_by(routing) if routing else None

    def without_links(self, failed: Array, effort: float = 0) -> "Design":
        """The design after those rows of `fabric.links` have failed and its tables are repaired."""
        return self.routed_by(repair(self.tables, self.fabric.without_links(failed), effort))

    def placing(self, workload: Workload) -> Workload:
        """Return the workload with its ranks on the hosts of this design's placement, or unchanged
        if there is none."""
        return workload if self.placement is None else workload.placed(self.placement)

    def yielding_to(self, settings: Mapping[str, Any]) -> "Design":
        """Return this design without those of its hardware settings that the user's `settings`
        override."""
        given = {k: value for k, value in settings.items() if k in HARDWARE and value is not None}
        dropped = set(given)
        if given.get("switch") == "voq":
            dropped |= {"arbitration", "allocator_rounds"}  # it has neither
        kept = {key: value for key, value in self.hardware.items() if key not in dropped}
        if kept:
            with located("with the design's own hardware"):
                _checked_hardware(given | kept)
        design = Design(None, self.routing, self.placement, kept, self.parameters)
        return design.with_export_settings(self.export_settings)

    def long_enough(self, settings: SimulationSettings) -> SimulationSettings:
        """Return the settings with a longer warm-up and measurement, if packets would spend much of
        the time on their first trip.

        Else it would count only those with short routes, and long links would seem the best.
        """
        trip = longest_trip(self.fabric, settings.model_copy(update=self.hardware))
        if trip <= USUAL_LONGEST_TRIP:
            return settings
        warmup = max(settings.warmup, TRIPS_OF_WARMUP * trip)
        cycles = max(settings.cycles, TRIPS_MEASURED * trip)
        return settings.model_copy(update={"warmup": warmup, "cycles": cycles})

    def forwarding(self, settings: SimulationSettings) -> Forwarding:
        """Return the routing as the simulator runs it, under these settings with the design's
        hardware laid over them."""
        return self.routing.forwarding(settings.model_copy(update=self.hardware))


def _checked_hardware(hardware: Mapping[str, Any]) -> dict[str, Any]:
    """Validate a design's hardware settings, and return those that were given as a plain dict."""
    for key in hardware.keys() - HARDWARE:
        raise InputError(f"hardware has no setting '{key}'. {suggest(key, HARDWARE)}")
    if not hardware:
        return {}
    given = validated(
        SimulationSettings, hardware, lambda *keys: ".".join(["hardware", *keys]), strict=False
    )
    return given.model_dump(exclude_unset=True)
