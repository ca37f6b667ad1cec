"""How reading grows with a dump's size, and how the binary named by BOOKSIM runs our anynet."""

import os
import re
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.common import measure, print_header, print_row
from optnet import SimulationSettings, load_fabric, route_with, simulate
from optnet.network.formats.anynet import write_anynet
from optnet.network.formats.ibnetdiscover import write_net_file
from optnet.network.reading import MAX_FABRIC_BYTES

LOAD, LINK_DELAY = 0.02, 10
BOOKSIM = f"""
topology = anynet; routing_function = min; network_file = {{network}}; traffic = uniform;
num_vcs = 2; vc_buf_size = 64; wait_for_tail_credit = 0; hold_switch_for_packet = 1;
speculative = 1; routing_delay = 0; credit_delay = 0;
packet_size = 8; injection_rate = {LOAD}; injection_rate_uses_flits = 1;
sim_type = latency; warmup_periods = 1; sample_period = 3000;
"""


def latencies(binary: str, spec: str, folder: Path) -> tuple[float, float]:
    fabric, network = load_fabric(spec), folder / "fabric.anynet"
    write_anynet(fabric, network, np.full(2 * len(fabric.links), LINK_DELAY))
    (folder / "booksim.cfg").write_text(BOOKSIM.format(network=network))
    output = measure(binary, folder / "booksim.cfg").output
    settings = SimulationSettings(
        switch="fifo", link_delay=LINK_DELAY, buffer_flits=64, cycles=30_000
    )
    (point,) = simulate(route_with(fabric, "minhop"), LOAD, settings)
    return float(re.findall(r"Packet latency average = ([\d.]+)", output)[-1]), point.latency


def reading(switches: int, path: Path) -> tuple[float, float]:
    """MiB and seconds."""
    write_net_file(load_fabric(f"torus:{switches // 100}x5x5x4,hosts=3"), path)
    text = path.read_text()
    # Long comments, as descriptions make them, bring the largest fabric to the largest file.
    room = (MAX_FABRIC_BYTES * switches // 16_000 - len(text)) // text.count("\n") - 3
    path.write_text(text.replace("\n", f" # {'x' * room}\n"))
    seconds = []
    for _ in range(3):
        started = time.process_time()
        load_fabric(path)
        seconds.append(time.process_time() - started)
    return path.stat().st_size / 2**20, min(seconds)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        print_header("MiB", "s", "ratio")
        small, large = (reading(switches, Path(folder, "dump")) for switches in (1600, 16_000))
        print_row([*small, ""])
        print_row([*large, large[1] / small[1]])
        if binary := os.environ.get("BOOKSIM"):
            print_header("fabric", "BookSim", "optnet", "ratio")
            for spec in (
                "slimfly:q=5,hosts=2",
                "irregular:switches=32,links=64,hosts=2",
                "fattree:k=4,n=3",
            ):
                theirs, ours = latencies(binary, spec, Path(folder))
                print_row([spec, theirs, ours, ours / theirs])


if __name__ == "__main__":
    main()
