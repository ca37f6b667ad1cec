"""Give equal rates to the fabric of a campaign that ignored its links' speeds.

Format 1 always ignored them. Formats 2 to 4 did so under `link_rates = false`.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from optnet.helpers.errors import InputError
from optnet.network.formats.registry import FORMATS
from optnet.network.generators.specs import is_spec
from optnet.network.reading import EQUAL_RATES, read_fabric


def written_out(tables: dict[str, Any], folders: Iterable[Path]) -> dict[str, Any]:
    """Return a campaign's tables without `link_rates`, and with the prefix that replaces it.

    The fabric's file is looked for in `folders`. If its links are equally fast anyway, its name
    stays as it is, so that the run still matches its campaign file.
    """
    tables = dict(tables)
    if tables.pop("link_rates", True):
        return tables
    fabric = tables.get("problem", {}).get("fabric")
    if fabric is not None and _speeds_matter(fabric, folders):
        tables["problem"] = tables["problem"] | {"fabric": EQUAL_RATES + fabric}
    return tables


def _speeds_matter(source: str, folders: Iterable[Path]) -> bool:
    """Whether the fabric may have links of different or unknown speeds."""
    if is_spec(source) and source.partition(":")[0] not in FORMATS:
        return False
    for folder in folders:
        try:
            fabric = read_fabric(source, folder)
        except InputError:
            continue
        return bool((fabric.channel_rates != 1).any() or (fabric.host_rates != 1).any())
    return True
