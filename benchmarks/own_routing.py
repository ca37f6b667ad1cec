"""The manual's dimension order beside the built-in one: the time to list it, and to simulate it."""

import re
import time
from pathlib import Path
from typing import Any

from benchmarks.common import print_header, print_row
from optnet import Design, load_fabric, route_with, simulate
from optnet.simulator.settings import SimulationSettings

MANUAL = Path(__file__).parent.parent / "docs/adaptive.md"


def simulated_seconds(design: Design) -> float:
    return min(simulate(design, 0.04, SimulationSettings(cycles=6000))[0].seconds for _ in range(5))


def main() -> None:
    functions: dict[str, Any] = {}
    exec(re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.S)[0], functions)
    fabric = load_fabric("mesh:16x16,hosts=4")
    print_header("routing", "s to list and check it", "simulation time over dor's")
    for name in ("dimension_order", "west_first"):
        simulate(route_with(load_fabric("mesh:3x3"), functions[name]), 0.1)  # compile first
        started = time.perf_counter()
        design = route_with(fabric, functions[name])
        assert design.fault() is None
        seconds = time.perf_counter() - started
        ratio = simulated_seconds(design) / simulated_seconds(route_with(fabric, "dor"))
        print_row([name, seconds, ratio])


if __name__ == "__main__":
    main()
