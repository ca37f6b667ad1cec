"""The tables of a campaign."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from optnet.evaluators.simulator.settings import SimulationSettings
from optnet.searches.settings import SearchSettings

DEFAULT_EVALUATIONS = 100


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class ObjectiveSettings(_Table):
    name: str
    direction: Literal["min", "max"] | None = None


class CampaignSimulation(SimulationSettings):
    load: float = Field(default=0.1, gt=0, le=1)  # at which latency is measured


class EvaluatorSettings(_Table):
    timeout: float | None = Field(default=None, gt=0, le=10**8)
    fresh_seeds: int = Field(default=5, ge=2, le=1000)


class CampaignSettings(_Table):
    seed: int = Field(default=1, ge=0)
    problem: dict[str, Any]  # each kind of problem has its own keys
    search: SearchSettings = SearchSettings()
    objective: list[ObjectiveSettings] = Field(default=[], max_length=32)
    simulation: CampaignSimulation = CampaignSimulation()
    evaluator: EvaluatorSettings = EvaluatorSettings()
