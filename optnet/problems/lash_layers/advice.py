"""How the result of `optnet route` ends: what to try next, and its main figures for programs."""

import re

from optnet.helpers.outputs import JsonFields, Output, Remark
from optnet.helpers.quantities import counted
from optnet.opensm.addresses import LAST_UNICAST_LID, lids_needed
from optnet.opensm.check.verdict import Verdict
from optnet.opensm.export.outputs import Export, NotExported
from optnet.problems.findings import Findings
from optnet.problems.lash_layers.all_to_all import Floor
from optnet.problems.lash_layers.outputs import Repaired
from optnet.routing.by_table import TableRouting
from optnet.routing.congestion import slowdown
from optnet.routing.search.one_lane import route_count
from optnet.routing.search.routes import COLLECTIVES, SHIFT, search_routes
from optnet.routing.search.slowdown_bounds import slowdown_bound
from optnet.routing.search.task import WORK_PER_EFFORT
from optnet.traffic.software import PATTERNS
from optnet.traffic.workload import Workload

MAIN_FIGURES = (
    *("lanes", "max-load", "stretch", "bandwidth"),
    *(f"{ranks}{pattern.name}" for ranks in ("", "base ", "job ") for pattern in PATTERNS),
)
TRIED_PATHS = 4
# For each route from a leaf to a host. A trial gains nothing with less, and no more with more.
LEAST_TRIAL_WORK = 1000
MOST_TRIAL_WORK = 25_000
LEAST_TRIAL_GAIN = 0.01


def route_summary(findings: Findings, lanes: int | None, floor: Floor | None) -> list[Output]:
    """Return the top-level fields of the JSON, and what to do if no routing was found.

    A result that is neither exported nor in use already counts as a negative answer.
    """
    export = findings.output(Export)
    verdict = findings.output(Verdict)
    repaired = findings.output(Repaired)
    figures = {re.sub("[- ]", "_", label): findings.figures.get(label) for label in MAIN_FIGURES}
    fields = JsonFields(
        values={
            **figures,
            "floor": floor.value if floor else None,
            "paths": findings.design.tables.paths if findings.design else None,
            "exported": export is not None,
            "port_lanes": verdict.lanes if export and verdict else None,
            "changes": repaired.summary() if repaired else None,
        },
        is_negative=export is None and not findings.is_in_use,
    )
    if findings.design:
        return [fields]
    within = f"on {counted(lanes, 'lane')}" if lanes else "that fits the ports"
    reason = f"no routing was found {within}. Give more --time, or more --lanes."
    return [fields, NotExported(reason=reason)]


def on_fewer_paths(findings: Findings, paths: int) -> list[Output]:
    """Say so if the result is a baseline with fewer than the `paths` that were searched."""
    if not findings.design or findings.is_in_use or findings.design.tables.paths >= paths:
        return []
    text = (
        f"It has {counted(findings.design.tables.paths, 'path')} to each host, since the search on "
        f"{paths} found nothing better. Give it more time."
    )
    return [Remark(text=text)]


def gain_of_more_paths(routing: TableRouting, effort: float) -> Remark:
    """Say what four paths to each host would do for the `shift` of a routing that has one.

    A short search shows what can be had at least. If `effort` is too little for that, a bound
    says what can be had at most.
    """
    fabric = routing.fabric
    if lids_needed(fabric, TRIED_PATHS) > LAST_UNICAST_LID:
        return Remark(text="Four paths to each host would need more LIDs than a subnet has.")
    shift = Workload(SHIFT)
    phases = shift.phases_on(fabric)
    now = slowdown(routing, phases)
    reachable = slowdown_bound(fabric, phases, TRIED_PATHS)
    routes = route_count(fabric, 1)
    is_tried = reachable < now and effort * WORK_PER_EFFORT >= LEAST_TRIAL_WORK * routes
    if is_tried:
        striped = search_routes(
            fabric,
            COLLECTIVES,
            traffic=shift,
            paths=TRIED_PATHS,
            start=routing,
            weights={"max-load": 0, "base": 0},
            effort=min(effort, MOST_TRIAL_WORK * routes / WORK_PER_EFFORT),
        )
        reachable = slowdown(striped, phases)
    if reachable > now * (1 - LEAST_TRIAL_GAIN):
        verb = "did" if is_tried else "would"
        return Remark(text=f"Four paths to each host {verb} not lower its shift.")
    if is_tried:
        change = f"a short trial lowered shift from {now:.2f} to {reachable:.2f}"
    else:
        change = f"shift could fall from {now:.2f} to {reachable:.2f} at best"
    return Remark(
        text=f"With --paths {TRIED_PATHS}, {change}, for software that stripes, as UCX can."
    )
