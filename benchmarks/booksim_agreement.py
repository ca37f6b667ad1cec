"""Repeat BookSim's reference runs. Usage: BOOKSIM.csv FIGURE.svg"""

import csv
import sys
from itertools import groupby
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.booksim_rows import simulate_row, usable_rows
from benchmarks.common import print_header, print_row
from optnet.report.plot_files import drawing


def main(table: str, picture: str) -> None:
    with drawing(Path(picture), (12, 6)) as figure:
        compare(Path(table), figure)


def compare(table: Path, figure: Figure) -> None:
    rows = usable_rows(csv.DictReader(table.read_text().splitlines()))
    panels = iter(figure.subplots(2, 4).flat)
    print_header(
        "fabric",
        "traffic",
        "flits",
        "latency, lowest load",
        "worst up to 85% of peak",
        "peak",
        "BookSim's peak",
    )
    for (fabric, _, traffic, flits), members in groupby(rows, key=lambda row: row.curve):
        runs = [(row, simulate_row(row)) for row in members]
        peak = max(row.accepted for row, _ in runs)
        saturates = not runs[-1][0].steady
        steady = [(row, point) for row, point in runs if row.steady]
        errors = [
            p.latency / r.latency - 1
            for r, p in steady
            if not saturates or r.offered <= 0.85 * peak
        ]
        name = fabric.removesuffix(",wiring=absolute")
        print_row(
            [name, traffic, flits]
            + ([f"{errors[0]:+.1%}", f"{max(errors, key=abs):+.1%}"] if errors else ["", ""])
            + ([max(point.accepted for _, point in runs), peak] if saturates else ["", ""])
        )
        if len(steady) > 1:
            axes = next(panels)
            offered = [row.offered for row, _ in runs]
            axes.plot(
                offered, [row.latency for row, _ in runs], "o", fillstyle="none", color="black"
            )
            axes.plot(offered, [point.latency for _, point in runs], ".-")
            top = 3 * steady[0][0].latency
            axes.set(title=f"{name}\n{traffic}", xlabel="offered load", ylim=(0, top))
    key = next(panels)
    key.axis("off")
    key.legend(figure.axes[0].lines, ["BookSim", "optnet"], loc="center", frameon=False)
    figure.supylabel("latency (cycles)")


if __name__ == "__main__":
    main(*sys.argv[1:])
