"""The drop-in that makes Debian's opensm@.service start OpenSM with the plug-in."""

import json
from pathlib import Path

from optnet.live.layout import SETTINGS
from optnet.opensm.export.settings import place_in_settings

DROP_IN_FOLDER = "/etc/systemd/system/opensm@PORT.service.d/"
RETRY_SECONDS = 10


def drop_in(folder: Path) -> str:
    """Return the text of the drop-in for one port's instance.

    OpenSM ignores a settings file that is missing, and would take over with its own defaults. So
    the unit tests for the file, and tries again until it is there. It cannot wait for the mount
    instead: Debian starts it before network file systems, so that would close an ordering cycle.
    """
    # systemd expands % everywhere, and $ in commands, so both are doubled.
    place = json.dumps(str(folder), ensure_ascii=False)[1:-1].replace("%", "%%")
    settings = f'"{place.replace("$", "$$")}/{SETTINGS}"'
    lines = [
        f"# Copy this into {DROP_IN_FOLDER}, where PORT is the GUID of the",
        "# subnet's port as `ibstat -p` prints it. Each subnet needs a folder of its own.",
        "[Unit]",
        "StartLimitIntervalSec=0",
        "",
        "[Service]",
        f'Environment="LD_LIBRARY_PATH={place}"',
        f"ExecStartPre=/usr/bin/test -r {settings}",
        f"ExecStartPre=/usr/bin/test -s {settings}",
        "ExecStart=",
        f"ExecStart=/usr/sbin/opensm -F {settings} --guid %I --log_file /var/log/opensm.%I.log",
        "Restart=on-failure",
        f"RestartSec={RETRY_SECONDS}",
    ]
    if place_in_settings(folder) != folder:  # The settings then name files from the folder.
        lines.append(f"WorkingDirectory={str(folder).replace('%', '%%')}")
    return "".join(f"{line}\n" for line in lines)
