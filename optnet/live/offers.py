"""Refuse a routing of the administrator's that would lose its drain or its paths if it were loaded.

The plug-in's own lists are the one answer to what is drained, and the subnet's LMC to how many
paths there are. A routing changes neither.
"""

import numpy as np

from optnet.helpers.errors import InputError
from optnet.helpers.quantities import counted, some_of
from optnet.network.dead_ends import dead_ends
from optnet.network.drained_fabric import whole_of
from optnet.network.fabric import Fabric
from optnet.routing.by_table import TableRouting
from optnet.routing.paths import lids_per_host
from optnet.routing.repair.change import NEW, FabricChange


class UnmetNeedError(InputError):
    """The routing needs a drain or an LMC that the subnet lacks, and may yet get."""


def check_drains(routing: TableRouting, usable: Fabric, drained_file: str | None) -> None:
    """Refuse a run that drains parts which are in use in `usable`, the plug-in's fabric."""
    if not (names := _drained_by_run_alone(routing.fabric, usable)):
        return
    file = drained_file or "a file, and give that to optnet plugin as --drained"
    raise UnmetNeedError(
        f"the run drains {some_of(names)}, which the plug-in does not, so pull nothing yet. List "
        f"the same parts in {file}. Or else route again without draining them."
    )


def check_paths(routing: TableRouting, fabric: Fabric) -> None:
    """Refuse a routing with more paths to each host than the hosts have LIDs."""
    paths, lids = routing.paths, lids_per_host(fabric)
    if paths > lids:
        raise UnmetNeedError(
            f"it has {paths} paths to each host, and the hosts have {counted(lids, 'LID')}. Route "
            f"again with --paths {lids}. Or else set lmc {(paths - 1).bit_length()} in your "
            "opensm.conf, run optnet plugin again and restart OpenSM, which breaks open "
            "connections."
        )


def _drained_by_run_alone(of_run: Fabric, usable: Fabric) -> list[str]:
    """Name the switches and cables that a run's fabric has drained, and `usable` has in use."""
    whole = whole_of(of_run)
    if whole is of_run:
        return []
    channels, names = usable.channels, usable.switch_names
    in_run = FabricChange(of_run, usable)
    is_drained = (FabricChange(whole, usable).old_channel != NEW) & (in_run.old_channel == NEW)
    # A drained switch keeps one link, and the run may have chosen another than the plug-in.
    is_idle = dead_ends(usable)
    is_drained &= ~is_idle[channels.source] & ~is_idle[channels.target]
    is_drained_switch = dead_ends(of_run)[in_run.old_switch]
    parts = []
    for channel in np.flatnonzero(is_drained):
        source, target = channels.source[channel], channels.target[channel]
        if is_drained_switch[source]:
            parts.append(names[source])
        elif not is_drained_switch[target] and channel < channels.reverse[channel]:
            parts.append(f"port {channels.port[channel]} of {names[source]}")
    return list(dict.fromkeys(parts))
