"""What `optnet route` says of the all-to-all, besides its slowdowns."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from optnet.evaluators.builtin import SLOWDOWN
from optnet.helpers.outputs import Output
from optnet.helpers.quantities import number
from optnet.network.fabric import Fabric
from optnet.network.nodes import nodes_of
from optnet.problems.findings import Findings
from optnet.routing.search.floor import floor_of
from optnet.traffic.software import AT_ONCE, PATTERNS, SHIFT

ALL_TO_ALL = "all-to-all"  # the label of the mean over the patterns that the tables serve
# A setting on every host is worth advising only for this share of an all-to-all's time.
LEAST_ADVISED_GAIN = 0.1
# The numbers of Open MPI's algorithms in its component coll/tuned
OPEN_MPI_LINEAR, OPEN_MPI_PAIRWISE = 1, 2


def cycles_label(name: str) -> str:
    """Return the label of the simulated time of what the column `name` counts."""
    return f"{name} cycles"


class Floor(Output):
    """The least slowdown of an all-to-all on the whole machine."""

    kind: Literal["floor"] = "floor"
    value: float
    labels: tuple[str, ...]  # of the columns that count such an all-to-all

    def table_rows(self) -> Mapping[str, Mapping[str, float]]:
        return {"floor": dict.fromkeys(self.labels, self.value)}

    def lines(self, folder: Path) -> list[str]:
        return [
            f"The floor is {number(self.value)}: no routing and no schedule gets an all-to-all "
            "between all adapters below it. The lower bounds are for tables with as many paths."
        ]


class FasterAlgorithm(Output):
    """Which of Open MPI's two all-to-alls of large messages is faster on the result."""

    kind: Literal["faster-algorithm"] = "faster-algorithm"
    is_at_once: bool  # or it is pair by pair
    gain: float  # as a share of the other's time
    is_simulated: bool  # or counted

    def lines(self, folder: Path) -> list[str]:
        faster, slower, number, usual = "at once", "pair by pair", OPEN_MPI_LINEAR, "below"
        if not self.is_at_once:
            faster, slower, number, usual = slower, faster, OPEN_MPI_PAIRWISE, "from"
        how = "in the simulation" if self.is_simulated else "by the count"
        return [
            f"On these tables, a large all-to-all takes {self.gain:.0%} less time {faster} than "
            f"{slower}, {how}. Open MPI sends it {slower} {usual} 1,024 ranks. To change that, "
            "give mpirun: --mca coll_tuned_use_dynamic_rules 1 --mca "
            f"coll_tuned_alltoall_algorithm {number}"
        ]


class RanksByLeaf(Output):
    """What the all-to-all gains if Slurm numbers the ranks leaf by leaf, and not by name."""

    kind: Literal["ranks-by-leaf"] = "ranks-by-leaf"
    by_leaf: float
    by_name: float

    def lines(self, folder: Path) -> list[str]:
        return [
            f"Slurm orders ranks by name, for an {ALL_TO_ALL} of {number(self.by_name)} against "
            f"{number(self.by_leaf)} leaf by leaf. For that order, set "
            "TopologyPlugin=topology/tree and TopologyParam=SwitchAsNodeRank in slurm.conf, and "
            "list the leaves in topology.conf in the order of their nodes' names."
        ]


def advice_on_software(findings: Findings) -> list[Output]:
    """Say which settings of Open MPI and of Slurm would make the all-to-all clearly faster."""
    figures = findings.figures
    advice: list[Output] = []
    labels = [cycles_label(pattern.name) for pattern in (SHIFT, AT_ONCE)]
    is_simulated = all(label in figures for label in labels)
    if not is_simulated:
        labels = [SHIFT.name, AT_ONCE.name]
    if _serves_open_mpi(findings) and all(label in figures for label in labels):
        pair_by_pair, at_once = (figures[label] for label in labels)
        gain = 1 - min(pair_by_pair, at_once) / max(pair_by_pair, at_once)
        if gain >= LEAST_ADVISED_GAIN:
            is_at_once = at_once < pair_by_pair
            advice.append(
                FasterAlgorithm(is_at_once=is_at_once, gain=gain, is_simulated=is_simulated)
            )
    by_leaf, by_name = figures.get(ALL_TO_ALL), figures.get(f"{ALL_TO_ALL} by name")
    if by_leaf and by_name and 1 - by_leaf / by_name >= LEAST_ADVISED_GAIN:
        advice.append(RanksByLeaf(by_leaf=by_leaf, by_name=by_name))
    return advice


def _serves_open_mpi(findings: Findings) -> bool:
    """Tell whether the tables were tuned for both of the patterns that Open MPI sends."""
    served = (goal.workloads for goal in findings.goals if goal.label == ALL_TO_ALL)
    names = {workload.name for workload in next(served, ())}
    return {SHIFT.on_whole_machine, AT_ONCE.on_whole_machine} <= names


def floor_beside(findings: Findings, fabric: Fabric) -> Floor | None:
    """Return the fabric's floor, or None if no column counts the whole machine's all-to-all."""
    whole = {pattern.on_whole_machine for pattern in PATTERNS}
    if nodes_of(fabric).are_single:
        whole |= {pattern.served for pattern in PATTERNS}
    labels = tuple(
        goal.label
        for goal in findings.goals
        if goal.measures(SLOWDOWN)
        and all(one.name in whole and not one.allocations for one in goal.workloads)
    )
    return Floor(value=floor_of(fabric), labels=labels) if labels else None
