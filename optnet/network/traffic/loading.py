"""Turn a traffic argument, a name or a file, into traffic."""

import re
from pathlib import Path

import numpy as np

from optnet.compiled import Array
from optnet.errors import InputError, located
from optnet.files.rows import find_columns
from optnet.files.text import read_text
from optnet.network.fabric import Fabric
from optnet.network.options import Spec
from optnet.network.traffic.applications.reading import APPLICATION_SUFFIXES, read_application
from optnet.network.traffic.collectives import COLLECTIVES, collective_trace
from optnet.network.traffic.csv_files import read_csv_traffic
from optnet.network.traffic.forms import Given, on_hosts
from optnet.network.traffic.matrix import Matrix
from optnet.network.traffic.model import Trace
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
from optnet.network.traffic.placement import HostFinder, RankFinder
from optnet.network.traffic.schedule import Schedule

TRAFFIC_NAMES = tuple(
    "adv+N" if name == "adv" else name for name in PATTERNS | COLLECTIVES | PHASED
)


def read_traffic(fabric: Fabric, traffic: str, hosts: Array, folder: Path) -> Given:
    """With rank n on the nth of `hosts`."""
    if (path := folder / traffic).is_file():
        if path.suffix.lower() not in APPLICATION_SUFFIXES:
            return read_csv_traffic(path, HostFinder(fabric, hosts))
        given, ranks = read_application(path)
        if ranks > len(hosts):
            raise InputError(
                f"{path}: it has {ranks:,} ranks, and only {len(hosts):,} have a host. Use a "
                "larger fabric, or a mapping that puts several ranks on a host."
            )
        return on_hosts(given, hosts)
    spec = _spec_of(traffic, folder)
    with located(f"traffic '{traffic}'"):
        if spec.family in PHASED:
            return _phased_trace(spec, fabric, rank_groups(spec, fabric, hosts))
        if spec.family in COLLECTIVES:
            return on_hosts(collective_trace(spec, fabric, len(hosts)), hosts)
        _check_one_rank_per_host(fabric, hosts)
        return named_pattern(spec, fabric, hosts)


def read_unplaced(
    fabric: Fabric, traffic: str, ranks: int, folder: Path
) -> tuple[Matrix | Trace | Schedule | None, int]:
    """Traffic between ranks, and their number, which a file says for itself.

    A pattern is None, since it is only made for hosts.
    """
    if (path := folder / traffic).is_file():
        if path.suffix.lower() in APPLICATION_SUFFIXES:
            return read_application(path)
        given = read_csv_traffic(path, RankFinder())
        return given, int(max(given.source.max(), given.destination.max())) + 1
    spec = _spec_of(traffic, folder)
    with located(f"traffic '{traffic}'"):
        if spec.family in PHASED:
            return _phased_trace(spec, fabric, [np.arange(ranks)]), ranks
        return collective_trace(spec, fabric, ranks) if spec.family in COLLECTIVES else None, ranks


def _spec_of(traffic: str, folder: Path) -> Spec:
    if re.search(r"[./\\]", traffic.partition(":")[0]):
        raise InputError(f"{folder / traffic}: no such traffic file. Check the path.")
    name = re.sub(r"^adv\s*\+", "adv:shift=", traffic.lower()).replace("neighbor", "neighbour")
    with located(f"traffic '{traffic}'"):
        return Spec(name.replace("_", "-"), PATTERNS | COLLECTIVES | PHASED, "traffic")


def _phased_trace(spec: Spec, fabric: Fabric, groups: list[Array]) -> Trace:
    phases = in_step(spec.family, groups, _most_phases(spec, fabric))
    lockstep = spec.choice("wait", ("yes", "no")) == "yes"
    return trace_of_phases(phases, spec.integer("flits", PHASE_FLITS), lockstep)


def load_phases(
    fabric: Fabric,
    name: str,
    hosts: Array,
    folder: Path,
    jobs: list[Array] | None = None,
    rng: np.random.Generator | None = None,
    flows: int = 0,
) -> Phases:
    """A named collective or a file. Given `rng`, a sample is drawn afresh, of about `flows`."""
    if (path := folder / name).is_file():
        return _phases_in_file(path, HostFinder(fabric, hosts), jobs is not None)
    with located(f"traffic '{name}'"):
        spec = Spec(name, PHASED, "collective")
        ranks = int(fabric.computes.sum())
        most = affordable_phases(ranks, flows) if rng else _most_phases(spec, fabric)
        if jobs is None:
            groups = rank_groups(spec, fabric, hosts)
            return in_step(spec.family, groups, most, rng.random() if rng else 0.5)
        if rng is None:
            longest = max((phase_count(spec.family, len(job)) for job in jobs), default=0)
            most, rng = min(most, max(longest, JOB_PHASES)), np.random.default_rng(1)
        return out_of_step(spec.family, jobs, rng, most)


def unplaced_phases(fabric: Fabric, name: str, ranks: int, folder: Path) -> Phases:
    if (path := folder / name).is_file():
        return _phases_in_file(path, RankFinder(), has_jobs=False)
    with located(f"traffic '{name}'"):
        spec = Spec(name, PHASED, "collective")
        return in_step(spec.family, [np.arange(ranks)], _most_phases(spec, fabric))


def _phases_in_file(path: Path, finder: HostFinder, has_jobs: bool) -> Phases:
    is_csv = path.suffix.lower() not in APPLICATION_SUFFIXES
    table = find_columns(
        read_text(path) if is_csv else "", ("phase", "source", "destination"), path
    )
    if table is None or has_jobs:
        raise InputError(
            f"{path}: phases need the header phase,source,destination, and take no allocations."
        )
    return read_phases(table, finder, path)


def _most_phases(spec: Spec, fabric: Fabric) -> int:
    return min(MOST_PHASES, spec.integer("phases", affordable_phases(int(fabric.computes.sum()))))


def _check_one_rank_per_host(fabric: Fabric, hosts: Array) -> None:
    ranks = np.bincount(hosts)
    if ranks.max() > 1:
        raise InputError(
            f"the mapping puts {ranks.max()} ranks on '{fabric.host_names[ranks.argmax()]}'. "
            "A pattern needs a host for each rank; only traces and matrices can share one."
        )
