"""What the engine remembers, so that a restart changes no table."""

import hashlib
import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from optnet.helpers.errors import InputError
from optnet.live.layout import NEXT, ROUTINGS_FILE
from optnet.network.fabric import Fabric
from optnet.opensm.addresses import end_addresses
from optnet.routing.subnet.routing import SubnetRouting
from optnet.routing.tables import LaneRule
from optnet.store.documents import Record, decoding, read_archive, write_archive
from optnet.store.fabrics import fabric_of, fabric_record

_ROUTINGS = ("reference", "last", "held")
_FACTS = ("taken", "is_changing", "searched", "unused", "waiting", "has_taken_next")


@dataclass
class EngineState:
    """The routings and facts that the engine keeps in the folder's state/."""

    reference: SubnetRouting | None = None  # from the latest search; repairs lead back to it
    last: SubnetRouting | None = None  # the one that is loaded, or that the steps lead to
    held: SubnetRouting | None = None  # the one that is loaded, while `last` waits for a SIGHUP
    taken: dict[str, str] = field(default_factory=dict)  # the digests of the routings offered
    is_changing: bool = False  # whether the steps towards `last` are not over
    searched: str = ""  # the identity of the last fabric that the long search has finished
    unused: dict[str, str] = field(default_factory=dict)  # why `next` or --routing is not used
    waiting: list[str] = field(default_factory=list)  # those unused for want of a drain or LIDs
    has_taken_next: bool = False  # which stays so when a later routing there is refused
    _stamp: tuple[int, int] | None = None

    def is_stale(self, folder: Path) -> bool:
        """Whether another manager has stored its state since this one was read or saved."""
        return self._stamp != _stamp_of(folder)

    def save(self, folder: Path) -> None:
        header = {key: getattr(self, key) for key in _FACTS}
        arrays: dict[str, Any] = {}
        for name in _ROUTINGS:
            if subnet := getattr(self, name):
                header[name], own = _subnet_record(subnet)
                arrays |= {f"{name}.{key}": array for key, array in own.items()}
        write_archive(folder / ROUTINGS_FILE, Record(header, arrays))
        self._stamp = _stamp_of(folder)

    @staticmethod
    def load(folder: Path) -> "EngineState":
        """Read the folder's state. It is empty if there is none, or if it cannot be read."""
        if not (stamp := _stamp_of(folder)):
            return EngineState()
        try:
            with decoding(folder / ROUTINGS_FILE):
                header, stored = read_archive(folder / ROUTINGS_FILE)
                state = EngineState(
                    **{key: header[key] for key in _FACTS if key in header}, _stamp=stamp
                )
                for name in header.keys() & _ROUTINGS:
                    keys = [key for key in stored if key.startswith(name)]
                    arrays = {key.partition(".")[2]: stored[key] for key in keys}
                    setattr(state, name, _subnet_of(Record(header[name], arrays)))
            if "has_taken_next" not in header:  # Format 4 did not store it.
                state.has_taken_next = NEXT in state.taken and NEXT not in state.unused
            if header.get("is_under_way"):  # Format 4 stored the step, and not where it leads.
                state.last, state.is_changing = None, True
            return state
        except InputError:
            logging.warning(
                "%s cannot be read, so the fabric is routed afresh", folder / ROUTINGS_FILE
            )
            return EngineState(_stamp=stamp)


def _stamp_of(folder: Path) -> tuple[int, int] | None:
    """The inode and the time of the stored state, which change with every save, or None."""
    if not (folder / ROUTINGS_FILE).exists():
        return None
    facts = (folder / ROUTINGS_FILE).stat()
    return facts.st_ino, facts.st_mtime_ns


def identity_of(fabric: Fabric) -> str:
    """A digest of everything about a fabric that a search for its routes depends on."""
    ends, names = end_addresses(fabric), (fabric.cabling_digest, *fabric.host_names)
    arrays = (
        fabric.computes,
        fabric.channel_rates,
        fabric.host_rates,
        ends["port_guid"],
        ends["lmc"],
    )
    return hashlib.sha256(
        b"".join(map(np.ndarray.tobytes, arrays)) + repr(names).encode()
    ).hexdigest()


def cables_of(fabric: Fabric) -> str:
    """A digest of the cables between switches and of their rates, whatever hosts there are."""
    channels = fabric.channels
    arrays = channels.first, channels.port, channels.reverse, fabric.channel_rates
    return hashlib.sha256(b"".join(map(np.ndarray.tobytes, arrays))).hexdigest()


def _subnet_record(subnet: SubnetRouting) -> Record:
    """A subnet's routing as the facts and arrays that are stored."""
    facts, arrays = fabric_record(subnet.fabric)
    levels = {"multicast": subnet.multicast_levels, "manager": subnet.manager_level}
    tables = {"ports": subnet.ports, "tree": subnet.tree}
    return Record(facts | levels, arrays | tables | subnet.lane_rule._asdict())


def _subnet_of(record: Record) -> SubnetRouting:
    """The subnet's routing that `_subnet_record` has stored."""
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
