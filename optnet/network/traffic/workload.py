"""Traffic as a campaign names it. It is defined on ranks, so it can be laid on any fabric."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from optnet.compiled import Array
from optnet.network.fabric import Fabric
from optnet.network.layouts import TwinTorus
from optnet.network.traffic.loading import load_traffic
from optnet.network.traffic.model import Traffic, demand_of


@dataclass
class _Placed:
    fabric: Fabric
    traffic: Traffic

    @cached_property
    def demand(self) -> Array:
        return demand_of(self.traffic, self.fabric)


class Workload:
    """It keeps its traffic for as long as the hosts stay the same, and takes that to workers."""

    def __init__(self, name: str, mapping: str = "linear", folder: Path = Path()) -> None:
        self.name, self.mapping, self.folder = name, mapping, folder.resolve()
        self._placed: _Placed | None = None
        # For `simulate`, which knows nothing of the campaign's folder
        self.settings = {
            key: str(self.folder / text) if (self.folder / text).is_file() else text
            for key, text in (("traffic", name), ("mapping", mapping))
        }

    def __repr__(self) -> str:
        return f"Workload({self.name!r}, {self.mapping!r})"

    def traffic_on(self, fabric: Fabric) -> Traffic:
        return self._on(fabric).traffic

    def demand_on(self, fabric: Fabric) -> Array:
        """[destination, source switch], scaled so that uniform traffic counts host pairs."""
        return self._on(fabric).demand

    def _on(self, fabric: Fabric) -> _Placed:
        placed = self._placed
        if placed is None or not (
            placed.fabric is fabric or self._hosts_of(placed.fabric) == self._hosts_of(fabric)
        ):
            traffic = load_traffic(fabric, self.name, self.mapping, self.folder)
            placed = self._placed = _Placed(fabric, traffic)
        return placed

    def _hosts_of(self, fabric: Fabric) -> Hashable:
        """All that traffic depends on. `adv+N` finds unmarked groups from the cables."""
        shape = fabric.layout.grid if isinstance(fabric.layout, TwinTorus) else fabric.layout
        cables = self.name.lower().startswith("adv") and fabric.cabling_digest
        arrays = fabric.first_host, fabric.computes, fabric.host_addresses["port_guid"]
        return shape, cables, fabric.host_names, *(array.tobytes() for array in arrays)
