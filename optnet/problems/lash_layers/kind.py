"""The kind `lash-layers`: from a campaign's keys and goals to a search, and its problem."""

import math
from dataclasses import replace

from optnet.evaluators.builtin import BANDWIDTH, LANES, MAX_LOAD, SLOWDOWN
from optnet.evaluators.goal import Goal
from optnet.helpers.errors import InputError, located
from optnet.network.fabric import Fabric
from optnet.opensm.addresses import check_room_for
from optnet.opensm.export.outputs import Export, NotExported
from optnet.problems.campaign_problem import CampaignProblem, ProblemKind
from optnet.problems.context import ProblemContext
from optnet.problems.lash_layers.all_to_all import FasterAlgorithm, Floor, RanksByLeaf
from optnet.problems.lash_layers.beside_rivals import BesideAdaptive, SlowerInSimulation
from optnet.problems.lash_layers.changes import read_previous
from optnet.problems.lash_layers.collectives import Collectives
from optnet.problems.lash_layers.lanes_and_load import LanesAndLoad
from optnet.problems.lash_layers.options import LashOptions
from optnet.problems.lash_layers.outputs import MoreLanes, Repaired
from optnet.problems.lash_layers.repair import Repair
from optnet.problems.lash_layers.step_time import StepTime
from optnet.routing.levels import is_cluster
from optnet.routing.paths import lids_per_host
from optnet.routing.search.layers import FreshLayerSearch
from optnet.routing.search.one_lane import OneLaneSearch
from optnet.routing.search.refitting import RefitSearch
from optnet.routing.search.routes import choose_search, fits_one_lane
from optnet.routing.search.task import RouteLimit, RouteTarget, SearchTask
from optnet.routing.tables import MAX_LANES

MAX_HOSTS = 20_000
MAX_TABLE_ENTRIES = 40_000_000  # for hosts x switches
MAX_PATH_ENTRIES = 100_000_000  # for paths x hosts x switches


def create_problem(options: LashOptions, context: ProblemContext) -> CampaignProblem:
    """Build the problem for the search of routes that suits the campaign's goals."""
    options = options.with_kept_settings(context)
    with located(context.place("fabric")):
        fabric = options.read_fabric(context)
    _check_size(fabric, context)
    with located(context.place("drained")):
        fabric = options.without_drained_parts(fabric, context)
    with located(context.place("previous")):
        previous = read_previous(options.previous, context.folder, fabric)
    task = replace(
        _task_of(options, context), in_use=previous.tables_in_use() if previous else None
    )
    task = replace(task, paths=_paths_for(options, context, fabric, task))
    with located(context.place("weights")):
        search = choose_search(fabric, task)
        if options.weights and not isinstance(search, OneLaneSearch):
            raise InputError(
                "only the search for slowdown or bandwidth on a cluster, or with detours, has "
                "weights. Remove them."
            )
    if isinstance(search, OneLaneSearch):
        return Collectives(options, context, search, previous)
    if isinstance(search, RefitSearch):
        return Repair(options, context, search, previous)
    assert isinstance(search, FreshLayerSearch)
    return LanesAndLoad(options, context, search)


def create_layered_problem(
    options: LashOptions, context: ProblemContext, fabric: Fabric
) -> CampaignProblem:
    """Build the problem that gives each pair of hosts one lane both ways, whatever the goals."""
    _check_size(fabric, context)
    options = options.with_kept_settings(context)
    return LanesAndLoad(options, context, FreshLayerSearch(fabric, _task_of(options, context)))


def lowers_load_on_all_lids(fabric: Fabric, lanes: int | None, is_repair: bool) -> bool:
    """Tell whether a search for the max load routes every LID of the hosts, unless it is told.

    Several paths share one lane. That costs a cluster nothing. Elsewhere, more lanes do more for
    the load than more paths do, and tables to be repaired may need theirs.
    """
    return lanes == 1 or (is_cluster(fabric) and not is_repair)


def _check_size(fabric: Fabric, context: ProblemContext) -> None:
    """Refuse a fabric whose tables are too large to search."""
    hosts = fabric.host_count
    if hosts > MAX_HOSTS or hosts * fabric.switch_count > MAX_TABLE_ENTRIES:
        raise InputError(
            f"{context.place('fabric')}: the search takes at most {MAX_HOSTS:,} hosts, and "
            f"{MAX_TABLE_ENTRIES:,} for hosts x switches. Use a smaller fabric."
        )


def _task_of(options: LashOptions, context: ProblemContext) -> SearchTask:
    """Restate the campaign's keys, goals and constraints as a search of routes on one path."""
    limits = [
        RouteLimit(_target_of(replace(one.goal, direction="min")), one.at_most)
        for one in context.constraints
        if one.at_most < math.inf and (one.goal.measures(MAX_LOAD) or one.goal.measures(SLOWDOWN))
    ]
    return SearchTask(
        [_target_of(goal) for goal in context.goals],
        lanes=options.lanes,
        detours=options.detours,
        traffic=context.steady_workload,
        load_cap=options.load_cap,
        cap_traffic=context.default_workload,
        limits=limits,
        most_lanes=min(context.most_lanes, MAX_LANES) if context.most_lanes else None,
        weights=options.weights,
        folder=context.folder,
        needs_policy=options.export,
        pareto=context.pareto,
    )


def _target_of(goal: Goal) -> RouteTarget:
    """Restate a goal for the search of routes. One that it cannot follow has no figure."""
    lowers = goal.minimises(LANES) or goal.minimises(MAX_LOAD) or goal.minimises(SLOWDOWN)
    raises = goal.measures(BANDWIDTH) and goal.direction == "max"
    figure = goal.objective.name if lowers or raises else None
    return RouteTarget(figure, tuple(goal.cases), goal.stripe, goal.worst)


def _paths_for(
    options: LashOptions, context: ProblemContext, fabric: Fabric, task: SearchTask
) -> int:
    """Return the paths to each host: those asked for, or else its LIDs where the goal uses them.

    Paths that cannot be searched or addressed are refused.
    """
    paths = options.paths or max(lids_per_host(fabric), context.earlier_run.paths_to_keep())
    if paths == 1:
        return 1
    if options.paths is None:
        is_repair = task.in_use is not None
        for_load = context.seeks(MAX_LOAD) and lowers_load_on_all_lids(
            fabric, task.lane_budget, is_repair
        )
        if not (task.seeks_collectives or for_load) or not fits_one_lane(fabric, task.detours):
            return 1
    with located(context.place("paths")):
        check_room_for(fabric, paths)
        if not fits_one_lane(fabric, task.detours):
            raise InputError("several paths must be safe on one lane together. Allow detours.")
        if paths * fabric.host_count * fabric.switch_count > MAX_PATH_ENTRIES:
            raise InputError(
                f"the search takes at most {MAX_PATH_ENTRIES:,} for paths x hosts x switches. Ask "
                "for fewer paths."
            )
    return paths


LASH_LAYERS = ProblemKind(
    LashOptions,
    ("lanes",),
    create_problem,
    "genetic",
    outputs=(
        Export,
        NotExported,
        MoreLanes,
        Repaired,
        BesideAdaptive,
        SlowerInSimulation,
        Floor,
        FasterAlgorithm,
        RanksByLeaf,
        StepTime,
    ),
    title="Routing tables",
)
