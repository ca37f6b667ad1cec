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
# A gap is the change in a candidate's value from one stage to the next.
GAPS_KEPT = 24
GAPS_NEEDED = 3
BENEFIT_OF_DOUBT = 1  # standard deviations of a first estimate; later ones must lead outright
CONSTRAINT_MARGIN = 2  # standard errors by which a mean must keep a limit
_RACE_STREAM = 2  # Fresh seeds come from stream 1.


class Stage(NamedTuple):
    """One stage of a race: how long its simulations are, on how many seeds, and for how many."""

    fidelity: float
    seeds: int  # how many of the race's seeds it uses, from the first on
    share: float  # of the entrants of the stage before, that may go on to this one


class Run(NamedTuple):
    """One simulation in a race."""

    entrant: int
    fidelity: float
    seed_number: int


# It measures the first list of runs, and may measure some of the second if workers would be idle.
Measure = Callable[[Sequence[Run], Sequence[Run]], Iterator[tuple[Run, Score]]]


def stages_for(goals: Sequence[Goal], constraints: Sequence[Constraint]) -> list[Stage]:
    """The stages of the race that suits these goals. There are none if no goal is noisy."""
    noisy = [goal for goal in goals if goal.simulated]
    if not noisy:
        return []
    if not any(goal.objective.shortens for goal in noisy):
        return [Stage(1, 1, 1), Stage(1, 2, 1 / 4), Stage(1, 4, 1 / 2), Stage(1, 8, 1 / 2)]
    stages = [Stage(1 / 6, 1, 1), Stage(1 / 3, 2, 1 / 4), Stage(1, 2, 1 / 4)]
    has_noisy_limit = any(constraint.goal.simulated for constraint in constraints)
    if has_noisy_limit or any(goal.is_redrawn for goal in noisy):
        stages.append(Stage(1, 6, 1))
    return stages


def race_seed(campaign_seed: int, seed_number: int) -> int:
    """The seed of a race's run with that number. Number 0 is the campaign's own seed."""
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
    """The stages of a campaign's races, and what ranks their entrants."""

    stages: Sequence[Stage]
    goals: Sequence[Goal]  # in the order that ranks designs
    constraints: Sequence[Constraint]
    pareto: bool

    def excess(self, values: Mapping[str, float], margins: Mapping[str, float]) -> float:
        """How far `values` are outside the noisy constraints, each narrowed by its margin."""
        return sum(
            rule.narrowed(margins.get(rule.goal.label, 0)).excess(values[rule.goal.label])
            for rule in self.constraints
            if rule.goal.simulated and rule.goal.label in values
        )

    def beats(self, cost: Cost, other: Cost) -> bool:
        """Whether `cost` is better than `other`. On a front, that means that it dominates it."""
        if not self.pareto or cost[0] or other[0]:
            return cost < other
        return cost != other and all(a <= b for a, b in zip(cost, other, strict=True))


class Standings:
    """The leaders so far, and how values have changed between stages: all that a race depends on.

    It follows from the scores in the order of the journal.
    """

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.leaders: dict[Cost, Score] = {}  # the best, or the front
        # By stage and label: how the next stage's value differed, for the latest candidates
        self._gaps: dict[tuple[int, str], deque[float]] = defaultdict(deque)

    def add(self, score: Score) -> None:
        """Learn from a score, and make it a leader if it finished its race and no leader beats
        it."""
        self.add_gaps(score.stages)
        if score.outcome == "ok" and not score.estimated and self.rules.stages:
            cost = (score.excess, *costs_of(self.rules.goals, score.values))
            beats = self.rules.beats
            if not any(old == cost or beats(old, cost) for old in self.leaders):
                self.leaders = {
                    old: its for old, its in self.leaders.items() if not beats(cost, old)
                }
                self.leaders[cost] = score

    def add_gaps(self, stages: Sequence[Mapping[str, float]]) -> None:
        """Note how one candidate's values changed from each of its stages to the next."""
        for stage in range(len(stages) - 1):
            for label, value in stages[stage].items():
                gaps = self._gaps[stage, label]
                gaps.append(stages[stage + 1][label] - value)
                if len(gaps) > GAPS_KEPT:
                    gaps.popleft()

    def estimate(self, stages: Sequence[Mapping[str, float]]) -> dict[str, float]:
        """Predict the values that the last stage would give, from the stages that were run."""
        return {
            label: value
            + sum(fmean(gaps or [0]) for gaps in self._gaps_of_later_stages(len(stages), label))
            for label, value in stages[-1].items()
        }

    def doubt(self, stages_run: int, label: str) -> float:
        """The standard deviation of an `estimate`. It is infinite while too few gaps are known."""
        ahead = self._gaps_of_later_stages(stages_run, label)
        if any(len(gaps) < GAPS_NEEDED for gaps in ahead):
            return math.inf
        return math.hypot(*(np.std(gaps, ddof=1) for gaps in ahead))

    def _gaps_of_later_stages(self, stages_run: int, label: str) -> list[deque[float]]:
        """The known gaps of each step that lies ahead of a candidate with `stages_run`."""
        return [self._gaps[n, label] for n in range(stages_run - 1, len(self.rules.stages) - 1)]


class Race:
    """The race of one batch of candidates, from its second stage on.

    `firsts` are the scores of the first stage, whose excess leaves out noisy constraints.
    """

    def __init__(self, standings: Standings, firsts: Sequence[Score], measure: Measure) -> None:
        self._standings = standings
        self._rules = standings.rules
        self._measure = measure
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
        """Take the entrants through the stages, and return each one's score, measured or
        estimated."""
        stages, scores = self._rules.stages, self._scores
        # A design that breaks an exact constraint is not simulated.
        racing = [n for n, one in enumerate(scores) if self._noisy <= one.values.keys()]
        for number, stage in enumerate(stages):
            if number > 0:
                racing = self._promoted(racing, stage.share)
            wanted = self._missing_runs(racing, stage)
            later = [
                run for ahead in stages[number + 1 :] for run in self._missing_runs(racing, ahead)
            ]
            self._measured |= self._measure(
                wanted, [run for run in dict.fromkeys(later) if run not in wanted]
            )
            racing = [entrant for entrant in racing if self._enter_stage(entrant, stage)]
        standings = deepcopy(self._standings)
        for score in scores:
            standings.add_gaps(score.stages)
        return [self._final_score(entrant, standings) for entrant in range(len(scores))]

    def _missing_runs(self, entrants: Sequence[int], stage: Stage) -> list[Run]:
        """The runs of `stage` that have not yet been measured for these entrants."""
        runs = (Run(n, stage.fidelity, seed) for n in entrants for seed in range(stage.seeds))
        return [run for run in runs if run not in self._measured]

    def _enter_stage(self, entrant: int, stage: Stage) -> bool:
        """Enter a stage's runs in the entrant's score, and return whether all went well."""
        score = self._scores[entrant]
        results = []
        for run in (Run(entrant, stage.fidelity, seed) for seed in range(stage.seeds)):
            result = self._measured[run]
            results.append(result)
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
        """The entrants that go on to the next stage, the most promising first.

        At most `share` of them do, or more for a front, which has more places to win.
        """
        beats, leaders = self._rules.beats, self._standings.leaders
        costs = {entrant: self._estimated_cost(entrant, 0) for entrant in racing}
        rivals = [*costs.values(), *leaders]
        hopeful = list(filter(self._might_win, racing))
        if self._rules.pareto:
            hopeful.sort(key=lambda one: sum(beats(rival, costs[one]) for rival in rivals))
            return hopeful[: math.ceil(len(racing) * math.sqrt(share))]
        return sorted(hopeful, key=costs.__getitem__)[: math.ceil(len(racing) * share)]

    def _might_win(self, entrant: int) -> bool:
        """Whether the entrant might still beat the leaders, and is not a copy of one."""
        score = self._scores[entrant]
        hoped = self._estimated_cost(entrant, BENEFIT_OF_DOUBT if len(score.stages) == 1 else 0)
        exact = {label: value for label, value in score.values.items() if label not in self._noisy}
        for cost, leader in self._standings.leaders.items():
            # Another genome for the same design gives the very same values.
            is_twin = leader.stages[: len(score.stages)] == score.stages
            if self._rules.beats(cost, hoped) or (
                is_twin and exact.items() <= leader.values.items()
            ):
                return False
        return True

    def _estimated_cost(self, entrant: int, optimism: float) -> Cost:
        """The entrant's predicted cost, made better by `optimism` standard deviations."""
        score, standings = self._scores[entrant], self._standings
        values = score.values | standings.estimate(score.stages)
        doubts = {
            label: optimism * standings.doubt(len(score.stages), label) if optimism else 0
            for label in self._noisy
        }
        excess = self._rules.excess(values, {label: -doubt for label, doubt in doubts.items()})
        costs = (g.cost(values[g.label]) - doubts.get(g.label, 0) for g in self._rules.goals)
        return score.excess + excess, *costs

    def _final_score(self, entrant: int, standings: Standings) -> Score:
        """The entrant's score, with estimates for the noisy values if it left the race early."""
        score = self._scores[entrant]
        if not score.stages:
            return score
        values = score.values | standings.estimate(score.stages)
        excess = score.excess + self._rules.excess(values, self._margins[entrant])
        estimated = len(score.stages) < len(self._rules.stages)
        return replace(score, values=values, excess=excess, estimated=estimated)
