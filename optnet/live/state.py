"""What the engine remembers, so that a restart changes no table."""

import json
import logging
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from optnet.designs.records import Record, fabric_of, fabric_record
from optnet.files.writing import replacing
from optnet.live.options import STATE
from optnet.routing.subnet import SubnetRouting
from optnet.routing.tables import LaneRule, Routing

_FILE = Path(STATE, "routings.npz")
_ROUTINGS = ("reference", "last")


@dataclass
class State:
    reference: SubnetRouting | None = None  # from the latest search; repairs lead back to it
    last: SubnetRouting | None = None
    taken: dict[str, str] = field(default_factory=dict)  # the digests of the routings offered

    def save(self, folder: Path) -> None:
        header: dict[str, object] = {"taken": self.taken}
        arrays: dict[str, Any] = {}
        for name in _ROUTINGS:
            if subnet := getattr(self, name):
                header[name], own = _record(subnet)
                arrays |= {f"{name}.{key}": array for key, array in own.items()}
        with replacing(folder / _FILE, "wb") as file:
            np.savez(file, header=json.dumps(header).encode(), **arrays)

    @staticmethod
    def load(folder: Path) -> "State":
        if not (folder / _FILE).exists():
            return State()
        try:
            with np.load(folder / _FILE) as archive:
                header = json.loads(archive["header"].item())
                state = State(taken=header["taken"])
                for name in header.keys() & _ROUTINGS:
                    keys = [key for key in archive if key.startswith(name)]
                    arrays = {key.partition(".")[2]: archive[key] for key in keys}
                    setattr(state, name, _subnet(Record(header[name], arrays)))
            return state
        except (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile):
            logging.warning("%s cannot be read, so the fabric is routed afresh", folder / _FILE)
            return State()


def _record(subnet: SubnetRouting) -> Record:
    facts, arrays = fabric_record(subnet.fabric)
    levels = {"multicast": subnet.multicast_levels, "manager": subnet.manager_level}
    tables = {"ports": subnet.routing.ports, "tree": subnet.tree}
    return Record(facts | levels, arrays | tables | subnet.routing.lane_rule._asdict())


def _subnet(record: Record) -> SubnetRouting:
    facts, arrays = record
    routing = Routing(arrays["ports"], LaneRule._make(arrays[key] for key in LaneRule._fields))
    return SubnetRouting(
        fabric_of(record), routing, arrays["tree"], tuple(facts["multicast"]), facts["manager"]
    )
