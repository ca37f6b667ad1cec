"""Turn a traffic argument, a name or a file, into traffic."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError, located
from optnet.helpers.files.rows import find_columns
from optnet.helpers.files.text import read_text
from optnet.network.fabric import Fabric
from optnet.network.nodes import RANK_ORDERS, nodes_of, ranked_hosts, split_into_rails
from optnet.network.spec_grammar import Spec
from optnet.traffic.applications.rank_files import suffix_of
from optnet.traffic.applications.reading import APPLICATION_SUFFIXES, read_application
from optnet.traffic.collectives import COLLECTIVE_SPECS, Collective, collective_of
from optnet.traffic.csv_files import read_csv_traffic
from optnet.traffic.forms import AnyTraffic, on_hosts
from optnet.traffic.model import (
    ALL_EAGER,
    MAX_MESSAGES,
    Pattern,
    Trace,
    Units,
    check_message_count,
)
from optnet.traffic.patterns import PATTERNS, named_pattern
from optnet.traffic.phases import (
    JOB_PHASES,
    MOST_PHASES,
    Phases,
    affordable_phases,
    in_step,
    once_each,
    out_of_step,
    read_phases,
    trace_of_collective,
)
from optnet.traffic.placement import HostFinder, RankFinder
from optnet.traffic.training import TRAINING, Training, counted_training, training_trace

TRAFFIC_SPECS = PATTERNS | COLLECTIVE_SPECS | {"training": TRAINING}
TRAFFIC_NAMES = tuple("adv+N" if name == "adv" else name for name in TRAFFIC_SPECS)
_FOR_CLUSTERS = ("shift", "doubling", "ring")  # by default by leaves and rails, and sampled


class Ranks(NamedTuple):
    hosts: Array  # [rank] -> host; or the ranks themselves, if they are yet to be placed
    are_placed: bool
    jobs: list[Array] | None = None  # the hosts of each, if jobs take their place
    is_linear: bool = False  # whether no mapping was chosen

    def finder(self, fabric: Fabric) -> HostFinder:
        return HostFinder(fabric, self.hosts) if self.are_placed else RankFinder()


def read_file(fabric: Fabric, path: Path, ranks: Ranks, units: Units) -> tuple[AnyTraffic, int]:
    """With the number of its ranks."""
    if ranks.jobs is not None:
        raise InputError(f"{path}: a file takes no allocations. Name a collective for the jobs.")
    if suffix_of(path) not in APPLICATION_SUFFIXES:
        given = read_csv_traffic(path, ranks.finder(fabric), units)
        return given, int(max(given.source.max(), given.destination.max())) + 1
    application, count = read_application(path, units)
    check_room(path, count, ranks.hosts)
    return on_hosts(application, ranks.hosts), count


def check_room(path: Path, ranks: int, hosts: Array) -> None:
    if ranks > len(hosts):
        raise InputError(
            f"{path}: it has {ranks:,} ranks, and only {len(hosts):,} have a host. Use a "
            "larger fabric, or a mapping that puts several ranks on a host."
        )


def traffic_spec(traffic: str, folder: Path) -> Spec:
    if re.search(r"[./\\]", traffic.partition(":")[0]):
        raise InputError(f"{folder / traffic}: no such traffic file. Check the path.")
    name = re.sub(r"^adv\s*\+", "adv:shift=", traffic.lower()).replace("neighbor", "neighbour")
    with located(f"traffic '{traffic}'"):
        return Spec(name.replace("_", "-"), TRAFFIC_SPECS, "traffic")


def generated(
    spec: Spec, fabric: Fabric, ranks: Ranks, units: Units, may_sample: bool
) -> Pattern | Trace:
    if spec.family in PATTERNS and ranks.jobs is None:
        _check_one_rank_per_host(fabric, ranks.hosts % fabric.host_count)
        return named_pattern(spec, fabric, ranks.hosts)
    collective = _collective(spec, fabric, units)
    groups, hosts = _groups(spec, collective, fabric, ranks)
    if spec.family == "training":
        trace = training_trace(spec, nodes_of(fabric).usual_size, groups, units)
    else:
        groups, is_whole = [group for group in groups if len(group) > 1], True
        if ranks.jobs is None and (spec.family in _FOR_CLUSTERS or "phases" in spec.options):
            most = _most_phases(spec, fabric) if may_sample else _all_phases(collective, groups)
            phases = in_step(collective, groups, most)
            is_whole = {collective.length(len(group)) for group in groups} <= {phases.length}
        else:
            check_message_count(sum(collective.messages(len(group)) for group in groups))
            phases = once_each(collective, groups)
        compute = spec.integer("compute", 0, least=0)
        trace = trace_of_collective(collective, phases, units, compute, is_whole)
    trace = trace._replace(by_adapter=goes_by_adapter(spec))
    return trace if hosts is None else on_hosts(trace, hosts)


def is_sampled_unasked(spec: Spec, fabric: Fabric) -> bool:
    """Whether it may have more phases than are counted, though it names no number of them."""
    ranks = int(fabric.computes.sum())
    is_long = spec.family == "shift" and ranks - 1 > affordable_phases(ranks)
    return is_long and "phases" not in spec.options


def _all_phases(collective: Collective, groups: list[Array]) -> int:
    """Return the number of phases, if a trace can hold them all."""
    phases = max((collective.length(len(group)) for group in groups), default=0)
    ranks = sum(map(len, groups))
    if phases * ranks > MAX_MESSAGES:
        raise InputError(
            f"its {phases:,} phases have more than the limit of {MAX_MESSAGES:,} messages. To "
            f"simulate a part of it, give phases={affordable_phases(ranks)}."
        )
    return phases


def goes_by_adapter(spec: Spec) -> bool:
    """These measure the fabric, as the field's tools do, so none of their flows stays in a node."""
    return spec.family in _FOR_CLUSTERS


def has_whole_nodes(spec: Spec) -> bool:
    """Whether a job runs it on all rails together."""
    is_asked = spec.options.get("rails") == "no" and not goes_by_adapter(spec)
    return is_asked or spec.family == "training" or spec.options.get("algorithm") == "hierarchical"


def ranks_in_spec(spec: Spec, fabric: Fabric, slots: int) -> int | None:
    """If it does not take as many as it is given."""
    is_training = spec.family == "training"
    return Training(spec, nodes_of(fabric).usual_size, slots).ranks if is_training else None


def generated_phases(
    spec: Spec, fabric: Fabric, ranks: Ranks, rng: np.random.Generator | None = None, flows: int = 0
) -> Phases:
    """Given `rng`, a sample is drawn afresh, of about `flows`."""
    collective = _collective(spec, fabric, ALL_EAGER)
    groups, hosts = _groups(spec, collective, fabric, ranks)
    senders = int(fabric.computes.sum())
    most = affordable_phases(senders, flows) if rng else _most_phases(spec, fabric)
    if ranks.jobs is None:
        phases = in_step(collective, groups, most, rng.random() if rng else 0.5)
        phases = phases if hosts is None else on_hosts(phases, hosts)
    else:
        if rng is None:
            longest = max((collective.length(len(job)) for job in groups), default=0)
            most, rng = min(most, max(longest, JOB_PHASES)), np.random.default_rng(1)
        phases = out_of_step(collective, groups, rng, most)
    return phases._replace(is_striped=spec.family != "training")


def phases_in_file(fabric: Fabric, path: Path, ranks: Ranks) -> Phases:
    text = "" if suffix_of(path) in APPLICATION_SUFFIXES else read_text(path)
    table = find_columns(text, ("phase", "source", "destination"), path)
    if table is None or ranks.jobs is not None:
        raise InputError(
            f"{path}: phases need the header phase,source,destination, and take no allocations."
        )
    return read_phases(table, ranks.finder(fabric), path)


def _collective(spec: Spec, fabric: Fabric, units: Units) -> Collective:
    if spec.family in PATTERNS:
        raise InputError(f"this needs a collective. Choose from: {', '.join(COLLECTIVE_SPECS)}.")
    if spec.family == "training":
        return counted_training(spec, nodes_of(fabric).usual_size)
    return collective_of(spec, fabric, units.flit_bytes)


def _groups(
    spec: Spec, collective: Collective, fabric: Fabric, ranks: Ranks
) -> tuple[list[Array], Array | None]:
    """Each runs the collective by itself. With their members' hosts, unless they are hosts."""
    orders = (
        (*RANK_ORDERS, "mapping") if spec.family in _FOR_CLUSTERS else ("mapping", *RANK_ORDERS)
    )
    if collective.by_nodes and ranks.is_linear:
        orders = ("nodes", "mapping", "leaves", "names")
    if ranks.jobs is not None:
        if "group" in spec.options:
            raise InputError("jobs take no groups. List each group as a job.")
        return ranks.jobs, None
    if (order := spec.choice("ranks", orders)) == "mapping" or not ranks.are_placed:
        return _split(spec, np.arange(len(ranks.hosts))), ranks.hosts
    hosts = ranked_hosts(fabric, order)
    is_whole = order == "nodes" or collective.by_nodes
    by_rail = spec.choice("rails", ("no", "yes") if is_whole else ("yes", "no")) == "yes"
    rails = split_into_rails(fabric, hosts) if by_rail else [hosts]
    return [group for rail in rails for group in _split(spec, rail)], None


def _split(spec: Spec, ranks: Array) -> list[Array]:
    """Into groups whose members are a stride apart."""
    stride = spec.integer("stride", 1)
    size = spec.integer("group", max(1, len(ranks) // stride))
    if len(ranks) % (size * stride):
        raise InputError(f"group x stride must divide the {len(ranks):,} ranks. Change one.")
    return list(ranks.reshape(-1, size, stride).swapaxes(1, 2).reshape(-1, size))


def _most_phases(spec: Spec, fabric: Fabric) -> int:
    return min(MOST_PHASES, spec.integer("phases", affordable_phases(int(fabric.computes.sum()))))


def _check_one_rank_per_host(fabric: Fabric, hosts: Array) -> None:
    ranks = np.bincount(hosts)
    if ranks.max() > 1:
        raise InputError(
            f"the mapping puts {ranks.max()} ranks on '{fabric.host_names[ranks.argmax()]}'. "
            "A pattern needs a host for each rank; only traces and matrices can share one."
        )
