"""The names of the files in the plug-in's folder. The library knows some of them too."""

from pathlib import Path

LIBRARY, PROGRAM, LOG, OPTIONS = "liboptnet.so", "engine", "engine.log", "engine.json"
SETTINGS, DROP_IN, INSTALLATION = "opensm.conf", "systemd-drop-in.conf", "installation.json"
SWEEP, FABRIC = "sweep.json", "fabric.topo"  # the last sweep, and its fabric
MANAGERS = "managers"  # a record of each OpenSM that runs with the folder
NEXT = "next"  # a run folder that the administrator offers
STATE = "state"
SUBNET = Path(STATE, "subnet")  # the port GUIDs of the subnet that the folder belongs to
CURRENT, FOUND, SEARCH = Path(STATE, "current"), Path(STATE, "found"), Path(STATE, "search")
ROUTINGS_FILE = Path(STATE, "routings.npz")
ANSWER = Path(STATE, "answer.bin")  # the last, for the library to fall back on
