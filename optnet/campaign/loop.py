"""The search: ask the driver, improve and score its proposals, record them, tell the driver."""

import math
import time
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

from optnet.campaign.checkpoint import Checkpoint, Position, save_checkpoint
from optnet.campaign.ledger import Ledger
from optnet.campaign.plan import Plan
from optnet.campaign.verdict import proven_bounds, status_of
from optnet.evaluators.evaluator import Evaluation, Evaluator, genome_key
from optnet.evaluators.scoring import Score
from optnet.problems.design_file import save_design
from optnet.searches.driver import DriverState, Proposal, Scored
from optnet.searches.pareto import joined_front
from optnet.searches.space import Genome, Step

# A search ends when it has proposed this many known designs in a row, over this many rounds.
STALE_PROPOSALS = 500
STALE_ROUNDS = 20
FIRST_FAILURES = 8  # with no success before them, they end it too
SAVING_SHARE = 0.02  # of the time, for checkpoints
_IMPROVE_STREAM = 2  # drivers draw from the streams 0 and 1 of a round


class Search:
    def __init__(
        self, plan: Plan, evaluator: Evaluator, ledger: Ledger, folder: Path, started: float
    ) -> None:
        self.plan, self.evaluator, self.ledger, self.folder = plan, evaluator, ledger, folder
        self.budget, self.started = plan.settings.search, started - ledger.elapsed
        self.deadline = self.started + (self.budget.seconds or math.inf)
        saved = ledger.checkpoint
        self.driver = plan.driver(plan.problem, self.budget, plan.settings.seed, saved.driver)
        self.position, self.front = saved.position, saved.front
        self.best = saved.best[0] if saved.best else None
        self._between_rounds = self._snapshot()
        self._saved_best: Scored | None = None
        self._next_save = -math.inf

    @property
    def elapsed(self) -> float:
        return time.time() - self.started

    @property
    def progress(self) -> float:
        budget = self.budget
        return min(
            1.0,
            max(
                self.ledger.evaluations / (budget.evaluations or math.inf),
                self.position.round / (budget.rounds or math.inf),
                self.elapsed / (budget.seconds or math.inf),
            ),
        )

    @property
    def bounds(self) -> dict[str, float]:
        return proven_bounds(self.plan, self.driver.state)

    @property
    def status(self) -> str:
        best = self.best and self.score_of(self.best)
        return status_of(self.plan, self.driver.state, best, self.ledger.outcomes["failed"])

    @property
    def gave_up(self) -> bool:
        return self.ledger.outcomes["failed"] >= FIRST_FAILURES and not self.ledger.outcomes["ok"]

    def score_of(self, scored: Scored) -> Score:
        score = self.evaluator.memo.get(genome_key(scored.genome))
        assert score is not None
        return score

    def run(self, watch: Callable[["Search"], None]) -> None:
        position = self.position
        if position.finished:  # the budget may have grown since
            position.finished = self._has_ended()
        try:
            while not position.finished:
                proposed = self._round(watch)
                position.round, position.evaluations = position.round + 1, self.ledger.evaluations
                position.finished = not proposed or self._has_ended()
                self._between_rounds = self._snapshot()
                self._save_if_due()
            self.ledger.catch_up()
        finally:
            self._save()

    def _has_ended(self) -> bool:
        stale = self.position.stale_rounds >= STALE_ROUNDS and (
            self.position.stale_proposals >= STALE_PROPOSALS or self.driver.proposals_are_costly
        )
        proven = self.status in ("optimal", "infeasible")
        return stale or proven or self.gave_up or self.progress >= 1

    def _round(self, watch: Callable[["Search"], None]) -> bool:
        position, ledger = self.position, self.ledger
        step = Step(position.round, self.progress, self.deadline)
        before = ledger.evaluations
        proposals = self.driver.ask(step, (self.budget.evaluations or 2**62) - before)
        scored = []
        for evaluation in self.evaluator.evaluate(self._improved(proposals, step)):
            ledger.enter(evaluation, position.round, self.elapsed)
            if evaluation.score.outcome == "ok":
                scored.append(self._rank(evaluation))
            if self.gave_up:
                return False
            watch(self)
        self.driver.tell(step, scored)
        found_new = ledger.evaluations > before
        position.stale_rounds = 0 if found_new else position.stale_rounds + 1
        position.stale_proposals = 0 if found_new else position.stale_proposals + len(proposals)
        return bool(proposals)

    def _improved(self, proposals: list[Proposal], step: Step) -> list[Genome]:
        places = [place for place, proposal in enumerate(proposals) if proposal.improve]
        seeds = [(self.plan.settings.seed, step.round, _IMPROVE_STREAM, place) for place in places]
        genomes = [proposal.genome for proposal in proposals]
        results = self.evaluator.improve([genomes[place] for place in places], seeds, step)
        for place, genome in zip(places, results, strict=True):
            genomes[place] = genome
        return genomes

    def _rank(self, evaluation: Evaluation) -> Scored:
        genome, _, score, _ = evaluation
        tie_break = float(self.plan.problem.tie_break(genome))
        scored = Scored(genome, (score.excess, *self.plan.costs_of(score.values), tie_break))
        if self.budget.pareto:
            self.front = joined_front(self.front, [scored])
        if self.best is None or scored.cost < self.best.cost:
            self.best = scored
            self._save_if_due()
        return scored

    def _snapshot(self) -> tuple[Position, DriverState]:
        state = self.driver.state
        copy = replace(
            state, kept=[*state.kept], notes=deepcopy(state.notes), bounds={**state.bounds}
        )
        return replace(self.position), copy

    def _save_if_due(self) -> None:
        if (started := time.time()) > self._next_save:
            self._save()
            self._next_save = started + (time.time() - started) / SAVING_SHARE

    def _save(self) -> None:
        best = [self.best] if self.best else []
        length = self.ledger.journal.length
        position, driver = self._between_rounds
        save_checkpoint(
            Checkpoint(position, driver, best, self.front, length, self.elapsed), self.folder
        )
        if self.best is not None and self.best is not self._saved_best:
            save_design(self.plan.problem.decode(self.best.genome), self.folder / "best.npz")
            self._saved_best = self.best
