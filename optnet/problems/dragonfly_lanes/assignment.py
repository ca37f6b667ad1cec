"""The genome: for each part of a route, a feature of routes and a lane for each of its values.

Routes with the same direction and the same feature values form a class. Classes that take the
same lanes share a service level.
"""

from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.routing.engines.dragonfly.levels import DIRECTIONS, DOWN, FIRST, LAST, PARTS, UP

FEATURES = (
    "next port",
    "target host",
    "target switch",
    "target group",
    "source switch",
    "source group",
)
NEXT_PORT, TARGET_HOST = range(2)
VALUES = 12  # Features count modulo this, which divides evenly over 2, 3, 4 or 6 lanes.
_PART_NAMES = ("from the host", "first local hop", "global hop", "last local hop")
_DIRECTION_NAMES = ("to a higher group", "to a lower group", "within the group")


class Assignment(NamedTuple):
    """Says which lane each part of a route takes, by its direction and one feature of the route."""

    features: Array  # [part]
    lanes: Array  # [part, direction, value]

    def copy(self) -> "Assignment":
        return Assignment(self.features.copy(), self.lanes.copy())

    def is_safe(self) -> bool:
        """Whether the assignment cannot deadlock, by a quick test that suffices in an intact
        dragonfly.

        Lanes depend on each other from a route's first local hop to its last. A cycle of routes has
        to lead both up and down the groups, so none can form unless a strongly connected set of
        lanes holds dependencies of both directions.
        """
        count = int(self.lanes.max()) + 1
        leads = np.zeros((2, count, count), bool)
        for direction in (UP, DOWN):
            first, last = self.lanes[[FIRST, LAST], direction]
            leads[direction][np.ix_(first, last)] = True
        reaches = np.linalg.matrix_power(leads.any(axis=0) | np.eye(count, dtype=bool), count)
        together = reaches & reaches.T
        in_cycles = (leads & together).any(axis=2) @ together
        return not in_cycles.all(axis=0).any()

    def describe(self, lane_changes: bool) -> list[str]:
        """Tell the user which lanes are taken: a line for each part, or one if lanes never
        change."""
        if not lane_changes:
            return [f"whole route: {self._describe_part(FIRST)}"]
        return [f"{_PART_NAMES[part]}: {self._describe_part(part)}" for part in PARTS]

    def _describe_part(self, part: int) -> str:
        """Words for the lanes of one part of the routes, by direction if the directions differ."""
        rows = [_describe_row(row, self.features[part]) for row in self.lanes[part]]
        if len(set(rows)) == 1:
            return rows[0]
        return "; ".join(f"{way}, {row}" for way, row in zip(_DIRECTION_NAMES, rows, strict=True))


def _describe_row(lanes: Array, feature: int) -> str:
    """Words for the lanes of one part and direction, with the feature that picks among them."""
    used = np.unique(lanes)
    if len(used) == 1:
        return f"lane {used[0]}"
    return f"lanes {', '.join(map(str, used))} by {FEATURES[feature]}"


def pack(assignment: Assignment) -> Array:
    """Turn an assignment into a genome.

    A feature that chooses nothing is set to the first, so that equal designs are one genome.
    """
    chooses = np.ptp(assignment.lanes, axis=2).any(axis=1)
    features = np.where(chooses, assignment.features, 0)
    return np.concatenate([features, assignment.lanes.ravel()]).astype(np.uint8)


def unpack(genome: Array) -> Assignment:
    """View a genome as an assignment."""
    features, lanes = np.split(genome, [len(PARTS)])
    return Assignment(features, lanes.reshape(len(PARTS), len(DIRECTIONS), VALUES))
