"""Split large messages over a host's LIDs, as UCX does.

Each piece has a connection of its own, and the adapter serves those in turn, packet by packet.
"""

import numpy as np

from optnet.simulator.rendezvous import is_rendezvous
from optnet.traffic.model import Trace, Units

LEAST_PIECE_BYTES = 16_384  # UCX_MIN_RNDV_CHUNK_SIZE


def striped(trace: Trace, paths: int, units: Units) -> Trace:
    """Return the trace with the number of pieces that each message is split into, at most one for
    each path.

    Only a rendezvous is split. Fewer pieces than paths take the first ones.
    """
    if paths == 1:
        return trace
    size = trace.flits * float(units.flit_bytes)
    is_split = is_rendezvous(trace, units) & trace.is_striped
    pieces = np.where(is_split, size // LEAST_PIECE_BYTES, 1).clip(1, paths)
    return trace._replace(pieces=pieces.astype(np.uint8))


def flits_for_all_paths(paths: int, units: Units) -> int:
    """Return the size in flits of the smallest message that is striped over all the paths."""
    return paths * LEAST_PIECE_BYTES // units.flit_bytes
