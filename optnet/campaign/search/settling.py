"""Let the designs that left their race early finish it, as far as they still might win.

A race promotes only a share of its designs, and judges them by short simulations. So when the
search ends, a design that has only an estimate may be better than one that would be handed out.
"""

import math
from dataclasses import replace

from optnet.campaign.search.leaders import shortfall
from optnet.campaign.search.loop import Search
from optnet.evaluators.evaluator import genome_key
from optnet.evaluators.racing import means_and_margins, race_seed
from optnet.evaluators.scoring import Score
from optnet.searches.driver import Scored
from optnet.searches.pareto import objectives_of

BENEFIT_OF_DOUBT = 4  # standard deviations of an estimate, whose errors have long tails
BATCH = 2  # It is not tied to the number of jobs, so that the result is not either.
# So many designs may be measured in vain: the first number, or one for so many evaluations.
FOR_A_WINNER = (3, 40)
FOR_A_FRONT = (32, 4)
# A short simulation may misjudge a whole kind of design, which then never shows the error. On a
# front such a design may be the best at its price, so even unlikely ones share this many runs.
RUNS_FOR_THE_UNLIKELY = 64
LEAST_DOUBT = 1e-9  # No estimate is exact, however well the others have agreed.


class Settling:
    """The step after a search that measures its most promising estimated designs in full.

    It changes the search's leaders after their last checkpoint, and records nothing. A resumed run
    therefore goes on as an unbroken one would, and settles again at its own end.
    """

    def __init__(self, search: Search) -> None:
        self._search = search
        self._plan = search.plan
        self._standings = search.recorder.standings
        self._noisy = [goal for goal in self._plan.evaluation.goals if goal.simulated]
        # By label: the most by which an estimate has turned out to be wrong
        self._surprises = {goal.label: 0.0 for goal in self._noisy}

    def run(self) -> list[str]:
        """Measure challengers in full until none has a chance or the tries are used up. Return the
        notes for the result."""
        search = self._search
        waiting = [one for one in search.leaders.challengers if search.score_of(one).estimated]
        fewest, each = FOR_A_FRONT if self._plan.settings.search.pareto else FOR_A_WINNER
        tries = max(fewest, search.evaluations // each)
        measured = leading = 0
        while True:
            tries_left = tries - (measured - leading)
            batch = self._worth_measuring(waiting, measured)[: min(BATCH, tries_left)]
            if not batch:
                break
            waiting = [one for one in waiting if not any(one is taken for taken in batch)]
            measured += len(batch)
            for estimated, score in zip(batch, self._full_scores(batch), strict=True):
                if score.outcome == "ok" and self._takes_a_lead(estimated, score):
                    leading += 1
        if not leading:
            return []
        return [
            f"Of the designs that left their race early, {measured} were measured in full at the "
            f"end, and {leading} took a lead. The history has only their estimates."
        ]

    def _worth_measuring(self, waiting: list[Scored], measured: int) -> list[Scored]:
        """Those `waiting` designs that might still lead, the most promising first. `measured` is
        how many have had their turn."""
        stages = self._plan.evaluation.stages
        limit = float(BENEFIT_OF_DOUBT)
        has_runs_left = measured * stages[-1].seeds < RUNS_FOR_THE_UNLIKELY
        if self._plan.settings.search.pareto and stages[0].fidelity < 1 and has_runs_left:
            limit = math.inf
        ranked = [(self._shortfall(one), one) for one in waiting]
        ranked.sort(
            key=lambda pair: (self._seems_to_equal_a_leader(pair[1]), pair[0], pair[1].cost)
        )
        return [one for missing, one in ranked if missing < limit]

    def _shortfall(self, scored: Scored) -> float:
        """By how many standard deviations a design's estimate must be wrong, for it to lead."""
        plan = self._plan
        score = self._search.score_of(scored)
        values = score.values | self._standings.estimate(score.stages)
        doubts = {
            label: max(self._standings.doubt(len(score.stages), label), surprise / 2, LEAST_DOUBT)
            for label, surprise in self._surprises.items()
        }
        widened = {label: -BENEFIT_OF_DOUBT * doubt for label, doubt in doubts.items()}
        if self._standings.rules.excess(values, widened):
            return math.inf
        units = [doubts.get(goal.label, 0) for goal in plan.goals]
        rivals = [objectives_of(one.cost) for one in self._search.leaders.to_beat]
        return shortfall(plan, plan.costs_of(values), rivals, units)

    def _seems_to_equal_a_leader(self, scored: Scored) -> bool:
        """Whether a design's race gave the very same values as a leader's.

        It is then likely to be another genome for the leader's design, and cannot beat it.
        """
        stages = self._search.score_of(scored).stages
        leaders = map(self._search.score_of, self._search.leaders.to_beat)
        return any(leader.stages[: len(stages)] == stages for leader in leaders)

    def _full_scores(self, batch: list[Scored]) -> list[Score]:
        """Score designs in full, on the seeds of the race's last stage, which the leaders have met
        too."""
        plan = self._plan
        evaluator = self._search.evaluator
        seeds = [race_seed(plan.settings.seed, n) for n in range(plan.evaluation.stages[-1].seeds)]
        designs = [evaluator.decode_again(one.genome) for one in batch]
        tasks = [(design, self._noisy, seed) for design in designs for seed in seeds]
        results = iter(evaluator.measure(tasks))
        scores = []
        for scored, design in zip(batch, designs, strict=True):
            runs = [next(results) for _ in seeds]
            old = self._search.score_of(scored)
            if failure := next((run for run in runs if run.outcome != "ok"), None):
                scores.append(failure)
                continue
            means, margins = means_and_margins(runs, list(self._surprises))
            excess = plan.problem.excess(design) + self._standings.rules.excess(means, margins)
            scores.append(replace(old, values=old.values | means, excess=excess, estimated=False))
        return scores

    def _takes_a_lead(self, estimated: Scored, score: Score) -> bool:
        """Replace a design's estimate by its full `score`, note how wrong the estimate was, and
        return whether the design now leads."""
        search = self._search
        for label, expected in self._standings.estimate(score.stages).items():
            error = abs(score.values[label] - expected)
            self._surprises[label] = max(self._surprises[label], error)
        search.evaluator.scores.put(genome_key(estimated.genome), score)
        cost = (score.excess, *self._plan.costs_of(score.values), estimated.cost[-1])
        scored = Scored(estimated.genome, cost)
        search.leaders.add(scored, score)
        return any(leader is scored for leader in search.leaders.to_beat)
