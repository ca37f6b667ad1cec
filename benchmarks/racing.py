"""`genetic` against that of the release before racing, on dragonflies. Usage: RELEASED_CHECKOUT

The release gets 300 evaluations. Today's gets a tenth of its time, and goes on to a third. All
winners are measured here, on the same five seeds that no search has seen.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import fmean

from benchmarks.common import measure_on_seeds, optnet, print_header, print_row
from optnet import SimulationSettings, load_design

CAMPAIGN = """
[problem]
kind = "dragonfly-lanes"
fabric = "{fabric}"
lanes = {lanes}
[search]
driver = "genetic"
{budget}
[[objective]]
{objective}
[evaluator]
baselines = false
fresh_seeds = 2
"""
AS_IN_THE_CHECKOUT = (
    'name = "total-throughput"\n[simulation]\nswitch = "fifo"\nglobal_link_delay = 100'
)
CASES = [(f"dragonfly:a=6,h=3,p={hosts}", lanes) for hosts in (2, 3) for lanes in (3, 4)]
LAST_ROUND = 0.85  # of the time that is allowed: a round that has begun is finished


def run(folder: Path, fabric: str, lanes: int, budget: str, checkout: str | None = None) -> None:
    campaign = folder.with_suffix(".toml")
    objective = 'name = "throughput"' if checkout else AS_IN_THE_CHECKOUT
    campaign.write_text(
        CAMPAIGN.format(fabric=fabric, lanes=lanes, budget=budget, objective=objective)
    )
    subprocess.run(
        [sys.executable, "-m", "optnet", "run", campaign, "--out", folder],
        cwd=folder.parent,
        env=os.environ | ({"PYTHONPATH": str(Path(checkout).resolve())} if checkout else {}),
        capture_output=True,
        check=True,
    )


def outcome(folder: Path) -> tuple[float, float]:
    """The seconds up to the last evaluation, and the winner's throughput."""
    last = json.loads((folder / "journal.jsonl").read_text().splitlines()[-1])
    values = measure_on_seeds(
        load_design(folder),
        "total-throughput",
        SimulationSettings(switch="fifo", global_link_delay=100),
        0,
    )
    return last["elapsed"], fmean(values)


def main(checkout: str) -> None:
    print_header("hosts", "lanes", "release: s", "throughput", *["share of its time", "ratio"] * 2)
    with tempfile.TemporaryDirectory() as scratch:
        for name, source in (("compile-old", checkout), ("compile-new", None)):
            run(Path(scratch, name), "dragonfly:a=3,h=1", 3, "evaluations = 40", source)
        for number, (fabric, lanes) in enumerate(CASES):
            old, new = Path(scratch, f"old-{number}"), Path(scratch, f"new-{number}")
            run(old, fabric, lanes, "evaluations = 300", checkout)
            seconds, throughput = outcome(old)
            run(new, fabric, lanes, f"seconds = {seconds / 10 * LAST_ROUND}")
            found = [outcome(new)]
            assert optnet("resume", new, "--seconds", seconds / 3 * LAST_ROUND).status == 0
            found.append(outcome(new))
            ratios = [(f"{s / seconds:.2f}", f"{value / throughput:.4f}") for s, value in found]
            hosts = load_design(new).fabric.host_count
            print_row([hosts, lanes, seconds, f"{throughput:.4f}", *ratios[0], *ratios[1]])


if __name__ == "__main__":
    main(*sys.argv[1:])
