"""The engine's log does not grow without bound."""

import subprocess
import sys

from optnet.live.__main__ import MOST_LOG_BYTES

SWEEPS = """
import logging, sys
from optnet.live.__main__ import EngineLog

logging.basicConfig(level=logging.INFO, handlers=[EngineLog(sys.argv[1])])
for sweep in range(3500):
    logging.info("%s sweep %d", "." * 1000, sweep)
raise RuntimeError("a crash")
"""


def test_a_full_log_is_renamed_and_a_crash_goes_to_the_new_one(tmp_path):
    with (log := tmp_path / "engine.log").open("a") as output:
        subprocess.run([sys.executable, "-c", SWEEPS, log], stdout=output, stderr=output)
    sizes = {path.name: path.stat().st_size for path in tmp_path.iterdir()}
    assert sizes.keys() == {"engine.log", "engine.log.1"} and max(sizes.values()) <= MOST_LOG_BYTES
    assert "sweep 3499\nTraceback" in log.read_text() and log.read_text().endswith("a crash\n")
