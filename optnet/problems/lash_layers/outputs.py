"""What the problem `lash-layers` says of its best design, besides its export."""

from pathlib import Path
from typing import Literal

from optnet.helpers.outputs import Output
from optnet.helpers.quantities import counted, number
from optnet.opensm.upload_files import ENTRIES, TRAFFIC

NAMES_SHOWN = 3


class MoreLanes(Output):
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


class Repaired(Output):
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

    def headline(self) -> list[str]:
        return ["Keep your tables: no change was found that pays."] if self.changes_nothing else []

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
