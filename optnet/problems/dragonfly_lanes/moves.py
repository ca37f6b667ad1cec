"""Random assignments and random changes. All stay safe and within the budget of levels.

One class is too small a change for a simulation to see, so most moves deal a whole part of the
routes over its lanes anew.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.problems.dragonfly_lanes.assignment import FEATURES, VALUES, Assignment
from optnet.problems.dragonfly_lanes.classes import RouteClasses
from optnet.routing.engines.dragonfly.levels import (
    ACROSS,
    DIRECTIONS,
    DOWN,
    ENTRY,
    FIRST,
    LAST,
    PARTS,
    UP,
    WITHIN,
)
from optnet.searches.space import drawn_by

TRIES_TO_FIT = 3
DOUBT = 0.2  # the spread by which the figures for blocking are shaken, since they leave much out


@dataclass(frozen=True)
class AssignmentMoves:
    """Draws and varies assignments, within `lane_count` lanes and `level_count` service levels."""

    classes: RouteClasses
    lane_count: int
    level_count: int

    def sample(self, rng: np.random.Generator) -> Assignment:
        """Draw a random valid assignment."""
        features = rng.integers(len(FEATURES), size=len(PARTS))
        new = Assignment(features, np.empty((len(PARTS), len(DIRECTIONS), VALUES), int))
        for part in PARTS:
            new.lanes[part] = _spread_over(self._random_lanes(rng), rng)
        self._separate_local_lanes(new, rng)
        return self.made_valid(new, rng)

    def mutate(self, assignment: Assignment, rng: np.random.Generator) -> Assignment:
        """Draw a valid neighbour of `assignment`.

        Merging lanes to save levels undoes more than a move gains, so a few moves are tried to find
        one that fits as it is.
        """
        for _ in range(TRIES_TO_FIT):
            new = self._one_random_change(assignment, rng)
            self._copy_first_hop_lanes(new)
            if self._is_safe(new) and self.classes.count_levels(new) <= self.level_count:
                break
        return self.made_valid(new, rng)

    def unblock(
        self, assignment: Assignment, part: int, blocking: Array, rng: np.random.Generator
    ) -> Assignment:
        """Deal one `part` over its lanes anew, by a feature that blocks little. See
        `blocking_table`.

        The other parts follow in a random order. Each takes the best deal that the levels left
        allow, or half of the time keeps its own if that still fits.
        """
        wanted = assignment.copy()
        wanted.lanes[[ENTRY, ACROSS]] = _round_robin(np.arange(self.lane_count))
        if part in (FIRST, LAST):
            self._separate_local_lanes(wanted, rng)
        if not self.classes.equal_levels and rng.random() < 0.5:  # No hop follows, so it is safe.
            wanted.lanes[FIRST, WITHIN] = wanted.lanes[ENTRY, WITHIN]
        new = Assignment(
            wanted.features.copy(), wanted.lanes.min(axis=2, keepdims=True).repeat(VALUES, 2)
        )
        doubted = blocking * rng.lognormal(0, DOUBT, (*blocking.shape[:2], 1))
        for one in (part, *rng.permutation(np.delete(PARTS, part))):
            lanes = [np.unique(row) for row in wanted.lanes[one]]
            costs = doubted[one, :, : max(len(lanes[UP]), len(lanes[DOWN]))].copy()
            if one != part and rng.random() < 0.5:
                costs[assignment.features[one], -1] = -1
            cheapest_first = np.unravel_index(costs.argsort(None), costs.shape)
            for feature, last in zip(*cheapest_first, strict=True):
                new.features[one] = feature
                most = last + 1 if last + 1 < costs.shape[1] else VALUES
                new.lanes[one] = [_round_robin(row[:most]) for row in lanes]
                if self.classes.count_levels(new) <= self.level_count:
                    break
        return self.made_valid(new, rng)

    def isolate(
        self, assignment: Assignment, waits: Array, demand: Array, rng: np.random.Generator
    ) -> Assignment:
        """Pick a link that packets waited for, and give its heaviest class of routes a lane to
        itself."""
        classes = self.classes
        new = assignment.copy()
        (channel,) = drawn_by(waits.sum(axis=1, dtype=float) ** 2, rng)
        flows = np.where(classes.channel == channel, demand, 0)
        if not flows.any():
            return self.mutate(assignment, rng)
        (part,) = drawn_by(flows.sum(axis=(1, 2)), rng)
        changed = part if classes.lane_changes else FIRST
        if rng.random() < 0.5:
            new.features[changed] = rng.integers(len(FEATURES))
        deciding_part = changed if classes.lane_changes else ENTRY
        values = classes.classes_by(deciding_part, new.features[changed]) % VALUES
        heaviest = np.bincount(values.ravel(), flows[part].ravel()).argmax()
        for row in new.lanes[changed]:
            lanes = np.unique(row if rng.random() < 0.75 else self._random_lanes(rng))
            row[:] = _round_robin(lanes[1:] if len(lanes) > 1 else lanes)
            row[heaviest] = lanes[0]
        return self.made_valid(new, rng)

    def _one_random_change(self, assignment: Assignment, rng: np.random.Generator) -> Assignment:
        """Return a copy with a part's feature or lanes changed.

        It may be unsafe or need many levels.
        """
        new = assignment.copy()
        move = rng.random()
        part = int(rng.integers(len(PARTS))) if self.classes.lane_changes else FIRST
        ways = DIRECTIONS if rng.random() < 0.8 else [rng.integers(len(DIRECTIONS))]
        if move < 0.5:
            # Keep the lanes, and change the feature. Parts that share one can share levels.
            parts = [part, *(other for other in PARTS if rng.random() < 0.2)]
            new.features[parts] = rng.integers(len(FEATURES))
            for one, way in product(parts, DIRECTIONS):
                new.lanes[one, way] = _round_robin(np.unique(new.lanes[one, way]))
        elif move < 0.8:
            new.lanes[part, ways] = _spread_over(self._random_lanes(rng), rng)
        elif move < 0.9:
            self._separate_local_lanes(new, rng)
        else:
            new.lanes[part, ways, rng.integers(VALUES)] = rng.integers(self.lane_count)
        return new

    def cross(self, mother: Assignment, father: Assignment, rng: np.random.Generator) -> Assignment:
        """Take each part from either parent.

        The two local hops must fit together, so come from one.
        """
        is_fathers = rng.random(len(PARTS)) < 0.5
        is_fathers[LAST] = is_fathers[FIRST]
        new = mother.copy()
        new.features[is_fathers], new.lanes[is_fathers] = (
            father.features[is_fathers],
            father.lanes[is_fathers],
        )
        return self.made_valid(new, rng)

    def made_valid(self, assignment: Assignment, rng: np.random.Generator) -> Assignment:
        """Change `assignment` in place until it is safe and its levels fit the budget, and return
        it."""
        self._copy_first_hop_lanes(assignment)
        if not self._is_safe(assignment):
            self._separate_local_lanes(assignment, rng)
            self._copy_first_hop_lanes(assignment)
        while self.classes.count_levels(assignment) > self.level_count:
            rows = np.argwhere(np.ptp(assignment.lanes, axis=2))
            if not len(rows):
                break
            part = rng.choice(rows[:, 0]) if self.classes.lane_changes else FIRST
            for row in assignment.lanes[part]:
                row[:] = _round_robin(np.unique(row)[: max(1, len(np.unique(row)) - 1)])
            self._copy_first_hop_lanes(assignment)
        return assignment

    def _is_safe(self, assignment: Assignment) -> bool:
        """Whether `assignment` cannot deadlock."""
        if self.classes.equal_levels:  # Any level may then meet a route of either direction.
            return not np.isin(assignment.lanes[FIRST], assignment.lanes[LAST]).any()
        return assignment.is_safe()

    def _copy_first_hop_lanes(self, assignment: Assignment) -> None:
        """If routes may not change lanes, give every part the feature and lanes of the first
        hop."""
        if not self.classes.lane_changes:
            assignment.features[:] = assignment.features[FIRST]
            assignment.lanes[:] = assignment.lanes[FIRST]

    def _separate_local_lanes(self, assignment: Assignment, rng: np.random.Generator) -> None:
        """Make `assignment` safe in place, by splitting the lanes of the local hops in two sets.

        The split is between the first hop and the last, or between the directions.
        """
        cut = int(rng.integers(1, max(2, self.lane_count)))
        low = _spread_over(np.arange(cut), rng)
        high = _spread_over(np.arange(min(cut, self.lane_count - 1), self.lane_count), rng)
        if self.classes.equal_levels or (self.classes.lane_changes and rng.random() < 0.5):
            assignment.lanes[FIRST], assignment.lanes[LAST] = low, high
        else:
            assignment.lanes[[FIRST, LAST], UP], assignment.lanes[[FIRST, LAST], DOWN] = low, high
            assignment.lanes[LAST, WITHIN] = assignment.lanes[FIRST, WITHIN]

    def _random_lanes(self, rng: np.random.Generator) -> Array:
        """Draw a sorted set of lanes. Half of the time it is all of them."""
        count = self.lane_count if rng.random() < 0.5 else rng.integers(1, self.lane_count + 1)
        return np.sort(rng.choice(self.lane_count, count, replace=False))


def _round_robin(lanes: Array) -> Array:
    """Give each value of a feature one of `lanes`, in turn."""
    return lanes[np.arange(VALUES) % len(lanes)]


def _spread_over(lanes: Array, rng: np.random.Generator) -> Array:
    """Give each value of a feature one of `lanes`, evenly: mostly in turn, and else shuffled."""
    dealt = _round_robin(lanes)
    return dealt if rng.random() < 0.75 else rng.permutation(dealt)
