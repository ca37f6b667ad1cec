"""Bring a `best.npz` of formats 1 to 3 to format 4."""

import re
from typing import Any


def design(facts: dict[str, Any], arrays: dict[str, Any], version: int) -> dict[str, Any]:
    """Return the facts in a stored design's header as format 4 has them."""
    facts = _from_format_1(facts, arrays) if version == 1 else facts
    if facts["kind"] in ("adaptive", "rising-lanes"):
        facts = facts | {"kind": "named", "spec": routing(facts["adaptive"])}
    return {"placement": None, "hardware": {}, "lanes": 0} | facts


def routing(spec: str) -> str:
    """Return an old routing spec in today's terms. OFAR's `lanes` left out its escape lane."""
    plain = re.sub(r"\s", "", spec.lower())
    if not re.match(r"ofar(-l)?:", plain) or re.search("escape=(physical|none)", plain):
        return spec
    return re.sub(r"(?<=[:,]lanes=)\d+", lambda lanes: str(int(lanes[0]) + 1), plain)


def _from_format_1(facts: dict[str, Any], arrays: dict[str, Any]) -> dict[str, Any]:
    """Add the kind of routing, which format 1 told from the facts and arrays that were stored."""
    kind = "froots" if "leaf_layers" in arrays else "tables"
    if "twin_radices" in facts or facts["adaptive"]:
        kind = "twin-torus" if "twin_radices" in facts else "adaptive"
    return facts | {"kind": kind, "origin": None, "outer_lanes": None}
