"""The search: ask the driver, improve and score its proposals, record them, tell the driver."""

import math
import pickle
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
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
from optnet.problems.campaign_problem import RefinesWinner
from optnet.searches.campaign_driver import CampaignDriver, UserDriver
from optnet.searches.controls import ExhaustiveDriver
from optnet.searches.driver import DriverState, Proposal, Scored
from optnet.searches.registry import DRIVERS
from optnet.searches.space import Genome, Step

# A search ends when it has proposed this many known designs in a row, over this many rounds.
STALE_PROPOSALS = 500
STALE_ROUNDS = 20
FIRST_FAILURES = 8  # So many failures with no success end a search too.
MOST_LISTED = 10_000  # designs that are tried in turn, where no number of evaluations is set
SAVING_SHARE = 0.02  # of the time, for checkpoints
_IMPROVE_STREAM = 2  # Drivers draw from the streams 0 and 1 of a round.
Result = TypeVar("Result")


@dataclass
class SearchPosition:
    """How far a search has come, and for how long it has found nothing new."""

    round: int = 0
    evaluations: int = 0
    stale_rounds: int = 0
    stale_proposals: int = 0
    finished: bool = False
    is_listing: bool = False  # The driver found nothing new, so the rest are tried in turn.


@dataclass
class Checkpoint:
    """The state of a search between two rounds. It spares a resumed run from replaying them all."""

    position: SearchPosition = field(default_factory=SearchPosition)
    driver: DriverState = field(default_factory=DriverState)
    # These may come from the round under way, which a resumed run goes through again.
    best: list[Scored] = field(default_factory=list)  # in order: the best, and the other finalists
    front: list[Scored] = field(default_factory=list)
    reserves: list[Scored] = field(default_factory=list)  # see Leaders
    challengers: list[Scored] = field(default_factory=list)
    elapsed: float = 0.0


class Recorder(Protocol):
    """The record of a run as its search sees it: where it resumes from, and where it sends what it
    finds."""

    checkpoint: Checkpoint
    outcomes: Counter[str]  # of all evaluations so far
    cycles: int  # simulated by all of them
    invalid: int  # the number of failed evaluations that made no design
    standings: Standings
    evidence: Evidence
    ahead: dict[str, Score]  # in the journal, but not yet reached again by a resumed search

    def enter(self, evaluation: Evaluation, round_number: int, elapsed: float) -> None:
        """Count an evaluation, and write it to the journal if it is new."""

    def catch_up(self) -> None:
        """Count the journal's evaluations that the search has not reached again."""

    def save(self, checkpoint: Checkpoint, new_best: Design | None) -> None:
        """Write a checkpoint, and the best design if it has changed."""


class Search:
    """A campaign's search, which runs rounds of proposing and scoring until its budget is spent."""

    def __init__(
        self,
        plan: Plan,
        bounds: Bounds,
        evaluator: Evaluator,
        recorder: Recorder,
        started: float,
        seeds: Sequence[Genome] = (),
    ) -> None:
        """Take up from the recorder's checkpoint. The time budget counts from `started`, and
        `seeds` are the genomes of baselines to start from."""
        self.plan = plan
        self.evaluator = evaluator
        self.recorder = recorder
        self.budget = plan.settings.search
        saved = recorder.checkpoint
        self.started = started - saved.elapsed
        self._seconds = self.budget.seconds or math.inf
        if isinstance(plan.problem, RefinesWinner):
            self._seconds *= 1 - plan.problem.refining_share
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
        plan = self.plan
        seed = plan.settings.seed
        space: Any = self._guard if self._has_plugin else plan.problem
        if issubclass(plan.driver, CampaignDriver):
            return plan.driver(space, self.budget, seed, state)
        space = SpaceForUsers(self._guard, plan.problem)
        return UserDriver(plan.driver, space, self.budget, seed, state)

    @property
    def best(self) -> Scored | None:
        """The best design that has a full score, even if it is over the limits."""
        return self.leaders.best[0] if self.leaders.best else None

    @property
    def elapsed(self) -> float:
        return time.time() - self.started

    @property
    def evaluations(self) -> int:
        return self.recorder.outcomes.total()

    @property
    def progress(self) -> float:
        """The share of the budget that is spent, by whichever of its limits is nearest."""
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
        """What is proven so far, by the problem's bounds and by the driver."""
        state = self.driver.state
        if self._is_within_a_round:  # The last designs may be proposed, but are not all scored.
            state = replace(state, exhausted=False)
        return Proofs(self.plan, self._problem_bounds, state, self.recorder.evidence)

    @property
    def status(self) -> str:
        """One of optimal, feasible, infeasible and unknown, for the best design so far."""
        return self.status_with(self.best)

    def status_with(self, best: Scored | None) -> str:
        """The status that the run would have with `best` as its result."""
        return self.proofs.status_with(self.score_of(best) if best else None)

    @property
    def _fault_count(self) -> int:
        """The number of failed evaluations, without the combinations that just make no design."""
        return self.recorder.outcomes["failed"] - self.recorder.invalid

    @property
    def gave_up(self) -> bool:
        """Whether the first evaluations have all failed, so that going on is pointless."""
        return self._fault_count >= FIRST_FAILURES and not self.recorder.outcomes["ok"]

    def score_of(self, scored: Scored) -> Score:
        """Look up the whole score of a design that this search has evaluated."""
        score = self.evaluator.scores.get(genome_key(scored.genome))
        assert score is not None
        return score

    def run(self, watch: Callable[["Search"], None]) -> None:
        """Run rounds until the search ends, and call `watch` after each evaluation. A checkpoint is
        saved however it ends."""
        position = self.position
        if position.finished:  # The budget may have grown since.
            position.finished = self._has_ended()
        try:
            while not position.finished:
                self._is_within_a_round = True
                goes_on = self._run_round(watch)
                self._is_within_a_round = False
                self.leaders.keep_nearest_challengers()
                position.round += 1
                position.evaluations = self.evaluations
                if (self._is_stale or not goes_on) and self._may_list_the_rest:
                    goes_on = True
                    position.is_listing = True
                    self._list_the_rest()
                position.finished = not goes_on or self._has_ended()
                self._between_rounds = self._snapshot()
                self._save_if_due()
            self.recorder.catch_up()
        finally:
            self._save()

    def begin_with(self, genomes: Sequence[Genome], kept: Sequence[Genome]) -> None:
        """Score and rank `genomes` before any round, and make `kept`, which are among them, the
        designs that the driver holds. No checkpoint is written meanwhile."""
        scored = {}
        for evaluation in self.evaluator.evaluate(genomes, self.recorder.standings):
            self.recorder.enter(evaluation, self.position.round, self.elapsed)
            if evaluation.score.outcome == "ok":
                scored[evaluation.key] = self._with_cost(evaluation)
                self.leaders.add(scored[evaluation.key], evaluation.score)
        self.driver.state.kept = [scored[key] for key in map(genome_key, kept) if key in scored]
        self.position.evaluations = self.evaluations
        self._between_rounds = self._snapshot()

    @property
    def _may_list_the_rest(self) -> bool:
        """Whether to try the remaining designs in turn, once a built-in driver finds nothing new.
        That needs a budget which covers the whole space."""
        combinations = self.plan.problem.combinations
        if combinations is None:
            return False
        is_free = DRIVERS.is_built_in(self.budget.driver) and not self.driver.state.exhausted
        if not is_free or self.position.is_listing or self.gave_up:
            return False
        return combinations.has_at_most(self.budget.evaluations or MOST_LISTED)

    def _list_the_rest(self) -> None:
        """Replace the driver by one that tries every design in turn."""
        old = self.driver
        self.driver = ExhaustiveDriver(old.space, old.settings, old.seed, old.state)

    @property
    def _is_stale(self) -> bool:
        """Whether the driver has long proposed only designs that were scored before."""
        return self.position.stale_rounds >= STALE_ROUNDS and (
            self.position.stale_proposals >= STALE_PROPOSALS or self.driver.proposals_are_costly
        )

    @property
    def notes_on_ending(self) -> list[str]:
        """Why the search has ended with some of its budget left, unless its status tells."""
        if self.progress >= 1 or self.gave_up or self.status in ("optimal", "infeasible"):
            return []
        if self.driver.state.exhausted:
            reason = "it had tried every design"
        elif not self.best or self.best.cost[0]:
            reason = "its driver found no design within the limits, and no new one to try"
        else:
            reason = "its driver found no new design to try. Another driver may find some"
        return [f"The search ended before its budget was spent, since {reason}."]

    def _has_ended(self) -> bool:
        """Whether the search is stale, has a proof, has given up, or has spent its budget."""
        stale = self._is_stale and not self.position.is_listing
        proven = self.status in ("optimal", "infeasible")
        return stale or proven or self.gave_up or self.progress >= 1

    def _run_round(self, watch: Callable[["Search"], None]) -> bool:
        """Ask the driver for proposals, improve and score them, and tell it the scores. Return
        whether the search can go on."""
        position = self.position
        step = Step(position.round, self.progress, self.deadline)
        limit = self._evaluations_left()
        self._offer_feedback()
        candidates = self._improved(self._proposals(step, limit)[:limit], step)
        outcomes: list[Scored | None] = []
        found_new = False
        for evaluation in self._evaluated(candidates, step):
            before = self.evaluations
            self.recorder.enter(evaluation, step.round, self.elapsed)
            is_new = evaluation.is_new or self.evaluations > before
            if is_new and len(evaluation.genome) > 0:
                found_new = True
            outcomes.append(
                self._enter_among_leaders(evaluation) if evaluation.score.outcome == "ok" else None
            )
            if self.gave_up:
                return False
            watch(self)
        self._offer_feedback()
        failure = self._guarded("learn", partial(self.driver.tell, step, outcomes))
        if failure and self.evaluations < (self.budget.evaluations or math.inf):
            lost = self.evaluator.failed(f"learn {step.round}", failure)
            self.recorder.enter(lost, step.round, self.elapsed)
        if found_new:
            position.stale_rounds = position.stale_proposals = 0
        else:
            # A round in which nothing could be proposed counts in full, so that such a search ends.
            all_failed = all(isinstance(one, Score) for one in candidates)
            position.stale_rounds += 1
            position.stale_proposals += STALE_PROPOSALS if all_failed else len(candidates)
        return bool(candidates)

    def _offer_feedback(self) -> None:
        """Let the driver ask the evaluator where packets wait, if the first objective is simulated.

        This waits until something has been simulated, since a noisy plug-in may never use our
        simulator.
        """
        is_simulated = self.plan.goals[0].objective.simulated and self.recorder.cycles
        if is_simulated and not self.plan.problem.combinations:  # Routes say little of those.
            self.driver.feedback = self.evaluator

    def _evaluations_left(self) -> int:
        """How many more evaluations the budget allows, if each simulates as many cycles as they
        have so far."""
        budget = self.budget
        spent = self.recorder.cycles
        left = (budget.evaluations or 2**62) - self.evaluations
        if not (budget.simulated_cycles and spent):
            return left
        return min(left, math.ceil((budget.simulated_cycles / spent - 1) * self.evaluations))

    def _guarded(self, what: str, call: Callable[[], Result]) -> Result | Score:
        """Return what `call` returns. Where a user's code takes part, an error becomes a failed
        Score that names `what`."""
        return attempt(what, call) if self._has_plugin else call()

    def _proposals(self, step: Step, limit: int) -> list[Proposal | Score]:
        """Ask the driver for up to `limit` proposals. A failed Score stands for each that a user's
        code could not make."""
        asked = self._guarded("propose", lambda: list(self.driver.ask(step, limit)))
        failures = self._guard.noted_failures
        self._guard.noted_failures = []
        if isinstance(asked, Score):
            return [*(failures or [asked])]
        return [
            *failures,
            *(self._guarded("propose", partial(self._validated, one)) for one in asked),
        ]

    def _validated(self, proposal: Proposal) -> Proposal:
        """Return the proposal with its genome checked, if a user's code may have made it."""
        if not self._has_plugin:
            return proposal
        return Proposal(self.plan.problem.validated_genome(proposal.genome), proposal.improve)

    def _improved(self, proposals: list[Proposal | Score], step: Step) -> list[Genome | Score]:
        """Return each proposal's genome, after the problem's own search if the proposal asks for
        that. Failures stay in their places."""
        found = [one if isinstance(one, Score) else one.genome for one in proposals]
        wanted = {
            place: one.genome
            for place, one in enumerate(proposals)
            if isinstance(one, Proposal) and one.improve
        }
        seeds = [(self.plan.settings.seed, step.round, _IMPROVE_STREAM, place) for place in wanted]
        results = self.evaluator.improve(list(wanted.values()), seeds, step)
        for place, result in zip(wanted, results, strict=True):
            found[place] = result
        return found

    def _evaluated(self, candidates: list[Genome | Score], step: Step) -> Iterator[Evaluation]:
        """Yield an evaluation for each candidate, in order. One that has failed already is recorded
        as failed."""
        genomes = [one for one in candidates if not isinstance(one, Score)]
        scored = self.evaluator.evaluate(genomes, self.recorder.standings, self.recorder.ahead)
        for place, one in enumerate(candidates):
            if isinstance(one, Score):
                yield self.evaluator.failed(f"proposal {place} of round {step.round}", one)
            else:
                yield next(scored)

    def _with_cost(self, evaluation: Evaluation) -> Scored:
        """Pair an evaluation's genome with its cost: the excess over the limits, the goals, and a
        tie-break."""
        genome, score = evaluation.genome, evaluation.score
        tie_break = float(self.plan.problem.tie_break(genome))
        return Scored(genome, (score.excess, *self.plan.costs_of(score.values), tie_break))

    def _enter_among_leaders(self, evaluation: Evaluation) -> Scored:
        """Offer a scored design to the leaders, and return it with its cost for the driver."""
        scored = self._with_cost(evaluation)
        if not evaluation.is_twin:
            self.leaders.add(scored, evaluation.score)
        if self.best is scored:
            self._save_if_due()
        # A user's driver may change what it is told.
        return scored._replace(genome=scored.genome.copy()) if self._has_plugin else scored

    def _snapshot(self) -> tuple[SearchPosition, DriverState]:
        """Copy the position and the driver's state, so that a checkpoint can be written in
        mid-round."""
        state = self.driver.state
        copy = replace(
            state,
            kept=[*state.kept],
            notes=pickle.loads(pickle.dumps(state.notes)),  # This is far quicker than deepcopy.
            bounds={**state.bounds},
            optima={**state.optima},
        )
        return replace(self.position), copy

    def _save_if_due(self) -> None:
        """Write a checkpoint, unless that would take more than `SAVING_SHARE` of the time."""
        if (started := time.time()) > self._next_save:
            self._save()
            self._next_save = started + (time.time() - started) / SAVING_SHARE

    def _save(self) -> None:
        """Write a checkpoint with the state after the last whole round, and with the present
        leaders."""
        best = self.best
        design = None
        if best is not None and best is not self._saved_best:
            design = self.evaluator.decode_again(best.genome)
        position, driver = self._between_rounds
        leaders = self.leaders
        groups = leaders.best, leaders.front, leaders.reserves, leaders.challengers
        checkpoint = Checkpoint(position, driver, *groups, self.elapsed)
        self.recorder.save(checkpoint, design)
        self._saved_best = best
