"""Choose between optnet's own tables and those that the switches hold, so that no change harms."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from optnet.live.candidates import (
    IMPROVED,
    REPAIRED,
    TOOK_FOUND,
    TOOK_NEXT,
    UNCHANGED,
    Candidates,
    OfferedSubnet,
    digest_if_new,
)
from optnet.live.layout import NEXT
from optnet.live.running import is_worth_keeping, made_whole
from optnet.routing.repair.change import FabricChange
from optnet.routing.repair.subnet import carried_to
from optnet.routing.repair.tuning import LEAST_GAIN
from optnet.routing.subnet.routing import SubnetRouting

ADOPTED = "kept the tables that the switches hold"
MENDED = "kept the routes that work"


def better_of_own_and_running(
    candidates: Candidates,
    running: SubnetRouting,
    is_foreign: bool,
    keeping_tree: Callable[[OfferedSubnet, SubnetRouting, Candidates], SubnetRouting],
) -> OfferedSubnet:
    """Return the first usable candidate, unless the running tables, made whole, are better.

    Tables that another manager or engine has left are `is_foreign`. They stay unless the candidate
    is clearly better. The candidate is judged as it will be once it is `keeping_tree`.
    """
    state, quality = candidates.state, candidates.quality
    has_offer = digest_if_new(candidates.folder, Path(NEXT), state)
    # With nothing of its own on one lane, the engine leaves the search for after the sweep.
    has_nothing = not (state.reference or has_offer or candidates.lanes > 1)
    if has_nothing and (staying := _kept(candidates, running)):
        return OfferedSubnet(ADOPTED, staying, staying)
    own = candidates.first_usable()
    if own.action == TOOK_NEXT or not (is_foreign or _may_be_worse(own, candidates)):
        return own
    if not (staying := _kept(candidates, running)):
        return own
    own = own._replace(subnet=keeping_tree(own, running, candidates))
    own_routes, running_routes = own.subnet.between_hosts(), staying.between_hosts()
    if is_foreign and not quality.is_better(own_routes, running_routes, by=LEAST_GAIN):
        return OfferedSubnet(ADOPTED, staying, own.reference)
    mended = OfferedSubnet(MENDED, staying, own.reference)
    if own.action != TOOK_FOUND:
        return mended if quality.is_better(running_routes, own_routes) else own
    # The running tables may have improved during the long search, so its result must beat them.
    if not quality.is_better(own_routes, running_routes):
        return mended
    return own._replace(subnet=with_levels_of(running, own.subnet))


def pinned_unless_repair_harms(
    candidates: Candidates, running: SubnetRouting, is_foreign: bool
) -> OfferedSubnet:
    """Return the routing that the administrator has chosen, as far as it fits the fabric.

    Its repair onto cables that it does not know is nobody's choice, so the running tables stay if
    they are better than that.
    """
    own = candidates.first_usable()
    if is_foreign or own.action != REPAIRED or not _may_be_worse(own, candidates):
        return own
    staying = _kept(candidates, running)
    if staying and candidates.quality.is_better(
        staying.between_hosts(), own.subnet.between_hosts()
    ):
        return OfferedSubnet(MENDED, staying, own.reference)
    return own


def _may_be_worse(own: OfferedSubnet, candidates: Candidates) -> bool:
    """Whether a candidate was made without regard to the tables that the engine gave last."""
    if own.action in (UNCHANGED, IMPROVED):
        return False
    last = candidates.state.last
    if own.action != REPAIRED or last is None:
        return True
    return len(FabricChange(last.fabric, candidates.fabric).added_channels) > 0


def _kept(candidates: Candidates, running: SubnetRouting) -> SubnetRouting | None:
    """The running tables, made whole without the drained parts, or None if they are not safe."""
    if not is_worth_keeping(running):
        return None
    return candidates.checked(made_whole(carried_to(running, candidates.fabric)))


def with_levels_of(model: SubnetRouting, subnet: SubnetRouting) -> SubnetRouting:
    """Return the tables of `subnet` with the SLs of `model`, so that every pair keeps its own."""
    return replace(
        subnet,
        lane_rule=model.lane_rule,
        multicast_levels=model.multicast_levels,
        manager_level=model.manager_level,
        managers=(),
    )
