"""Race the simulator against the binaries named by BOOKSIM and CNSIM, and show how it scales.

The race is on one core, in CPU time. A peer's rate is the difference between a long and a short
run, or its own clock, so that no simulator is charged for its set-up.
"""

import os
import re
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.common import measure, optnet, print_header, print_row
from optnet import SimulationSettings, load_fabric, route_with
from optnet.simulator.simulation import Simulation
from optnet.traffic.workload import Workload

FABRIC = "dragonfly:a=8,h=4,p=4"
REPEATS = 3
BOOKSIM = """
topology = dragonflynew; k = 4; n = 1; routing_function = min; traffic = uniform;
num_vcs = 2; vc_buf_size = 256; wait_for_tail_credit = 0; hold_switch_for_packet = 1;
vc_allocator = separable_input_first; sw_allocator = separable_input_first; alloc_iters = 1;
speculative = 1; routing_delay = 0; credit_delay = 0;
packet_size = 8; injection_rate = 0.4; injection_rate_uses_flits = 1;
sim_type = throughput; warmup_periods = 1; max_samples = 2; sample_period = {period};
"""
CNSIM = """
[Network]
topology = DragonflySW
sw_radix = 16
channel_latency = 30
vc_number = 3
buffer_size = 256
router_stages = TwoStage
[Workload]
traffic = uniform
packet_length = 8
[Simulation]
injection_increment = 0.4
simulation_time = 3000
timeout_threshold = 100000
threads = 1
[Files]
output_file = {folder}/output.csv
log_file = {folder}/log.txt
"""


def booksim_rate(binary: str, folder: Path) -> float:
    seconds = []
    for period in (150, 450):
        (folder / "booksim.cfg").write_text(BOOKSIM.format(period=period))
        run = measure(binary, folder / "booksim.cfg")
        assert "Accepted flit rate" in run.output, run.output[-500:]
        seconds.append(run.cpu_seconds)
    return 2 * (450 - 150) / (seconds[1] - seconds[0])


def cnsim_rate(binary: str, folder: Path) -> float:
    """It sweeps the load by itself, so it is stopped after its first point."""
    (folder / "cnsim.ini").write_text(CNSIM.format(folder=folder))
    with subprocess.Popen(
        [binary, folder / "cnsim.ini"], stdout=subprocess.PIPE, text=True
    ) as peer:
        assert peer.stdout is not None
        elapsed = next(
            filter(None, (re.match(r"Time elapsed: ([\d.]+)", line) for line in peer.stdout))
        )
        peer.kill()
    return 3000 / float(elapsed[1])


def own_rate() -> float:
    design = route_with(load_fabric(FABRIC), "min")
    settings = SimulationSettings(
        switch="fifo",
        buffer_flits=256,
        global_link_delay=100,
        global_buffer_flits=256,
        cycles=30_000,
    )
    traffic = Workload("uniform").traffic_on(design.fabric)
    router = design.forwarding(settings)
    Simulation(design.fabric, router, traffic, 0.4, 1).advance(1)
    started = time.process_time()
    point = Simulation(design.fabric, router, traffic, 0.4, 1).run()
    return point.cycles / (time.process_time() - started)


def race() -> None:
    print_header("peer", "its cycles/s", "optnet's cycles/s", "ratio", "lowest ratio")
    for name, peer_rate in (("BOOKSIM", booksim_rate), ("CNSIM", cnsim_rate)):
        if name not in os.environ:
            print_row([name, "not set", "", "", ""])
            continue
        with tempfile.TemporaryDirectory() as folder:
            pairs = [
                (peer_rate(os.environ[name], Path(folder)), own_rate()) for _ in range(REPEATS)
            ]
        ratios = [own / peer for peer, own in pairs]
        print_row([name, *map(median, zip(*pairs, strict=True)), median(ratios), min(ratios)])


def scaling() -> None:
    print_header("fabric", "hosts", "load", "cycles/s", "ns per packet hop", "peak MB")
    for spec, hosts, load in (
        (FABRIC, 1056, 0.4),
        (FABRIC, 1056, 0.04),
        ("dragonfly:a=14,h=7,p=8", 11_088, 0.04),
        ("dragonfly:a=16,h=8,p=8", 16_512, 0.4),
    ):
        run = optnet(
            "simulate", spec, "--routing", "min", "--load", load, "--warmup", 1000, "--cycles", 3000
        )
        (point,) = run.json["points"]
        hops = point["cycles"] * hosts * point["accepted"] / 8 * (point["hops"] + 1)
        print_row(
            [
                spec,
                hosts,
                load,
                point["cycles"] / point["seconds"],
                point["seconds"] / hops * 1e9,
                run.megabytes,
            ]
        )


def set_up_share() -> None:
    """All that lies outside the cycle loop counts as set-up."""
    print_header("1,000 simulations of", "cycles each", "ms each", "set-up share")
    for spec, engine in (("dragonfly:a=4,h=2,p=2", "min"), ("torus:8x8", "dor")):
        design = route_with(load_fabric(spec), engine)
        settings = SimulationSettings(switch="fifo", global_link_delay=100, warmup=500, cycles=1500)
        traffic = Workload("uniform").traffic_on(design.fabric)
        inside = 0.0
        started = time.perf_counter()
        for seed in range(1000):
            point = Simulation(design.fabric, design.forwarding(settings), traffic, 0.4, seed).run()
            inside += point.seconds
            assert point.accepted > 0
        total = time.perf_counter() - started
        print_row([spec, 2000, total, f"{1 - inside / total:.1%}"])


if __name__ == "__main__":
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    own_rate()  # compile first
    for part in (race, scaling, set_up_share):
        part()
        print()
