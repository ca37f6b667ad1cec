"""Which campaigns of `lash-layers` the annealer takes, and on how many paths."""

from optnet.evaluators.builtin import BANDWIDTH, LANES, MAX_LOAD, SLOWDOWN
from optnet.helpers.errors import InputError, located
from optnet.network.fabric import Fabric
from optnet.opensm.addresses import check_room_for
from optnet.problems.context import ProblemContext
from optnet.problems.lash_layers.tables.search import LashOptions
from optnet.routing.levels import is_cluster
from optnet.routing.paths import lids_per_host

MOST_ENTRIES = 100_000_000  # for paths x hosts x switches


def suits(options: LashOptions, context: ProblemContext, fabric: Fabric) -> bool:
    """Whether the campaign is after collectives, on routes that one lane can carry."""
    goals = [goal for goal in context.goals if not goal.minimises(LANES)][:1]
    is_sought = any(
        goal.minimises(SLOWDOWN) or (goal.measures(BANDWIDTH) and goal.direction == "max")
        for goal in goals
    )
    return is_sought and _fits_one_lane(options, fabric)


def paths_for(options: LashOptions, context: ProblemContext, fabric: Fabric) -> int:
    """Unless it is told, a search for one lane's load or collectives routes every LID."""
    is_for_load = options.lanes == 1 and context.seeks(MAX_LOAD) and _fits_one_lane(options, fabric)
    follows_lmc = is_for_load or suits(options, context, fabric)
    paths = options.paths or (lids_per_host(fabric) if follows_lmc else 1)
    if paths == 1:
        return 1
    with located(context.place("paths")):
        check_room_for(fabric, paths)
        if not _fits_one_lane(options, fabric):
            raise InputError(
                "several paths must be safe on one lane together. Allow detours, with no load_cap."
            )
        if paths * fabric.host_count * fabric.switch_count > MOST_ENTRIES:
            raise InputError(
                f"the search takes at most {MOST_ENTRIES:,} for paths x hosts x switches. Ask for "
                "fewer paths."
            )
    return paths


def _fits_one_lane(options: LashOptions, fabric: Fabric) -> bool:
    return options.load_cap is None and (options.detours or is_cluster(fabric))
