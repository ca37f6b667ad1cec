"""Check that a fabric is connected, and choose links whose loss keeps it so."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array, csgraph

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric
from optnet.network.nodes import nodes_of


def stranded_switches(fabric: Fabric) -> Array:
    """Return the switches that lie outside the fabric's largest connected part."""
    _, part = csgraph.connected_components(fabric.adjacency, directed=False)
    return np.flatnonzero(part != np.bincount(part).argmax())


def check_usable(fabric: Fabric, places: Sequence[str] = ()) -> Fabric:
    """Return the fabric, or raise an InputError if it is disconnected or has no computing host.

    `places` tells where in a file each switch was defined, for the message.
    """
    if not fabric.computes.any():
        raise InputError(f"{fabric.name}: the fabric has no hosts. Attach at least one.")
    stranded = stranded_switches(fabric)
    if len(stranded):
        _refuse_separate_rails(fabric, stranded)
        others = f" and {len(stranded) - 1} more" if len(stranded) > 1 else ""
        raise InputError(
            f"{places[stranded[0]] if places else fabric.name}: the fabric is disconnected: no "
            f"link leads from switch '{fabric.switch_names[stranded[0]]}'{others} to the rest. "
            "Add the missing link, or remove that part."
        )
    return fabric


def _refuse_separate_rails(fabric: Fabric, stranded: Array) -> None:
    """Raise an InputError if a node has adapters both on the stranded switches and on others.

    The file then holds several rails, each of which is a subnet by itself.
    """
    is_apart = np.isin(fabric.host_switch, stranded)
    nodes = nodes_of(fabric)
    for node, adapters in zip(nodes.names, nodes.adapters, strict=True):
        if 0 < is_apart[list(adapters)].sum() < len(adapters):
            raise InputError(
                f"{fabric.name}: the file holds separate rails, with {(~is_apart).sum():,} and "
                f"{is_apart.sum():,} hosts, disconnected but for nodes such as '{node}'. Each is a "
                "subnet: dump it by itself, with ibnetdiscover -C ADAPTER -P PORT."
            )


def links_to_fail(fabric: Fabric, count: int, rng: np.random.Generator) -> Array:
    """Return `count` random row numbers of `links` whose loss leaves the fabric connected."""
    spare = len(fabric.links) - fabric.switch_count + 1
    if count > spare:
        raise InputError(f"failing {count} links would split the fabric. Fail at most {spare}.")
    # Failing links in random order while skipping bridges is the reverse-delete algorithm:
    # the links that it must keep are the spanning tree of those that come last.
    order = rng.permutation(len(fabric.links))
    ends, last = np.unique(np.sort(fabric.links[order, ::2]), axis=0, return_index=True)
    graph = coo_array((last + 1.0, tuple(ends.T)), shape=(fabric.switch_count,) * 2)
    kept = csgraph.minimum_spanning_tree(graph).data.astype(int) - 1
    return np.delete(order, kept)[::-1][:count]
