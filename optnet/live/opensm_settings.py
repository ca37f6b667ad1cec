"""The settings that make OpenSM use the plug-in.

They are also what OpenSM runs with if it cannot load the library. So they name the site's own
engines after optnet, and change nothing that those rely on.
"""

import re
from pathlib import Path

import numpy as np

from optnet.live.options import EngineOptions
from optnet.opensm.export import settings
from optnet.opensm.lmc import Lmc
from optnet.opensm.site import Site
from optnet.routing.tables import SERVICE_LEVELS, USUAL_DATA_LANES

OURS, NO_FALLBACK = "optnet", "no_fallback"
_BY_KIND_OF_PORT = re.compile(r"qos_(?:ca|sw0|swe|rtr)_(\w+)")


def opensm_settings(
    options: EngineOptions, site: Site, lmc: Lmc, folder: Path
) -> settings.Settings:
    """Return the settings that are added to the site's, or that replace them."""
    ours: settings.Settings = {
        "event_plugin_name": " ".join([*_names_in(site, "event_plugin_name"), OURS]),
        "routing_engine": ",".join([OURS, *sites_engines(site, lmc)]),
    }
    if options.lanes > 1:
        ours |= _lane_settings(options.lanes, site, folder)
    if lmc.is_raised:
        ours["lmc"] = lmc.value
    return ours


def sites_engines(site: Site, lmc: Lmc) -> list[str]:
    """Return the words of `routing_engine` for the engines that route when optnet does not."""
    names = _names_in(site, "routing_engine")
    if not set(names) - {NO_FALLBACK}:
        return ["minhop"]
    if lmc.is_raised and "ftree" in names:
        # ftree refuses any LMC above 0. updn reads the same roots, and cannot deadlock either.
        names = ["updn" if name == "ftree" else name for name in names if name != NO_FALLBACK]
    return list(dict.fromkeys(names))


def _names_in(site: Site, key: str) -> list[str]:
    """Return the names that one of the site's settings lists, without optnet's."""
    text = site.settings[key].value if key in site.settings else ""
    return [name for name in text.replace(",", " ").split() if name != OURS]


def _lane_settings(lanes: int, site: Site, folder: Path) -> settings.Settings:
    """Return the settings that turn QoS on, so that the library can set the lanes.

    Each SL keeps a lane of its own even where optnet uses fewer. Engines such as dfsssp and lash
    would deadlock if their SLs were folded together.
    """
    served = max(lanes, USUAL_DATA_LANES)
    ours: settings.Settings = {
        "qos": "TRUE",
        "qos_sl2vl": ",".join(map(str, np.arange(SERVICE_LEVELS) % served)),
        **settings.equal_arbitration(served),
        # The site's policy, and its lines below, lay idle without QoS and would now overrule ours.
        "qos_policy_file": settings.place_in_settings(folder) / "no-policy",
    }
    for key in filter(None, map(_BY_KIND_OF_PORT.fullmatch, site.settings)):
        general = f"qos_{key[1]}"
        if general in ours:
            ours[key[0]] = ours[general]
    return ours
