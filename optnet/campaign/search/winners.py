"""Which designs a campaign hands out: the search's, as far as they hold on fresh seeds, unless a
baseline does better."""

import math
import time
from collections.abc import Mapping
from operator import le
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np

from optnet.campaign.search import claims, measuring
from optnet.campaign.search.loop import Search
from optnet.campaign.search.measuring import Figures, MeasuredDesign
from optnet.campaign.search.proofs import is_below
from optnet.evaluators.goal import Constraint
from optnet.helpers.intervals import half_width
from optnet.problems.campaign_problem import RefinesWinner, ReplacesUnusable
from optnet.searches.driver import Scored, by_cost
from optnet.searches.pareto import joined_front, objectives_of

# Several designs are tried, each with several looks, so each look has to be strict.
CONFIDENCE = 0.995
DOUBLINGS = 3  # of the fresh seeds, while a limit is in doubt
RESERVES_TRIED = 6
RUNNERS_UP_TRIED = 16
LUCK = 2  # standard deviations of one seed, by which a score may have been unlucky


class Winner(NamedTuple):
    """A design that the campaign hands out, with where it came from."""

    measured: MeasuredDesign
    scored: Scored | None = None  # if the search found it
    baseline: str | None = None  # if it is one


class Winners:
    """The designs that a campaign hands out, as they are checked step by step after its search.

    `members` has the best design first, and then the rest of the front.
    """

    def __init__(self, search: Search, best: Scored | None) -> None:
        self._search = search
        self._plan = search.plan
        self._limits = [rule for rule in self._plan.evaluation.constraints if rule.goal.simulated]
        # The best design is the first of the front, or at least its equal on every objective.
        scored = [best, *sorted(search.leaders.front, key=by_cost)[1:]] if best else []
        self._searched = scored
        self.members = list(map(self._as_winner, scored))
        self.status = search.status
        self.notes: list[str] = []
        self.beaten: Figures | None = None  # the search's best, if a baseline took its place

    @property
    def are_usable(self) -> bool:
        """Whether the members keep the limits, and so are a result."""
        return self.status in ("optimal", "feasible")

    @property
    def measured(self) -> list[MeasuredDesign]:
        """The members' designs with their figures, best first."""
        return [member.measured for member in self.members]

    @property
    def are_fully_measured(self) -> bool:
        """Whether every member has its final value for each goal and limit. Even after Ctrl-C that
        is so if none is simulated."""
        needed = {goal.label for goal in self._plan.evaluation.goals}
        is_counted = not any(goal.simulated for goal in self._plan.evaluation.goals)
        return is_counted and all(one.figures.objectives.keys() >= needed for one in self.measured)

    def refine(self, problem: RefinesWinner) -> None:
        """Let the problem improve each member in the time that was kept back. The new design
        replaces the old one unless it scores worse on the campaign's seed."""
        search = self._search
        plan = self._plan
        seconds = (plan.settings.search.seconds or math.inf) * problem.refining_share
        for number, (old, scored, _) in enumerate(self.members):
            if scored is None:  # A replacement is handed out as it was announced.
                continue
            share = 1 / len(self.members)
            before = old.designs[0]
            after = problem.refined(before, time.time() + seconds * share, share)
            if after is before:
                continue
            tasks = [(one, plan.evaluation.goals, plan.settings.seed) for one in (before, after)]
            then, now = search.evaluator.measure(tasks)
            if then.outcome == now.outcome == "ok" and self._is_no_worse(now.values, then.values):
                self.members[number] = Winner(measuring.measured_winner(plan, after, now), scored)

    def _is_no_worse(self, new: Mapping[str, float], old: Mapping[str, float]) -> bool:
        """Whether the values `new` keep the constraints, and rank no lower than `old`. On a front,
        that must hold for every objective."""
        plan = self._plan
        ours, theirs = plan.costs_of(new), plan.costs_of(old)
        if any(rule.excess(new[rule.goal.label]) for rule in plan.evaluation.constraints):
            return False
        return all(map(le, ours, theirs)) if plan.settings.search.pareto else ours <= theirs

    def replace_unusable(self, baselines: Mapping[str, MeasuredDesign]) -> None:
        """Hand out the problem's replacement, if the problem finds that the best design cannot be
        used."""
        problem = self._plan.problem
        if not (self.members and isinstance(problem, ReplacesUnusable)):
            return
        own = {name: one.designs[0] for name, one in baselines.items() if one.is_usable}
        if found := problem.replacement_for(self.measured[0].designs[0], own):
            measured = measuring.measured_quickly(self._plan, [found.design])
            self.members[0] = Winner(measured)
            self.status = "feasible"
            self.notes.append(found.reason)

    def confirm(self) -> None:
        """Score the members again on the user's code. If it now gives other values, its old scores
        prove nothing, and the status says so."""
        changes = measuring.rescore_on_users_code(self._plan, self._search.evaluator, self.measured)
        self.notes += changes
        if changes:
            self.status = "feasible" if self.are_usable else "unknown"

    def add_runners_up(self) -> None:
        """Measure the designs that may have missed a noisy front through bad luck, and add them to
        the members. They may beat a member on fresh seeds."""
        plan = self._plan
        search = self._search
        noisy = {goal.label for goal in plan.goals if goal.simulated}
        if not self.are_usable or not all(noisy <= one.samples.keys() for one in self.measured):
            return
        taken = [member.scored.genome for member in self.members if member.scored]
        others = [
            one
            for one in search.leaders.challengers
            if not (search.score_of(one).estimated or search.score_of(one).excess)
            and not any(np.array_equal(one.genome, genome) for genome in taken)
        ]
        if not (plan.settings.search.pareto and others):
            return
        within_reach = [self._costs_with_luck(member) for member in self.members]

        def might_beat(scored: Scored) -> int:
            """The number of members that a design might beat."""
            costs = objectives_of(scored.cost)
            return len([limits for limits in within_reach if all(map(le, costs, limits))])

        hopeful = sorted(filter(might_beat, others), key=lambda one: (-might_beat(one), one.cost))
        runners_up = list(map(self._as_winner, hopeful[:RUNNERS_UP_TRIED]))
        measuring.measure_fully(plan, search.evaluator, [one.measured for one in runners_up])
        self.members += [one for one in runners_up if not one.measured.figures.problem]

    def _costs_with_luck(self, member: Winner) -> list[float]:
        """The worst costs that the search could have scored for a design which is in truth as good
        as `member`.

        A few seeds can agree by chance, so their spread counts as at least that of the mean member.
        """
        costs = self._costs(member)
        for place, goal in enumerate(self._plan.goals):
            if goal.simulated:
                usual = fmean(stdev(one.samples[goal.label]) for one in self.measured)
                costs[place] += LUCK * max(usual, stdev(member.measured.samples[goal.label]))
        return costs

    def hold_to_fresh_seeds(self) -> None:
        """Drop the members that break a noisy limit, or are dominated, on fresh seeds. If none is
        left, fall back on a reserve."""
        if not self.are_usable:
            return
        first = self.members[0]
        holding = [member for member in self.members if self._keeps_noisy_limits(member.measured)]
        if not holding:
            limits = " and ".join(rule.goal.label for rule in self._limits)
            if not (holding := self._first_reserve_that_holds()):
                self.status = "unknown"
                self.notes.append(
                    f"No design was found that keeps the limit on {limits} on fresh seeds."
                )
                return
            self.notes.append(
                f"The search's best design did not keep the limit on {limits} on fresh seeds, so "
                "this is the next that does."
            )
        self.members = self._not_dominated(holding)
        if self.members[0] is not first:
            self.status = self._search.status_with(self.members[0].scored)

    def yield_to_better_baselines(self, baselines: Mapping[str, MeasuredDesign]) -> None:
        """Make a baseline that keeps all limits the result, or a member of the front, unless the
        search beats it."""
        plan = self._plan
        ours = self.members if self.are_usable else []
        if any(member.measured.figures.problem for member in ours):
            return  # Their figures are the search's own, and do not compare.
        rivals = [
            Winner(one, baseline=name)
            for name, one in claims.contenders(plan, baselines).items()
            if self._keeps_noisy_limits(one) and not one.figures.problem
        ]
        if not rivals:
            return
        if plan.settings.search.pareto:
            members = self._not_dominated([*ours, *filter(self._can_hand_out, rivals)])
        else:
            members = ours[:1]
            # One that is in use goes last, since it need only be as good.
            for rival in sorted(rivals, key=lambda one: one.measured.is_in_use):
                if members and not claims.rival_prevails(plan, rival.measured, members[0].measured):
                    continue
                if self._can_hand_out(rival):
                    members = [rival]
        if not members:
            return
        if ours and not any(member is ours[0] for member in members):
            self.beaten = ours[0].measured.figures
            if self._costs(members[0]) != self._costs(ours[0]):
                self.status = "feasible"
        if not ours:
            self.status = "feasible"
        self.members = members

    def _can_hand_out(self, rival: Winner) -> bool:
        """Whether a baseline passes the problem's last check. One that is in use need not."""
        problem = self._plan.problem
        if rival.measured.is_in_use or not isinstance(problem, ReplacesUnusable):
            return True
        return problem.can_hand_out(rival.measured.designs[0])

    def check_proof(self, baselines: Mapping[str, MeasuredDesign]) -> None:
        """Withdraw the status `optimal` or `infeasible` if a design that was measured after the
        search refutes it. Even a baseline that may not become the result can do that."""
        plan = self._plan
        search = self._search
        rivals = claims.in_the_space(plan, baselines)
        # A replacement may lie outside the space, where the proofs do not apply.
        own = [member.measured for member in self.members if member.scored and self.are_usable]
        for one in (*rivals, *own):
            search.recorder.evidence.add_design(one.figures.objectives)
        if self.status == "infeasible":
            self.status = search.status
        if self.status == "optimal":
            found = [plan.costs_of(search.score_of(one).values) for one in self._searched]
            usable = (one for one in rivals if claims.keeps_constraints(plan, one))
            is_beaten = any(self._improves_on(found, one) for one in usable)
            if is_beaten or search.status_with(self._searched[0]) != "optimal":
                self.status = "feasible"

    def _improves_on(self, found: list[list[float]], rival: MeasuredDesign) -> bool:
        """Whether `rival` is better than the best of the costs that the search `found`, or would
        join their front."""
        goals = self._plan.goals
        theirs = self._plan.costs_of(rival.figures.objectives)

        def is_matched_by(ours: list[float]) -> bool:
            """Whether the costs `ours` are at least as good as the rival's."""
            for goal, our_cost, their_cost in zip(goals, ours, theirs, strict=True):
                if is_below(goal, their_cost, our_cost):
                    return False
                if is_below(goal, our_cost, their_cost) and not self._plan.settings.search.pareto:
                    return True
            return True

        return not any(map(is_matched_by, found))

    def _as_winner(self, scored: Scored) -> Winner:
        """Decode a design that the search scored, and measure its quick figures."""
        design = self._search.evaluator.decode_again(scored.genome)
        return Winner(
            measuring.measured_winner(self._plan, design, self._search.score_of(scored)), scored
        )

    def _keeps_noisy_limits(self, measured: MeasuredDesign) -> bool:
        """Whether a design keeps every simulated constraint on fresh seeds. This may simulate
        more."""
        return all(self._keeps_limit(measured, rule) for rule in self._limits)

    def _keeps_limit(self, measured: MeasuredDesign, rule: Constraint) -> bool:
        """Whether the whole interval of a design's mean is within one noisy limit. While that is in
        doubt, the seeds are doubled.

        Where the design cannot be measured, the search's verdict stands until a resumed run has
        tried again.
        """
        for looks_left in range(DOUBLINGS, -1, -1):
            samples = measured.samples.get(rule.goal.label)
            if measured.figures.problem or not samples:
                return bool(measured.figures.problem)
            mean, margin = fmean(samples), half_width(samples, CONFIDENCE)
            if (
                not rule.narrowed(margin).excess(mean)
                and 2 * margin <= rule.at_most - rule.at_least
            ):
                return True
            if rule.narrowed(-half_width(samples)).excess(mean) or not looks_left:
                break
            measuring.measure_more(self._plan, self._search.evaluator, measured, rule.goal)
        return False

    def _first_reserve_that_holds(self) -> list[Winner]:
        """Measure a few reserves, and return the first that keeps the noisy limits, in a list. It
        is empty if none does."""
        tried = [member.scored.genome for member in self.members if member.scored]
        reserves = [
            reserve
            for reserve in sorted(self._search.leaders.reserves, key=by_cost)
            if not any(np.array_equal(reserve.genome, genome) for genome in tried)
        ]
        # They are spread from the next best to the one farthest from the limits.
        places = np.linspace(0, len(reserves) - 1, min(len(reserves), RESERVES_TRIED))
        for reserve in (self._as_winner(reserves[round(place)]) for place in places):
            measuring.measure_fully(self._plan, self._search.evaluator, [reserve.measured])
            if self._keeps_noisy_limits(reserve.measured):
                return [reserve]
        return []

    def _costs(self, member: Winner) -> list[float]:
        """A member's measured objectives as costs, of which less is better."""
        return self._plan.costs_of(member.measured.figures.objectives)

    def _not_dominated(self, members: list[Winner]) -> list[Winner]:
        """For a front, the members that no other beats on every objective, best first. Of equals,
        the first stays. Otherwise all of `members`."""
        if not self._plan.settings.search.pareto:
            return members
        fresh = (
            Scored(np.array([number]), (0, *self._costs(member), number))
            for number, member in enumerate(members)
        )
        return [members[one.genome[0]] for one in sorted(joined_front([], fresh), key=by_cost)]
