"""An older `best.npz`."""

from typing import Any


def design(facts: dict[str, Any], arrays: dict[str, Any], version: int) -> dict[str, Any]:
    return _from_format_1(facts, arrays) if version == 1 else facts


def _from_format_1(facts: dict[str, Any], arrays: dict[str, Any]) -> dict[str, Any]:
    """It told the kinds apart by what they hold."""
    kind = "froots" if "leaf_layers" in arrays else "tables"
    if "twin_radices" in facts or facts["adaptive"]:
        kind = "twin-torus" if "twin_radices" in facts else "adaptive"
    return facts | {"kind": kind, "origin": None, "outer_lanes": None}
