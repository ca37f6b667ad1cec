"""What the problem `lash-layers` says of its best design, besides its export."""

from enum import StrEnum
from pathlib import Path
from typing import Literal

from optnet.helpers.outputs import Output
from optnet.helpers.quantities import counted, number
from optnet.opensm.formats.upload_steps import ENTRIES, MULTICAST_LINKS
from optnet.routing.repair.upload_plan import AT_RISK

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


class Upload(StrEnum):
    """How safely the plug-in can load a repair under traffic."""

    SAFE = "safe"
    FIRST_STEP_AT_RISK = "first-step-at-risk"
    AT_ONCE = "at-once"  # There are no safe steps.


class Repaired(Output):
    """What a repair changed, and how it is uploaded.

    Entries and levels count among the hosts and switches that were there before.
    """

    kind: Literal["repaired"] = "repaired"
    entries: int
    of_entries: int
    levels: int  # pairs, not ordered
    of_levels: int
    steps: int | None  # of the upload plan; None if an earlier release made the repair
    upload: Upload | None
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
        """The content of changes.json, which is also the field `changes` of the JSON."""
        keys = {"entries", "of_entries", "levels", "of_levels", "steps", "upload", "lanes_before"}
        found = {heading.replace(" ", "_"): names for heading, names in self.differences.items()}
        return self.model_dump(mode="json", include=keys) | found

    def lines(self, folder: Path) -> list[str]:
        lines = []
        for heading, names in self.differences.items():
            shown = [*names[:NAMES_SHOWN], "..."] if len(names) > NAMES_SHOWN else names
            if names:
                lines.append(f"{heading.capitalize()} ({len(names)}): {'; '.join(shown)}")
        if not lines:
            lines.append("The cabling is as it was.")
        lines.append(
            f"Changed: {self.entries:,} of {self.of_entries:,} table entries, and the SL of "
            f"{self.levels:,} of {self.of_levels:,} pairs. Before, the routing had "
            f"{counted(self.lanes_before, 'lane')} and a max load of {self.load_before:,.0f}."
        )
        if self.idle_channels:
            idle = counted(self.idle_channels, "direction")
            lines.append(f"Added links are idle in {idle}. Routing afresh may use them.")
        if self.had_loop:
            lines.append("The old tables can deadlock on one lane, and their SLs are not known.")
        if self.lids_moved:
            lines.append(
                "LIDs have changed too, so the switches do not hold what the upload plan assumes."
            )
        return lines + self._lines_on_upload()

    def _lines_on_upload(self) -> list[str]:
        """The sentences on the upload plan, and on what can go wrong while it is carried out."""
        if not self.steps:
            return []
        files = f"{ENTRIES} and {MULTICAST_LINKS}"
        if self.upload is Upload.AT_ONCE:
            said = (
                "There are no safe steps from or to tables that can deadlock on one lane. The "
                f"plug-in, like stock OpenSM, makes all changes at once: {AT_RISK}. They are "
                f"listed in {files}."
            )
            if self.levels:
                said += " Open connections keep their old SLs, so load it while no job runs."
            return [said]
        steps = counted(self.steps, "step")
        said = f"Upload plan, as the plug-in carries it out: {steps}, in {files}."
        if self.upload is Upload.SAFE:
            said += " No mixture of old and new entries within a step can deadlock."
        elif self.steps == 1:
            said += f" It mends the broken routes at once, and {AT_RISK}."
        else:
            said += f" The first mends the broken routes at once, and {AT_RISK}; the rest are safe."
        if self.steps > 1:
            said += " Loading the export makes all steps at once, which is not safe under traffic."
        return [said]
