"""Export a campaign's result, and find another design for a result that cannot be exported."""

from collections.abc import Mapping

from optnet.designs.design import Design
from optnet.designs.exporting import drafted_export, verdict_on_design
from optnet.designs.routings import route_with
from optnet.helpers.errors import InputError, StorageError, UnsafeError
from optnet.helpers.outputs import Output
from optnet.network.fabric import Fabric
from optnet.opensm.addresses import list_lids
from optnet.opensm.check.verdict import Safety, SafetyCondition
from optnet.opensm.export.deployment import Deployment, fitted_subnet
from optnet.opensm.export.outputs import NotExported
from optnet.problems.campaign_problem import Replacement
from optnet.routing.by_table import TableRouting
from optnet.routing.repair.subnet import completed_on_one_lane
from optnet.routing.subnet.fitting import with_multicast
from optnet.routing.tables import MAX_DATA_LANES
from optnet.store.folders import Draft

_ROUTES_MOVED = "Some routes were moved after the search, so that all traffic is safe on one lane."


def export_or_explain(design: Design, draft: Draft, to: Deployment) -> list[Output]:
    """Export a run's design, and return the verdict with the export, or with why there is none.

    A run whose design cannot be exported, as for a dump without LIDs, still gets its result.
    """
    try:
        return list(drafted_export(design, draft, to))
    except StorageError:
        raise
    except InputError as error:
        verdict = verdict_on_design(design)
        # A refusal for the sake of replies is among the conditions already.
        is_for_replies = SafetyCondition.ONE_WAY in verdict.conditions
        if isinstance(error, UnsafeError) and verdict.allows_loading and not is_for_replies:
            conditions = (*verdict.conditions, SafetyCondition.HOSTS_ALONE)
            update = {"answer": Safety.CONDITIONAL, "conditions": conditions}
            verdict = verdict.model_copy(update=update)
        return [verdict, NotExported(reason=str(error))]


def is_plain_table(design: Design) -> bool:
    """Whether a design is nothing but forwarding tables with their lanes."""
    return type(design.routing) is TableRouting and design.placement is None


def export_obstacle(design: Design, to: Deployment) -> InputError | None:
    """Return the error with which an export would refuse this design, or None if it fits.

    A fault of the dump that stops every design does not count against this one.
    """
    try:
        list_lids(design.fabric)
    except InputError:
        return None
    try:
        fitted_subnet(design.tables, to)
    except InputError as error:
        return error
    return None


def is_exportable(design: Design, to: Deployment) -> bool:
    """Whether a design fits the deployment's lanes and site safely, with multicast and the
    manager."""
    limit = to.lane_limit(design.fabric)
    port_lanes = limit[0] if limit else MAX_DATA_LANES
    if design.lanes > min(port_lanes, to.lanes or port_lanes):
        return False
    return export_obstacle(design, to) is None


def exportable_replacement(
    best: Design,
    is_within_limits: bool,
    baselines: Mapping[str, Design],
    to: Deployment,
    remedy: str,
) -> Replacement | None:
    """Find a design to hand out in place of `best`, if that breaks a limit or cannot be exported.

    `remedy` says what the user can do if the search missed its limits. The result is None
    if `best` will do, and also if nothing else would. But a design that only the site's settings
    rule out is handed out all the same, so that its export names the conflict.
    """
    if is_within_limits and is_exportable(best, to):
        return None
    may_be_moved = to.lanes == 1 or (is_within_limits and not best.tables.on_one_lane().cycle)
    if may_be_moved and is_exportable(moved := _moved_onto_one_lane(best), to):
        return Replacement(
            moved, _ROUTES_MOVED if is_within_limits else f"{_ROUTES_MOVED} {remedy}"
        )
    obstacle = export_obstacle(best, to) if is_within_limits else None
    for name, baseline in _baselines_by_preference(best.fabric, baselines, to):
        if not is_exportable(baseline, to):
            continue
        if obstacle:
            reason = f"This is the baseline {name}, since the search's best cannot be exported: "
            return Replacement(baseline, reason + str(obstacle))
        reason = f"The search found nothing within its limits, so this is the baseline {name}."
        return Replacement(baseline, f"{reason} {remedy}")
    if obstacle and to.site.lines and not isinstance(obstacle, UnsafeError):
        return Replacement(best, "No design was found that the site's settings allow.")
    return None


def _moved_onto_one_lane(best: Design) -> Design:
    """Move some routes of `best`, so that all traffic is safe on one lane."""
    whole = completed_on_one_lane(with_multicast(best.tables.on_one_lane(), 1))
    return Design.from_tables(best.fabric, whole.ports[whole.host_rows])


def _baselines_by_preference(
    fabric: Fabric, baselines: Mapping[str, Design], to: Deployment
) -> list[tuple[str, Design]]:
    """List the baselines that could be handed out, with their names.

    Minimal routes come first, then few lanes, then a low max load.
    """
    usable = {name: one for name, one in baselines.items() if is_plain_table(one)}
    if usable or to.lanes == 1:
        usable.setdefault("updown", route_with(fabric, "updown"))

    def preference(name: str) -> tuple[bool, int, float]:
        return usable[name].stretch() > 1, usable[name].lanes, usable[name].peak_load()

    return [(name, usable[name]) for name in sorted(usable, key=preference)]
