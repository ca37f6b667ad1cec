"""Decide which traffic a goal is measured under. No other code does.

A goal takes its own traffic if it names any, and else the campaign's default. The answer depends
on the goal's table and on that default alone, never on the campaign's other goals.
"""

from pathlib import PurePath
from typing import NamedTuple

from optnet.campaign.read.settings import MeasureSettings
from optnet.campaign.read.source import CampaignSource
from optnet.evaluators.objective import Objective, TrafficUse
from optnet.helpers.errors import InputError
from optnet.problems.campaign_problem import TrafficOptions
from optnet.problems.problem import ProblemOptions
from optnet.simulator.settings import SimulationSettings

UNIFORM = "uniform"
USUAL_COLLECTIVE = "shift"


class GoalTraffic(NamedTuple):
    """The traffic of one goal, in the campaign's own words, which may name parameters."""

    names: list[str]  # Without any, a count takes all pairs of hosts alike.
    mapping: str
    allocations: str  # the file of jobs that each run the traffic, if any
    heading: str  # how the goal's column names it, or "" if the goal's value does not depend on it


class DefaultTraffic(NamedTuple):
    """The traffic of every goal that names none itself."""

    name: str | None  # None if the campaign names no traffic
    mapping: str
    place: str  # where the campaign names it, for messages
    is_placed_job: bool  # whether it is that of the job whose ranks the problem places

    def for_goal(self, table: MeasureSettings, objective: Objective) -> GoalTraffic:
        """Return the traffic under which `objective` is measured, as `table` asks for it."""
        names = table.traffic or self._names_for(table, objective.traffic)
        mapping = table.mapping or self.mapping
        allocations = table.allocations or ""
        shows_traffic = objective.traffic is not TrafficUse.NONE
        if objective.traffic is TrafficUse.SETTINGS:
            # A user's code may measure anything, so traffic is shown only if it was asked for.
            shows_traffic = is_told_the_traffic(objective) and bool(table.traffic or self.name)
        heading = _heading(names, mapping, allocations) if shows_traffic else ""
        return GoalTraffic(names, mapping, allocations, heading)

    def _names_for(self, table: MeasureSettings, use: TrafficUse) -> list[str]:
        if use is TrafficUse.NONE:
            return []
        # Phases and jobs need a collective, which the default traffic is not in general.
        needs_collective = use is TrafficUse.PHASES or table.allocations
        if needs_collective and not self.is_placed_job:
            return [USUAL_COLLECTIVE]
        if self.name is not None:
            return [self.name]
        return [] if use is TrafficUse.WEIGHTS else [UNIFORM]

    def written_into_options(self, options: ProblemOptions) -> ProblemOptions:
        """Return the keys of [problem] with this default filled in, if the problem is built in."""
        if not isinstance(options, TrafficOptions):
            return options
        return options.model_copy(update={"traffic": self.name, "mapping": self.mapping})

    @property
    def simulation_keys(self) -> dict[str, str]:
        """This default as keys of [simulation]."""
        return {"traffic": self.name or UNIFORM, "mapping": self.mapping}


def is_told_the_traffic(objective: Objective) -> bool:
    """Whether a user's objective can see the traffic: it is a program, or it takes `settings`."""
    return objective.is_program or "settings" in getattr(objective.measure, "requested", ())


def _heading(names: list[str], mapping: str, allocations: str) -> str:
    """Describe traffic for the heading of a column. Files are named without their folders."""
    if not names:
        return "all pairs"
    heading = " and ".join(PurePath(name).name for name in names)
    if allocations:
        heading += f" in the jobs of {PurePath(allocations).name}"
    if mapping != "linear":
        heading += f", mapping {PurePath(mapping).name}"
    return heading


def read_default_traffic(
    source: CampaignSource, options: ProblemOptions, simulation: SimulationSettings
) -> DefaultTraffic:
    """Read the default from [problem] or [simulation], and refuse two that differ.

    The keys of a user's problem are its own, so then only [simulation] counts.
    """
    name = None if simulation.traffic.strip().lower() == UNIFORM else simulation.traffic
    mapping = simulation.mapping
    place = source.place("simulation", "traffic")
    if not isinstance(options, TrafficOptions):
        return DefaultTraffic(name, mapping, place, is_placed_job=False)
    if options.traffic is not None:
        name = options.traffic
        place = source.place("problem", "traffic")
    if "mapping" in options.model_fields_set:
        mapping = options.mapping
    default = DefaultTraffic(name, mapping, place, options.places_ranks)
    for key in ("traffic", "mapping"):
        simulated = getattr(simulation, key)
        is_in_both = key in simulation.model_fields_set and key in options.model_fields_set
        if is_in_both and getattr(options, key) not in (None, simulated):
            raise InputError(
                f"{source.place('simulation', key)}: [problem] names another {key}, and a campaign "
                f'has one default. Move {key} = "{simulated}" into each objective, constraint or '
                "figure that needs it."
            )
    return default
