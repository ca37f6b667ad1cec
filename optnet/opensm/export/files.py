"""Write a design as the files that stock OpenSM loads."""

import hashlib
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from optnet.helpers.errors import InputError, UnsafeError
from optnet.helpers.files.inputs import digest_of
from optnet.helpers.files.text import read_text
from optnet.network.assembly import assemble
from optnet.network.drained_fabric import drained_links_of
from optnet.network.formats.ibnetdiscover import read_records, write_net_file
from optnet.network.nodes import nodes_of
from optnet.opensm.addresses import with_lids_for
from optnet.opensm.check.credit_loops import SubnetTraffic
from optnet.opensm.check.verdict import Safety, Verdict, judge
from optnet.opensm.check.verification import SubnetFiles, verify
from optnet.opensm.export import settings
from optnet.opensm.export.deployment import Deployment, fitted_subnet
from optnet.opensm.export.outputs import CHECKS, Export
from optnet.opensm.export.settings import (
    CONFIGURATION,
    HOP_WEIGHTS,
    PARTITIONS,
    POLICY,
    TABLES_BY_GUID,
)
from optnet.opensm.formats import ibdmchk
from optnet.opensm.formats.lfts_writing import write_lfts
from optnet.opensm.formats.policy import write_policy
from optnet.opensm.lmc import lmc_for
from optnet.opensm.site import PARTITIONS_KEY, POLICY_KEY, Site, read_site, setting_of
from optnet.opensm.speed_support import notes_on_speeds
from optnet.routing.by_table import TableRouting
from optnet.routing.repair.drained_routes import subnet_on_whole_fabric
from optnet.routing.subnet.routing import SubnetRouting

TABLES, NET_FILE = "lfts.dump", "fabric.net"
FOR_OPENSM = (TABLES, TABLES_BY_GUID, POLICY, CONFIGURATION, HOP_WEIGHTS, PARTITIONS)
EXPORTED_FILES = (*FOR_OPENSM, NET_FILE, *(f"{CHECKS}/{name}" for name in ibdmchk.FILES))
_OUR_PATHS = re.compile(rf"(?m)^(\w+_file )(/.*)/({'|'.join(FOR_OPENSM)})$".encode())
_ON_DRAINED_PARTS = (
    "Once stock OpenSM has loaded it, the drained parts can be pulled. OpenSM builds multicast "
    f"trees itself, and {HOP_WEIGHTS} keeps them off those parts for as long as no other cable "
    "fails. The plug-in takes this run only if its own --drained file lists them too: pull them "
    "when its --status says so."
)


class WrittenExport(NamedTuple):
    """What there is to say of an export: whether it may be loaded, and how."""

    verdict: Verdict
    export: Export

    def lines(self, folder: Path) -> list[str]:
        return [*self.export.lines(folder), *self.verdict.lines()]


def write_export(
    design: TableRouting, new: Path, destination: Path, to: Deployment
) -> WrittenExport:
    """Write a design's files into the folder `new`, for OpenSM to read at `destination`.

    An unsafe design is refused. The verdict has the digest of the files.
    """
    # Drained links are plugged in, so OpenSM must be told to keep multicast off them too.
    subnet = subnet_on_whole_fabric(fitted_subnet(design, to))
    verdict = judge(SubnetTraffic.of_subnet(subnet), to.one_way).verdict
    if not verdict.allows_loading:
        raise UnsafeError(verdict.reason)
    lmc = lmc_for(to.site, design.paths, design.fabric)
    if lmc.is_raised:
        subnet = replace(subnet, fabric=with_lids_for(subnet.fabric, lmc.lids))
    is_static = design.lane_rule.is_end_to_end
    options: settings.Settings = {}
    if is_static:
        relies_on_levels = verdict.answer is Safety.CONDITIONAL
        options = settings.static_settings(subnet, to.site, destination.resolve(), relies_on_levels)
    _write_files(subnet, options, to.site, new)

    remarks = []
    if obstacle := ibdmchk.beyond_ibdmchk(subnet.fabric, design.paths):
        remarks.append(
            f"ibdmchk cannot check this fabric, as it has {obstacle}. Use optnet verify."
        )
    if is_static:
        remarks += settings.replaced_settings(options, to.site)
        if len(drained_links_of(design.fabric)):
            remarks.append(_ON_DRAINED_PARTS)
    remarks += notes_on_speeds(design.fabric)
    export = Export(
        is_static=is_static,
        check="" if obstacle else ibdmchk.command(subnet),
        multicast_level=0 if to.site.partitions else subnet.multicast_levels[0],
        manager_level=subnet.manager_level or 0,
        drops_levels=bool(design.lane_rule.levels.any() and not subnet.lane_rule.levels.any()),
        paths=design.paths,
        adapters=nodes_of(design.fabric).usual_size,
        raised_lmc=lmc.value if lmc.is_raised else None,
        remarks=tuple(remarks),
    )
    return WrittenExport(verdict.model_copy(update={"digest": digest_of_export(new)}), export)


def verdict_on_files(folder: Path) -> Verdict:
    """Check an export from its files alone, where no stored verdict covers them.

    The files do not say where the manager runs, so its queries are covered only if no SL can harm.
    """
    try:
        fabric = assemble(NET_FILE, read_records(folder / NET_FILE, read_text(folder / NET_FILE)))
        files = SubnetFiles(policy=folder / POLICY)
        if not (folder / CONFIGURATION).is_file():  # The plug-in is to set its lanes.
            reason = "These tables alone can deadlock. Deploy them with optnet plugin --routing."
            return Verdict(answer=Safety.UNSAFE, reason=reason)
        if (trees := folder / CHECKS / ibdmchk.MULTICAST_FILE).is_file():
            levels = read_site(folder / CONFIGURATION).multicast_levels
            files = replace(files, mcfdbs=trees, multicast_level=min(levels, default=0))
        verdict = verify(fabric, folder / TABLES, files, one_way=True).verdict
    except InputError as error:
        return Verdict(answer=Safety.UNKNOWN, reason=f"These files cannot be checked: {error}")
    return verdict.model_copy(update={"digest": digest_of_export(folder)})


def digest_of_export(folder: Path) -> str:
    """One digest of all the files in `folder` that OpenSM loads.

    It stays the same if the folder is moved, and the paths in its opensm.conf are corrected.
    """
    digests = [digest_of(folder / name) for name in FOR_OPENSM if name != CONFIGURATION]
    placeless = _OUR_PATHS.sub(rb"\1\3", _configuration_in(folder))
    return hashlib.sha256(" ".join(digests).encode() + placeless).hexdigest()


def folders_named_in(folder: Path) -> list[Path]:
    """The other folders in which an export's opensm.conf looks for files that lie beside it.

    There are such folders after the export has been moved or copied. The site's own folder is not
    among them, though its policy and partitions may have the same names as the export's.
    """
    named = []
    for _, place, name in _OUR_PATHS.findall(_configuration_in(folder)):
        other = Path(os.fsdecode(place))
        is_beside = (folder / name.decode()).exists()
        may_be_the_sites = name.decode() in (POLICY, PARTITIONS)
        if may_be_the_sites and other.is_dir() and not (other / TABLES_BY_GUID).exists():
            continue
        if is_beside and other.resolve() != folder.resolve() and other not in named:
            named.append(other)
    return named


def policy_and_partitions_named_in(folder: Path) -> list[Path]:
    """The paths that an export's opensm.conf gives for the policy and the partitions."""
    lines = os.fsdecode(_configuration_in(folder)).splitlines()
    named = (value for key, value in map(setting_of, lines) if key in (POLICY_KEY, PARTITIONS_KEY))
    return [(folder / value).resolve() for value in named]


def _configuration_in(folder: Path) -> bytes:
    """The content of the folder's opensm.conf, which is empty if there is none."""
    return (folder / CONFIGURATION).read_bytes() if (folder / CONFIGURATION).is_file() else b""


def _write_files(subnet: SubnetRouting, options: settings.Settings, site: Site, new: Path) -> None:
    """Write all files of an export into `new`.

    Without `options`, opensm.conf and the files that only it names are left out.
    """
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
    (new / CONFIGURATION).touch(site.permissions)  # The site's lines may hold its keys.
    (new / CONFIGURATION).write_text(settings.configuration(options, site), "utf-8")
    (new / HOP_WEIGHTS).write_text(settings.hop_weights(subnet))
    if PARTITIONS_KEY not in options:
        return
    if PARTITIONS_KEY in site.files_by_key and (
        site.partitions or not any(subnet.multicast_levels)
    ):
        site.files_by_key[PARTITIONS_KEY].write(new / PARTITIONS)
    else:
        (new / PARTITIONS).write_text(settings.partitions(subnet.multicast_levels[0]))
