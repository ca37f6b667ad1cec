"""Write out the link delays and OFAR options that formats 1 to 4 assumed.

A dragonfly's global links took 100 cycles, and OFAR had no congestion management.
"""

import json
import re
from typing import Any

from optnet.store.migrations.simulations import with_option

_USUAL_DELAY, _GLOBAL_DELAY = 10, 100
_OFAR_DEFAULTS = {"ofar": ["congestion=none"], "ofar-l": ["congestion=none", "bubble=2"]}
_COUNTED = {"lanes", "max-load", "hop-bytes", "stretch", "internal-crossings", "slowdown"}
_COUNTED |= {"bandwidth", "mean-distance", "diameter"}
_OF_DRAGONFLIES = re.compile(
    r'"\s*(dragonfly\s*:|dragonfly.lanes"|adaptive.tuning"|(min|dla|d3r|d3r-3|pb|ofar|ofar-l)[:"])',
    re.IGNORECASE,
)


def written_out(tables: dict[str, Any]) -> dict[str, Any]:
    """Return a campaign's tables with the old delays and OFAR options stated.

    The tables may be as the user wrote them, with no default filled in.
    """
    problem, simulation = dict(tables.get("problem", {})), dict(tables.get("simulation", {}))
    delay = simulation.get("global_link_delay", _GLOBAL_DELAY)
    # Only a spec or a dragonfly's own routing marked the groups. Elsewhere the delay did nothing.
    if _OF_DRAGONFLIES.search(json.dumps([problem, tables.get("sweep")])):
        simulation["global_link_delay"] = delay
    elif delay == _GLOBAL_DELAY:
        simulation["global_link_delay"] = None
    simulation["fabric_delays"] = simulation.get("link_delay", _USUAL_DELAY) == _USUAL_DELAY
    usual = "ofar" if problem.get("kind") == "adaptive-tuning" else ""
    routing = str(problem.get("routing") or usual)
    name = routing.partition(":")[0].strip().lower()
    for option in _OFAR_DEFAULTS.get(name, ()):
        if option.partition("=")[0] not in routing.lower():
            routing = with_option(routing, option)
            problem["routing"] = routing
    return tables | {"problem": problem, "simulation": simulation}


def campaign(content: dict[str, Any]) -> dict[str, Any]:
    """Return a `campaign.json` with those settings stated, and its scores marked as unchecked."""
    tables = written_out(content["campaign"])
    pinned = [*content["pinned"], "simulation.fabric_delays"]
    asked = {goal["objective"] for goal in content["goals"].values() if goal["is_asked_for"]}
    if asked <= _COUNTED:
        pinned.append("simulation.global_link_delay")  # No score depends on it.
    return content | {"campaign": tables, "pinned": pinned, "outdated_scores": None}
