"""A problem as a campaign sees it, with the optional parts that only built-in problems have."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from optnet.designs.design import Design
from optnet.evaluators.goal import Goal
from optnet.evaluators.objective import TrafficUse
from optnet.helpers.outputs import Output
from optnet.network.fabric import Fabric
from optnet.problems.context import ProblemContext
from optnet.problems.exhibits import Exhibit
from optnet.problems.findings import Findings
from optnet.problems.problem import Problem, ProblemOptions
from optnet.routing.base import Routing
from optnet.searches.space import Genome, Space
from optnet.store.folders import Draft
from optnet.traffic.workload import Workload


class TrafficOptions(ProblemOptions):
    """The keys that all built-in problems have. The campaign resolves them into its goals."""

    places_ranks: ClassVar[bool] = False  # If it does, its traffic is that of every objective.
    traffic: str | None = None
    mapping: str = "linear"


class Replacement(NamedTuple):
    """A design that is handed out in place of the search's best, and why."""

    design: Design
    reason: str


class CampaignProblem(Space, Problem):
    """The base of the built-in problems. Every member that it adds has a default that does nothing.

    What few problems need is in the optional bases below. A user's problem never derives from any
    of these. `UserProblem` wraps it instead.
    """

    output_files: tuple[str, ...] = ()  # all that `write_outputs` may write
    figures: tuple[str, ...] = ()  # cheap objectives that every result shows

    # A routing of the kind that this problem's designs have, unless those are plain tables.
    # Campaigns use it to refuse objectives that cannot be measured.
    example_routing: Routing | None = None
    runs_users_code = False  # Then an error in it fails one evaluation, and is no bug of optnet's.
    improves_in_threads = False  # This suits a compiled `improve` that changes nothing shared.

    has_network = True  # If this is false, its fabric only stands in, and must not be measured.
    adds_cables_without_lengths = False  # Then the length of its cables cannot be measured.
    repeats_designs = False  # Then genomes that differ may stand for one design.

    is_infeasible = False  # It is proven that no design meets the limits.
    listing_is_whole = True  # If this is false, trying every genome proves nothing.
    baselines_compete = True  # If this is false, they are shown but never become the result.
    baseline_in_use: str | None = None  # the name of the baseline that the user has now, if any

    def __init__(self, options: Any, context: ProblemContext) -> None:
        """Check the input. Slow work is left to `prepare`."""
        super().__init__(options, context)
        # Proven lower bounds that hold without traffic, by the objective's name
        self.bounds: dict[str, float] = {}
        self.earlier_run = context.earlier_run

    def prepare(self) -> None:
        """Do the slow work that is needed once, before the problem is sent to the workers."""

    @property
    def built_fabric(self) -> Fabric | None:
        """The problem's fabric, or None if the problem does without building it."""
        return self.fabric

    def bound_on(self, goal: Goal) -> float | None:
        """A proven lower bound on `goal`, or None. The problem must have been prepared."""
        is_weighted = goal.workloads and goal.objective.traffic is not TrafficUse.NONE
        if goal.failures or is_weighted:
            return None
        return self.bounds.get(goal.objective.name)

    def excess(self, design: Design) -> float:
        """How far a design is outside the problem's limits. It is 0 within them."""
        return 0.0

    def admits(self, design: Design) -> bool:
        """Whether a baseline keeps the problem's limits, and so may become the result."""
        return not self.excess(design)

    def keeps_the_rules(self, design: Design) -> bool:
        """Whether a baseline keeps all that is asked of the result, so that it is fair to compare
        the two."""
        return self.admits(design)

    def genome_of(self, design: Design) -> Genome | None:
        """The genome of an admitted baseline, or of a design near it, to start the search from."""
        return None

    def given_loops(self) -> dict[str, Design]:
        """Those routings given to the problem that can deadlock, by name."""
        return {}

    def save_export_settings(self, folder: Path) -> None:
        """Store what later exports of this run are to keep: by default, an earlier run's."""
        if self.earlier_run.settings:
            self.earlier_run.settings.save(folder)

    def write_outputs(self, design: Design, genome: Genome | None, draft: Draft) -> list[Output]:
        """Write the files that put the result to use. A baseline that won has no genome."""
        return []

    def closing_outputs(self, findings: Findings) -> list[Output]:
        """What else is to be said once everything is measured, even if no design was found."""
        return []


class PlacesRanks(ABC):
    """An optional base, for a problem whose designs say which host each rank runs on."""

    # Whether the routing that it was given, and does not change, has a credit loop. Designs are
    # then measured despite that.
    tolerates_loop: bool

    @abstractmethod
    def placing(self, workload: Workload) -> Workload:
        """Return `workload` with its ranks placed as they are in one of this problem's designs."""


class RefinesWinner(ABC):
    """An optional base, for a problem with a search that is too slow for any but the winner."""

    refining_share: float  # of a budget in seconds, that is kept back for `refined`

    @abstractmethod
    def refined(self, design: Design, deadline: float, share: float = 1) -> Design:
        """Improve the winning design with the time that is left, or with `share` of that work.

        The result replaces the winner unless it scores worse.
        """


class ReplacesUnusable(ABC):
    """An optional base, for a problem whose best design may fail a last and costly check."""

    @abstractmethod
    def can_hand_out(self, design: Design) -> bool:
        """Whether a baseline passes that check, and so may become the result."""

    @abstractmethod
    def replacement_for(self, best: Design, baselines: Mapping[str, Design]) -> Replacement | None:
        """What to hand out if the search's best design cannot be used. None if it can."""


def _no_exhibits(design: Design) -> list[Exhibit]:
    return []


class ProblemKind(NamedTuple):
    """All that is known of a kind of problem before one is built: its keys, defaults and outputs.

    `create` is a `CampaignProblem` class, or a function that chooses among several by the options.
    """

    Options: type[ProblemOptions]
    default_objectives: tuple[str, ...]
    create: Callable[[Any, ProblemContext], CampaignProblem]
    simulated_driver: str = "local"  # the default if the first objective is simulated
    counted_driver: str = "local"  # the default otherwise
    has_parameters: bool = False  # whether the campaign's texts may name parameters
    outputs: tuple[type[Output], ...] = ()  # the classes that `write_outputs` returns, but remarks
    title: str = ""  # what a run finds, for the heading of its report
    exhibits: Callable[[Design], list[Exhibit]] = _no_exhibits  # how the report shows a design
