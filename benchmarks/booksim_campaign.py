"""Kill a campaign that BookSim scores, several times, and compare it with an unbroken one.

BOOKSIM names its binary.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.common import optnet, print_header, print_row

CAMPAIGN = Path(__file__).parent.parent / "runs/booksim/buffers.toml"
KILLED_AT = (0, 8, 12)  # evaluations


def scores(folder: Path) -> list[Any]:
    journal = folder / "journal.jsonl"
    lines = journal.read_text().split("\n")[:-1] if journal.exists() else []
    return [(one["key"], one["values"]) for one in map(json.loads, lines)]


def kill_at(count: int, folder: Path) -> None:
    arguments = ["resume", folder] if folder.exists() else ["run", CAMPAIGN, "--out", folder]
    command, quiet = [sys.executable, "-m", "optnet", *arguments], subprocess.DEVNULL
    with subprocess.Popen(command, stdout=quiet, stderr=quiet) as run:
        while run.poll() is None and not (folder.exists() and len(scores(folder)) >= count):
            time.sleep(0.05)
        time.sleep(2)  # into the next round
        assert run.poll() is None, "it ended before it could be killed"
        run.kill()


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        whole, broken = Path(scratch, "whole"), Path(scratch, "broken")
        results = {"unbroken": optnet("run", CAMPAIGN, "--out", whole).json}
        for count in KILLED_AT:
            kill_at(count, broken)
        results[f"killed {len(KILLED_AT)} times"] = optnet("resume", broken).json
        print_header("run", "evaluations", "parameters", "figures")
        for name, result in results.items():
            best = result["best"]
            print_row([name, result["evaluations"], best["parameters"], best["objectives"]])
        first, second = (result["best"] for result in results.values())
        assert scores(whole) == scores(broken) and first == second, "they differ"


if __name__ == "__main__":
    main()
