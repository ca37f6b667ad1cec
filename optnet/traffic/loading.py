"""Build the traffic that a spec or a file stands for, on the hosts of a fabric."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.helpers.files.rows import find_columns
from optnet.helpers.files.text import read_text
from optnet.network.fabric import Fabric
from optnet.network.nodes import RANK_ORDERS, nodes_of, ranked_hosts, split_into_rails
from optnet.network.spec_grammar import Spec
from optnet.traffic.all_pairs import all_pairs
from optnet.traffic.collectives import Collective, CollectiveKind, Group
from optnet.traffic.communicator import Communicator
from optnet.traffic.csv_files import read_csv_traffic
from optnet.traffic.forms import AnyTraffic, on_hosts
from optnet.traffic.model import (
    ALL_EAGER,
    MAX_MESSAGES,
    Matrix,
    Pattern,
    Trace,
    Units,
    check_message_count,
)
from optnet.traffic.patterns import PatternKind, pattern_on_hosts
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
from optnet.traffic.registry import NCCL_FILES, collective_names, reader_for, traffic_kinds
from optnet.traffic.schedule import Recording, Schedule

FileContents = dict[Units, tuple[Matrix | Schedule | Recording, int]]  # what a reader returned


class RankPlacement(NamedTuple):
    """Where the ranks of some traffic run: on the hosts of a mapping, or in a list of jobs."""

    hosts: Array  # [rank] -> host; or the ranks themselves, if they are yet to be placed
    are_placed: bool
    jobs: list[Array] | None = None  # the hosts of each job, which then replace the mapping
    is_linear: bool = False  # whether no mapping was chosen
    world: Communicator | None = None  # the nodes of ranks that are yet to be placed, if known

    def communicator(self, fabric: Fabric, ranks: Array) -> Communicator | None:
        """Return the nodes that some of the ranks run on, or None if those are not known."""
        if self.are_placed:
            return Communicator.on(fabric, self.hosts[ranks])
        return self.world.split(ranks) if self.world else None

    def finder(self, fabric: Fabric) -> HostFinder:
        """Return what turns the ranks, names and GUIDs in a user's file into hosts."""
        return HostFinder(fabric, self.hosts) if self.are_placed else RankFinder()


def read_traffic_file(
    fabric: Fabric, path: Path, ranks: RankPlacement, units: Units, contents: FileContents
) -> tuple[AnyTraffic, int]:
    """Read a file of traffic. Return the traffic between hosts, and the number of its ranks.

    What an application's file holds is kept in `contents`, and taken from there the next time.
    """
    if ranks.jobs is not None:
        raise InputError(f"{path}: a file takes no allocations. Name a collective for the jobs.")
    read = reader_for(path)
    if read is None:
        given = read_csv_traffic(path, ranks.finder(fabric), units)
        return given, int(max(given.source.max(), given.destination.max())) + 1
    if units not in contents:
        contents[units] = read(path, units)
    between_ranks, count = contents[units]
    check_enough_hosts(path, count, ranks.hosts)
    if isinstance(between_ranks, Recording):
        world = ranks.communicator(fabric, np.arange(count))
        between_ranks = between_ranks.schedule(world if file_follows_nodes(path, fabric) else None)
    return on_hosts(between_ranks, ranks.hosts), count


def read_phase_file(fabric: Fabric, path: Path, ranks: RankPlacement) -> Phases:
    """Read phases from a CSV file with the columns phase,source,destination. Refuse any other."""
    text = "" if reader_for(path) else read_text(path)
    table = find_columns(text, ("phase", "source", "destination"), path)
    if table is None or ranks.jobs is not None:
        raise InputError(
            f"{path}: phases need the header phase,source,destination, and take no allocations."
        )
    return read_phases(table, ranks.finder(fabric), path)


def check_enough_hosts(path: Path, ranks: int, hosts: Array) -> None:
    """Raise an InputError if the file has more ranks than the mapping `hosts` places."""
    if ranks > len(hosts):
        raise InputError(
            f"{path}: it has {ranks:,} ranks, and only {len(hosts):,} have a host. Use a "
            "larger fabric, or a mapping that puts several ranks on a host."
        )


def generate_traffic(
    spec: Spec, fabric: Fabric, ranks: RankPlacement, units: Units, may_sample: bool
) -> Pattern | Trace:
    """Build the pattern that a spec names, or the trace of the collective that it names.

    If it `may_sample`, a long collective that measures the fabric gets only some of its phases.
    """
    named = traffic_kinds()[spec.family]
    if isinstance(named, PatternKind) and ranks.jobs is None:
        _check_one_rank_per_host(fabric, ranks.hosts % fabric.host_count)
        return pattern_on_hosts(named, spec, fabric, ranks.hosts)
    kind = _collective_kind(spec)
    collective = kind.build(spec, fabric, units.flit_bytes)
    groups, hosts = _groups(spec, collective, fabric, ranks)
    if kind.own_trace:
        trace = kind.own_trace(spec, fabric, groups, units)
    else:
        groups = [group for group in groups if len(group.members) > 1]
        if ranks.jobs is None and (kind.measures_fabric or "phases" in spec.options):
            most = _most_phases(spec, fabric) if may_sample else _all_phases(groups)
            phases = in_step(groups, most)
            is_whole = all(group.length == phases.length for group in groups)
        else:
            check_message_count(sum(group.messages for group in groups))
            phases = once_each(groups)
            is_whole = True
        compute = spec.integer("compute", 0, least=0)
        trace = trace_of_collective(groups, phases, units, compute, is_whole)
    trace = trace._replace(by_adapter=kind.measures_fabric)
    return trace if hosts is None else on_hosts(trace, hosts)


def generate_phases(
    spec: Spec,
    fabric: Fabric,
    ranks: RankPlacement,
    rng: np.random.Generator | None = None,
    flows: int = 0,
) -> Phases:
    """Build the phases of the collective that a spec names, or a fixed sample if it has too many.

    Given `rng`, draw a new sample instead, of about that many `flows`.
    """
    kind = _collective_kind(spec)
    collective = kind.build(spec, fabric, ALL_EAGER.flit_bytes)
    groups, hosts = _groups(spec, collective, fabric, ranks)
    longest = max((group.length for group in groups), default=0)
    window = max((group.collective.window for group in groups), default=1)
    is_at_once = collective.is_all_to_all and window >= longest > 1
    has_relays = any(group.collective.communicator for group in groups)
    if is_at_once and ranks.are_placed and not has_relays and _counts_all_pairs(spec, fabric):
        members = [group.members for group in groups]
        return all_pairs(fabric, members if hosts is None else [hosts[one] for one in members])
    senders = int(fabric.computes.sum())
    steps = affordable_phases(senders, flows) if rng else _most_phases(spec, fabric)
    if ranks.jobs is not None and rng is None:
        steps = min(steps, max(longest, JOB_PHASES * window))
        rng = np.random.default_rng(1)
    most = math.ceil(steps / window)
    is_thinned = steps < min(window, longest)
    if is_thinned:
        groups = [Group(members, own.thinned(steps)) for members, own in groups]
    counted = [group.counted() for group in groups]
    if ranks.jobs is None:
        phases = in_step(counted, most, rng.random() if rng else 0.5)
        if hosts is not None:
            phases = on_hosts(phases, hosts)
    else:
        assert rng is not None
        phases = out_of_step(counted, rng, most)
    return phases._replace(is_striped=kind.is_striped, is_sample=phases.is_sample or is_thinned)


def is_counted_whole(spec: Spec, fabric: Fabric) -> bool:
    """Whether the spec is an all-to-all at once, whose one phase is counted with all its pairs."""
    collective = _collective_kind(spec).build(spec, fabric, ALL_EAGER.flit_bytes)
    return collective.window >= fabric.computes.sum() - 1 and _counts_all_pairs(spec, fabric)


def _counts_all_pairs(spec: Spec, fabric: Fabric) -> bool:
    """Whether neither the spec nor the fabric's size calls for a sample of an all-to-all that is
    sent at once. All its pairs take a flow from each leaf to each rank."""
    flows = int(fabric.computes.sum()) * len(fabric.edge_switches)
    return "phases" not in spec.options and flows <= MAX_MESSAGES


def is_sampled_by_default(spec: Spec, fabric: Fabric) -> bool:
    """Whether the spec is an all-to-all with too many phases to count, and gives no `phases`."""
    kind = traffic_kinds()[spec.family]
    if isinstance(kind, PatternKind) or not kind.measures_fabric or "phases" in spec.options:
        return False
    collective = kind.build(spec, fabric, ALL_EAGER.flit_bytes)
    ranks = int(fabric.computes.sum())
    return collective.is_all_to_all and ranks - 1 > affordable_phases(ranks)


def measures_fabric(spec: Spec) -> bool:
    """Whether the spec names a collective whose flows use the switches even within one node."""
    kind = traffic_kinds()[spec.family]
    return isinstance(kind, CollectiveKind) and kind.measures_fabric


def order_of_ranks(spec: Spec) -> str:
    """Return "mapping" if the spec's traffic puts its ranks where a user's mapping says, and else
    the order of hosts that it takes instead."""
    if isinstance(traffic_kinds()[spec.family], PatternKind):
        return "mapping"
    # The first of the orders is the default.
    if measures_fabric(spec):
        return spec.choice("ranks", (*RANK_ORDERS, "mapping"))
    return spec.choice("ranks", ("mapping", *RANK_ORDERS))


def joins_rails(spec: Spec, fabric: Fabric) -> bool:
    """Whether a job runs this collective on all its rails together, and not on each by itself."""
    kind = traffic_kinds()[spec.family]
    if isinstance(kind, PatternKind) or kind.measures_fabric:
        return False
    if spec.options.get("rails") == "no":
        return True
    return kind.build(spec, fabric, ALL_EAGER.flit_bytes).by_nodes


def ranks_taken_by(spec: Spec, fabric: Fabric, offered: int) -> int | None:
    """Return how many of the offered ranks the traffic uses, or None if it always uses them all."""
    kind = traffic_kinds()[spec.family]
    if isinstance(kind, CollectiveKind) and kind.ranks_taken:
        return kind.ranks_taken(spec, fabric, offered)
    return None


def _collective_kind(spec: Spec) -> CollectiveKind:
    """Return the description of the collective that the spec names, and refuse a pattern."""
    kind = traffic_kinds()[spec.family]
    if not isinstance(kind, CollectiveKind):
        raise InputError(f"this needs a collective. Choose from: {', '.join(collective_names())}.")
    return kind


def follows_nodes(spec: Spec, fabric: Fabric) -> bool:
    """Whether the messages of the named traffic depend on which ranks share a node.

    NCCL's all-to-all always does. Its rings and trees do where nodes have several adapters.
    """
    kind = traffic_kinds()[spec.family]
    if isinstance(kind, PatternKind):
        return False
    collective = kind.build(spec, fabric, ALL_EAGER.flit_bytes)
    has_rails = not nodes_of(fabric).are_single
    return collective.on_nodes is not None and (has_rails or collective.is_all_to_all)


def file_follows_nodes(path: Path, fabric: Fabric) -> bool:
    """Whether the messages of a file's traffic depend on which ranks share a node."""
    return path.name.lower().endswith(NCCL_FILES) and not nodes_of(fabric).are_single


def _groups(
    spec: Spec, collective: Collective, fabric: Fabric, ranks: RankPlacement
) -> tuple[list[Group], Array | None]:
    """Return the groups that each run the collective by themselves, and the mapping of ranks.

    The mapping is None if the groups' members are hosts already. Otherwise they are ranks.
    """
    groups, hosts = _members_of_groups(spec, collective, fabric, ranks)
    if not follows_nodes(spec, fabric):
        return [Group(members, collective) for members in groups], hosts
    nodes_under = Communicator.on if hosts is None else ranks.communicator
    return [Group(one, collective.among(nodes_under(fabric, one))) for one in groups], hosts


def _members_of_groups(
    spec: Spec, collective: Collective, fabric: Fabric, ranks: RankPlacement
) -> tuple[list[Array], Array | None]:
    """Return the members of each group, and the mapping of ranks, as `_groups` does."""
    if ranks.jobs is not None:
        if "group" in spec.options:
            raise InputError("jobs take no groups. List each group as a job.")
        return ranks.jobs, None
    if collective.by_nodes and ranks.is_linear:
        order = spec.choice("ranks", ("nodes", "mapping", "leaves", "names"))
    else:
        order = order_of_ranks(spec)
    if order == "mapping" or not ranks.are_placed:
        return _split_into_groups(spec, np.arange(len(ranks.hosts))), ranks.hosts
    hosts = ranked_hosts(fabric, order)
    keeps_nodes_whole = order == "nodes" or collective.by_nodes
    by_rail = spec.choice("rails", ("no", "yes") if keeps_nodes_whole else ("yes", "no")) == "yes"
    rails = split_into_rails(fabric, hosts) if by_rail else [hosts]
    return [group for rail in rails for group in _split_into_groups(spec, rail)], None


def _split_into_groups(spec: Spec, ranks: Array) -> list[Array]:
    """Split the ranks into groups of the spec's size `group`, whose members lie `stride` apart."""
    stride = spec.integer("stride", 1)
    size = spec.integer("group", max(1, len(ranks) // stride))
    if len(ranks) % (size * stride):
        raise InputError(f"group x stride must divide the {len(ranks):,} ranks. Change one.")
    return list(ranks.reshape(-1, size, stride).swapaxes(1, 2).reshape(-1, size))


def _most_phases(spec: Spec, fabric: Fabric) -> int:
    """Return the most phases to take: the spec's `phases`, or as many as are quick to count."""
    return min(MOST_PHASES, spec.integer("phases", affordable_phases(int(fabric.computes.sum()))))


def _all_phases(groups: list[Group]) -> int:
    """Return the number of phases, or raise an InputError if a trace cannot hold them all."""
    phases = max((group.length for group in groups), default=0)
    ranks = sum(len(group.members) for group in groups)
    if phases * ranks > MAX_MESSAGES:
        raise InputError(
            f"its {phases:,} phases have more than the limit of {MAX_MESSAGES:,} messages. To "
            f"simulate a part of it, give phases={affordable_phases(ranks)}."
        )
    return phases


def _check_one_rank_per_host(fabric: Fabric, hosts: Array) -> None:
    """Raise an InputError if a host occurs twice in the mapping, which a pattern cannot have."""
    ranks = np.bincount(hosts)
    if ranks.max() > 1:
        raise InputError(
            f"the mapping puts {ranks.max()} ranks on '{fabric.host_names[ranks.argmax()]}'. "
            "A pattern needs a host for each rank; only traces and matrices can share one."
        )
