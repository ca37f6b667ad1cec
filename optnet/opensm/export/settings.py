"""Write opensm.conf, and the files in which multicast gets its tree and its SL."""

import re
from pathlib import Path

import numpy as np
from scipy.sparse import csgraph, csr_array

from optnet.network.fabric import Fabric
from optnet.opensm.site import PARTITIONS_KEY, POLICY_KEY, Site, setting_of
from optnet.routing.subnet.routing import SubnetRouting
from optnet.routing.tables import SERVICE_LEVELS

CONFIGURATION, POLICY, PARTITIONS = "opensm.conf", "qos-policy.conf", "partitions.conf"
TABLES_BY_GUID, HOP_WEIGHTS = "guid-lfts.dump", "hop-weights.conf"
MOST_HOPS = 254
NAMES_BY_KEY = {POLICY_KEY: POLICY, PARTITIONS_KEY: PARTITIONS}

Settings = dict[str, object]


def place_in_settings(folder: Path) -> Path:
    """The folder to put before the names of files in an opensm.conf.

    OpenSM has no escapes, so a folder whose name it would misread is left out.
    """
    return folder if re.fullmatch(r"[^#\"'\n\r]{1,900}", str(folder)) else Path()


def static_settings(
    subnet: SubnetRouting, site: Site, folder: Path, relies_on_levels: bool
) -> Settings:
    """The keys and values of an opensm.conf that loads an export from `folder`.

    An export that `relies_on_levels` to be safe loads its own copies of the site's policy and
    partitions, so that no later edit of those can make it deadlock. Any other goes on naming the
    site's files, if they are the ones that were read.
    """
    fabric, place = subnet.fabric, place_in_settings(folder)
    settings: Settings = {
        "routing_engine": "file,no_fallback",
        "lfts_file": place / TABLES_BY_GUID,
        "use_ucast_cache": "FALSE",  # or SIGHUP would not load new tables
        "hop_weights_file": place / HOP_WEIGHTS,
        "lmc": fabric.host_addresses["lmc"].max(),
    }
    if fabric.switch_addresses["lmc"].any():
        settings["lmc_esp0"] = "TRUE"
    if len(subnet.own_levels) > 1:
        settings |= {"qos": "TRUE", POLICY_KEY: place / POLICY}
        if not site.uses_qos:
            settings |= _lane_settings(subnet, site)
    if subnet.manager_level:
        settings["sm_sl"] = subnet.manager_level
    if any(subnet.multicast_levels) and not site.partitions:
        settings[PARTITIONS_KEY] = place / PARTITIONS
    copied = set(site.files_out_of_place())
    if relies_on_levels:
        copied |= site.files_by_key.keys()
        if PARTITIONS_KEY in site.settings:  # A file that is missing now may be there later.
            copied.add(PARTITIONS_KEY)
    return settings | {key: place / NAMES_BY_KEY[key] for key in sorted(copied)}


def _lane_settings(subnet: SubnetRouting, site: Site) -> Settings:
    """The settings that map SLs to lanes and serve the lanes equally, where the site has none."""
    lanes = np.resize(subnet.lane_rule.turn_lanes[:, 0, 0], SERVICE_LEVELS)
    settings: Settings = {}
    if not site.between_switches("sl2vl"):
        settings = {"qos_max_vls": lanes.max() + 1, "qos_sl2vl": ",".join(map(str, lanes))}
    if not site.between_switches("vlarb_low"):
        settings |= equal_arbitration(int(lanes.max()) + 1)
    return settings


def equal_arbitration(lanes: int) -> Settings:
    """The settings that give so many lanes equal shares. By default lane 0 has priority."""
    shares = ",".join(f"{lane}:64" for lane in range(lanes))
    return {"qos_high_limit": 0, "qos_vlarb_high": "0:0", "qos_vlarb_low": shares}


def configuration(settings: Settings, site: Site) -> str:
    """The text of an opensm.conf: the site's lines that `settings` leave alone, then `settings`."""
    kept = [line for line in site.lines if setting_of(line)[0] not in settings]
    ours = [f"{key} {value}" for key, value in settings.items()]
    return "".join(f"{line}\n" for line in kept + ours)


def replaced_settings(settings: Settings, site: Site) -> list[str]:
    """The notes on the site's files, and sentences on what of the site `settings` replace."""
    changed = [
        key
        for key, value in settings.items()
        if key in site.settings and site.settings[key].value != str(value)
    ]
    lines = [*site.notes]
    if changed:
        lines.append(f"{CONFIGURATION} keeps the site's settings, except {', '.join(changed)}.")
    if copied := [NAMES_BY_KEY[key] for key in site.files_by_key if key in settings]:
        lines.append(
            f"It loads its own {' and '.join(copied)}, with the site's as they were checked. After "
            "a change to the site's, write it anew with --site."
        )
    return lines


def partitions(level: int) -> str:
    """The text of a partitions.conf that puts IPoIB's multicast on this SL."""
    return f"Default=0x7fff,ipoib,sl={level} : ALL=full, SELF=full;\n"


def hop_weights(subnet: SubnetRouting) -> str:
    """The text of a file of hop weights that holds OpenSM's multicast to the subnet's tree.

    OpenSM builds its trees from shortest paths, so each other link outweighs any path in the tree.
    """
    fabric, others = subnet.fabric, ~subnet.tree
    weight = min(longest_tree_path(fabric, subnet.tree) + 1, MOST_HOPS)
    guids = fabric.switch_addresses["node_guid"][fabric.channels.source[others]].tolist()
    ports = fabric.channels.port[others].tolist()
    return "".join(f"0x{g:016x} {port} {weight}\n" for g, port in zip(guids, ports, strict=True))


def longest_tree_path(fabric: Fabric, tree: np.ndarray) -> int:
    """The most hops between two switches along a spanning tree, given as a mask of channels."""
    ends = fabric.channels.source[tree], fabric.channels.target[tree]
    graph = csr_array((np.ones(len(ends[0])), ends), shape=(fabric.switch_count,) * 2)
    farthest = csgraph.dijkstra(graph, indices=0).argmax()
    return int(csgraph.dijkstra(graph, indices=farthest).max())
