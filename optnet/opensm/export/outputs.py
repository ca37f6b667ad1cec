"""What an administrator must be told about an export, and why one is refused."""

import shlex
from pathlib import Path
from typing import Literal

from optnet.helpers.outputs import Output
from optnet.helpers.validation import StrictModel
from optnet.opensm.export.deployment import replies_can_deadlock
from optnet.opensm.export.settings import CONFIGURATION, PARTITIONS
from optnet.opensm.site import Site
from optnet.routing.by_table import TableRouting
from optnet.routing.paths import lids_per_host
from optnet.routing.subnet.routing import SubnetRouting
from optnet.routing.tables import USUAL_DATA_LANES

CHECKS = "ibdmchk"


class Conditions(StrictModel):
    """What the safety of an export rests on."""

    lanes: int  # that every port needs
    host_lanes: int
    is_safe_on_any_lanes: bool
    hosts_are_safe_on_any_lanes: bool
    has_levels: bool  # whether the routing gives its pairs several SLs
    multicast_level: int  # if the export sets it
    manager_level: int
    is_one_way: bool
    paths: int = 1
    changes_lids: bool = False

    def lines(self) -> list[str]:
        return self._on_lanes() + advice_on_paths(self.paths, self.changes_lids)

    def _on_lanes(self) -> list[str]:
        if self.lanes == 1 and self.is_safe_on_any_lanes:
            said = (
                "It uses one lane, and is safe with any host software: hosts, switches, the "
                "manager and multicast cannot deadlock on any SLs, until a cable or a host changes."
            )
            dropped = "The site's QoS stands, so the routing's own SLs are left out."
            return [said, *[dropped] * self.has_levels]
        said = f"It uses {self.lanes} lanes, and every port needs that many."
        if self.lanes > self.host_lanes:
            said += f" Hosts' routes take {self.host_lanes}; multicast or management, the rest."
        if self.hosts_are_safe_on_any_lanes:
            said += " The routes between hosts cannot deadlock on any lanes."
            if self.has_levels:
                said += " Only host software that asks the subnet manager for its SL gains."
        elif self.has_levels:
            said += (
                " Host software must ask the subnet manager for its SL: with a fixed SL, as UCX "
                "has by default, it can deadlock. Where that cannot be had, route on one lane."
            )
        lines = [said]
        if self.multicast_level:
            lines.append(
                f"Multicast has SL {self.multicast_level}, set in {PARTITIONS}. If you have "
                "partitions of your own, export with --site."
            )
        if self.manager_level:
            lines.append(f"Queries to the subnet manager have SL {self.manager_level}.")
        if self.lanes > USUAL_DATA_LANES:
            lines.append(f"Most switches have only {USUAL_DATA_LANES} data lanes: see --lanes.")
        if self.is_one_way:
            lines.append("It is safe only while no host replies on the SL of the request.")
        return lines


class NotExported(Output):
    """Why no files for OpenSM were written."""

    is_about_loading = True
    kind: Literal["not-exported"] = "not-exported"
    reason: str

    def lines(self, folder: Path) -> list[str]:
        return [f"Not exported: {self.reason}"]


class Export(Output):
    """The files for OpenSM that were written."""

    is_about_loading = True
    kind: Literal["export"] = "export"
    is_static: bool = True  # else its lanes change along a route, which needs the plug-in
    check: str = ""  # ibdmchk's command, if it can check this fabric
    conditions: Conditions | None = None
    remarks: tuple[str, ...] = ()
    hazard: str = ""  # a reason not to load it
    digest: str = ""  # of its files together

    def lines(self, folder: Path) -> list[str]:
        def there(heading: str, path: Path, command: str) -> str:
            return f"{heading}: cd {shlex.quote(str(path.resolve()))} && {command}"

        check = [there("Check it", folder / CHECKS, self.check)] * bool(self.check)
        if not self.is_static:
            return [
                "Its lanes change along a route, which only a plug-in can set up, so no "
                "opensm.conf is written. Deploy it with optnet plugin --routing; these tables "
                "alone can deadlock.",
                *check,
                *self.remarks,
            ]
        return [
            there("Load it", folder, f"opensm -F {CONFIGURATION}"),
            *check,
            *(self.conditions.lines() if self.conditions else []),
            *self.remarks,
        ]


def conditions_of(design: TableRouting, subnet: SubnetRouting, site: Site) -> Conditions:
    return Conditions(
        lanes=subnet.lanes_used,
        host_lanes=design.lanes,
        is_safe_on_any_lanes=subnet.is_safe_on_any_lanes,
        hosts_are_safe_on_any_lanes=not design.on_one_lane().cycle,
        has_levels=bool(design.lane_rule.levels.any()),
        multicast_level=0 if site.partitions else subnet.multicast_levels[0],
        manager_level=subnet.manager_level or 0,
        is_one_way=replies_can_deadlock(design),
        paths=design.paths,
        changes_lids=design.paths > lids_per_host(design.fabric),
    )


def advice_on_paths(paths: int, changes_lids: bool) -> list[str]:
    """UCX's DC transport sends from the base LID, so all that it reads would come back there."""
    if paths == 1:
        return []
    striping = (
        f"To stripe over its {paths} paths, set on the hosts: UCX_IB_LID_PATH_BITS=0-{paths - 1} "
        f"UCX_MAX_RNDV_RAILS={paths} UCX_RNDV_SCHEME=put_zcopy. NCCL, and all else that does not "
        "stripe, takes the base LIDs."
    )
    moving = (
        f"It sets lmc {paths.bit_length() - 1}, which gives the ports new LIDs and so breaks open "
        "connections. Load it while no job runs."
    )
    return [striping, *[moving] * changes_lids]
