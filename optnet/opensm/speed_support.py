"""The link speeds at which stock OpenSM is not known to give a working subnet.

docs/opensm.md has what its source shows, release by release.
"""

import numpy as np

from optnet.network.fabric import Fabric
from optnet.network.speeds import SPEEDS

_TROUBLES = {
    "NDR": (
        "Stock OpenSM is reported to leave such a fabric unusable, and the fix for that is newer "
        "than its release 3.3.24"
    ),
    "XDR": "Stock OpenSM does not know that speed, in 3.3.24 or in its source of March 2026",
}


def notes_on_speeds(fabric: Fabric) -> list[str]:
    """A note on each generation of the fabric's cables that stock OpenSM may fail to run."""
    if fabric.port_speeds is None:
        return []
    notes = []
    for generation, trouble in _TROUBLES.items():
        codes = [code for code, speed in enumerate(SPEEDS) if speed.endswith(generation)]
        places = np.argwhere(np.isin(fabric.port_speeds, codes))
        if len(places):
            switch, port = places[0]
            notes.append(
                f"The fabric has {generation} links, as on port {port} of "
                f"{fabric.switch_names[switch]}. {trouble}. Try OpenSM on a few hosts before it "
                "replaces another subnet manager; see 'NDR and XDR' in docs/opensm.md."
            )
    return notes
