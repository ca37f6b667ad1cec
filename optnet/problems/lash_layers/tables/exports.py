"""The export of a campaign's result, and what stands in for a result that has none."""

from collections.abc import Iterator, Mapping

from optnet.designs.design import Design
from optnet.designs.exporting import drafted_export
from optnet.designs.routings import route_with
from optnet.helpers.errors import InputError, StorageError, UnsafeError
from optnet.helpers.outputs import Output
from optnet.opensm.export.deployment import Deployment, fitted_subnet
from optnet.opensm.export.outputs import NotExported
from optnet.problems.campaign_problem import Replacement
from optnet.routing.by_table import TableRouting
from optnet.routing.repair.subnet import completed_on_one_lane
from optnet.routing.subnet.fitting import with_multicast
from optnet.routing.tables import MAX_DATA_LANES
from optnet.store.folders import Draft

_GIVE_WAY = "Some routes were moved after the search, so that all traffic is safe on one lane."


def export_or_explain(design: Design, draft: Draft, to: Deployment) -> Output:
    """A dump without LIDs still gets its result; only the files are left out."""
    try:
        return drafted_export(design, draft, to)
    except StorageError:
        raise
    except InputError as error:
        return NotExported(reason=str(error))


def is_plain_table(design: Design) -> bool:
    return type(design.routing) is TableRouting and design.placement is None


def is_exportable(design: Design, to: Deployment) -> bool:
    """A conflict with the site's settings does not count: the user has to hear of that."""
    limit = (to.lane_limit(design.fabric) or [MAX_DATA_LANES])[0]
    if design.lanes > min(limit, to.lanes or limit):
        return False
    try:
        fitted_subnet(design.tables, to)
    except InputError as error:
        return not isinstance(error, UnsafeError)
    return True


def exportable_replacement(
    best: Design, is_within_limits: bool, baselines: Mapping[str, Design], to: Deployment
) -> Replacement | None:
    if is_within_limits and is_exportable(best, to):
        return None
    candidates = _replacements(best, baselines, to)
    return next((one for one in candidates if is_exportable(one.design, to)), None)


def _replacements(
    best: Design, baselines: Mapping[str, Design], to: Deployment
) -> Iterator[Replacement]:
    """Among baselines, minimal routes come first, then few lanes, then a low max load."""
    fabric = best.fabric
    if to.lanes == 1:
        flat = best.tables.on_one_lane()
        whole = completed_on_one_lane(with_multicast(flat, 1))
        yield Replacement(Design.from_tables(fabric, whole.ports[whole.host_rows]), _GIVE_WAY)
    usable = {name: one for name, one in baselines.items() if is_plain_table(one)}
    if usable or to.lanes == 1:
        usable.setdefault("updown", route_with(fabric, "updown"))
    for name, design in sorted(
        usable.items(), key=lambda one: (one[1].stretch() > 1, one[1].lanes, one[1].peak_load())
    ):
        yield Replacement(
            design,
            f"The search found nothing within its limits in time, so this is the baseline {name}. "
            "For a lower load, give more --time, or allow detours.",
        )
