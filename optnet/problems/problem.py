"""What a problem is: a space of genomes, their designs, and what to compare those with."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from optnet.compiling.kernels import Array
from optnet.designs.design import Design
from optnet.evaluators.builtin import LANES
from optnet.evaluators.goal import Constraint, Goal
from optnet.evaluators.objective import Objective, TrafficUse
from optnet.loading import load_fabric
from optnet.network.fabric import Fabric
from optnet.network.traffic.workload import Workload
from optnet.parameters.combinations import Combinations
from optnet.problems.outputs import Output
from optnet.routing.base import Routing
from optnet.searches.space import Genome, Space
from optnet.simulator.settings import SimulationSettings
from optnet.store.folders import Draft
from optnet.validation import Table


class ProblemOptions(Table):
    """The [problem] table. Each kind adds its own keys."""

    places_ranks: ClassVar[bool] = False  # then its traffic is that of every objective
    kind: str
    fabric: str
    compute_nodes: str | None = None


class TrafficOptions(ProblemOptions):
    """The keys of the built-in problems. The campaign resolves them into its goals."""

    traffic: str | None = None
    mapping: str = "linear"


@dataclass(frozen=True)
class ProblemContext:
    """What a problem is told about its campaign."""

    goals: Sequence[Goal] = ()  # in the order that ranks designs
    constraints: Sequence[Constraint] = ()
    workload: Workload | None = None  # weights the problem's figures and limits
    pareto: bool = False
    folder: Path = Path()  # relative paths start here
    place: Callable[[str], str] = str  # where one of its keys was written, for messages
    read_fabric: Callable[[str], Fabric] = load_fabric
    given: Mapping[str, Any] = field(default_factory=dict)  # functions, by name
    settings: SimulationSettings = field(default_factory=SimulationSettings)
    redraws: bool = True  # whether each seed draws random traffic anew
    combinations: Combinations | None = None  # of the campaign's parameters
    usual_row: Genome | None = None  # the combination that filled the settings
    varied_settings: Mapping[str, str] = field(default_factory=dict)  # texts, by key

    @property
    def has_moving_traffic(self) -> bool:
        """Whether the simulated goals meet other hot links on each seed."""
        drawn = (one.is_random for goal in self.goals if goal.simulated for one in goal.workloads)
        return self.redraws and any(drawn)

    @property
    def measured(self) -> list[Goal]:
        return [*self.goals, *(constraint.goal for constraint in self.constraints)]

    def seeks(self, objective: Objective) -> bool:
        """Whether the first goal is to minimise it."""
        return bool(self.goals) and self.goals[0].minimises(objective)

    @property
    def most_lanes(self) -> int | None:
        """By a constraint."""
        limits = [one.at_most for one in self.constraints if one.goal.measures(LANES)]
        return min((int(limit) for limit in limits if 1 <= limit < math.inf), default=None)


class StandIn(NamedTuple):
    design: Design
    reason: str


class Problem(Space):
    Options: ClassVar[type[ProblemOptions]] = ProblemOptions
    default_objectives: ClassVar[tuple[str, ...]] = ("max-load",)
    tolerates_loop = False  # in a routing that it was given, and does not change
    figures: tuple[str, ...] = ()  # cheap objectives that every result shows

    runs_users_code = False  # as a built-in problem, when it decodes
    improves_in_threads = False  # for an `improve` that is compiled and changes nothing shared

    demand: Array | None = None  # weights for max-load, where the campaign names no traffic
    typical: Routing | None = None  # it has the abilities of all its designs, if not a table's
    is_infeasible = False  # proven: no design meets the limits
    baselines_compete = True  # else its own are only shown, and never become the result
    listing_is_whole = True  # else trying every genome proves nothing
    refining_share = 0.0  # of a budget in seconds, that is left for `refined`
    output_files: tuple[str, ...] = ()  # all that `write_outputs` may write

    def __init__(self, options: Any, context: ProblemContext) -> None:
        """Check the input; leave slow work to `prepare`."""
        self.options, self._read_fabric = options, context.read_fabric
        # Proven lower bounds that hold without traffic, by objective
        self.bounds: dict[str, float] = {}

    @cached_property
    def fabric(self) -> Fabric:
        return self._read_fabric(self.options.fabric)

    @property
    def cabling_digest(self) -> str | None:
        """Of the fabric, unless that is too large to build and so was never asked for."""
        return self.fabric.cabling_digest if "fabric" in vars(self) else None

    def placing(self, workload: Workload) -> Workload:
        """The traffic as one of its designs meets it."""
        return workload

    def prepare(self) -> None:
        """Work that is done once, before the problem is sent to the workers."""

    @abstractmethod
    def decode(self, genome: Genome) -> Design: ...

    def parameters_of(self, genome: Genome) -> dict[str, Any]:
        """For the history, also where the genome makes no design."""
        return {}

    def baselines(self) -> dict[str, Callable[[], Design | list[Design]]]:
        """A baseline of several designs is reported by their mean."""
        return {}

    def bound_on(self, goal: Goal) -> float | None:
        """A proven lower bound, once the problem is prepared."""
        weighted = goal.workloads and goal.objective.traffic is not TrafficUse.NONE
        applies = not goal.failures and (goal.objective.is_plugin or not weighted)
        return self.bounds.get(goal.objective.name) if applies else None

    def excess(self, design: Design) -> float:
        """How far a design is outside the problem's limits; 0 within them."""
        return 0.0

    def admits(self, design: Design) -> bool:
        """Whether a baseline keeps the problem's limits, and so may become the result."""
        return not self.excess(design)

    def genome_of(self, design: Design) -> Genome | None:
        """That of an admitted baseline, or of a design near it, for the search to start from."""
        return None

    def refined(self, design: Design, deadline: float, share: float = 1) -> Design:
        """By that share of the work that only a winner is worth. It is used unless worse."""
        return design

    def stand_in(self, best: Design, baselines: Mapping[str, Design]) -> StandIn | None:
        """What to hand out in place of the search's best design, if that cannot be used."""
        return None

    def given_loops(self) -> dict[str, Design]:
        """The routings that it was given, by name, as far as they can deadlock."""
        return {}

    def write_outputs(self, design: Design, genome: Genome | None, draft: Draft) -> list[Output]:
        """Write the files that put the result to use. A baseline that won has no genome."""
        return []

    def notes(self) -> list[str]:
        return list(self.fabric.notes)


class ProblemKind(NamedTuple):
    """What `kind` names. Its options may choose among several problems."""

    Options: type[ProblemOptions]
    default_objectives: tuple[str, ...]
    create: Callable[[Any, ProblemContext], Problem]
    simulated_driver: str = "local"  # the default, where the first objective is simulated
    counted_driver: str = "local"
    has_parameters: bool = False  # which the campaign's texts may name
