"""A fabric that remembers the links which are plugged in, but must carry nothing.

Searches and checks see only the links in use. What goes to OpenSM is about all of them.
"""

from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from optnet.helpers.arrays import whole_numbers
from optnet.helpers.compiling.kernels import Array
from optnet.network.fabric import MAX_PORT, Fabric


@dataclass(frozen=True, eq=False, repr=False)
class DrainedFabric(Fabric):
    """A fabric whose `links` lack those that are drained."""

    drained_links: Array = field(kw_only=True)  # rows as in `links`

    def __post_init__(self) -> None:
        most = max(self.switch_count, MAX_PORT)
        drained = whole_numbers(self.drained_links, "drained_links", (None, 4), np.int32, most)
        vars(self).update(drained_links=drained)
        super().__post_init__()

    def part(self, switches: Array) -> Fabric:
        drained = self.drained_links[switches[self.drained_links[:, ::2]].all(axis=1)]
        drained[:, ::2] = (switches.cumsum() - 1)[drained[:, ::2]]
        return replace(super().part(switches), drained_links=drained)  # type: ignore[call-arg]


def drained_links_of(fabric: Fabric) -> Array:
    """Return the rows of a fabric's drained links, but for any whose port has a new cable."""
    if not isinstance(fabric, DrainedFabric):
        return np.zeros((0, 4), np.int32)
    links = fabric.drained_links
    return links[~fabric.is_cabled[links[:, ::2], links[:, 1::2]].any(axis=1)]


def with_drained_links(fabric: Fabric, rows: Array) -> Fabric:
    """Return the fabric with those rows of its `links` drained, or itself if there are none."""
    if not len(rows):
        return fabric
    drained = np.concatenate([drained_links_of(fabric), fabric.links[rows]])
    in_use = np.delete(fabric.links, rows, axis=0)
    return DrainedFabric(**_fields_with(fabric, in_use), drained_links=drained)


def whole_of(fabric: Fabric) -> Fabric:
    """Return the fabric with its drained links back in use, or itself if it has none."""
    if not isinstance(fabric, DrainedFabric):
        return fabric
    links = np.concatenate([fabric.links, drained_links_of(fabric)])
    return Fabric(**_fields_with(fabric, links))


def drained_like(fabric: Fabric, model: Fabric) -> Fabric:
    """Return the fabric with the links drained that `model` has drained.

    It is returned as it is unless it has the cabling of the whole `model`.
    """
    drained = drained_links_of(model)
    if not len(drained) or fabric.cabling_digest != whole_of(model).cabling_digest:
        return fabric
    is_in_use = model.channels.at[fabric.links[:, 0], fabric.links[:, 1]] >= 0
    return with_drained_links(fabric, np.flatnonzero(~is_in_use))


def _fields_with(fabric: Fabric, links: Array) -> dict[str, Any]:
    """Return the arguments for a `Fabric` that is like this one, but has those links."""
    return {one.name: getattr(fabric, one.name) for one in fields(Fabric)} | {"links": links}
