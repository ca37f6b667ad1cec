"""Decide which traffic a goal is measured under. No other code does.

A goal takes its own traffic if it names any, and else the campaign's default. The answer depends
on the goal's table and on that default alone, never on the campaign's other goals.
"""

from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import NamedTuple

from optnet.campaign.read.settings import MeasureSettings
from optnet.campaign.read.source import CampaignSource
from optnet.evaluators.goal import Goal
from optnet.evaluators.objective import Objective, TrafficUse
from optnet.helpers.errors import InputError
from optnet.parameters.texts import names_in
from optnet.problems.campaign_problem import CampaignProblem, TrafficOptions
from optnet.problems.problem import ProblemOptions
from optnet.simulator.settings import SimulationSettings
from optnet.traffic.workload import UnusedMapping

UNIFORM = "uniform"
USUAL_COLLECTIVE = "shift"
LONGEST_LIST = 40  # characters, of the variants of one traffic in a heading


class GoalTraffic(NamedTuple):
    """The traffic of one goal, in the campaign's own words, which may name parameters."""

    names: list[str]  # Without any, a count takes all pairs of hosts alike.
    mapping: str
    allocations: str  # the file of jobs that each run the traffic, if any
    heading: str  # how the goal's column names it, or "" if the goal's value does not depend on it
    has_own_mapping: bool  # whether the goal's table gave the mapping, and not the default
    why_unmapped: tuple[str, ...] = ()  # why the mapping does not count, for some or all names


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
        heading = ""
        if shows_traffic:
            heading = _heading(names, mapping, allocations, unused=[None] * len(names))
        return GoalTraffic(names, mapping, allocations, heading, bool(table.mapping))

    def as_applied(self, traffic: GoalTraffic, goal: Goal, problem: CampaignProblem) -> GoalTraffic:
        """Return a goal's `traffic` with a heading that names the mapping only where it counts on
        the problem's fabric, and with the reasons where it does not."""
        use = goal.objective.traffic
        # A user's code is told the mapping, and may do anything with it.
        if traffic.mapping == "linear" or use is TrafficUse.SETTINGS:
            return traffic
        if use is TrafficUse.NONE:
            if traffic.has_own_mapping:
                return traffic._replace(why_unmapped=("that figure takes no traffic",))
            return traffic
        if not traffic.names:
            return traffic._replace(why_unmapped=("all pairs of hosts count alike",))
        unused: list[UnusedMapping | None] = []
        for name, workload in zip(traffic.names, goal.workloads, strict=True):
            if self.is_placed_job:
                unused.append(UnusedMapping("each design places the ranks itself"))
            elif _may_vary_in_its_ranks(name):
                unused.append(None)
            else:
                unused.append(workload.unused_mapping(problem.fabric))
        return traffic._replace(
            heading=_heading(traffic.names, traffic.mapping, traffic.allocations, unused),
            why_unmapped=tuple(dict.fromkeys(one.reason for one in unused if one)),
        )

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


def notes_on_mappings(traffic: Mapping[str, GoalTraffic]) -> list[str]:
    """A note for each mapping that does not count for some goals. `traffic` is by their labels."""
    labels: dict[tuple[str, str], list[str]] = {}
    for label, one in traffic.items():
        for reason in one.why_unmapped:
            labels.setdefault((PurePath(one.mapping).name, reason), []).append(label)
    return [
        f"The mapping {mapping} does not count for {' and '.join(unmapped)}, since {reason}."
        for (mapping, reason), unmapped in labels.items()
    ]


def _may_vary_in_its_ranks(name: str) -> bool:
    """Whether a parameter chooses the kind of a traffic or its `ranks`, so that a mapping may count
    for some designs and not for others."""
    return bool(names_in(name.partition(":")[0])) or "ranks={" in name


def _heading(
    names: list[str], mapping: str, allocations: str, unused: Sequence[UnusedMapping | None]
) -> str:
    """Describe traffic for the heading of a column. Files are named without their folders.

    `unused` has an entry for each name, which is None unless that traffic ignores the mapping.
    """
    if not names:
        return "all pairs"
    shown = [PurePath(name).name for name in names]
    heading = " and ".join(shown)
    kinds = {name.partition(":")[0] for name in shown}
    if len(shown) > len(kinds) == 1 and len(heading) > LONGEST_LIST:
        heading = f"{len(shown)} kinds of {kinds.pop()}"
    if allocations:
        heading += f" in the jobs of {PurePath(allocations).name}"
    by_placement: dict[str, list[str]] = {}
    for name, instead in zip(shown, unused, strict=True):
        if instead and instead.order:
            by_placement.setdefault(f"ranks by {instead.order}", []).append(name)
        elif not instead and mapping != "linear":
            by_placement.setdefault(f"mapping {PurePath(mapping).name}", []).append(name)
    for placement, placed in by_placement.items():
        heading += f", {placement}"
        if placed != shown:
            heading += f" for {' and '.join(placed)}"
    return heading


def read_default_traffic(
    source: CampaignSource, options: ProblemOptions, simulation: SimulationSettings
) -> DefaultTraffic:
    """Read the default from [problem] or [simulation], and refuse two that differ.

    If a user's problem has its own keys of those names, only [simulation] counts.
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
