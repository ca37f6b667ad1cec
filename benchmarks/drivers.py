"""Our drivers, the fair control and the peers, at equal simulated cycles, on the suite's campaigns.

A figure is the mean over the runs' winners, each measured on fresh seeds, with its 95% interval.
"""

import argparse
import tempfile
from pathlib import Path

from joblib import Parallel, delayed

from benchmarks.common import print_header, print_row
from optnet.campaign.driver_comparison import compare_drivers, planned_runs
from optnet.campaign.read.source import read_campaign
from optnet.campaign.run import unwatched
from optnet.helpers.parallel.pool import Resources
from optnet.helpers.quantities import number
from optnet.report.driver_comparison import summary_of

SUITE = Path(__file__).with_name("suite")
OURS = {"genetic": "genetic", "local": "local", "cpsat": "cpsat"}
RIVALS = {"fair random": "random"} | {
    name: f"../peer_drivers.py:{driver}"
    for name, driver in (
        ("improve only", "ImproveOnly"),
        ("TPE", "Tpe"),
        ("Nevergrad", "Nevergrad"),
    )
}


def race(campaign: Path, seeds: int) -> list[str]:
    drivers = OURS | RIVALS
    if not campaign.stem.startswith("dragonfly"):
        del drivers["cpsat"]  # its solves take minutes there
    with tempfile.TemporaryDirectory() as out:
        source, names = read_campaign(campaign), list(drivers.values())
        comparison = compare_drivers(
            planned_runs(source, names, seeds, Path(out)), Resources(1), unwatched
        )
    rows = {name: summary_of(comparison, driver) for name, driver in drivers.items()}
    sign = 1 if comparison.higher_is_better else -1
    ours = max((rows["genetic"], rows["local"]), key=lambda row: sign * row["mean"])
    leads = [
        sign * (ours["mean"] - rows[name]["mean"]) / (ours["interval"] + rows[name]["interval"])
        for name in RIVALS
    ]
    verdict = "win" if min(leads) > 1 else "loss" if min(leads) < -1 else "tie"
    cells = {name: number(row["mean"], row["interval"]) for name, row in rows.items()}
    return [campaign.stem, *(cells.get(name, "") for name in OURS | RIVALS), verdict]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("campaigns", nargs="*", type=Path, default=sorted(SUITE.glob("*.toml")))
    parser.add_argument("--seeds", type=int, default=10)
    asked = parser.parse_args()
    print_header("campaign", *OURS, *RIVALS, "verdict")
    races = (delayed(race)(campaign, asked.seeds) for campaign in asked.campaigns)
    for row in Parallel(-1, return_as="generator_unordered")(races):
        print_row(row)


if __name__ == "__main__":
    main()
