"""What a problem hands out with its best design, as values. Each makes its sentences last, for the
folder as it then lies."""

import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from optnet.infiniband.advice import Export
from optnet.infiniband.upload_files import ENTRIES, TRAFFIC
from optnet.quantities import counted, duration, number
from optnet.validation import Table

MAPPING, RANKFILE, SLURM_HOSTFILE = "mapping.csv", "rankfile", "slurm-hostfile"
CABLING, CABLES, NODE_PICTURE = "cabling.csv", "cables.csv", "node.svg"
NAMES_SHOWN = 3


class Remark(Table):
    """For people alone. If it has `files`, then {0}, {1} and so on stand for their paths."""

    kind: Literal["remark"] = "remark"
    text: str
    files: tuple[str, ...] = ()

    def lines(self, folder: Path) -> list[str]:
        paths = [shlex.quote(str(folder / name)) for name in self.files]
        return [self.text.format(*paths) if paths else self.text]


class NotExported(Table):
    kind: Literal["not-exported"] = "not-exported"
    reason: str

    def lines(self, folder: Path) -> list[str]:
        return [f"Not exported: {self.reason}"]


class Duration(Table):
    kind: Literal["duration"] = "duration"
    label: str
    seconds: float
    cycle_ns: float

    def lines(self, folder: Path) -> list[str]:
        return [f"At {self.cycle_ns:g} ns a cycle, its {self.label} is {duration(self.seconds)}."]


class BesideAdaptive(Table):
    kind: Literal["beside-adaptive"] = "beside-adaptive"
    label: str
    ratio: float  # its simulated time over the result's
    interval: float

    def lines(self, folder: Path) -> list[str]:
        verdict = "faster" if self.ratio < 1 else "slower"
        verdict = verdict if abs(self.ratio - 1) > max(self.interval, 0.01) else "no faster"
        return [
            f"Adaptive routing is {verdict} here: it takes {self.ratio:.2f} +/- "
            f"{self.interval:.2f} times the {self.label} of these tables. It needs switches and a "
            "subnet manager that offer it, which stock OpenSM does not."
        ]


class MoreLanes(Table):
    """What a routing on one lane gives up. The loads are max loads."""

    kind: Literal["more-lanes"] = "more-lanes"
    load: float
    bound: float  # on any lanes
    shortest: float  # of balanced shortest routes
    stretch: float

    def lines(self, folder: Path) -> list[str]:
        detours = f"routes {self.stretch - 1:.1%} shorter"
        if self.shortest < self.load:
            gain = f"{1 - self.shortest / self.load:.0%}, to {number(self.shortest)}"
            said = f"More lanes would lower the max load by {gain}, with shortest routes"
        elif self.bound < self.load * (1 - 1e-9):
            said = (
                f"More lanes could lower the max load by {1 - self.bound / self.load:.0%} at most"
            )
        elif self.stretch > 1:
            return [f"More lanes cannot lower this max load. With --minimal they make {detours}."]
        else:
            return ["More lanes would gain nothing: the routes are shortest, and the load lowest."]
        return [
            f"{said}. Give --lanes N or --minimal only if all host software asks the subnet "
            "manager for its SL."
        ]


class AddedCables(Table):
    kind: Literal["added-cables"] = "added-cables"
    cables: list[tuple[str, int, str, int]]  # switch, port, switch, port

    @property
    def names(self) -> list[str]:
        return ["{} port {} -> {} port {}".format(*cable) for cable in self.cables]

    def lines(self, folder: Path) -> list[str]:
        return [f"Add {name}" for name in self.names] or ["No new cable helps."]


class Recabling(Table):
    kind: Literal["recabling"] = "recabling"
    cables: int
    new: int
    longest: float | None
    mean_distance: float
    moore_bound: float

    def lines(self, folder: Path) -> list[str]:
        longest = f", and the longest is {number(self.longest)} long" if self.longest else ""
        above = self.mean_distance / self.moore_bound - 1 if self.moore_bound else 0
        run = shlex.quote(str(folder))
        return [
            f"Its mean distance is {above:.1%} above the Moore bound, {number(self.moore_bound)}.",
            f"Of {counted(self.cables, 'cable')}, {self.new:,} are new{longest}. "
            f"See {folder / CABLES}",
            f"For the fabric: optnet convert {run} FILE. For OpenSM: optnet export {run} --out DIR",
        ]


class TwinCabling(Table):
    kind: Literal["twin-cabling"] = "twin-cabling"
    nodes: int  # that have a configuration of their own
    configurations: int
    ports: list[tuple[int, int, int, str]]  # card, port, dimension and direction, if all are alike

    def lines(self, folder: Path) -> list[str]:
        see = (
            f"On each card, port 1 is the host and port 2 the internal link. See {folder / CABLING}"
        )
        if not self.ports:
            return [
                f"The {self.nodes} nodes have {self.configurations} different configurations.",
                see,
            ]
        table = ("{:4}  {:4}  {:9}  {}".format(*row) for row in self.ports)
        return ["card  port  dimension  direction", *table, see]


class PlacementFiles(Table):
    kind: Literal["placement-files"] = "placement-files"
    ranks: int
    obstacle: str = ""  # to the files for mpirun and srun
    has_underscores: bool = False  # which Open MPI's usual way to pack the names of nodes refuses
    reorders_rails: bool = False  # a node's ranks do not take its adapters in turn

    def lines(self, folder: Path) -> list[str]:
        mapping, rankfile, hostfile = (
            shlex.quote(str(folder / name)) for name in (MAPPING, RANKFILE, SLURM_HOSTFILE)
        )
        told = f"To simulate it, give --mapping {mapping}"
        if self.obstacle:
            return [told, f"No files for mpirun or srun: {self.obstacle}"]
        told += (
            f". Give each rank the adapter, and its GPU, that {MAPPING} names."
            * self.reorders_rails
        )
        naive = " --mca regx naive" * self.has_underscores
        return [
            told,
            f"Open MPI: mpirun -np {self.ranks}{naive} --rankfile {rankfile} PROGRAM",
            f"Slurm: SLURM_HOSTFILE={hostfile} srun -n {self.ranks} --distribution=arbitrary "
            "PROGRAM",
        ]


class Repaired(Table):
    """Entries and levels count among the hosts and switches that were there before."""

    kind: Literal["repaired"] = "repaired"
    entries: int
    of_entries: int
    levels: int  # pairs, not ordered
    of_levels: int
    waves: int
    paused_pairs: int
    lanes_before: int
    load_before: float
    idle_channels: int  # among the added ones
    had_loop: bool
    lids_moved: bool
    differences: dict[str, list[str]]  # by heading, such as `links lost`

    @property
    def changes_nothing(self) -> bool:
        return not (
            self.entries or self.levels or self.lids_moved or any(self.differences.values())
        )

    def summary(self) -> dict[str, object]:
        counts = "entries of_entries levels of_levels waves paused_pairs lanes_before"
        found = {heading.replace(" ", "_"): names for heading, names in self.differences.items()}
        return {key: getattr(self, key) for key in counts.split()} | found

    def lines(self, folder: Path) -> list[str]:
        lines = [
            f"{heading.capitalize()} ({len(names)}): {'; '.join(names[:NAMES_SHOWN])}"
            + ("; ..." if len(names) > NAMES_SHOWN else "")
            for heading, names in self.differences.items()
            if names
        ] or ["The cabling is as it was."]
        lines.append(
            f"Changed: {self.entries:,} of {self.of_entries:,} table entries, and the SL of "
            f"{self.levels:,} of {self.of_levels:,} pairs. Before, the routing had "
            f"{counted(self.lanes_before, 'lane')} and a max load of {self.load_before:,.0f}."
        )
        if self.idle_channels:
            idle = counted(self.idle_channels, "direction")
            lines.append(f"Added links are idle in {idle}. Routing afresh may use them.")
        if self.had_loop:
            lines.append(
                "The old tables can deadlock on one lane. The plan does not know their SLs."
            )
        if self.lids_moved:
            lines.append(
                "LIDs have changed too, so the switches do not hold what the upload plan assumes."
            )
        if self.paused_pairs:
            lines.append(
                f"No order of uploads was found that lets all traffic run: "
                f"{counted(self.paused_pairs, 'pair')} must pause."
            )
        if self.waves:
            lines.append(
                f"Upload plan: {counted(self.waves, 'wave')}, in {ENTRIES} and {TRAFFIC}. Stock "
                "OpenSM uploads in its own order instead, so a deadlock is possible while it loads "
                "the tables."
            )
        return lines


Output = (
    Export
    | NotExported
    | Remark
    | Duration
    | BesideAdaptive
    | MoreLanes
    | AddedCables
    | Recabling
    | TwinCabling
    | PlacementFiles
    | Repaired
)
OUTPUTS: TypeAdapter[list[Output]] = TypeAdapter(
    list[Annotated[Output, Field(discriminator="kind")]]
)


def sentences(facts: Iterable[Output], folder: Path, is_in_use: bool = False) -> list[str]:
    """Nothing is said of loading a design that is in use already."""
    of_export = Export, NotExported
    told = (one for one in facts if not (is_in_use and isinstance(one, of_export)))
    return [line for one in told for line in one.lines(folder)]
