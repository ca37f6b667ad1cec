"""Simulate a design in BookSim 2, and print its latency and accepted load as JSON.

    python booksim.py DESIGN_FOLDER SEED

The variable BOOKSIM names its binary. BookSim reads no forwarding tables, so this looks for one
of its routing functions that takes the design's routes. The note says if there is none.
"""

import csv
import heapq
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Facts = dict[str, Any]  # design.json
Hop = tuple[int, int, int]  # a switch, the switch of the destination, and the next switch
PORT_FLITS = 128  # optnet's default, which its lanes share
FIGURES = {"latency": "Packet latency average", "accepted": "Accepted flit rate average"}
ROUTER = {
    "vc_allocator": "separable_input_first",
    "sw_allocator": "separable_input_first",
    "speculative": 1,
    "hold_switch_for_packet": 1,
    "wait_for_tail_credit": 0,
    "routing_delay": 0,
    "credit_delay": 0,
}


def hops_of(design: Facts, folder: Path) -> Iterator[Hop]:
    far_end = {(a, port): b for a, port, b, _ in design["links"]}
    far_end |= {(b, port): a for a, _, b, port in design["links"]}
    rows = csv.reader((folder / "ports.csv").read_text().splitlines())
    for host, ports in zip(design["hosts"], rows, strict=True):
        for switch, port in enumerate(map(int, ports)):
            if (switch, port) in far_end:
                yield switch, host["switch"], far_end[switch, port]


def is_dimension_order(hop: Hop, radix: int, wraps: bool) -> bool:
    here, end, onward = hop
    stride = 1
    while here // stride % radix == end // stride % radix:
        stride *= radix
    a, b, c = (switch // stride % radix for switch in hop)
    before, after = abs(a - b), abs(c - b)
    if wraps:
        before, after = min(before, radix - before), min(after, radix - after)
    return onward - here == (c - a) * stride and after < before


def anynet_hops(network: Path) -> set[Hop]:
    """BookSim takes the paths of least delay. Of equal ones it keeps the first that it finds."""
    delays = {}
    for line in network.read_text().splitlines():
        links = re.findall(r"(?<= )router (\d+) (\d+)", line)
        delays[int(line.split()[1])] = {int(other): int(delay) for other, delay in links}
    hops = set()
    for start in delays:
        best, queue = {start: 0}, [(0, start, start)]
        while queue:
            distance, switch, first = heapq.heappop(queue)
            if distance == best[switch]:
                hops.add((start, switch, first))
                for other, delay in delays[switch].items():
                    if distance + delay < best.get(other, float("inf")):
                        best[other] = distance + delay
                        heapq.heappush(
                            queue, (best[other], other, other if switch == start else first)
                        )
    return hops


def network_of(design: Facts, folder: Path) -> tuple[dict[str, Any], str]:
    """BookSim's keys, and how that differs from the design."""
    hops = set(hops_of(design, folder)) if (folder / "ports.csv").exists() else None
    grid = design["grid"] or {"radices": [], "wraps": False}
    radices, wraps = grid["radices"], grid["wraps"]
    is_cube = len(set(radices)) == 1 and len(design["hosts"]) == len(design["switches"])
    is_cube &= not wraps or (design["lanes"] > 1 and radices[0] > 2)
    if hops and is_cube and all(is_dimension_order(hop, radices[0], wraps) for hop in hops):
        keys = {"topology": "torus" if wraps else "mesh", "k": radices[0], "n": len(radices)}
        note = "BookSim took the design's routes, on links of one cycle."
        if wraps and radices[0] % 2 == 0:
            note += " Where both ways round a ring are as long, it chose at random."
        return keys | {"routing_function": "dim_order", "use_noc_latency": 0}, note
    if not (network := folder / "fabric.anynet").exists():
        sys.exit("BookSim cannot hold parallel links")
    keys = {"topology": "anynet", "network_file": network.name, "routing_function": "min"}
    if hops is not None and hops <= anynet_hops(network):
        return keys, "BookSim took the design's routes, on any free lane."
    return keys, (
        "BookSim cannot take the design's routes, and took its own shortest ones. Its figures are "
        "of the cabling and the buffers, and not of the routing."
    )


def main(folder: Path, seed: int) -> None:
    design = json.loads((folder / "design.json").read_text())
    settings = design["simulation"]
    if settings["traffic"] != "uniform":
        sys.exit("this script knows only uniform traffic")
    network, note = network_of(design, folder)
    experiment = {
        "num_vcs": design["lanes"],
        "vc_buf_size": settings["buffer_flits"] or PORT_FLITS // design["lanes"],
        "input_speedup": settings["input_speedup"] or 1,
        "packet_size": settings["packet_flits"],
        "traffic": "uniform",
        "injection_rate": float(settings["load"]),
        "injection_rate_uses_flits": 1,
        "sim_type": "throughput",  # which ends on time, even past saturation
        "warmup_periods": 1,
        "max_samples": 3,
        "sample_period": max(1, settings["cycles"] // 2),
        "seed": seed % 2**31,
    }
    lines = (f"{key} = {value};\n" for key, value in (ROUTER | network | experiment).items())
    (folder / "booksim.cfg").write_text("".join(lines))
    binary = os.environ.get("BOOKSIM", "booksim")
    binary = str(Path(binary).resolve()) if "/" in binary else binary
    try:  # its exit status says nothing
        output = subprocess.run(
            [binary, "booksim.cfg"], cwd=folder, stdout=subprocess.PIPE, text=True
        ).stdout
    except OSError as error:
        sys.exit(f"{binary} cannot be run ({error.strerror}); set BOOKSIM to its path")
    if "Possible network deadlock" in output:
        sys.exit(f"BookSim deadlocked. {note}")
    found = {name: re.findall(rf"{text} ?= ([\d.e+-]+)", output) for name, text in FIGURES.items()}
    if not all(found.values()):
        sys.exit(f"BookSim gave no result: {output[-300:].strip()}")
    print(json.dumps({name: float(values[-1]) for name, values in found.items()} | {"note": note}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
