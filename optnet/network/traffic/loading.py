"""Turn a traffic argument, a name or a file, into traffic."""

import re
from pathlib import Path

import numpy as np

from optnet.compiled import Array
from optnet.errors import InputError, located
from optnet.files.rows import find_table
from optnet.files.text import read_text
from optnet.network.fabric import Fabric
from optnet.network.options import Spec
from optnet.network.traffic.collectives import COLLECTIVES, collective_trace
from optnet.network.traffic.csv_files import read_traffic
from optnet.network.traffic.model import Traffic
from optnet.network.traffic.patterns import PATTERNS, named_pattern
from optnet.network.traffic.phases import (
    JOB_PHASES,
    MOST_PHASES,
    PHASE_FLITS,
    PHASED,
    Phases,
    affordable_phases,
    in_step,
    out_of_step,
    phase_count,
    rank_groups,
    read_phases,
    trace_of_phases,
)
from optnet.network.traffic.placement import HostFinder, place_ranks

TRAFFIC_NAMES = tuple(
    "adv+N" if name == "adv" else name for name in PATTERNS | COLLECTIVES | PHASED
)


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
        spec = Spec(name.replace("_", "-"), PATTERNS | COLLECTIVES | PHASED, "traffic")
        if spec.family in PHASED:
            phases = in_step(spec.family, rank_groups(spec, fabric), _most_phases(spec, fabric))
            lockstep = spec.choice("wait", ("yes", "no")) == "yes"
            return trace_of_phases(
                phases, fabric.host_count, spec.integer("flits", PHASE_FLITS), lockstep
            )
        if spec.family in COLLECTIVES:
            return collective_trace(spec, fabric, hosts)
        _check_one_rank_per_host(fabric, hosts)
        return named_pattern(spec, fabric, hosts)


def load_phases(
    fabric: Fabric,
    name: str,
    mapping: str,
    folder: Path,
    jobs: list[Array] | None = None,
    rng: np.random.Generator | None = None,
    flows: int = 0,
) -> Phases:
    """A named collective or a file. Given `rng`, a sample is drawn afresh, of about `flows`."""
    if (path := folder / name).is_file():
        rows = find_table(read_text(path), ("phase", "source", "destination"), path)
        if rows is None or jobs is not None:
            raise InputError(
                f"{path}: phases need the header phase,source,destination, and take no allocations."
            )
        return read_phases(rows, HostFinder(fabric, place_ranks(fabric, mapping, folder)), path)
    with located(f"traffic '{name}'"):
        spec = Spec(name, PHASED, "collective")
        ranks = int(fabric.computes.sum())
        most = affordable_phases(ranks, flows) if rng else _most_phases(spec, fabric)
        if jobs is None:
            return in_step(
                spec.family, rank_groups(spec, fabric), most, rng.random() if rng else 0.5
            )
        if rng is None:
            longest = max((phase_count(spec.family, len(hosts)) for hosts in jobs), default=0)
            most, rng = min(most, max(longest, JOB_PHASES)), np.random.default_rng(1)
        return out_of_step(spec.family, jobs, rng, most)


def _most_phases(spec: Spec, fabric: Fabric) -> int:
    return min(MOST_PHASES, spec.integer("phases", affordable_phases(int(fabric.computes.sum()))))


def _check_one_rank_per_host(fabric: Fabric, hosts: Array) -> None:
    ranks = np.bincount(hosts)
    if ranks.max() > 1:
        raise InputError(
            f"the mapping puts {ranks.max()} ranks on '{fabric.host_names[ranks.argmax()]}'. "
            "A pattern needs a host for each rank; only traces and matrices can share one."
        )
