"""The LMC that optnet's settings give a subnet.

Three things bear on it: the site's `lmc`, the LMC of the ports in the fabric's dump, and the paths
to each host. The highest counts, so the LMC is never lowered. Raising it gives the ports new LIDs
and breaks every open connection, so that happens only for paths that the user has asked for, and
is always said.
"""

from typing import NamedTuple

import numpy as np

from optnet.helpers.errors import InputError
from optnet.network.fabric import Fabric
from optnet.opensm.addresses import end_addresses
from optnet.opensm.site import Site
from optnet.routing.paths import lids_per_host


class Lmc(NamedTuple):
    """The `lmc` of an opensm.conf, and whether that is more than the subnet is known to have."""

    value: int
    is_raised: bool

    @property
    def lids(self) -> int:
        """The number of LIDs that each host has."""
        return 1 << self.value

    def warnings(self) -> list[str]:
        """The sentences that the administrator must read before loading it, if it is raised."""
        if not self.is_raised:
            return []
        return [
            f"It sets lmc {self.value}, where the subnet had less. Unless that is in force by now, "
            "it gives the ports new LIDs and so breaks open connections. Then load it while no "
            "job runs."
        ]


def lmc_for(site: Site, paths: int, fabric: Fabric | None = None) -> Lmc:
    """Return the LMC for routes on so many paths. `check_lmc` has passed the site and the fabric.

    The plug-in is set up without a `fabric`, so the site alone tells it what the subnet has.
    """
    needed = paths.bit_length() - 1
    if fabric is None:
        return Lmc(max(needed, site.lmc), is_raised=needed > site.lmc)
    value = max(needed, site.lmc, _lmc_in_dump(fabric))
    return Lmc(value, is_raised=value > _lmc_in_dump(fabric) or paths > lids_per_host(fabric))


def check_lmc(site: Site, fabric: Fabric, asked_paths: int) -> None:
    """Refuse a site whose `lmc` is not the dump's, unless the paths need the higher of the two.

    One of the two is out of date, and to follow the higher might raise the subnet's LMC unasked.
    `asked_paths` are those that the user has named, or that a routing which was given has. Paths
    that only follow the dump's LMC do not count.
    """
    in_dump = _lmc_in_dump(fabric)
    higher = max(site.lmc, in_dump)
    if "lmc" in site.settings and site.lmc != in_dump and asked_paths < 1 << higher:
        raise InputError(
            f"{site.settings['lmc'].place}: lmc is {site.lmc}, and the ports of {fabric.name} have "
            f"{in_dump}. Save `ibnetdiscover` again under these settings, or correct that line. To "
            f"set lmc {higher} whichever is in force, route with --paths {1 << higher}."
        )


def may_have_lids_for(site: Site, fabric: Fabric, paths: int) -> bool:
    """Whether the subnet may have a LID for each of so many paths already, by all that is known.

    Most kinds of dump do not show the LMC. But under it, each host's LID is a multiple of the
    length of its range, and no other port has a LID in that range.
    """
    if "lmc" in site.settings and paths > 1 << site.lmc:
        return False
    bases = fabric.host_addresses["lid"]
    ranges = end_addresses(fabric)["lid"] // paths
    ports_in_hosts_ranges = np.count_nonzero(np.isin(ranges, bases // paths))
    are_apart = len(np.unique(bases)) == ports_in_hosts_ranges
    return bool(are_apart and not (bases % paths).any())


def _lmc_in_dump(fabric: Fabric) -> int:
    """The highest LMC that a host has in the fabric's dump."""
    return int(fabric.host_addresses["lmc"].max())
