"""Write a design as the files that stock OpenSM loads."""

import hashlib
import os
import re
from dataclasses import replace
from pathlib import Path

from optnet.helpers.files.inputs import digest_of
from optnet.network.formats.ibnetdiscover import write_net_file
from optnet.opensm.addresses import with_lids_for
from optnet.opensm.export import settings
from optnet.opensm.export.deployment import Deployment, fitted_subnet
from optnet.opensm.export.outputs import CHECKS, Export, conditions_of
from optnet.opensm.export.settings import (
    CONFIGURATION,
    HOP_WEIGHTS,
    PARTITIONS,
    POLICY,
    TABLES_BY_GUID,
)
from optnet.opensm.formats import ibdmchk
from optnet.opensm.formats.lfts import write_lfts
from optnet.opensm.formats.policy import write_policy
from optnet.opensm.site import Site
from optnet.routing.by_table import TableRouting
from optnet.routing.subnet.routing import SubnetRouting

TABLES, NET_FILE = "lfts.dump", "fabric.net"
FOR_OPENSM = (TABLES, TABLES_BY_GUID, POLICY, CONFIGURATION, HOP_WEIGHTS, PARTITIONS)
EXPORTED_FILES = (*FOR_OPENSM, NET_FILE, *(f"{CHECKS}/{name}" for name in ibdmchk.FILES))
_OUR_PATHS = re.compile(rf"(?m)^(\w+_file )(/.*)/({'|'.join(FOR_OPENSM)})$".encode())


def write_export(design: TableRouting, new: Path, destination: Path, to: Deployment) -> Export:
    """Into the folder `new`, for OpenSM to read at `destination`. An unsafe design is refused."""
    subnet, is_static = fitted_subnet(design, to), design.lane_rule.is_end_to_end
    conditions = conditions_of(design, subnet, to.site)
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
