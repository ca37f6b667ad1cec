"""The search: ask the driver, improve and score its proposals, record them, tell the driver."""

import math
import time
from collections import Counter
from collections.abc import Callable

from optnet.campaign.folder import RunFolder
from optnet.campaign.plan import Plan
from optnet.evaluators.evaluator import Evaluation, Evaluator
from optnet.evaluators.scoring import Score
from optnet.searches.driver import Proposal, Scored
from optnet.searches.space import Genome, Step

# A search ends when it has proposed this many known designs in a row, over this many rounds.
STALE_PROPOSALS = 500
STALE_ROUNDS = 20
SECONDS_BETWEEN_CHECKPOINTS = 1.0
_IMPROVE_STREAM = 2  # drivers draw from the streams 0 and 1 of a round


class Search:
    def __init__(self, plan: Plan, evaluator: Evaluator, folder: RunFolder, started: float) -> None:
        self.plan, self.evaluator, self.folder, self.started = plan, evaluator, folder, started
        self.budget = plan.settings.search
        self.driver = plan.driver(plan.problem, self.budget, plan.settings.seed)
        self.deadline = started + (self.budget.seconds or math.inf)
        self.round = self.stale_rounds = self.stale_proposals = 0
        self.outcomes: Counter[str] = Counter()
        self.first_failure = ""
        self.best: Scored | None = None
        self.best_score: Score | None = None
        self._saved_best: Scored | None = None
        self._saved_at = -math.inf

    @property
    def evaluations(self) -> int:
        return self.outcomes.total()

    @property
    def progress(self) -> float:
        budget = self.budget
        return min(
            1.0,
            max(
                self.evaluations / (budget.evaluations or math.inf),
                self.round / (budget.rounds or math.inf),
                (time.time() - self.started) / (budget.seconds or math.inf),
            ),
        )

    @property
    def bounds(self) -> dict[str, float]:
        """Proven lower bounds, from the problem and from the driver."""
        known = [self.plan.problem.bounds, self.driver.state.bounds]
        return {
            objective.name: max(
                bounds[objective.name] for bounds in known if objective.name in bounds
            )
            for objective in self.plan.reported
            if objective.direction == "min" and any(objective.name in bounds for bounds in known)
        }

    @property
    def status(self) -> str:
        """`optimal` and `infeasible` need a proof."""
        state, objectives = self.driver.state, self.plan.objectives
        seen_all = state.exhausted and not self.outcomes["failed"]
        if self.best_score is None or self.best_score.excess:
            proven = state.infeasible or seen_all or self.plan.problem.is_infeasible
            return "infeasible" if proven else "unknown"
        if seen_all and not any(objective.simulated for objective in objectives):
            return "optimal"
        bounds, values = self.bounds, self.best_score.values
        tight = all(_meets(values[o.name], bounds.get(o.name, -math.inf)) for o in objectives)
        return "optimal" if tight else "feasible"

    def run(self, watch: Callable[["Search"], None]) -> None:
        try:
            while self._round(watch):
                self.round += 1
                if time.time() - self._saved_at > SECONDS_BETWEEN_CHECKPOINTS:
                    self._checkpoint()
                stale = self.stale_rounds >= STALE_ROUNDS and (
                    self.stale_proposals >= STALE_PROPOSALS or self.driver.proposals_are_costly
                )
                if stale or self.progress >= 1 or self.status in ("optimal", "infeasible"):
                    break
            self._checkpoint()
        finally:
            self._save_best()

    def _round(self, watch: Callable[["Search"], None]) -> bool:
        step = Step(self.round, self.progress, self.deadline)
        proposals = self.driver.ask(step, (self.budget.evaluations or 2**62) - self.evaluations)
        before, scored = self.evaluations, []
        for evaluation in self.evaluator.evaluate(self._improved(proposals, step)):
            if evaluation.is_new:
                self._record(evaluation)
            if evaluation.score.outcome == "ok":
                scored.append(self._rank(evaluation))
            watch(self)
        self.driver.tell(step, scored)
        found_new = self.evaluations > before
        self.stale_rounds = 0 if found_new else self.stale_rounds + 1
        self.stale_proposals = 0 if found_new else self.stale_proposals + len(proposals)
        return bool(proposals)

    def _improved(self, proposals: list[Proposal], step: Step) -> list[Genome]:
        places = [place for place, proposal in enumerate(proposals) if proposal.improve]
        seeds = [(self.plan.settings.seed, step.round, _IMPROVE_STREAM, place) for place in places]
        genomes = [proposal.genome for proposal in proposals]
        results = self.evaluator.improve([genomes[place] for place in places], seeds, step)
        for place, genome in zip(places, results, strict=True):
            genomes[place] = genome
        return genomes

    def _record(self, evaluation: Evaluation) -> None:
        self.folder.record(self.evaluations, self.round, time.time() - self.started, evaluation)
        self.outcomes[evaluation.score.outcome] += 1
        if evaluation.score.outcome == "failed":
            self.first_failure = self.first_failure or evaluation.score.reason

    def _rank(self, evaluation: Evaluation) -> Scored:
        genome, _, score, _ = evaluation
        costs = (objective.cost(score.values[objective.name]) for objective in self.plan.objectives)
        scored = Scored(genome, (score.excess, *costs, self.plan.problem.tie_break(genome)))
        if self.best is None or scored.cost < self.best.cost:
            self.best, self.best_score = scored, score
        return scored

    def _checkpoint(self) -> None:
        counts = {
            "round": self.round,
            "evaluations": self.evaluations,
            "elapsed": time.time() - self.started,
            "stale_rounds": self.stale_rounds,
            "stale_proposals": self.stale_proposals,
        }
        self.folder.save_checkpoint(counts, self.driver.state, self.best)
        self._save_best()
        self._saved_at = time.time()

    def _save_best(self) -> None:
        if self.best is not None and self.best is not self._saved_best:
            self.folder.save_best(self.plan.problem.decode(self.best.genome))
            self._saved_best = self.best


def _meets(value: float, bound: float) -> bool:
    """Sums of fractions differ in their last digits with the order of summing."""
    return value <= bound or (
        isinstance(value, float) and math.isclose(value, bound, rel_tol=1e-12)
    )
