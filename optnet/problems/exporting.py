"""Export a campaign's result, and find another design for a result that cannot be exported."""

from collections.abc import Iterator, Mapping

from optnet.designs.design import Design
from optnet.designs.exporting import drafted_export, verdict_on_design
from optnet.designs.routings import route_with
from optnet.helpers.errors import InputError, StorageError, UnsafeError
from optnet.helpers.outputs import Output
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


def is_exportable(design: Design, to: Deployment) -> bool:
    """Whether a design fits the deployment's lanes safely, with multicast and the manager.

    A conflict with the site's settings does not count against it: the user has to hear of that.
    """
    limit = to.lane_limit(design.fabric)
    port_lanes = limit[0] if limit else MAX_DATA_LANES
    if design.lanes > min(port_lanes, to.lanes or port_lanes):
        return False
    try:
        fitted_subnet(design.tables, to)
    except InputError as error:
        return not isinstance(error, UnsafeError)
    return True


def exportable_replacement(
    best: Design, is_within_limits: bool, baselines: Mapping[str, Design], to: Deployment
) -> Replacement | None:
    """Find a design to hand out in place of `best`, if that breaks a limit or cannot be exported.

    The result is None if `best` will do, and also if nothing else would.
    """
    if is_within_limits and is_exportable(best, to):
        return None
    candidates = _replacements(best, baselines, to)
    return next((one for one in candidates if is_exportable(one.design, to)), None)


def _replacements(
    best: Design, baselines: Mapping[str, Design], to: Deployment
) -> Iterator[Replacement]:
    """Yield the designs that could replace `best`, in the order in which they are preferred.

    On one lane the first is `best` with some routes moved. Among baselines, minimal routes come
    first, then few lanes, then a low max load.
    """
    fabric = best.fabric
    if to.lanes == 1:
        flat = best.tables.on_one_lane()
        whole = completed_on_one_lane(with_multicast(flat, 1))
        yield Replacement(Design.from_tables(fabric, whole.ports[whole.host_rows]), _ROUTES_MOVED)
    usable = {name: one for name, one in baselines.items() if is_plain_table(one)}
    if usable or to.lanes == 1:
        usable.setdefault("updown", route_with(fabric, "updown"))

    def preference(name: str) -> tuple[bool, int, float]:
        return usable[name].stretch() > 1, usable[name].lanes, usable[name].peak_load()

    for name in sorted(usable, key=preference):
        yield Replacement(
            usable[name],
            f"The search found nothing within its limits in time, so this is the baseline {name}. "
            "For a lower load, give more --time, or allow detours.",
        )
