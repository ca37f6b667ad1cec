"""What `optnet plugin` is asked for, and the options of the engine that follow from it."""

from dataclasses import dataclass
from pathlib import Path

from optnet.designs.archive import load_design
from optnet.designs.design import Design
from optnet.designs.loading import load_fabric
from optnet.designs.routings import (
    RoutingRequest,
    Source,
    design_for,
    own_function,
    parsed,
    route_with,
)
from optnet.helpers.errors import InputError, located
from optnet.helpers.files.text import can_be_looked_up
from optnet.helpers.quantities import counted
from optnet.helpers.user_code.registry import Plugins
from optnet.live.offers import check_drains
from optnet.live.options import EngineOptions
from optnet.network.drained_fabric import whole_of
from optnet.network.drains import drain, read_drained
from optnet.network.fabric import Fabric
from optnet.opensm.export.deployment import Deployment, check_deployable, check_replies
from optnet.opensm.lmc import Lmc, check_lmc, lmc_for
from optnet.opensm.roots import parts_left_out_of_roots
from optnet.opensm.site import Site, partitions_here
from optnet.routing.by_table import TableRouting
from optnet.routing.engines.dragonfly.schemes import SCHEMES
from optnet.routing.registry import routing_name, values_in
from optnet.routing.repair.repairer import usual_lane_limit
from optnet.routing.repair.subnet import subnets_around
from optnet.routing.tables import USUAL_DATA_LANES
from optnet.traffic.node_lists import NodeFinder
from optnet.traffic.software import patterns_sent_by

LIVE_ROUTINGS = ("ftree", "updown", "lash", "minhop", *SCHEMES)
LONG_SECONDS = 60
SMALL_DRAGONFLY = "dragonfly:a=4,h=2,p=2"


@dataclass(frozen=True)
class PluginRequest:
    """The flags of `optnet plugin`."""

    lanes: int | None
    routing: str | None
    seconds: float
    long_seconds: float | None
    settle_seconds: float
    allocations: Path | None
    timeout: float
    site: Site
    headers: Path
    one_way: bool = False
    compute_nodes: str | None = None
    paths: int | None = None
    drained: str | None = None
    software: tuple[str, ...] = ()
    command: str = "optnet plugin"  # as a shell could repeat it


def engine_options(request: PluginRequest) -> tuple[EngineOptions, Design | None]:
    """Check the request. Return the engine's options, and the design of a --routing run folder."""
    routing, design = request.routing, None
    long_seconds = request.long_seconds
    if long_seconds is None:
        long_seconds = LONG_SECONDS if request.allocations or not routing else 0
    if request.allocations and not long_seconds:
        raise InputError("--allocations needs the long search. Give --search more than 0.")
    lanes = request.lanes or (USUAL_DATA_LANES if routing else 1)
    with located("--routing"):
        asked = parsed(routing) if routing else None
        if asked and asked.source is Source.BUILT_IN:
            _check_name(asked.text, lanes, request.one_way)
        elif asked and Path(asked.text).is_dir():
            design = design_for(load_design(asked.text).fabric, str(routing))
            routing, lanes = None, _lanes_to_allow(design.tables, request)
        elif asked:
            routing = _absolute_routing(asked)
    if (paths := request.paths) and paths.bit_count() > 1:
        raise InputError("--paths: a host has 1, 2, 4, 8 or more LIDs. Give a power of two.")
    if paths and paths > 1 and (request.routing or lanes > 1):
        raise InputError("--paths: the search finds them, on one lane. Drop --routing and --lanes.")
    if design and design.tables.paths > 1:
        paths = design.tables.paths
    if routing and long_seconds:
        raise InputError("--routing fixes the routes. Drop it, or --search and --allocations.")
    with located("--software"):
        patterns_sent_by(request.software)
    if routing and request.software:
        raise InputError("--routing fixes the routes. Drop it, or --software.")
    return EngineOptions(
        lanes=lanes,
        routing=routing,
        seconds=request.seconds,
        long_seconds=long_seconds,
        settle_seconds=request.settle_seconds,
        allocations=str(request.allocations.resolve()) if request.allocations else None,
        drained=str(Path(request.drained).absolute()) if request.drained else None,
        software=request.software,
        paths=paths,
        one_way=request.one_way,
        compute_nodes=request.site.computing(_absolute_node_list(request.compute_nodes)),
    ), design


def _absolute_node_list(named: str | None) -> str | None:
    """Check --compute-nodes, and make it an absolute path if it is a file.

    The engine runs in another folder.
    """
    if named is None:
        return None
    if can_be_looked_up(Path(named)) and Path(named).is_file():
        return str(Path(named).resolve())
    list(NodeFinder(load_fabric("switch:2")).names_in(named, Path()))  # A bad list is refused now.
    return named


def _check_name(routing: str, lanes: int, one_way: bool) -> None:
    """Refuse a built-in routing that the plug-in cannot run, or not on so few lanes."""
    if (name := routing_name(routing)) not in LIVE_ROUTINGS:
        raise InputError(f"{name} cannot run in OpenSM. Choose from: {', '.join(LIVE_ROUTINGS)}.")
    usual = SCHEMES[name].lane_count if name in SCHEMES else 1
    if (needed := values_in(routing)["lanes"] or usual) > lanes:
        raise InputError(f"{routing} needs {needed} lanes. Give --lanes {needed}, or more.")
    if name in SCHEMES and not one_way:
        # The fabric is not known yet, but any dragonfly shows whether replies are safe.
        check_replies(route_with(load_fabric(SMALL_DRAGONFLY), routing).tables)


def _absolute_routing(asked: RoutingRequest) -> str:
    """Check a routing that is a file of tables or a function, and name it by an absolute path.

    The engine routes with it at each sweep, in another folder.
    """
    if asked.source is Source.CODE:
        own_function(asked.text, Plugins())
    elif not Path(asked.text).is_file():
        raise InputError(f"{asked.text}: no such file of tables, or run folder. Check the path.")
    is_file = asked.source is Source.FILES or ".py:" in asked.text
    place = str(Path(asked.text).resolve()) if is_file else asked.text
    return f"{place}:lanes={asked.lanes}" if asked.lanes else place


def _lanes_to_allow(design: TableRouting, request: PluginRequest) -> int:
    """The lanes that the engine may use with a run's routing, which must be fit to load."""
    lanes = request.lanes
    check_deployable(design, Deployment(lanes, one_way=request.one_way))
    most = lanes or usual_lane_limit(design)
    for subnet in subnets_around(design, most):
        return lanes or (1 if subnet.lane_count == 1 else most)
    raise InputError(f"multicast does not fit on its {counted(most, 'lane')}. Give more --lanes.")


def check_site(site: Site, options: EngineOptions) -> None:
    """Refuse several lanes at a site with SLs of its own, which the engine would undo."""
    places = [one.place for one in partitions_here(site) if one.multicast_levels != {0}]
    places += [site.settings["qos"].place] if site.uses_qos else []
    if options.lanes > 1 and places:
        raise InputError(
            f"{places[0]}: the site has SLs of its own, which {options.lanes} lanes would replace. "
            "Give --lanes 1, whose routes are safe on any SL."
        )


def subnets_lmc(site: Site, options: EngineOptions, design: Design | None) -> Lmc:
    """Return the LMC for the plug-in's settings. It counts as raised if it is above the site's."""
    paths, fabric = options.paths or 1, design.fabric if design else None
    if fabric:
        check_lmc(site, fabric, paths)
    value = lmc_for(site, paths, fabric).value
    return Lmc(value, is_raised=value > site.lmc)


def check_drains_of_run(design: Design, options: EngineOptions, site: Site) -> None:
    """Refuse a --routing run that drains more than --drained and the site's roots do."""
    whole = whole_of(design.fabric)
    listed = read_drained(Path(options.drained)) if options.drained else []
    left_out = parts_left_out_of_roots(whole, site.root_guid_file) if site.root_guid_file else []
    with located("--routing"):
        check_drains(design.tables, drain(whole, [*listed, *left_out]).fabric, options.drained)


def check_drained(options: EngineOptions, fabric: Fabric | None) -> list[str]:
    """Refuse a bad file of drained parts, or one that would cut hosts of `fabric` off.

    Return notes on the parts that the fabric lacks, which may have been pulled already.
    """
    if not options.drained:
        return []
    with located("--drained"):
        parts = read_drained(Path(options.drained))
        if fabric is None:
            return []
        drained = drain(fabric, parts)
        drained.check()
    return [
        f"{found.part.place}: the last sweep's fabric has no {found.name}."
        for found in drained.parts
        if found.is_absent
    ]
