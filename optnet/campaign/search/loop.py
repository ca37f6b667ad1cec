"""The search: ask the driver, improve and score its proposals, record them, tell the driver."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol, TypeVar

from optnet.campaign.read.plan import Plan
from optnet.campaign.search.guard import GuardedSpace, SpaceForUsers
from optnet.campaign.search.leaders import Leaders
from optnet.campaign.search.proofs import Bounds, Evidence, Proofs
from optnet.designs.design import Design
from optnet.evaluators.evaluator import Evaluation, Evaluator, genome_key
from optnet.evaluators.racing import Standings
from optnet.evaluators.scoring import Score, attempt
from optnet.searches.campaign_driver import CampaignDriver, UserDriver
from optnet.searches.controls import ExhaustiveDriver
from optnet.searches.driver import DriverState, Proposal, Scored
from optnet.searches.registry import DRIVERS
from optnet.searches.space import Genome, Step

# A search ends when it has proposed this many known designs in a row, over this many rounds.
STALE_PROPOSALS = 500
STALE_ROUNDS = 20
FIRST_FAILURES = 8  # with no success before them, they end it too
MOST_LISTED = 10_000  # designs that are tried in turn, where no number of evaluations is set
SAVING_SHARE = 0.02  # of the time, for checkpoints
_IMPROVE_STREAM = 2  # drivers draw from the streams 0 and 1 of a round
Result = TypeVar("Result")


@dataclass
class Progress:
    round: int = 0
    evaluations: int = 0
    stale_rounds: int = 0
    stale_proposals: int = 0
    finished: bool = False
    is_listing: bool = False  # the driver found nothing new, so the rest are tried in turn


@dataclass
class Checkpoint:
    """The state between two rounds. It spares a resumed run from replaying them all."""

    position: Progress = field(default_factory=Progress)
    driver: DriverState = field(default_factory=DriverState)
    # These may come from the round under way, which a resumed run goes through again.
    best: list[Scored] = field(default_factory=list)  # in order: the best, and the other finalists
    front: list[Scored] = field(default_factory=list)
    reserves: list[Scored] = field(default_factory=list)  # see Leaders
    challengers: list[Scored] = field(default_factory=list)
    elapsed: float = 0.0
    is_outdated: bool = False  # its costs and proofs are an earlier release's, and do not compare


class Recorder(Protocol):
    """Where a search takes up from, and where it sends what it finds."""

    checkpoint: Checkpoint
    outcomes: Counter[str]  # of all evaluations so far
    cycles: int  # that they simulated
    invalid: int  # those of the failed ones that made no design
    standings: Standings
    evidence: Evidence
    ahead: dict[str, Score]  # recorded before a stop, and not come to again yet

    def enter(self, evaluation: Evaluation, round_number: int, elapsed: float) -> None: ...

    def catch_up(self) -> None: ...

    def save(self, checkpoint: Checkpoint, new_best: Design | None) -> None: ...


class Search:
    def __init__(
        self,
        plan: Plan,
        bounds: Bounds,
        evaluator: Evaluator,
        recorder: Recorder,
        started: float,
        seeds: Sequence[Genome] = (),
    ) -> None:
        self.plan, self.evaluator, self.recorder = plan, evaluator, recorder
        saved = recorder.checkpoint
        self._outdated = saved if saved.is_outdated else None
        if self._outdated:
            # The driver begins anew, unless the budget turns out to be spent.
            saved = Checkpoint(Progress(finished=True), elapsed=saved.elapsed)
        self.budget, self.started = plan.settings.search, started - saved.elapsed
        self._seconds = (self.budget.seconds or math.inf) * (1 - plan.problem.refining_share)
        self.deadline = self.started + self._seconds
        driver_is_plugin = not DRIVERS.is_built_in(self.budget.driver)
        self._has_plugin = driver_is_plugin or plan.evaluation.problem_is_plugin
        self._guard = GuardedSpace(plan.problem, plan.evaluation)
        self.driver = self._start_driver(saved.driver)
        self.driver.baseline_genomes = seeds
        self.driver.learns_moves = plan.goals[0].objective.is_plugin
        self.position = saved.position
        if self.position.is_listing:
            self._list_the_rest()
        self.leaders = Leaders(plan, saved.best, saved.front, saved.reserves, saved.challengers)
        self._problem_bounds = bounds
        self._is_within_a_round = False
        self._between_rounds = self._snapshot()
        self._saved_best: Scored | None = None
        self._next_save = -math.inf

    def _start_driver(self, state: DriverState) -> CampaignDriver:
        """Build the campaign's driver, behind a guard if it or the problem is a user's code."""
        plan, seed = self.plan, self.plan.settings.seed
        space: Any = self._guard if self._has_plugin else plan.problem
        if issubclass(plan.driver, CampaignDriver):
            return plan.driver(space, self.budget, seed, state)
        space = SpaceForUsers(self._guard, plan.problem)
        return UserDriver(plan.driver, space, self.budget, seed, state)

    @property
    def best(self) -> Scored | None:
        return self.leaders.best[0] if self.leaders.best else None

    @property
    def elapsed(self) -> float:
        return time.time() - self.started

    @property
    def evaluations(self) -> int:
        return self.recorder.outcomes.total()

    @property
    def progress(self) -> float:
        budget = self.budget
        return min(
            1.0,
            max(
                self.evaluations / (budget.evaluations or math.inf),
                self.position.round / (budget.rounds or math.inf),
                self.recorder.cycles / (budget.simulated_cycles or math.inf),
                self.elapsed / self._seconds,
            ),
        )

    @property
    def proofs(self) -> Proofs:
        state = self.driver.state
        if self._is_within_a_round:  # The last designs may be proposed, but are not all scored.
            state = replace(state, exhausted=False)
        return Proofs(self.plan, self._problem_bounds, state, self.recorder.evidence)

    @property
    def status(self) -> str:
        return self.status_with(self.best)

    def status_with(self, best: Scored | None) -> str:
        return self.proofs.status_with(self.score_of(best) if best else None)

    @property
    def _faults(self) -> int:
        return self.recorder.outcomes["failed"] - self.recorder.invalid

    @property
    def gave_up(self) -> bool:
        return self._faults >= FIRST_FAILURES and not self.recorder.outcomes["ok"]

    def score_of(self, scored: Scored) -> Score:
        score = self.evaluator.scores.get(genome_key(scored.genome))
        assert score is not None
        return score

    def run(self, watch: Callable[["Search"], None]) -> None:
        position = self.position
        if self._outdated:
            self._measure_again(self._outdated)
        if position.finished:  # the budget may have grown since
            position.finished = self._has_ended()
        try:
            while not position.finished:
                self._is_within_a_round = True
                goes_on = self._round(watch)
                self._is_within_a_round = False
                self.leaders.keep_nearest_challengers()
                position.round, position.evaluations = position.round + 1, self.evaluations
                if (self._is_stale or not goes_on) and self._may_list:
                    goes_on = position.is_listing = True
                    self._list_the_rest()
                position.finished = not goes_on or self._has_ended()
                self._between_rounds = self._snapshot()
                self._save_if_due()
            self.recorder.catch_up()
        finally:
            self._save()

    def _measure_again(self, old: Checkpoint) -> None:
        """Give the leaders and the driver's designs their new scores. The driver forgets the rest.

        The old checkpoint stays until all are ranked, so a run that stops here loses none.
        """
        leading = [*old.best, *old.front, *old.reserves, *old.driver.kept]
        genomes = list({genome_key(one.genome): one.genome for one in leading}.values())
        scored = {}
        for evaluation in self.evaluator.evaluate(genomes, self.recorder.standings):
            self.recorder.enter(evaluation, self.position.round, self.elapsed)
            if evaluation.score.outcome == "ok":
                scored[evaluation.key] = self._scored(evaluation)
                self.leaders.add(scored[evaluation.key], evaluation.score)
        kept = (genome_key(one.genome) for one in old.driver.kept)
        self.driver.state.kept = [scored[key] for key in kept if key in scored]
        self.position.evaluations = self.evaluations
        self._between_rounds = self._snapshot()

    @property
    def _may_list(self) -> bool:
        """Whether the budget covers the whole space, so that a built-in driver need miss none."""
        combinations = self.plan.problem.combinations
        if combinations is None:
            return False
        is_small = combinations.count <= (self.budget.evaluations or MOST_LISTED)
        is_free = DRIVERS.is_built_in(self.budget.driver) and not self.driver.state.exhausted
        return is_small and is_free and not (self.position.is_listing or self.gave_up)

    def _list_the_rest(self) -> None:
        old = self.driver
        self.driver = ExhaustiveDriver(old.space, old.settings, old.seed, old.state)

    @property
    def _is_stale(self) -> bool:
        return self.position.stale_rounds >= STALE_ROUNDS and (
            self.position.stale_proposals >= STALE_PROPOSALS or self.driver.proposals_are_costly
        )

    def _has_ended(self) -> bool:
        stale = self._is_stale and not self.position.is_listing
        proven = self.status in ("optimal", "infeasible")
        return stale or proven or self.gave_up or self.progress >= 1

    def _round(self, watch: Callable[["Search"], None]) -> bool:
        position = self.position
        step = Step(position.round, self.progress, self.deadline)
        limit = self._affordable()
        self._offer_feedback()
        candidates = self._improved(self._proposals(step, limit)[:limit], step)
        outcomes: list[Scored | None] = []
        found_new = False
        for evaluation in self._evaluated(candidates, step):
            before = self.evaluations
            self.recorder.enter(evaluation, step.round, self.elapsed)
            is_new = evaluation.is_new or self.evaluations > before
            found_new |= is_new and len(evaluation.genome) > 0
            outcomes.append(self._rank(evaluation) if evaluation.score.outcome == "ok" else None)
            if self.gave_up:
                return False
            watch(self)
        self._offer_feedback()
        failure = self._guarded("learn", partial(self.driver.tell, step, outcomes))
        if failure and self.evaluations < (self.budget.evaluations or math.inf):
            lost = self.evaluator.failed(f"learn {step.round}", failure)
            self.recorder.enter(lost, step.round, self.elapsed)
        # A round in which nothing could be proposed counts in full, so that such a search ends.
        wasted = len(candidates) if any(map(_is_genome, candidates)) else STALE_PROPOSALS
        position.stale_rounds = 0 if found_new else position.stale_rounds + 1
        position.stale_proposals = 0 if found_new else position.stale_proposals + wasted
        return bool(candidates)

    def _offer_feedback(self) -> None:
        """Once something has been simulated: a noisy plug-in may never use our simulator."""
        is_simulated = self.plan.goals[0].objective.simulated and self.recorder.cycles
        if is_simulated and not self.plan.problem.combinations:  # routes say little of those
            self.driver.feedback = self.evaluator

    def _affordable(self) -> int:
        """The evaluations that are left, if they go on to cost the cycles that they have so far."""
        budget, spent = self.budget, self.recorder.cycles
        left = (budget.evaluations or 2**62) - self.evaluations
        if not (budget.simulated_cycles and spent):
            return left
        return min(left, math.ceil((budget.simulated_cycles / spent - 1) * self.evaluations))

    def _guarded(self, what: str, call: Callable[[], Result]) -> Result | Score:
        return attempt(what, call) if self._has_plugin else call()

    def _proposals(self, step: Step, limit: int) -> list[Proposal | Score]:
        """A score stands for a proposal that a user's code failed to make."""
        asked = self._guarded("propose", lambda: list(self.driver.ask(step, limit)))
        failures, self._guard.noted_failures = self._guard.noted_failures, []
        if isinstance(asked, Score):
            return [*(failures or [asked])]
        return [*failures, *(self._guarded("propose", partial(self._valid, one)) for one in asked)]

    def _valid(self, proposal: Proposal) -> Proposal:
        if not self._has_plugin:
            return proposal
        return Proposal(self.plan.problem.validated_genome(proposal.genome), proposal.improve)

    def _improved(self, proposals: list[Proposal | Score], step: Step) -> list[Genome | Score]:
        found = [one if isinstance(one, Score) else one.genome for one in proposals]
        wanted = {n: one.genome for n, one in enumerate(proposals) if _wants_improving(one)}  # type: ignore[union-attr]
        seeds = [(self.plan.settings.seed, step.round, _IMPROVE_STREAM, place) for place in wanted]
        results = self.evaluator.improve(list(wanted.values()), seeds, step)
        for place, result in zip(wanted, results, strict=True):
            found[place] = result
        return found

    def _evaluated(self, candidates: list[Genome | Score], step: Step) -> Iterator[Evaluation]:
        genomes = [one for one in candidates if not isinstance(one, Score)]
        scored = self.evaluator.evaluate(genomes, self.recorder.standings, self.recorder.ahead)
        for place, one in enumerate(candidates):
            if isinstance(one, Score):
                yield self.evaluator.failed(f"proposal {place} of round {step.round}", one)
            else:
                yield next(scored)

    def _scored(self, evaluation: Evaluation) -> Scored:
        genome, _, score, _ = evaluation
        tie_break = float(self.plan.problem.tie_break(genome))
        return Scored(genome, (score.excess, *self.plan.costs_of(score.values), tie_break))

    def _rank(self, evaluation: Evaluation) -> Scored:
        scored = self._scored(evaluation)
        self.leaders.add(scored, evaluation.score)
        if self.best is scored:
            self._save_if_due()
        # A user's driver may change what it is told.
        return scored._replace(genome=scored.genome.copy()) if self._has_plugin else scored

    def _snapshot(self) -> tuple[Progress, DriverState]:
        state = self.driver.state
        copy = replace(
            state,
            kept=[*state.kept],
            notes=deepcopy(state.notes),
            bounds={**state.bounds},
            optima={**state.optima},
        )
        return replace(self.position), copy

    def _save_if_due(self) -> None:
        if (started := time.time()) > self._next_save:
            self._save()
            self._next_save = started + (time.time() - started) / SAVING_SHARE

    def _save(self) -> None:
        best, design = self.best, None
        if best is not None and best is not self._saved_best:
            design = self.evaluator.decode_again(best.genome)
        position, driver = self._between_rounds
        leaders = self.leaders
        groups = leaders.best, leaders.front, leaders.reserves, leaders.challengers
        checkpoint = Checkpoint(position, driver, *groups, self.elapsed)
        self.recorder.save(checkpoint, design)
        self._saved_best = best


def _is_genome(candidate: Genome | Score) -> bool:
    return not isinstance(candidate, Score)


def _wants_improving(proposal: Proposal | Score) -> bool:
    return isinstance(proposal, Proposal) and proposal.improve
