"""Which nodes run collectives. Storage, login and service nodes are only routed."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.helpers.quantities import counted, some_of
from optnet.network.fabric import Fabric
from optnet.network.nodes import is_aggregation, nodes_of
from optnet.traffic.node_lists import NodeFinder

RARE = 0.25  # A kind of name is rare below this share of the count of the commonest kind.


class ComputeNodes(NamedTuple):
    """The user's choice of the nodes that compute, and of those that only do I/O.

    Each is a host list or the name of a file. As in OpenSM, an I/O node never computes.
    """

    computing: str | None = None
    io: str | None = None

    def applied_to(self, fabric: Fabric, folder: Path = Path()) -> Fabric:
        """Return the fabric with `computes` set by these lists, and notes on what was found.

        Nodes that are listed but not on the fabric may be switched off, so they are only noted.
        """
        if self == ComputeNodes():
            return fabric
        everyone = replace(fabric, computes=~is_aggregation(fabric))
        finder = NodeFinder(everyone)
        absent: list[str] = []

        def listed(named: str) -> Array:
            """Return a mask of the hosts that a list or file names, and note absent names."""
            is_listed = np.zeros(fabric.host_count, bool)
            for _, name in finder.names_in(named, folder):
                if hosts := finder.lookup(name):
                    is_listed[hosts] = True
                else:
                    absent.append(name)
            return is_listed

        # A router computes only if it is listed.
        computes = fabric.computes
        if self.computing is not None:
            computes = everyone.computes & listed(self.computing)
        if self.io:
            computes = computes & ~listed(self.io)
        if not computes.any():
            raise InputError(
                f"{self.computing or self.io} leaves {fabric.name} no compute node. List them by "
                f"port GUID, or by name, as in '{finder.example.partition(' ')[0]}'."
            )
        others = (everyone.computes & ~computes).sum()
        notes = [f"{counted(computes.sum(), 'adapter')} compute, and {others:,} are only routed."]
        if absent:
            notes.append(f"Listed, but not on the fabric: {some_of(absent)}.")
        return replace(fabric, computes=computes, notes=(*fabric.notes, *notes))


def note_on_assumed(fabric: Fabric) -> str:
    """Return the note that all nodes are taken to compute, for a fabric with no such list.

    The note names the nodes whose names look unlike the others, as storage and login nodes do.
    """
    nodes = nodes_of(fabric)
    computing = np.flatnonzero(nodes.computes).tolist()
    stems = {node: re.sub(r"\d+", "", nodes.names[node].casefold()) for node in computing}
    counts = Counter(filter(None, stems.values()))
    rare = RARE * max(counts.values(), default=0)
    odd = [nodes.names[node] for node, stem in stems.items() if stem and counts[stem] < rare]
    note = f"All {counted(len(computing), 'node')} are taken to compute"
    if nodes.usual_size > 1:
        lacking = sum(len(nodes.adapters[node]) != nodes.usual_size for node in computing)
        note += f", {len(computing) - lacking:,} of them with {nodes.usual_size} adapters each"
    if not odd:
        return f"{note}."
    return (
        f"{note}. These look different: {some_of(odd)}. If they run no jobs, give --compute-nodes."
    )
