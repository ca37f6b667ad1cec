"""The [search] table of a campaign."""

from typing import Literal

from pydantic import Field, JsonValue

from optnet.helpers.validation import StrictModel

BUDGETS = ("evaluations", "rounds", "seconds", "simulated_cycles")


class SearchSettings(StrictModel):
    """The driver, its settings and the budgets. The search ends when any budget is spent."""

    driver: str = "local"
    evaluations: int | None = Field(default=None, ge=1, le=10**9)
    rounds: int | None = Field(default=None, ge=1, le=10**9)
    seconds: float | None = Field(default=None, gt=0, le=10**8)
    simulated_cycles: int | None = Field(default=None, ge=1, le=10**18)
    start: Literal["baselines", "random"] = "baselines"
    improve: bool = True
    pareto: bool = False
    params: dict[str, JsonValue] = Field(default={})  # for a plug-in driver
    # Proposals a round. It is not tied to the number of jobs, so that results are not either.
    batch: int | None = Field(default=None, ge=1, le=10_000)

    screen: int = Field(default=4, ge=1, le=100)  # genetic and local: children for each proposal
    aim: float = Field(default=0.5, ge=0, le=1)  # genetic and local: the share of aimed moves
    fair: bool = False  # random: with the starts and `improve` that other drivers have
    method: Literal["iterated", "annealing", "tabu"] = "iterated"  # local
    kick: int = Field(default=1, ge=0, le=1000)  # local
    temperature: float = Field(default=0.02, gt=0)  # local
    population: int = Field(default=16, ge=2, le=10_000)  # genetic
    crossover: float = Field(default=0.7, ge=0, le=1)  # genetic
    mutation: float = Field(default=0.5, ge=0, le=1)  # genetic
    solver_time: float = Field(default=10.0, gt=0)  # cpsat, in deterministic seconds
