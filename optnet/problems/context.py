"""What a problem is told about the campaign that it is part of."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from optnet.designs.earlier_run import EarlierRun
from optnet.designs.loading import load_fabric
from optnet.evaluators.builtin import LANES
from optnet.evaluators.goal import Constraint, Goal
from optnet.evaluators.objective import Objective, TrafficUse
from optnet.helpers.user_code.registry import Plugins
from optnet.network.fabric import Fabric
from optnet.parameters.combinations import Combinations
from optnet.searches.space import Genome
from optnet.simulator.settings import SimulationSettings
from optnet.traffic.workload import Workload


@dataclass(frozen=True)
class ProblemContext:
    """The goals, limits and settings of a campaign, which a problem may suit its search to."""

    goals: Sequence[Goal] = ()  # in the order that ranks designs
    constraints: Sequence[Constraint] = ()
    default_workload: Workload | None = None  # None if the campaign names no default traffic
    pareto: bool = False
    folder: Path = Path()  # relative paths start here
    place: Callable[[str], str] = str  # where one of its keys was written, for messages
    read_fabric: Callable[..., Fabric] = load_fabric  # It takes a text, and the keyword `site`.
    earlier_run: EarlierRun = field(default_factory=EarlierRun)  # whose settings this one keeps
    given: Mapping[str, Any] = field(default_factory=dict)  # functions, by name
    plugins: Plugins = field(default_factory=Plugins)  # It keeps the user's files for the workers.
    settings: SimulationSettings = field(default_factory=SimulationSettings)
    redraws: bool = True  # whether each seed draws random traffic anew
    combinations: Combinations | None = None  # of the campaign's parameters
    usual_row: Genome | None = None  # the combination that filled the settings
    varied_settings: Mapping[str, str] = field(default_factory=dict)  # texts, by key

    @property
    def workload(self) -> Workload | None:
        """The traffic that a problem's own search should suit, or None for all pairs alike.

        That is the campaign's default, or else the one traffic that the first goal names. It only
        steers the search: figures and limits never depend on it.
        """
        if self.default_workload or not self.goals:
            return self.default_workload
        first = self.goals[0]
        if len(first.workloads) != 1 or first.objective.traffic is TrafficUse.PHASES:
            return None
        (workload,) = first.workloads
        return None if workload.template.strip().lower() == "uniform" else workload

    @property
    def has_moving_traffic(self) -> bool:
        """Whether the simulated goals meet other hot links on each seed."""
        drawn = (one.is_random for goal in self.goals if goal.simulated for one in goal.workloads)
        return self.redraws and any(drawn)

    @property
    def steady_workload(self) -> Workload | None:
        """The traffic to balance routes for. That is `workload`, unless each seed draws it anew,
        since routes for one draw would be poor on the next."""
        workload = self.workload
        return None if workload and workload.is_random and self.has_moving_traffic else workload

    @property
    def measured(self) -> list[Goal]:
        """The goals that rank designs, and then those of the constraints."""
        return [*self.goals, *(constraint.goal for constraint in self.constraints)]

    def seeks(self, objective: Objective) -> bool:
        """Whether the first goal is to minimise `objective`."""
        return bool(self.goals) and self.goals[0].minimises(objective)

    @property
    def most_lanes(self) -> int | None:
        """The most lanes that the constraints allow, or None if they set no limit."""
        limits = [one.at_most for one in self.constraints if one.goal.measures(LANES)]
        return min((int(limit) for limit in limits if 1 <= limit < math.inf), default=None)
