"""On a first start, compile the simulator on another core while the search compiles and runs."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from optnet.designs.loading import load_fabric
from optnet.helpers.compiling.cache import is_on_disk
from optnet.routing.adaptive.multipath import adaptive
from optnet.routing.engines.minhop import minhop
from optnet.routing.table_forwarding import advance
from optnet.simulator.settings import SimulationSettings
from optnet.simulator.simulation import Simulation
from optnet.traffic.workload import Workload


@contextmanager
def simulator_compiling(wanted: bool) -> Iterator[None]:
    """Compile the simulator in another process while the enclosed code runs, if that is wanted and
    it is not cached yet.

    Nothing waits for the other process: if it is late or fails, the caller compiles.
    """
    if not wanted or is_on_disk(advance):
        yield
        return
    quiet = subprocess.DEVNULL
    with subprocess.Popen([sys.executable, "-Pm", __name__], stdout=quiet, stderr=quiet) as other:
        try:
            yield
        finally:
            other.kill()


def compile_simulator() -> None:
    """Run two tiny simulations, so that the simulator is compiled for tables, and for the adaptive
    routing that `route` shows beside them."""
    tree = load_fabric("fattree:k=2,n=2")
    settings = SimulationSettings(warmup=0, cycles=100)
    traffic = Workload(settings.traffic, settings.mapping).traffic_on(tree, settings.units, True)
    for engine in (minhop, adaptive):
        routing = engine(tree)
        Simulation(tree, routing.forwarding(settings), traffic, 0.1, 1).run()
    routing.fault()


if __name__ == "__main__":
    from optnet.helpers.garbage import collect_seldom

    collect_seldom()
    compile_simulator()
