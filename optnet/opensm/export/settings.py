"""Write opensm.conf, and the files in which multicast gets its tree and its SL."""

import re
from pathlib import Path

import numpy as np
from scipy.sparse import csgraph, csr_array

from optnet.network.fabric import Fabric
from optnet.opensm.site import Site, setting_of
from optnet.routing.subnet.routing import SubnetRouting
from optnet.routing.tables import SERVICE_LEVELS

CONFIGURATION, POLICY, PARTITIONS = "opensm.conf", "qos-policy.conf", "partitions.conf"
TABLES_BY_GUID, HOP_WEIGHTS = "guid-lfts.dump", "hop-weights.conf"
MOST_HOPS = 254

Settings = dict[str, object]


def place_in_settings(folder: Path) -> Path:
    """OpenSM has no escapes, so a folder whose name it would misread is left out of the paths."""
    return folder if re.fullmatch(r"[^#\"'\n\r]{1,900}", str(folder)) else Path()


def static_settings(subnet: SubnetRouting, site: Site, folder: Path) -> Settings:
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
        settings |= {"qos": "TRUE", "qos_policy_file": place / POLICY}
        if not site.uses_qos:
            settings |= _equal_lanes(subnet, site)
    if subnet.manager_level:
        settings["sm_sl"] = subnet.manager_level
    if any(subnet.multicast_levels) and not site.partitions:
        settings["partition_config_file"] = place / PARTITIONS
    return settings


def _equal_lanes(subnet: SubnetRouting, site: Site) -> Settings:
    lanes = np.resize(subnet.lane_rule.turn_lanes[:, 0, 0], SERVICE_LEVELS)
    settings: Settings = {}
    if not site.between_switches("sl2vl"):
        settings = {"qos_max_vls": lanes.max() + 1, "qos_sl2vl": ",".join(map(str, lanes))}
    if not site.between_switches("vlarb_low"):
        settings |= equal_arbitration(int(lanes.max()) + 1)
    return settings


def equal_arbitration(lanes: int) -> Settings:
    """By default lane 0 alone has high priority."""
    shares = ",".join(f"{lane}:64" for lane in range(lanes))
    return {"qos_high_limit": 0, "qos_vlarb_high": "0:0", "qos_vlarb_low": shares}


def configuration(settings: Settings, site: Site) -> str:
    """The site's lines, but for those that `settings` replace, and then `settings`."""
    kept = [line for line in site.lines if setting_of(line)[0] not in settings]
    return "".join(f"{line}\n" for line in kept + [f"{k} {v}" for k, v in settings.items()])


def replaced_settings(settings: Settings, site: Site) -> list[str]:
    """What to tell the administrator about the site's files."""
    changed = [
        k for k, v in settings.items() if k in site.settings and site.settings[k].value != str(v)
    ]
    if not changed:
        return site.notes
    return [*site.notes, f"{CONFIGURATION} keeps the site's settings, except {', '.join(changed)}."]


def partitions(level: int) -> str:
    return f"Default=0x7fff,ipoib,sl={level} : ALL=full, SELF=full;\n"


def hop_weights(subnet: SubnetRouting) -> str:
    """OpenSM builds multicast trees from shortest paths. These weights make them all ours."""
    fabric, others = subnet.fabric, ~subnet.tree
    weight = min(longest_tree_path(fabric, subnet.tree) + 1, MOST_HOPS)
    guids = fabric.switch_addresses["node_guid"][fabric.channels.source[others]].tolist()
    ports = fabric.channels.port[others].tolist()
    return "".join(f"0x{g:016x} {port} {weight}\n" for g, port in zip(guids, ports, strict=True))


def longest_tree_path(fabric: Fabric, tree: np.ndarray) -> int:
    ends = fabric.channels.source[tree], fabric.channels.target[tree]
    graph = csr_array((np.ones(len(ends[0])), ends), shape=(fabric.switch_count,) * 2)
    farthest = csgraph.dijkstra(graph, indices=0).argmax()
    return int(csgraph.dijkstra(graph, indices=farthest).max())
