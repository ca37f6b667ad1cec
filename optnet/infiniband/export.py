"""Write a design as the files that stock OpenSM loads, and say how to load them."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from optnet.errors import InputError
from optnet.files.together import replacing_together
from optnet.infiniband import advice, ibdmchk, settings
from optnet.infiniband.addresses import find_port, list_lids
from optnet.infiniband.lfts import write_lfts
from optnet.infiniband.net_file import write_net_file
from optnet.infiniband.policy_writing import write_policy
from optnet.infiniband.settings import (
    CONFIGURATION,
    HOP_WEIGHTS,
    PARTITIONS,
    POLICY,
    TABLES_BY_GUID,
)
from optnet.infiniband.site import Site, read_site
from optnet.infiniband.site_fitting import fit_site, free_levels
from optnet.network.fabric import Fabric
from optnet.routing.routed import RoutedFabric
from optnet.routing.subnet import SubnetRouting
from optnet.routing.subnet_fitting import fit_subnet
from optnet.routing.tables import MAX_DATA_LANES, SERVICE_LEVELS, USUAL_DATA_LANES

TABLES, NET_FILE, CHECKS = "lfts.dump", "fabric.net", "ibdmchk"
_FOR_OPENSM = (TABLES, TABLES_BY_GUID, POLICY, CONFIGURATION, HOP_WEIGHTS, PARTITIONS, NET_FILE)
EXPORTED_FILES = (*_FOR_OPENSM, CHECKS)
LOAD_IT, CHECK_IT = "Load it", "Check it"  # stored results hold these, and reports look for them


@dataclass(frozen=True)
class Deployment:
    """What is known of the subnet that an export is for."""

    lanes: int | None = None  # the most to take, with multicast's and the manager's
    managers: tuple[str, ...] = ()  # the ports on which a subnet manager may run
    site: Site = field(default_factory=Site)

    @staticmethod
    def of(
        lanes: int | None, managers: Sequence[str] | None, site: str | Path | None
    ) -> "Deployment":
        return Deployment(lanes, tuple(managers or ()), read_site(Path(site)) if site else Site())

    def lane_limit(self, fabric: Fabric) -> tuple[int, str] | None:
        """The lanes that the subnet is known to have, and where that is said."""
        limits = []
        if narrowest := fabric.narrowest_channel():
            limits.append((narrowest[0], f"the link {fabric.describe_channel(narrowest[1])}"))
        if self.site.most_lanes < MAX_DATA_LANES:
            limits.append(
                (self.site.most_lanes, f"max_op_vls in {self.site.settings['max_op_vls'].place}")
            )
        return min(limits, default=None)


def write_export(design: RoutedFabric, folder: Path, to: Deployment) -> list[str]:
    """Replace the files in `folder`, all or none, and return instructions for the administrator.

    A design that is incomplete or can deadlock is refused, and nothing is written.
    """
    folder, is_static = folder.resolve(), design.routing.lane_rule.is_end_to_end
    check_deployable(design, to)
    subnet, spare_level = _fit(design, to)
    options = settings.static_settings(subnet, to.site, folder) if is_static else {}
    names = [*_FOR_OPENSM, *(f"{CHECKS}/{name}" for name in ibdmchk.FILES)]
    with replacing_together(folder, names) as new:
        _write_files(subnet, options, to.site, new)
    check = in_folder(CHECK_IT, folder / CHECKS) + ibdmchk.command(subnet)
    if obstacle := ibdmchk.beyond_ibdmchk(design.fabric):
        check = f"ibdmchk cannot check this fabric, as it has {obstacle}. Use optnet verify."
    if not is_static:
        return [
            "Its lanes change along a route, which only a plug-in can set up, so no opensm.conf is "
            "written. Deploy it with optnet plugin --routing; these tables alone can deadlock.",
            check,
        ]
    return [
        *advice.dangers(subnet, to.site, spare_level),
        in_folder(LOAD_IT, folder) + f"opensm -F {CONFIGURATION}",
        check,
        *advice.conditions(design, subnet, to.site),
        *settings.replaced_settings(options, to.site),
    ]


def in_folder(heading: str, folder: Path) -> str:
    """The start of a line of advice, up to its command."""
    return f"{heading}: cd {shlex.quote(str(folder))} && "


def check_deployable(design: RoutedFabric, to: Deployment) -> None:
    rule = design.routing.lane_rule
    list_lids(design.fabric)
    if fault := design.fault():
        raise InputError(f"nothing is exported from a routing with this fault: {fault}.")
    if rule.lane_count > MAX_DATA_LANES or len(rule.turn_lanes) > SERVICE_LEVELS:
        raise InputError(
            f"this routing needs {rule.lane_count} lanes and {len(rule.turn_lanes)} SLs, and "
            f"InfiniBand has {MAX_DATA_LANES} and {SERVICE_LEVELS}. Route with fewer: see --lanes."
        )
    if rule.hop_lanes.any():
        raise InputError("InfiniBand cannot choose a lane by destination. Export another routing.")
    asked = (to.lanes, "--lanes") if to.lanes else None
    for lanes, source in filter(None, [to.lane_limit(design.fabric), asked]):
        if rule.lane_count > lanes:
            raise InputError(
                f"this routing needs {rule.lane_count} lanes, and {source} allows {lanes}. "
                f"Route with --lanes {lanes}."
            )


def _fit(design: RoutedFabric, to: Deployment) -> tuple[SubnetRouting, int | None]:
    """The whole subnet's routing, and an SL whose lane is left over."""
    fabric, rule = design.fabric, design.routing.lane_rule
    limit = to.lane_limit(fabric)
    port_lanes = limit[0] if limit else max(USUAL_DATA_LANES, rule.lane_count, to.lanes or 0)
    if not fabric.narrowest_channel() and rule.lane_count > USUAL_DATA_LANES:
        port_lanes = to.site.most_lanes
    lanes = min(port_lanes, to.lanes or port_lanes)
    managers = tuple(find_port(fabric, name, "--manager") for name in to.managers)
    if to.site.lines and rule.is_end_to_end:
        subnet = fit_site(design, to.site, port_lanes, lanes, managers)
    else:
        subnet = fit_subnet(design, lanes, managers)
    spare = [one for one in free_levels(to.site, port_lanes) if one not in subnet.own_levels]
    return subnet, spare[0] if spare else None


def _write_files(subnet: SubnetRouting, options: settings.Settings, site: Site, new: Path) -> None:
    fabric, ports = subnet.fabric, subnet.routing.ports
    with (new / TABLES).open("wb") as tables:
        write_lfts(fabric, ports, tables)
    with (new / POLICY).open("w", encoding="utf-8", newline="") as policy:
        write_policy(subnet, policy, site.policy)
    write_net_file(fabric, new / NET_FILE)
    if fabric.host_count <= ibdmchk.MAX_HOSTS:
        ibdmchk.write_ibdmchk_files(subnet, new / CHECKS)
    if not options:
        return
    with (new / TABLES_BY_GUID).open("wb") as tables:
        write_lfts(fabric, ports, tables, by_guid=True)
    (new / CONFIGURATION).write_text(settings.configuration(options, site), "utf-8")
    (new / HOP_WEIGHTS).write_text(settings.hop_weights(subnet))
    if "partition_config_file" in options:
        (new / PARTITIONS).write_text(settings.partitions(subnet.multicast_levels[0]))
