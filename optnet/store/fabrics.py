"""A fabric as plain JSON and arrays."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from optnet.network.drained_fabric import DrainedFabric
from optnet.network.fabric import Fabric
from optnet.network.layouts import Dragonfly, Grid, Layout, Plain, TwinTorus
from optnet.store.documents import Record

_ARRAYS = ("links", "host_switch", "host_port", "computes", "switch_addresses", "host_addresses")
_OPTIONAL_ARRAYS = ("port_speeds", "port_lanes", "port_delays")
_TEXTS = ("switch_names", "host_names", "notes")


def fabric_record(fabric: Fabric) -> Record:
    """Turn a fabric into JSON values and arrays for an archive."""
    layout = None
    if fabric.layout is not None:
        layout = {key: np.asarray(value).tolist() for key, value in asdict(fabric.layout).items()}
    texts = {key: getattr(fabric, key) for key in _TEXTS}
    arrays = {key: getattr(fabric, key) for key in _ARRAYS + _OPTIONAL_ARRAYS}
    arrays = {key: array for key, array in arrays.items() if array is not None}
    if isinstance(fabric, DrainedFabric):
        arrays["drained_links"] = fabric.drained_links
    return Record({"name": fabric.name, "layout": layout, **texts}, arrays)


def fabric_of(record: Record) -> Fabric:
    """Build the fabric that `fabric_record` stored."""
    facts, arrays = record
    fields: dict[str, Any] = {key: arrays[key] for key in _ARRAYS}
    fields |= {key: arrays.get(key) for key in _OPTIONAL_ARRAYS}
    fields |= {key: tuple(facts[key]) for key in _TEXTS}
    fields |= {"name": facts["name"], "layout": _layout(facts["layout"])}
    if "drained_links" in arrays:
        return DrainedFabric(**fields, drained_links=arrays["drained_links"])
    return Fabric(**fields)


def _layout(fields: Mapping[str, Any] | None) -> Layout | None:
    """Build a stored layout. Its kind is told by the fields that it has."""
    if fields is None:
        return None
    if "switch_count" in fields:
        return Plain(fields["switch_count"])
    if "groups" in fields:
        return Dragonfly(tuple(fields["groups"]))
    if "cards" in fields:
        return TwinTorus(tuple(fields["radices"]), np.array(fields["cards"], np.uint8))
    return Grid(tuple(fields["radices"]), fields["wraps"])
