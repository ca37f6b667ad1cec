"""Write a design as the files that stock OpenSM loads."""

import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from optnet.helpers.errors import InputError, UnsafeError
from optnet.helpers.files.inputs import digest_of
from optnet.network.fabric import Fabric
from optnet.opensm import advice, ibdmchk, settings
from optnet.opensm.addresses import check_room_for, find_port, list_lids, with_lids_for
from optnet.opensm.advice import CHECKS, Export
from optnet.opensm.lfts import write_lfts
from optnet.opensm.net_file import write_net_file
from optnet.opensm.policy_writing import write_policy
from optnet.opensm.settings import (
    CONFIGURATION,
    HOP_WEIGHTS,
    PARTITIONS,
    POLICY,
    TABLES_BY_GUID,
)
from optnet.opensm.site import Site, read_site
from optnet.opensm.site_fitting import fit_site, free_levels
from optnet.routing.by_table import TableRouting
from optnet.routing.subnet.fitting import fit_subnet
from optnet.routing.subnet.routing import SubnetRouting
from optnet.routing.tables import MAX_DATA_LANES, SERVICE_LEVELS, USUAL_DATA_LANES

TABLES, NET_FILE = "lfts.dump", "fabric.net"
FOR_OPENSM = (TABLES, TABLES_BY_GUID, POLICY, CONFIGURATION, HOP_WEIGHTS, PARTITIONS)
EXPORTED_FILES = (*FOR_OPENSM, NET_FILE, *(f"{CHECKS}/{name}" for name in ibdmchk.FILES))
_OUR_PATHS = re.compile(rf"(?m)^(\w+_file )(/.*)/({'|'.join(FOR_OPENSM)})$".encode())
EXTRA_LANES = 2  # that multicast and the manager may take


@dataclass(frozen=True, eq=False)
class Deployment:
    """What is known of the subnet that an export is for."""

    lanes: int | None = None  # the most to take, with multicast's and the manager's
    managers: tuple[str, ...] = ()  # the ports on which a subnet manager may run
    site: Site = field(default_factory=Site)
    one_way: bool = False  # the hosts' software never replies on the SL of the request

    @staticmethod
    def of(
        lanes: int | None,
        managers: Sequence[str] | None,
        site: str | Path | None,
        one_way: bool = False,
    ) -> "Deployment":
        own = read_site(Path(site)) if site else Site()
        return Deployment(lanes, tuple(managers or ()), own, one_way)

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


def write_export(design: TableRouting, new: Path, destination: Path, to: Deployment) -> Export:
    """Into the folder `new`, for OpenSM to read at `destination`. An unsafe design is refused."""
    subnet, is_static = fitted_subnet(design, to), design.lane_rule.is_end_to_end
    conditions = advice.conditions_of(design, subnet, to.site)
    subnet = replace(subnet, fabric=with_lids_for(design.fabric, design.paths))
    options = settings.static_settings(subnet, to.site, destination.resolve()) if is_static else {}
    _write_files(subnet, options, to.site, new)
    remarks = settings.replaced_settings(options, to.site) if is_static else []
    if obstacle := ibdmchk.beyond_ibdmchk(design.fabric, design.paths):
        remarks = [
            f"ibdmchk cannot check this fabric, as it has {obstacle}. Use optnet verify.",
            *remarks,
        ]
    return Export(
        is_static=is_static,
        check="" if obstacle else ibdmchk.command(subnet),
        conditions=conditions,
        remarks=tuple(remarks),
        digest=digest_of_export(new),
    )


def digest_of_export(folder: Path) -> str:
    """It stays the same if the folder is moved, and the paths in its opensm.conf are corrected."""
    digests = [digest_of(folder / name) for name in FOR_OPENSM if name != CONFIGURATION]
    placeless = _OUR_PATHS.sub(rb"\1\3", _configuration_in(folder))
    return hashlib.sha256(" ".join(digests).encode() + placeless).hexdigest()


def folders_named_in(folder: Path) -> list[Path]:
    """The others, in which its opensm.conf looks for the files that lie beside it."""
    found = _OUR_PATHS.findall(_configuration_in(folder))
    named = (
        Path(os.fsdecode(place)) for _, place, name in found if (folder / name.decode()).exists()
    )
    return [place for place in dict.fromkeys(named) if place.resolve() != folder.resolve()]


def _configuration_in(folder: Path) -> bytes:
    return (folder / CONFIGURATION).read_bytes() if (folder / CONFIGURATION).is_file() else b""


@lru_cache(maxsize=1)  # a winner is tried before it is written
def fitted_subnet(design: TableRouting, to: Deployment) -> SubnetRouting:
    """With switches, multicast and the manager, all of which are safe together."""
    check_deployable(design, to)
    subnet, spare_level = _fit(design, to)
    advice.check_subnet(subnet, to.site, spare_level)
    return subnet


def check_deployable(design: TableRouting, to: Deployment) -> None:
    rule = design.lane_rule
    list_lids(design.fabric)
    check_room_for(design.fabric, design.paths)
    if fault := design.fault():
        raise UnsafeError(f"a routing with this fault is not exported: {fault}.")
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
    if not to.one_way:
        advice.check_replies(design)


def _fit(design: TableRouting, to: Deployment) -> tuple[SubnetRouting, int | None]:
    """The whole subnet's routing, and an SL whose lane is left over."""
    fabric, rule = design.fabric, design.lane_rule
    limit = to.lane_limit(fabric)
    port_lanes = limit[0] if limit else max(USUAL_DATA_LANES, rule.lane_count, to.lanes or 0)
    needed = rule.lane_count + (0 if to.site.lines else EXTRA_LANES)
    if not fabric.narrowest_channel() and needed > USUAL_DATA_LANES:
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
    fabric, ports = subnet.fabric, subnet.ports
    with (new / TABLES).open("wb") as tables:
        write_lfts(fabric, ports, tables)
    with (new / POLICY).open("w", encoding="utf-8", newline="") as policy:
        write_policy(subnet, policy, site.policy)
    write_net_file(fabric, new / NET_FILE)
    if not ibdmchk.is_too_large(fabric, len(subnet.host_rows)):
        ibdmchk.write_ibdmchk_files(subnet, new / CHECKS)
    if not options:
        return
    with (new / TABLES_BY_GUID).open("wb") as tables:
        write_lfts(fabric, ports, tables, by_guid=True)
    (new / CONFIGURATION).touch(site.permissions)  # the site's lines may hold its keys
    (new / CONFIGURATION).write_text(settings.configuration(options, site), "utf-8")
    (new / HOP_WEIGHTS).write_text(settings.hop_weights(subnet))
    if "partition_config_file" in options:
        (new / PARTITIONS).write_text(settings.partitions(subnet.multicast_levels[0]))
