"""Four end-to-end lanes against D3R on as many, under `incast`, and after the hot host has moved.

Gains are taken seed by seed, over five seeds that no search has seen. After the move, each seed has
another hot host and other senders.
"""

import numpy as np

from benchmarks.common import measure_on_seeds, print_header, print_row, with_interval
from optnet import SimulationSettings, route_with, run_campaign

FABRICS = ("dragonfly:a=4,h=2,p=2", "dragonfly:a=6,h=3,p=3", "dragonfly:a=8,h=4,p=4")
EVALUATIONS = 128


def main() -> None:
    print_header("hosts", "D3R", "searched", "ratio", "ratio after the move")
    for fabric in FABRICS:
        problem = {"kind": "dragonfly-lanes", "fabric": fabric, "traffic": "incast"}
        design = run_campaign(
            {
                "problem": problem | {"lanes": 4, "lane_changes": False},
                "search": {"driver": "genetic", "evaluations": EVALUATIONS},
                "evaluator": {"baselines": False, "fresh_seeds": 2},
            }
        ).design
        assert design is not None
        d3r, ours, moved_d3r, moved = (
            measure_on_seeds(one, "throughput", SimulationSettings(traffic=traffic), 0)
            for traffic in ("incast", "incast:seed={seed}")
            for one in (route_with(design.fabric, "d3r:lanes=4"), design)
        )
        columns = d3r, ours, np.divide(ours, d3r), np.divide(moved, moved_d3r)
        print_row([design.fabric.host_count, *map(with_interval, columns)])


if __name__ == "__main__":
    main()
