"""Find out which LIDs a file of tables gives to each port.

The fabric's dump cannot be relied on for that. Most kinds of dump do not show the LMC, and a dump
may be older than a change of the LMC, which renumbers the ports. An end is a host or a switch,
numbered as in `end_addresses`.
"""

from collections import Counter
from statistics import median_low

import numpy as np

from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric
from optnet.opensm.addresses import end_addresses, list_lids
from optnet.routing.paths import MOST_PATHS


def owners_of_bare_lids(
    fabric: Fabric, routed: set[int], delivered: list[list[int]]
) -> tuple[dict[int, int], bool]:
    """Find the end that owns each LID, for entries without a port GUID.

    Also return whether the tables number the ports differently from the dump. `routed` holds the
    LIDs that some switch has a route for. `delivered` holds, for each end, the LIDs that its own
    switch hands to it.
    """
    width = _power_of_two(median_low(map(len, delivered[: fabric.host_count])))
    is_renumbered = _is_renumbered(fabric, delivered, width)
    if is_renumbered:
        owners = {}
        bases = {
            host: _commonest_base(lids, width)
            for host, lids in enumerate(delivered[: fabric.host_count])
            if lids
        }
    else:
        known = list_lids(fabric)
        owners = dict(zip(known.lid.tolist(), known.owner.tolist(), strict=True))
        width = _hidden_width(fabric, routed - owners.keys())
        bases = dict(enumerate(fabric.host_addresses["lid"].tolist()))
    # A LID inside a host's range is that host's, even if the tables send it somewhere else.
    for host, base in bases.items():
        if base % width == 0:
            for lid in range(base, base + width):
                owners.setdefault(lid, host)
    for end, lids in enumerate(delivered):
        for lid in lids:
            owners.setdefault(lid, end)
    return owners, is_renumbered


def _is_renumbered(fabric: Fabric, delivered: list[list[int]], width: int) -> bool:
    """Whether the tables were made under another LMC than the dump, which gave hosts new LIDs.

    `width` is the number of LIDs that the tables give a host. Only another LMC excuses tables that
    deliver other LIDs than those of the dump.
    """
    bases = fabric.host_addresses["lid"]
    dumped_width = 1 << median_low(fabric.host_addresses["lmc"].tolist())
    if width >= dumped_width and not (bases % width).any():
        return False
    block = max(width, dumped_width)
    moved = [
        host
        for host, base in enumerate(bases.tolist())
        if delivered[host] and all(lid // block != base // block for lid in delivered[host])
    ]
    return width != dumped_width and 2 * len(moved) > fabric.host_count


def _commonest_base(lids: list[int], width: int) -> int:
    """The start of the aligned range of `width` LIDs that holds the most of `lids`."""
    return Counter(lid - lid % width for lid in lids).most_common(1)[0][0]


def _hidden_width(fabric: Fabric, unowned: set[int]) -> int:
    """Guess how many LIDs a host has where the dump does not show its LMC.

    It is judged by those routed LIDs, `unowned` in the dump, that follow the hosts' base LIDs.
    """
    bases = fabric.host_addresses["lid"][fabric.computes].tolist()
    width = MOST_PATHS
    while width > 1:
        if all(base % width == 0 for base in bases):
            upper_halves = (range(base + width // 2, base + width) for base in bases)
            in_use = [half for half in upper_halves if not unowned.isdisjoint(half)]
            if 2 * len(in_use) > len(bases):
                break
        width //= 2
    return width


def ranges_of(fabric: Fabric, listed: list[set[int]], are_offsets: bool) -> list[list[int]]:
    """Return for each end the LID of each of its paths, from the LIDs that are `listed` for it.

    A range has a power of two of LIDs, and starts at a multiple of that. So a LID that the file
    leaves out of a range is noticed, and stays in it as a path without routes. `are_offsets` says
    that the file lists offsets in the ranges, and not LIDs.
    """
    names = fabric.host_names + fabric.switch_names
    for name, lids in zip(names, listed, strict=True):
        if len(lids) > MOST_PATHS:
            raise InputError(
                f"'{name}' has {len(lids):,} LIDs here, and a port has at most {MOST_PATHS}. "
                "Dump the tables again, while the subnet is quiet."
            )
    if are_offsets:
        return [list(range(_power_of_two(max(lids) + 1))) if lids else [] for lids in listed]
    widest = _power_of_two(max(map(len, listed)))
    addresses = end_addresses(fabric)
    bases = addresses["lid"].tolist()
    blocks = np.maximum(1 << addresses["lmc"], widest).tolist()
    unmoved = {
        host
        for host, lids in enumerate(listed[: fabric.host_count])
        if {lid // blocks[host] for lid in lids} == {bases[host] // blocks[host]}
    }
    # In a file with other LIDs than the dump's, a few hosts can still seem unmoved by chance.
    if 2 * len(unmoved) <= fabric.host_count:
        unmoved = set()
    taken = set[int]().union(*listed)
    ranges = []
    for end, lids in enumerate(listed):
        if end in unmoved and bases[end] not in taken:
            lids = lids | {bases[end]}
        ranges.append(_range_around(lids, bases[end], blocks[end]))
    return ranges


def _range_around(lids: set[int], base: int, longest: int) -> list[int]:
    """Return the shortest aligned range of LIDs that holds all `lids`.

    If that is longer than `longest`, return the LIDs themselves, `base` first, repeated up to a
    power of two.
    """
    if not lids:
        return []
    length = 1 << (min(lids) ^ max(lids)).bit_length()
    if length <= longest:
        start = min(lids) - min(lids) % length
        return list(range(start, start + length))
    # No subnet manager hands out such scattered LIDs, but each of them still has its routes.
    scattered = sorted(lids, key=lambda lid: (lid != base, lid))
    return [scattered[path % len(lids)] for path in range(_power_of_two(len(lids)))]


def _power_of_two(count: int) -> int:
    """The lowest power of two that is at least `count`."""
    return 1 << max(0, count - 1).bit_length()
