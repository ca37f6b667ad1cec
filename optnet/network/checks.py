"""Whether a fabric can be routed at all."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csgraph

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric
from optnet.network.nodes import nodes_of


def stranded_switches(fabric: Fabric) -> Array:
    """The switches outside the largest connected part."""
    _, part = csgraph.connected_components(fabric.adjacency, directed=False)
    return np.flatnonzero(part != np.bincount(part).argmax())


def _check_one_rail(fabric: Fabric, stranded: Array) -> None:
    is_apart = np.isin(fabric.host_switch, stranded)
    nodes = nodes_of(fabric)
    for node, adapters in zip(nodes.names, nodes.adapters, strict=True):
        if 0 < is_apart[list(adapters)].sum() < len(adapters):
            raise InputError(
                f"{fabric.name}: the file holds separate rails, with {(~is_apart).sum():,} and "
                f"{is_apart.sum():,} hosts, disconnected but for nodes such as '{node}'. Each is a "
                "subnet: dump it by itself, with ibnetdiscover -C ADAPTER -P PORT."
            )


def check_usable(fabric: Fabric, places: Sequence[str] = ()) -> Fabric:
    """Refuse a fabric that cannot be routed. `places` tells where each switch was defined."""
    if not fabric.computes.any():
        raise InputError(f"{fabric.name}: the fabric has no hosts. Attach at least one.")
    stranded = stranded_switches(fabric)
    if len(stranded):
        _check_one_rail(fabric, stranded)
        others = f" and {len(stranded) - 1} more" if len(stranded) > 1 else ""
        raise InputError(
            f"{places[stranded[0]] if places else fabric.name}: the fabric is disconnected: no "
            f"link leads from switch '{fabric.switch_names[stranded[0]]}'{others} to the rest. "
            "Add the missing link, or remove that part."
        )
    return fabric
