"""On a first start, compile the simulator on another core while the search compiles and runs."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from optnet.compiling.cache import is_on_disk
from optnet.network.cabling import cable
from optnet.network.traffic.workload import Workload
from optnet.routing.minhop import minhop
from optnet.routing.table_forwarding import advance
from optnet.simulator.settings import SimulationSettings
from optnet.simulator.simulation import Simulation


@contextmanager
def simulator_compiling(wanted: bool) -> Iterator[None]:
    """Nothing waits for the other process: if it is late or fails, the caller compiles."""
    if not wanted or is_on_disk(advance):
        yield
        return
    quiet = subprocess.DEVNULL
    with subprocess.Popen([sys.executable, "-Pm", __name__], stdout=quiet, stderr=quiet) as other:
        try:
            yield
        finally:
            other.kill()


if __name__ == "__main__":
    from optnet.garbage import collect_seldom

    collect_seldom()
    pair, settings = cable("pair", [1, 1], [(0, 1)]), SimulationSettings(warmup=0, cycles=100)
    traffic = Workload(settings.traffic, settings.mapping).traffic_on(pair, settings.units, True)
    Simulation(pair, minhop(pair).forwarding(settings), traffic, 0.1, 1).run()
