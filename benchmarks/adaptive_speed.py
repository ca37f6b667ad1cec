"""Race OFAR against the FOGSim binary (commit b934297) that FOGSIM names, on 1,056 hosts.

The race is on one core, in CPU time. Both simulate the same cycles from an empty network; the
time that FOGSim takes for a run of two cycles is taken off as its set-up.
"""

import os
import re
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.common import measure, print_header, print_row
from optnet import SimulationSettings, load_fabric, route_with, simulate

CYCLES = 1500  # of warm-up, and as many again
REPEATS = 3
CASES = [("uniform", 0.4), ("uniform", 1.0), ("adv+4", 0.3), ("adv+4", 1.0)]
FOGSIM = """
dP=4 dA=8 dH=4 palm_tree_configuration=1 packetSize=8 flitSize=8 queueGen=256
delayTransmission_local=10 delayTransmission_global=100 delayInjection=1
channels_useful=3 channels_inj=3 channels_glob=2 channels_ring=1 ageArbiter=0 arbiter_iterations=3
trafficAdvDist=4 transientTraffic=0 burst=0 dally=0 valiant=0 valiant_long=0 ugal=0 piggybacking=0
OFAR_misrouting_crg=0 OFAR_misrouting_mm=1 OFAR_misrouting_local=1 forceMisrouting=0
vc_misrouting_crg=0 vc_misrouting_mm=0 vc_misrouting_local=0 vc_misrouting_congested_restriction=0
strict_misroute=0 Th_min=0 variableThreshold=1 percentLocalThreshold=90 percentGlobalThreshold=90
rings=1 ringDirs=2 embeddedRing=1 trees=0 restrictRingInjection=0 restrictLocalCycles=0
forbid_from_injQueues_to_ring=1 baseCongestionControl=0 escapeCongestionControl=0
baseCongestionControl_bub=0 escapeCongestion_th=0
"""


def fogsim(traffic: str, load: float, cycles: int) -> tuple[float, float]:
    """CPU seconds, and the accepted load."""
    with tempfile.TemporaryDirectory() as folder:
        settings, output = Path(folder, "settings.txt"), Path(folder, "output")
        varied = [f"maxCycles={cycles}", f"traffic={1 if traffic == 'uniform' else 3}"]
        settings.write_text("\n".join(["[CONFIG]", *varied, *FOGSIM.split(), ""]))
        run = measure(os.environ["FOGSIM"], settings, output, 32, 256, 1, round(100 * load), 1)
        accepted = re.search(r"Accepted Load: *([\d.]+)", output.read_text(errors="replace"), re.I)
    assert accepted is not None, run.output[-500:]
    return run.cpu_seconds, float(accepted[1])


def main() -> None:
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    design = route_with(load_fabric("dragonfly:a=8,h=4,p=4"), "ofar:congestion=none")
    simulate(design, 0.1, SimulationSettings(warmup=0, cycles=1))  # compile first
    set_up, _ = fogsim("uniform", 0.1, 1)
    print_header(
        "traffic", "load", "FOGSim accepts", "optnet accepts", "its cycles/s", "optnet's", "ratio"
    )
    for traffic, load in CASES:
        settings = SimulationSettings(
            switch="fogsim",
            global_link_delay=100,
            traffic=traffic.replace("uniform", "uniform:self=no"),
            warmup=CYCLES,
            cycles=CYCLES,
            router_delay=0,
            input_speedup=3,
        )
        pairs = []
        for _ in range(REPEATS):
            seconds, accepted = fogsim(traffic, load, CYCLES)
            started = time.process_time()
            (point,) = simulate(design, load, settings)
            pairs.append((seconds - set_up, time.process_time() - started))
        rates = [2 * CYCLES / median(seconds) for seconds in zip(*pairs, strict=True)]
        ratio = median(peer / own for peer, own in pairs)
        print_row([traffic, load, accepted, point.accepted, *rates, ratio])


if __name__ == "__main__":
    main()
