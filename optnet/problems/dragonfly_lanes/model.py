"""A CP-SAT model of safe assignments: a feature for each part, and the lanes that it deals over."""

import math
from collections.abc import Callable, Sequence
from itertools import product

import numpy as np
from ortools.sat.python import cp_model

from optnet.helpers.compiling.kernels import Array
from optnet.problems.dragonfly_lanes.assignment import FEATURES, NEXT_PORT, VALUES, Assignment
from optnet.problems.dragonfly_lanes.moves import AssignmentMoves
from optnet.routing.by_table import TableRouting
from optnet.routing.engines.dragonfly.levels import DIRECTIONS, DOWN, FIRST, LAST, PARTS, UP
from optnet.searches.space import Criterion, Model

MOST_TURNS = 50_000
PERIODS = [n for n in range(1, VALUES + 1) if VALUES % n == 0]
RESOLUTION = 10_000


def assignment_model(
    moves: AssignmentMoves,
    proves: str | None,
    encode: Callable[[Assignment], Array],
    blocking: Array | None = None,
    kept: Assignment | None = None,
    kept_parts: Sequence[int] = (),
) -> Model:
    """Build the model of all safe assignments, or of those that have the `kept_parts` of `kept`.

    If it `proves` a goal, it minimises the lanes. One lane is allowed exactly if the real routes
    fit one. Then it minimises the `blocking`, if that is given: see `blocking_table`.
    """
    cp = cp_model.CpModel()
    lanes = range(moves.lane_count)
    classes = moves.classes
    parts = PARTS if classes.lane_changes else [FIRST]
    features = {part: [cp.new_bool_var("") for _ in FEATURES] for part in parts}
    takes = {key: [cp.new_bool_var("") for _ in lanes] for key in product(parts, DIRECTIONS)}
    used = [cp.new_bool_var("") for _ in lanes]
    for options in features.values():
        cp.add_exactly_one(options)
    for options in takes.values():
        cp.add_bool_or(options)
        for lane, taken in enumerate(options):
            for lower in used[: lane + 1]:
                cp.add_implication(taken, lower)
    several = used[1] if len(used) > 1 else cp.new_constant(0)
    _fit_one_lane(cp, moves, unless=several)
    _order_local_lanes(cp, moves, takes, only_if=several)
    if proves is not None:
        cp.minimize(sum(used))
    for part in kept_parts:
        assert kept is not None
        cp.add(features[part][kept.features[part]] == 1)
        for way, lane in product(DIRECTIONS, lanes):
            cp.add(takes[part, way][lane] == int(lane in kept.lanes[part, way]))
    later = (
        []
        if blocking is None
        else [Criterion(_blocking_cost(cp, moves, features, takes, blocking))]
    )

    def read(solver: cp_model.CpSolver) -> Array:
        """Turn the solver's features and lanes into a genome."""

        def chosen(options: list[cp_model.IntVar]) -> Array:
            """The indices of the Booleans that are true in the solution."""
            return np.flatnonzero([solver.value(option) for option in options])

        source = [part if part in parts else FIRST for part in PARTS]
        table = [
            [np.resize(chosen(takes[part, way]), VALUES) for way in DIRECTIONS] for part in source
        ]
        return encode(
            Assignment(np.array([chosen(features[part])[0] for part in source]), np.array(table))
        )

    decisions = [option for options in (*features.values(), *takes.values()) for option in options]
    return Model(cp, decisions, read, proves, later=later)


def _blocking_cost(
    cp: cp_model.CpModel,
    moves: AssignmentMoves,
    features: dict[int, list[cp_model.IntVar]],
    takes: dict[tuple[int, int], list[cp_model.IntVar]],
    table: Array,
) -> cp_model.LinearExpr:
    """Return the blocking of the chosen features and lanes, as an expression to minimise.

    This also requires that each part takes as many lanes in both directions, and that the service
    levels suffice.
    """
    counts = range(1, moves.lane_count + 1)
    cost = []
    if not moves.classes.lane_changes:
        table = table.sum(axis=0, keepdims=True).repeat(len(PARTS), 0)
    # Levels multiply over the features in use. Each part's next port is a feature of its own.
    keys = {
        (part, f): (f, part if f == NEXT_PORT else 0)
        for part in features
        for f in range(len(FEATURES))
    }
    periods = {key: [cp.new_bool_var("") for _ in PERIODS] for key in keys.values()}
    for options in periods.values():
        cp.add_exactly_one(options)
    by_direction = cp.new_bool_var("")
    for part, options in features.items():
        deals = {key: cp.new_bool_var("") for key in product(range(len(FEATURES)), counts)}
        cp.add_exactly_one(deals.values())
        for (feature, count), dealt in deals.items():
            cp.add_implication(dealt, options[feature])
            fitting = zip(periods[keys[part, feature]], PERIODS, strict=True)
            cp.add_bool_or([~dealt, *(one for one, n in fitting if n % count == 0 or n == VALUES)])
            cost.append(round(RESOLUTION * table[part, feature, count - 1]) * dealt)
        for way in (UP, DOWN):
            cp.add(sum(takes[part, way]) == sum(count * one for (_, count), one in deals.items()))
        for up, down, within in zip(*(takes[part, way] for way in DIRECTIONS), strict=True):
            cp.add(up == down).only_enforce_if(~by_direction)
            cp.add(within == up)
    if moves.classes.lane_changes:
        factors = [(2, by_direction)]
        factors += [
            pair for options in periods.values() for pair in zip(PERIODS, options, strict=True)
        ]
        logs = sum(int(RESOLUTION * math.log(n)) * chosen for n, chosen in factors)
        cp.add(logs <= math.ceil(RESOLUTION * math.log(moves.level_count)))
    return cp_model.LinearExpr.sum(cost)


def _fit_one_lane(cp: cp_model.CpModel, moves: AssignmentMoves, unless: cp_model.IntVar) -> None:
    """Require that the routes cannot deadlock on one lane, `unless` that variable is true.

    Every turn of every route must then climb one order of the channels.
    """
    fabric = moves.classes.fabric
    design = TableRouting(fabric, moves.classes.routes.ports)
    turns = np.column_stack(design.dependencies.edges())
    if len(turns) > MOST_TURNS:  # A cycle, if there is one, says as much as all the turns.
        ring = [member.channel for member in design.cycle]
        turns = np.column_stack([ring, np.roll(ring, -1)])
    position = {channel: cp.new_int_var(0, len(turns), "") for channel in np.unique(turns).tolist()}
    for held, wanted in turns.tolist():
        cp.add(position[held] < position[wanted]).only_enforce_if(~unless)


def _order_local_lanes(
    cp: cp_model.CpModel,
    moves: AssignmentMoves,
    takes: dict[tuple[int, int], list[cp_model.IntVar]],
    only_if: cp_model.IntVar,
) -> None:
    """Require that the lanes of the first and last local hops close no cycle, if `only_if` is true.

    From first hop to last a route climbs a rank, or stays in a rank that its direction owns.
    """
    lanes = range(moves.lane_count)
    classes = moves.classes
    rank = [cp.new_int_var(0, len(lanes), "") for _ in lanes]
    owned_by_up = [cp.new_bool_var("") for _ in lanes]
    last = LAST if classes.lane_changes else FIRST
    ways = product(DIRECTIONS, repeat=2) if classes.equal_levels else [(UP, UP), (DOWN, DOWN)]
    for (way, other_way), a, b in product(ways, lanes, lanes):
        both = [only_if, takes[FIRST, way][a], takes[last, other_way][b]]
        climbs = cp.new_constant(1) if classes.equal_levels else cp.new_bool_var("")
        cp.add(rank[a] < rank[b]).only_enforce_if([*both, climbs])
        cp.add(rank[a] == rank[b]).only_enforce_if([*both, ~climbs])
        owners = 2 if way == UP else 0
        cp.add(owned_by_up[a] + owned_by_up[b] == owners).only_enforce_if([*both, ~climbs])
