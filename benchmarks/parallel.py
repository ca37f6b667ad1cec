"""A simulation-bound campaign on one job and on two. Usage: [EVALUATIONS]"""

import sys
import tempfile
from pathlib import Path

from benchmarks.common import optnet, print_header, print_row

CAMPAIGN = """
[problem]
kind = "lash-layers"
fabric = "irregular:switches=32,links=64,hosts=1"
[search]
driver = "random"
evaluations = {evaluations}
[[objective]]
name = "throughput"
[simulation]
cycles = 90000
"""


def main(evaluations: str = "64") -> None:
    optnet("simulate", "torus:4x4", "--routing", "lash", "--load", 0.1)  # compile first
    with tempfile.TemporaryDirectory() as folder:
        campaign = Path(folder, "campaign.toml")
        campaign.write_text(CAMPAIGN.format(evaluations=int(evaluations)))
        one, two = (
            optnet("run", campaign, "--out", Path(folder, str(n)), "--jobs", n) for n in (1, 2)
        )
    same = one.json["best"] == two.json["best"]
    print_header("evaluations", "1 job, s", "2 jobs, s", "speed-up", "same result")
    print_row([evaluations, one.seconds, two.seconds, one.seconds / two.seconds, same])


if __name__ == "__main__":
    main(*sys.argv[1:])
