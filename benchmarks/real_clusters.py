"""`--goal max-load` on the dumps given. Tables in DUMP.ibroute beside one are measured too."""

import sys
import tempfile
from pathlib import Path

from benchmarks.common import print_header, print_row
from benchmarks.opensm_engines import route
from optnet import load_fabric
from optnet.opensm.check.verification import verify


def main(*dumps: str) -> None:
    print_header("dump", "lanes / max load", "bound on load", "s", "its own tables")
    for dump in map(Path, dumps):
        with tempfile.TemporaryDirectory() as folder:
            routed, bound = route(dump, Path(folder))
        tables = dump.with_suffix(".ibroute")
        own = verify(load_fabric(dump), tables).max_load if tables.exists() else ""
        print_row([dump.stem, routed, bound, routed.seconds, own])


if __name__ == "__main__":
    main(*sys.argv[1:])
