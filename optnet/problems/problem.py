"""What a problem is: a space of genomes, their designs, and what to compare those with."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from optnet.compiled import Array
from optnet.evaluators.objective import Objective
from optnet.loading import load_fabric
from optnet.network.fabric import Fabric
from optnet.routing.design import Design
from optnet.searches.space import Genome, Space
from optnet.validation import Table


class ProblemOptions(Table):
    """The [problem] table. Each kind adds its own keys."""

    kind: str
    fabric: str


@dataclass(frozen=True)
class Brief:
    """What a problem is told about its campaign."""

    measured: Sequence[Objective]
    ranked: int | None = None  # how many of those are objectives; the rest serve constraints
    driver: str = "local"
    folder: Path = Path()  # relative paths start here
    place: Callable[[str], str] = str  # where one of its keys was written, for messages
    most_lanes: int | None = None  # by a constraint
    pareto: bool = False

    @property
    def goals(self) -> list[str]:
        """The objectives in rank order, with a sign on those that are maximised."""
        return [
            f"-{goal.name}" if goal.direction == "max" else goal.name
            for goal in self.measured[: self.ranked]
        ]


class Problem(Space):
    Options: ClassVar[type[ProblemOptions]] = ProblemOptions
    default_objectives: ClassVar[tuple[str, ...]] = ("max-load",)
    figures: tuple[str, ...] = ()  # cheap objectives that every result shows

    improves_in_threads = False  # for an `improve` that is compiled and changes nothing shared

    demand: Array | None = None  # weights for max-load, in place of host pairs
    is_infeasible = False  # proven: no design meets the limits

    @classmethod
    def create(cls, options: Any, brief: Brief) -> "Problem":
        return cls(options, brief)

    def __init__(self, options: Any, brief: Brief) -> None:
        """Check the input; leave slow work to `prepare`."""
        self.options, self._folder = options, brief.folder
        self.bounds: dict[str, float] = {}  # proven lower bounds, by objective

    @cached_property
    def fabric(self) -> Fabric:
        return load_fabric(self.options.fabric, self._folder)

    def prepare(self) -> None:
        """Work that is done once, before the problem is sent to the workers."""

    @abstractmethod
    def decode(self, genome: Genome) -> Design: ...

    def baselines(self) -> dict[str, Callable[[], Design | list[Design]]]:
        """A baseline of several designs is reported by their mean."""
        return {}

    def excess(self, design: Design) -> float:
        """How far a design is outside the problem's limits; 0 within them."""
        return 0.0

    def write_outputs(self, genome: Genome, folder: Path) -> list[str]:
        """Write the files that put the best design to use, and return what to tell the user."""
        return []

    def notes(self) -> list[str]:
        return list(self.fabric.notes)
