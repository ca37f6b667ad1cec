"""OpenSM's LASH, DFSSSP and Nue beside `optnet route`, on the fabric files given.

IBSIM may name an ibsim whose ports have 15 lanes; with the stock one, engines that need more than
8 fail. OpenSM's time is that of its routing engine alone, and optnet's is the whole command's.
"""

import argparse
import os
import re
import tempfile
from datetime import datetime
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from benchmarks.common import optnet, print_header, print_row
from optnet import load_fabric
from optnet.network.formats.ibnetdiscover import write_net_file
from optnet.opensm.check.verification import SubnetFiles, verify
from optnet.routing.levels import switch_levels
from tests.subnet import Subnet


class Routed(NamedTuple):
    lanes: int | None
    load: float | None
    seconds: float = 0

    def __str__(self) -> str:
        return f"{self.lanes} / {self.load}" if self.lanes else "fails"


def run_engine(
    dump: Path, engine: str, folder: Path, roots: bool = False, lmc: int = 0
) -> Routed | None:
    """Its lanes and time, or None if it gives up. With `roots` it is told the top switches."""
    fabric, options = load_fabric(dump), ["-F", "opensm.conf", "-R", engine, "-Q", "-D", "0x47"]
    write_net_file(fabric, net_file := folder.resolve() / "fabric.net")
    with Subnet(net_file, folder, os.environ.get("IBSIM", "ibsim")) as subnet:
        (folder / "opensm.conf").write_text(f"nue_max_num_vls 1\nlmc {lmc}\n")
        if roots:
            levels = switch_levels(fabric)
            guids = fabric.switch_addresses["node_guid"][levels == levels.max()]
            (folder / "roots").write_text("".join(f"0x{guid:016x}\n" for guid in guids))
            options += ["-a", "roots"]
        log = subnet.route_once(*options)
    lines = log.splitlines()
    done = next((n for n, line in enumerate(lines) if f"{engine} tables configured" in line), None)
    if done is None:
        return None
    begun = next(n for n, line in enumerate(lines) if "building routing with" in line)
    clock = [datetime.strptime(lines[n][7:22], "%H:%M:%S %f") for n in (begun, done)]
    lanes = re.search(r"Lanes needed: (\d+)", log)
    return Routed(int(lanes[1]) if lanes else 1, None, (clock[1] - clock[0]).total_seconds())


def opensm(fabric: Path, engine: str, folder: Path) -> Routed:
    if (routed := run_engine(fabric, engine, folder)) is None:
        return Routed(None, None)
    return routed._replace(load=verify(load_fabric(fabric), folder / "opensm-lfts.dump").max_load)


def route(fabric: Path, folder: Path, *flags: object) -> tuple[Routed, int]:
    """The figures are those that `verify` finds in the exported files; the bound is on load."""
    run = optnet("route", fabric, "--out", folder, "--goal", "max-load", *flags)
    verdict = verify(
        load_fabric(fabric), folder / "lfts.dump", SubnetFiles(folder / "qos-policy.conf")
    )
    assert verdict.deadlock_free and not verdict.unrouted_pairs
    assert "--lanes" in flags or verdict.stretch == 1
    return Routed(verdict.lanes, verdict.max_load, run.seconds), run.json["bounds"]["max-load"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fabrics", nargs="+", type=Path)
    parser.add_argument("--time", type=float, default=60, help="tripled above 200 switches")
    parser.add_argument("--keep", type=Path, help="a folder for the exports")
    arguments = parser.parse_args()
    print_header(
        "fabric",
        "LASH",
        "its s",
        "DFSSSP",
        "optnet",
        "its s",
        "Nue, 1 lane",
        "optnet, 1 lane",
        "load bound",
    )
    ratios = []
    with tempfile.TemporaryDirectory() as scratch:
        optnet("route", "torus:5", "--out", Path(scratch, "compile"))
        for fabric in arguments.fabrics:
            folder = (arguments.keep or Path(scratch)) / fabric.stem
            seconds = arguments.time * (3 if load_fabric(fabric).switch_count > 200 else 1)
            lash, dfsssp, nue = (
                opensm(fabric, name, folder / name) for name in ("lash", "dfsssp", "nue")
            )
            minimal, _ = route(
                fabric, folder / "minimal", "--minimal", "--goal", "max-load", "--time", seconds
            )
            one_lane, bound = route(fabric, folder / "one-lane", "--time", seconds)
            print_row(
                [
                    fabric.stem,
                    lash,
                    lash.seconds,
                    dfsssp,
                    minimal,
                    minimal.seconds,
                    nue.load,
                    one_lane.load,
                    bound,
                ]
            )
            if minimal.lanes and (
                rivals := [lanes for lanes in (lash.lanes, dfsssp.lanes) if lanes]
            ):
                ratios.append(minimal.lanes / min(rivals))
    print(f"\nLanes against the better of LASH and DFSSSP, on {len(ratios)} fabrics:")
    print(f"{geometric_mean(ratios):.2f} (geometric mean)")


if __name__ == "__main__":
    main()
