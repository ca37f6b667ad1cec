"""What the engine remembers, so that a restart changes no table."""

import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from optnet.errors import InputError
from optnet.live.options import ROUTINGS_FILE
from optnet.routing.subnet import SubnetRouting
from optnet.routing.tables import LaneRule
from optnet.store.documents import Record, decoding, read_archive, write_archive
from optnet.store.fabrics import fabric_of, fabric_record

_ROUTINGS = ("reference", "last")


@dataclass
class State:
    reference: SubnetRouting | None = None  # from the latest search; repairs lead back to it
    last: SubnetRouting | None = None
    taken: dict[str, str] = field(default_factory=dict)  # the digests of the routings offered

    def save(self, folder: Path) -> None:
        header: dict[str, Any] = {"taken": self.taken}
        arrays: dict[str, Any] = {}
        for name in _ROUTINGS:
            if subnet := getattr(self, name):
                header[name], own = _record(subnet)
                arrays |= {f"{name}.{key}": array for key, array in own.items()}
        write_archive(folder / ROUTINGS_FILE, Record(header, arrays))

    @staticmethod
    def load(folder: Path) -> "State":
        if not (folder / ROUTINGS_FILE).exists():
            return State()
        try:
            with decoding(folder / ROUTINGS_FILE):
                header, stored = read_archive(folder / ROUTINGS_FILE)
                state = State(taken=header["taken"])
                for name in header.keys() & _ROUTINGS:
                    keys = [key for key in stored if key.startswith(name)]
                    arrays = {key.partition(".")[2]: stored[key] for key in keys}
                    setattr(state, name, _subnet(Record(header[name], arrays)))
            return state
        except InputError:
            logging.warning(
                "%s cannot be read, so the fabric is routed afresh", folder / ROUTINGS_FILE
            )
            return State()


def _record(subnet: SubnetRouting) -> Record:
    facts, arrays = fabric_record(subnet.fabric)
    levels = {"multicast": subnet.multicast_levels, "manager": subnet.manager_level}
    tables = {"ports": subnet.ports, "tree": subnet.tree}
    return Record(facts | levels, arrays | tables | subnet.lane_rule._asdict())


def _subnet(record: Record) -> SubnetRouting:
    facts, arrays = record
    rule = LaneRule._make(arrays[key] for key in LaneRule._fields)
    return SubnetRouting(
        fabric_of(record),
        arrays["ports"],
        rule,
        arrays["tree"],
        tuple(facts["multicast"]),
        facts["manager"],
    )
