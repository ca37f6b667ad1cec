"""Race candidates: a short simulation for all, and more for those that still might win.

This is successive halving (Jamieson and Talwalkar, 2016) on common random numbers. Only a
candidate that runs every stage can become the best. The others get an estimate, and those that
still might win are measured in full when the search ends.
"""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np

from optnet.evaluators.goal import Constraint, Goal, costs_of
from optnet.evaluators.scoring import Score

Cost = tuple[float, ...]
GAPS_KEPT, GAPS_NEEDED = 24, 3
BENEFIT_OF_DOUBT = 1  # standard deviations of a first estimate; later ones must lead outright
CONSTRAINT_MARGIN = 2  # standard errors by which a mean must keep a limit
_RACE_STREAM = 2  # Fresh seeds come from stream 1.


class Stage(NamedTuple):
    fidelity: float
    seeds: int  # the first so many
    share: float  # of those in the stage before, at most


class Run(NamedTuple):
    entrant: int
    fidelity: float
    seed_number: int


# Measures the runs. It may also measure those of the second list, if workers would else be idle.
Measure = Callable[[Sequence[Run], Sequence[Run]], Iterator[tuple[Run, Score]]]


def stages_for(goals: Sequence[Goal], constraints: Sequence[Constraint]) -> list[Stage]:
    """Nothing, if no goal is noisy."""
    noisy = [goal for goal in goals if goal.simulated]
    if not noisy:
        return []
    if not any(goal.objective.shortens for goal in noisy):
        return [Stage(1, 1, 1), Stage(1, 2, 1 / 4), Stage(1, 4, 1 / 2), Stage(1, 8, 1 / 2)]
    stages = [Stage(1 / 6, 1, 1), Stage(1 / 3, 2, 1 / 4), Stage(1, 2, 1 / 4)]
    varies_much = any(goal.is_redrawn for goal in noisy) or any(
        c.goal.simulated for c in constraints
    )
    return stages + [Stage(1, 6, 1)] * varies_much


def race_seed(campaign_seed: int, seed_number: int) -> int:
    """The first is the campaign's own."""
    if not seed_number:
        return campaign_seed
    stream = np.random.SeedSequence(campaign_seed, spawn_key=[_RACE_STREAM, seed_number])
    return int(stream.generate_state(1)[0])


def means_and_margins(
    runs: Sequence[Score], labels: Sequence[str]
) -> tuple[dict[str, float], dict[str, float]]:
    """By label: the mean over a stage's seeds, and the margin by which it must keep a limit."""
    samples = {label: [run.values[label] for run in runs] for label in labels}
    margins = {
        label: CONSTRAINT_MARGIN * stdev(one) / math.sqrt(len(one)) if len(one) > 1 else 0
        for label, one in samples.items()
    }
    return {label: fmean(one) for label, one in samples.items()}, margins


@dataclass(frozen=True)
class Rules:
    stages: Sequence[Stage]
    goals: Sequence[Goal]  # in the order that ranks designs
    constraints: Sequence[Constraint]
    pareto: bool

    def excess(self, values: Mapping[str, float], margins: Mapping[str, float]) -> float:
        """Over the noisy constraints, each narrowed by its margin."""
        return sum(
            rule.narrowed(margins.get(rule.goal.label, 0)).excess(values[rule.goal.label])
            for rule in self.constraints
            if rule.goal.simulated and rule.goal.label in values
        )

    def beats(self, cost: Cost, other: Cost) -> bool:
        if not self.pareto or cost[0] or other[0]:
            return cost < other
        return cost != other and all(a <= b for a, b in zip(cost, other, strict=True))


class Standings:
    """All that later races depend on. It follows from the scores in the order of the journal."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.leaders: dict[Cost, Score] = {}  # the best, or the front
        # By stage and label: how the next stage's value differed, for the latest candidates
        self._gaps: dict[tuple[int, str], deque[float]] = defaultdict(deque)

    def add(self, score: Score) -> None:
        self.add_gaps(score.stages)
        if score.outcome == "ok" and not score.estimated and self.rules.stages:
            cost, beats = (
                (score.excess, *costs_of(self.rules.goals, score.values)),
                self.rules.beats,
            )
            if not any(old == cost or beats(old, cost) for old in self.leaders):
                self.leaders = {
                    old: its for old, its in self.leaders.items() if not beats(cost, old)
                }
                self.leaders[cost] = score

    def add_gaps(self, stages: Sequence[Mapping[str, float]]) -> None:
        for stage in range(len(stages) - 1):
            for label, value in stages[stage].items():
                gaps = self._gaps[stage, label]
                gaps.append(stages[stage + 1][label] - value)
                if len(gaps) > GAPS_KEPT:
                    gaps.popleft()

    def estimate(self, stages: Sequence[Mapping[str, float]]) -> dict[str, float]:
        """What the last stage would give."""
        return {
            label: value + sum(fmean(gaps or [0]) for gaps in self._ahead(len(stages), label))
            for label, value in stages[-1].items()
        }

    def doubt(self, stages_run: int, label: str) -> float:
        """The standard deviation of such an estimate, or infinity while there is no telling."""
        ahead = self._ahead(stages_run, label)
        if any(len(gaps) < GAPS_NEEDED for gaps in ahead):
            return math.inf
        return math.hypot(*(np.std(gaps, ddof=1) for gaps in ahead))

    def _ahead(self, stages_run: int, label: str) -> list[deque[float]]:
        return [self._gaps[n, label] for n in range(stages_run - 1, len(self.rules.stages) - 1)]


class Race:
    """`firsts` are the scores of the first stage, whose excess leaves out noisy constraints."""

    def __init__(self, standings: Standings, firsts: Sequence[Score], measure: Measure) -> None:
        self._standings, self._rules, self._measure = standings, standings.rules, measure
        self._scores = [replace(score) for score in firsts]
        self._noisy = {
            goal.label
            for goal in (*self._rules.goals, *(rule.goal for rule in self._rules.constraints))
            if goal.simulated
        }
        first = self._rules.stages[0]
        self._measured = {Run(n, first.fidelity, 0): score for n, score in enumerate(firsts)}
        self._counted = set(self._measured)
        self._margins: dict[int, dict[str, float]] = {}

    def run(self) -> list[Score]:
        stages, scores = self._rules.stages, self._scores
        # A design that breaks an exact constraint is not simulated.
        racing = [n for n, one in enumerate(scores) if self._noisy <= one.values.keys()]
        for number, stage in enumerate(stages):
            racing = self._promoted(racing, stage.share) if number else racing
            wanted = self._missing(racing, stage)
            later = [run for ahead in stages[number + 1 :] for run in self._missing(racing, ahead)]
            self._measured |= self._measure(
                wanted, [run for run in dict.fromkeys(later) if run not in wanted]
            )
            racing = [entrant for entrant in racing if self._take(entrant, stage)]
        standings = deepcopy(self._standings)
        for score in scores:
            standings.add_gaps(score.stages)
        return [self._final(entrant, standings) for entrant in range(len(scores))]

    def _missing(self, entrants: Sequence[int], stage: Stage) -> list[Run]:
        runs = (Run(n, stage.fidelity, seed) for n in entrants for seed in range(stage.seeds))
        return [run for run in runs if run not in self._measured]

    def _take(self, entrant: int, stage: Stage) -> bool:
        """Enter a stage's runs in the entrant's score, and return whether all went well."""
        score, results = self._scores[entrant], []
        for run in (Run(entrant, stage.fidelity, seed) for seed in range(stage.seeds)):
            results.append(result := self._measured[run])
            if run not in self._counted:
                self._counted.add(run)
                score.cycles += result.cycles
                score.seconds += result.seconds
        if failure := next((one for one in results if one.outcome != "ok"), None):
            self._scores[entrant] = replace(failure, cycles=score.cycles, seconds=score.seconds)
            return False
        means, self._margins[entrant] = means_and_margins(results, sorted(self._noisy))
        score.stages = [*score.stages, means]
        return True

    def _promoted(self, racing: list[int], share: float) -> list[int]:
        """The most promising first. A front has more places to win."""
        beats, leaders = self._rules.beats, self._standings.leaders
        costs = {entrant: self._cost(entrant, 0) for entrant in racing}
        rivals = [*costs.values(), *leaders]
        hopeful = list(filter(self._might_win, racing))
        if self._rules.pareto:
            hopeful.sort(key=lambda one: sum(beats(rival, costs[one]) for rival in rivals))
            return hopeful[: math.ceil(len(racing) * math.sqrt(share))]
        return sorted(hopeful, key=costs.__getitem__)[: math.ceil(len(racing) * share)]

    def _might_win(self, entrant: int) -> bool:
        score = self._scores[entrant]
        hoped = self._cost(entrant, BENEFIT_OF_DOUBT * (len(score.stages) == 1))
        exact = {label: value for label, value in score.values.items() if label not in self._noisy}
        for cost, leader in self._standings.leaders.items():
            # Another genome for the same design gives the very same values.
            is_twin = leader.stages[: len(score.stages)] == score.stages
            if self._rules.beats(cost, hoped) or (
                is_twin and exact.items() <= leader.values.items()
            ):
                return False
        return True

    def _cost(self, entrant: int, optimism: float) -> Cost:
        score, standings = self._scores[entrant], self._standings
        values = score.values | standings.estimate(score.stages)
        doubts = {
            label: optimism and optimism * standings.doubt(len(score.stages), label)
            for label in self._noisy
        }
        excess = self._rules.excess(values, {label: -doubt for label, doubt in doubts.items()})
        costs = (g.cost(values[g.label]) - doubts.get(g.label, 0) for g in self._rules.goals)
        return score.excess + excess, *costs

    def _final(self, entrant: int, standings: Standings) -> Score:
        score = self._scores[entrant]
        if not score.stages:
            return score
        values = score.values | standings.estimate(score.stages)
        excess = score.excess + self._rules.excess(values, self._margins[entrant])
        estimated = len(score.stages) < len(self._rules.stages)
        return replace(score, values=values, excess=excess, estimated=estimated)
