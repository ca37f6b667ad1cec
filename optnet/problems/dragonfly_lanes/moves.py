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
DOUBT = 0.2  # of the figures for blocking, which leave much out


@dataclass(frozen=True)
class Moves:
    classes: RouteClasses
    lane_count: int
    level_count: int

    def sample(self, rng: np.random.Generator) -> Assignment:
        features = rng.integers(len(FEATURES), size=len(PARTS))
        new = Assignment(features, np.empty((len(PARTS), len(DIRECTIONS), VALUES), int))
        for part in PARTS:
            new.lanes[part] = _deal(self._some_lanes(rng), rng)
        self._separate(new, rng)
        return self.settled(new, rng)

    def mutate(self, assignment: Assignment, rng: np.random.Generator) -> Assignment:
        """Merging lanes to save levels undoes more than a move gains, so few moves need it."""
        for _ in range(TRIES_TO_FIT):
            new = self._moved(assignment, rng)
            self._tie(new)
            if self._is_safe(new) and self.classes.count_levels(new) <= self.level_count:
                break
        return self.settled(new, rng)

    def unblock(
        self, assignment: Assignment, part: int, blocking: Array, rng: np.random.Generator
    ) -> Assignment:
        """Deal one part anew, by a feature that blocks little. See `blocking_table`.

        The others follow in a random order. Each takes the best deal that the levels left allow,
        or half of the time keeps its own if that still fits.
        """
        wanted = assignment.copy()
        wanted.lanes[[ENTRY, ACROSS]] = _in_turn(np.arange(self.lane_count))
        if part in (FIRST, LAST):
            self._separate(wanted, rng)
        if not self.classes.equal_levels and rng.random() < 0.5:  # no hop follows, so it is safe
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
            for feature, last in zip(
                *np.unravel_index(costs.argsort(None), costs.shape), strict=True
            ):
                new.features[one] = feature
                most = last + 1 if last + 1 < costs.shape[1] else VALUES
                new.lanes[one] = [_in_turn(row[:most]) for row in lanes]
                if self.classes.count_levels(new) <= self.level_count:
                    break
        return self.settled(new, rng)

    def isolate(
        self, assignment: Assignment, waits: Array, demand: Array, rng: np.random.Generator
    ) -> Assignment:
        """Give the heaviest class on a link that packets waited for a lane to itself."""
        classes, new = self.classes, assignment.copy()
        (channel,) = drawn_by(waits.sum(axis=1, dtype=float) ** 2, rng)
        flows = (classes.channel == channel) * demand
        if not flows.any():
            return self.mutate(assignment, rng)
        (part,) = drawn_by(flows.sum(axis=(1, 2)), rng)
        changed = part if classes.lane_changes else FIRST
        if rng.random() < 0.5:
            new.features[changed] = rng.integers(len(FEATURES))
        values = (
            classes.classes_by(changed if classes.lane_changes else ENTRY, new.features[changed])
            % VALUES
        )
        heaviest = np.bincount(values.ravel(), flows[part].ravel()).argmax()
        for row in new.lanes[changed]:
            lanes = np.unique(row if rng.random() < 0.75 else self._some_lanes(rng))
            row[:] = _in_turn(lanes[len(lanes) > 1 :])
            row[heaviest] = lanes[0]
        return self.settled(new, rng)

    def _moved(self, assignment: Assignment, rng: np.random.Generator) -> Assignment:
        new, move = assignment.copy(), rng.random()
        part = int(rng.integers(len(PARTS))) if self.classes.lane_changes else FIRST
        ways = DIRECTIONS if rng.random() < 0.8 else [rng.integers(len(DIRECTIONS))]
        if move < 0.5:  # the same lanes by another feature; parts that share one share levels
            parts = [part, *(other for other in PARTS if rng.random() < 0.2)]
            new.features[parts] = rng.integers(len(FEATURES))
            for one, way in product(parts, DIRECTIONS):
                new.lanes[one, way] = _in_turn(np.unique(new.lanes[one, way]))
        elif move < 0.8:  # other lanes
            new.lanes[part, ways] = _deal(self._some_lanes(rng), rng)
        elif move < 0.9:
            self._separate(new, rng)
        else:
            new.lanes[part, ways, rng.integers(VALUES)] = rng.integers(self.lane_count)
        return new

    def cross(self, mother: Assignment, father: Assignment, rng: np.random.Generator) -> Assignment:
        """Whole parts from either parent; the two local hops, which must fit together, from one."""
        his = rng.random(len(PARTS)) < 0.5
        his[LAST] = his[FIRST]
        new = mother.copy()
        new.features[his], new.lanes[his] = father.features[his], father.lanes[his]
        return self.settled(new, rng)

    def settled(self, assignment: Assignment, rng: np.random.Generator) -> Assignment:
        """Restore safety, and merge lanes until the levels fit their budget."""
        self._tie(assignment)
        if not self._is_safe(assignment):
            self._separate(assignment, rng)
            self._tie(assignment)
        while self.classes.count_levels(assignment) > self.level_count:
            rows = np.argwhere(np.ptp(assignment.lanes, axis=2))
            if not len(rows):
                break
            for row in assignment.lanes[
                rng.choice(rows[:, 0]) if self.classes.lane_changes else FIRST
            ]:
                row[:] = _in_turn(np.unique(row)[: max(1, len(np.unique(row)) - 1)])
            self._tie(assignment)
        return assignment

    def _is_safe(self, assignment: Assignment) -> bool:
        if self.classes.equal_levels:  # any level may then meet a route of either direction
            return not np.isin(assignment.lanes[FIRST], assignment.lanes[LAST]).any()
        return assignment.is_safe()

    def _tie(self, assignment: Assignment) -> None:
        if not self.classes.lane_changes:
            assignment.features[:] = assignment.features[FIRST]
            assignment.lanes[:] = assignment.lanes[FIRST]

    def _separate(self, assignment: Assignment, rng: np.random.Generator) -> None:
        """Split the local lanes: between the first hop and the last, or between the directions."""
        cut = int(rng.integers(1, max(2, self.lane_count)))
        low, high = (
            _deal(lanes, rng)
            for lanes in (np.arange(cut), np.arange(min(cut, self.lane_count - 1), self.lane_count))
        )
        if self.classes.equal_levels or (self.classes.lane_changes and rng.random() < 0.5):
            assignment.lanes[FIRST], assignment.lanes[LAST] = low, high
        else:
            assignment.lanes[[FIRST, LAST], UP], assignment.lanes[[FIRST, LAST], DOWN] = low, high
            assignment.lanes[LAST, WITHIN] = assignment.lanes[FIRST, WITHIN]

    def _some_lanes(self, rng: np.random.Generator) -> Array:
        count = self.lane_count if rng.random() < 0.5 else rng.integers(1, self.lane_count + 1)
        return np.sort(rng.choice(self.lane_count, count, replace=False))


def _in_turn(lanes: Array) -> Array:
    return lanes[np.arange(VALUES) % len(lanes)]


def _deal(lanes: Array, rng: np.random.Generator) -> Array:
    """In turn, mostly; else as evenly, but in a random order."""
    dealt = _in_turn(lanes)
    return dealt if rng.random() < 0.75 else rng.permutation(dealt)
