"""The tables of a campaign file, and the keys that each may have."""

import shlex
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, JsonValue, field_validator, model_validator

from optnet.evaluators.objective import Direction
from optnet.evaluators.registry import with_known_answers
from optnet.helpers.errors import InputError
from optnet.helpers.validation import StrictModel
from optnet.parameters.formulas import Formula
from optnet.parameters.texts import written
from optnet.routing.repair.repairer import checked_effort
from optnet.searches.settings import BUDGETS, SearchSettings
from optnet.simulator.settings import SimulationSettings

DEFAULT_EVALUATIONS = 100
# Top-level keys that earlier releases had, and what to do in their place
REMOVED_KEYS = {
    "share_traffic": (
        "Remove it. If it was false, move traffic and mapping into each objective, constraint or "
        "figure that they are meant for."
    ),
    "link_rates": (
        "Remove it. If it was false, put equal-rates: before the fabric, as in fabric = "
        '"equal-rates:cluster.topo".'
    ),
}
SHELL_WORDS = {"|", "||", "&&", ";", "<", ">", ">>", "2>", "2>&1"}


class MeasureSettings(StrictModel):
    """The keys that objectives and constraints share."""

    name: str
    label: str | None = None
    command: list[str] | None = Field(default=None, min_length=1, max_length=1000)
    formula: str | None = None
    field: str | None = None  # of a program's JSON, or of a function's dictionary
    # The built-in objective to whose known answers `optnet check` holds a function or a program
    measures: Annotated[str, AfterValidator(with_known_answers)] | None = None
    params: dict[str, JsonValue] = Field(default={})
    traffic: list[str] = Field(default=[], max_length=64)
    mapping: str | None = None
    allocations: str | None = None  # a file of jobs, each of which runs the collective
    failures: int = Field(default=0, ge=0, le=1000)
    failed_links: int = Field(default=1, ge=1)
    repair_effort: float = 0  # after each failure; the word "plugin" is read as the plug-in's
    combine: Literal["mean", "worst"] = "mean"
    stripe: bool = True  # else it is measured on the base LIDs alone

    @field_validator("traffic", mode="before")
    @classmethod
    def _one_or_several(cls, traffic: object) -> object:
        """Take one name of traffic as a list of one."""
        return [traffic] if isinstance(traffic, str) else traffic

    @field_validator("repair_effort", mode="before")
    @classmethod
    def _a_number_or_plugin(cls, effort: object) -> float:
        return checked_effort(str(effort))

    @field_validator("command", mode="before")
    @classmethod
    def _words(cls, command: object) -> object:
        """Split a command that is one text into words, and write any numbers in it as texts."""
        if isinstance(command, str):
            command = shlex.split(command)
            if not SHELL_WORDS.isdisjoint(command):
                raise ValueError("a command runs without a shell. Put these steps in a script")
        if isinstance(command, list):
            return [written(one) if isinstance(one, int | float) else one for one in command]
        return command

    @model_validator(mode="before")
    @classmethod
    def _a_formula_needs_no_name(cls, table: Any) -> Any:
        has_formula = isinstance(table, dict) and isinstance(table.get("formula"), str)
        return {"name": table["formula"]} | table if has_formula else table

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        """Refuse a table that mixes the keys of a formula, a command and a function."""
        if self.formula is not None and (self.command or self.params or self.field):
            raise ValueError("a formula takes no command, params or field. Remove them")
        if self.command and self.params:
            raise ValueError("a command takes no params. Put them among its words")
        return self

    @model_validator(mode="after")
    def _details_need_failures(self) -> Self:
        if self.failed_links > 1 and not self.failures:
            raise ValueError("failed_links needs a number of failures to try. Add failures = 10")
        if self.repair_effort and not self.failures:
            raise ValueError("repair_effort needs a number of failures to try. Add failures = 10")
        return self

    @property
    def defining_key(self) -> str:
        """The key that says what is measured, which messages point to."""
        if self.command:
            return "command"
        return "formula" if self.formula else "name"

    @property
    def has_variants(self) -> bool:
        """Whether the table names traffic or failures of its own, whose values are combined."""
        return bool(self.traffic or self.failures)

    def label_for(self, objective: str) -> str:
        """Return the goal's key in results: its label, or else one made from its name."""
        if self.label:
            return self.label
        name = self.name if self.command or self.formula else self.field or objective
        if not self.stripe:
            name = f"base {name}"
        return f"{self.combine} {name}" if self.has_variants else name

    def direction_of(self, usual: Direction) -> Direction:
        """Return whether the goal is lowered or raised, given its objective's `usual` way."""
        return usual


class ObjectiveSettings(MeasureSettings):
    """An [[objective]] table: a figure by which designs are ranked."""

    direction: Direction | None = None
    reference: float | None = None  # where a front's hypervolume starts

    def direction_of(self, usual: Direction) -> Direction:
        return self.direction or usual


class ConstraintSettings(MeasureSettings):
    """A [[constraint]] table: a figure that must stay within limits."""

    at_most: float | None = None
    at_least: float | None = None

    @model_validator(mode="before")
    @classmethod
    def _a_condition_must_hold(cls, table: Any) -> Any:
        """Give a formula that is a condition the limit `at_least = 1`, so that it must be true."""
        if not (isinstance(table, dict) and isinstance(table.get("formula"), str)):
            return table
        try:
            is_condition = Formula(table["formula"]).is_condition
        except InputError as error:
            raise ValueError(str(error).rstrip(".")) from None
        return {"at_least": 1} | table if is_condition and "at_most" not in table else table

    @field_validator("at_most", "at_least", mode="before")
    @classmethod
    def _is_held_exactly(cls, limit: object) -> object:
        """Refuse a whole limit that has more digits than a float keeps."""
        if isinstance(limit, int) and abs(limit) < 2**1000 and float(limit) != limit:
            raise ValueError(
                "a limit has about 16 exact digits, and this needs more. Write it into the "
                f'formula, as in formula = "... >= {limit}"'
            )
        return limit

    @model_validator(mode="after")
    def _has_a_range(self) -> Self:
        if self.at_most is None and self.at_least is None:
            raise ValueError("this constraint has no limit. Add at_most or at_least")
        if self.at_most is not None and self.at_least is not None and self.at_most < self.at_least:
            raise ValueError("at_most is below at_least. Swap them")
        return self

    def direction_of(self, usual: Direction) -> Direction:
        """Return the direction that makes the worst of several cases the one to break the limit."""
        if not self.has_variants:
            return usual
        return "min" if self.at_least is None else "max"


class FinalistSettings(MeasureSettings):
    """The objective that chooses among the search's best designs."""

    count: int = Field(default=4, ge=2, le=64)
    within: float = Field(default=0.01, ge=0)  # the share by which one may trail on the first goal
    direction: Direction | None = None

    def direction_of(self, usual: Direction) -> Direction:
        return self.direction or usual


class CampaignSimulation(SimulationSettings):
    """The [simulation] table."""

    load: float = Field(default=0.1, gt=0, le=1)  # at which latency is measured


class EvaluatorSettings(StrictModel):
    """The [evaluator] table: how designs and baselines are measured."""

    timeout: float | None = Field(default=None, gt=0, le=10**8)
    fresh_seeds: int = Field(default=5, ge=2, le=1000)
    race: bool = True  # else every candidate is measured once, in full
    redraw: bool = True  # whether seeds draw random traffic anew, and jitter traces
    baselines: bool = True
    against: list[str] = Field(default=[], max_length=16)  # more baselines: names, runs or tables
    least_gain: float = Field(default=0, ge=0, le=1)  # the share by which to beat runs and tables


class CampaignSettings(StrictModel):
    """All the tables of a campaign."""

    seed: int = Field(default=1, ge=0)
    problem: dict[str, Any]  # each kind of problem has its own keys
    search: SearchSettings = SearchSettings()
    objective: list[ObjectiveSettings] = Field(default=[], max_length=32)
    constraint: list[ConstraintSettings] = Field(default=[], max_length=32)
    figure: list[MeasureSettings] = Field(default=[], max_length=32)  # shown, but not sought
    finalists: FinalistSettings | None = None
    simulation: CampaignSimulation = CampaignSimulation()
    evaluator: EvaluatorSettings = EvaluatorSettings()

    @property
    def measures(self) -> list[MeasureSettings]:
        """The tables of all objectives, constraints, figures and finalists."""
        tables: list[MeasureSettings] = [*self.objective, *self.constraint, *self.figure]
        return [*tables, self.finalists] if self.finalists else tables

    def with_defaults(self, objectives: Sequence[str]) -> Self:
        """Fill in the default budget, and the problem's `objectives`, where none are given."""
        search = self.search
        if not any(getattr(search, key) for key in BUDGETS):
            search = search.model_copy(update={"evaluations": DEFAULT_EVALUATIONS})
        asked = self.objective or [ObjectiveSettings(name=name) for name in objectives]
        return self.model_copy(update={"search": search, "objective": asked})

    def with_default_driver(self, driver: str) -> Self:
        """Choose `driver`, unless [search] names one or has a key of the local search."""
        if self.search.model_fields_set & {"driver", "method", "kick", "temperature"}:
            return self
        return self.model_copy(update={"search": self.search.model_copy(update={"driver": driver})})
