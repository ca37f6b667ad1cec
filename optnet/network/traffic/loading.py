"""Turn a traffic argument, a name or a file, into traffic."""

import re
from pathlib import Path

import numpy as np

from optnet.compiled import Array
from optnet.errors import InputError, located
from optnet.network.fabric import Fabric
from optnet.network.options import Spec
from optnet.network.traffic.collectives import COLLECTIVES, collective_trace
from optnet.network.traffic.csv_files import read_traffic
from optnet.network.traffic.model import Traffic
from optnet.network.traffic.patterns import PATTERNS, named_pattern
from optnet.network.traffic.placement import place_ranks

TRAFFIC_NAMES = tuple("adv+N" if name == "adv" else name for name in PATTERNS | COLLECTIVES)


def load_traffic(
    fabric: Fabric, traffic: str, mapping: str = "linear", folder: Path = Path()
) -> Traffic:
    """Relative paths are taken from `folder`."""
    hosts = place_ranks(fabric, mapping, folder)
    path = folder / traffic
    if path.is_file():
        return read_traffic(path, fabric, hosts)
    if re.search(r"[./\\]", traffic.partition(":")[0]):
        raise InputError(f"{path}: no such traffic file. Check the path.")
    name = re.sub(r"^adv\s*\+", "adv:shift=", traffic.lower()).replace("neighbor", "neighbour")
    with located(f"traffic '{traffic}'"):
        spec = Spec(name.replace("_", "-"), PATTERNS | COLLECTIVES, "traffic")
        if spec.family in COLLECTIVES:
            return collective_trace(spec, fabric, hosts)
        _check_one_rank_per_host(fabric, hosts)
        return named_pattern(spec, fabric, hosts)


def _check_one_rank_per_host(fabric: Fabric, hosts: Array) -> None:
    ranks = np.bincount(hosts)
    if ranks.max() > 1:
        raise InputError(
            f"the mapping puts {ranks.max()} ranks on '{fabric.host_names[ranks.argmax()]}'. "
            "A pattern needs a host for each rank; only traces and matrices can share one."
        )
