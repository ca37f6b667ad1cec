"""What an administrator is told about an export, besides the verdict on it."""

import shlex
from pathlib import Path
from typing import Literal

from optnet.helpers.outputs import Output
from optnet.opensm.export.settings import CONFIGURATION, PARTITIONS
from optnet.opensm.lmc import Lmc

CHECKS = "ibdmchk"  # the folder of the files for ibdmchk
OLD_UCX_LANES = 6  # for each peer, up to version 1.13


class NotExported(Output):
    """Why no files for OpenSM were written."""

    is_about_loading = True
    kind: Literal["not-exported"] = "not-exported"
    reason: str

    def lines(self, folder: Path) -> list[str]:
        return [f"Not exported: {self.reason}"]


class Export(Output):
    """The files for OpenSM that were written: how to load and check them, and what they set."""

    is_about_loading = True
    kind: Literal["export"] = "export"
    is_static: bool = True  # If not, its lanes change along a route, which needs the plug-in.
    check: str = ""  # ibdmchk's command, if it can check this fabric
    multicast_level: int = 0  # if the export sets it
    manager_level: int = 0
    drops_levels: bool = False  # whether the routing's SLs gave way to the site's QoS
    paths: int = 1
    adapters: int | None = None  # in a usual node, if that is known
    raised_lmc: int | None = None  # the LMC that it sets, if the dump has less
    remarks: tuple[str, ...] = ()

    def lines(self, folder: Path) -> list[str]:
        lines = []
        if self.is_static:
            lines.append(f"Load it: {_command_in(folder, f'opensm -F {CONFIGURATION}')}")
        else:
            lines.append(f"No {CONFIGURATION} is written. Deploy it with optnet plugin --routing.")
        if self.check:
            lines.append(f"Check it: {_command_in(folder / CHECKS, self.check)}")
        if self.is_static:
            lines += self._lines_on_settings()
        return [*lines, *self.remarks]

    def _lines_on_settings(self) -> list[str]:
        """The sentences on the SLs and LIDs that its opensm.conf sets."""
        lines = []
        if self.drops_levels:
            lines.append("The site's QoS stands, so the routing's own SLs are left out.")
        if self.multicast_level:
            lines.append(
                f"Multicast has SL {self.multicast_level}, set in {PARTITIONS}. If you have "
                "partitions of your own, export with --site."
            )
        if self.manager_level:
            lines.append(f"Queries to the subnet manager have SL {self.manager_level}.")
        lines += advice_on_paths(self.paths, self.adapters)
        if self.raised_lmc is not None:
            lines += Lmc(self.raised_lmc, is_raised=True).warnings()
        return lines


def _command_in(folder: Path, command: str) -> str:
    """A shell line that runs `command` inside `folder`."""
    return f"cd {shlex.quote(str(folder.resolve()))} && {command}"


def advice_on_paths(paths: int, adapters: int | None = None) -> list[str]:
    """The sentences on how hosts use several paths, if a node has so many adapters."""
    if paths == 1:
        return []
    # UCX's DC transport sends from the base LID, so all that it reads would come back there.
    lines = [
        f"To stripe over its {paths} paths, set on the hosts: UCX_IB_LID_PATH_BITS=0-{paths - 1} "
        f"UCX_MAX_RNDV_RAILS={paths} UCX_RNDV_SCHEME=put_zcopy"
    ]
    if adapters != 1:
        if adapters:
            nodes, rails = f"A node has {adapters} adapters, so", f"to {paths * adapters}"
        else:
            nodes, rails = "If a node has several adapters,", f"to {paths} times their number"
        lines.append(
            f"UCX takes a first path on every adapter before a second on any. {nodes} give each "
            f"rank its own one, as by UCX_NET_DEVICES=mlx5_0:1, or raise UCX_MAX_RNDV_RAILS "
            f"{rails}."
        )
    if paths * (adapters or 1) > OLD_UCX_LANES:
        lines.append(f"UCX up to 1.13 uses at most {OLD_UCX_LANES} paths of all adapters together.")
    return [
        *lines,
        "UCX_PROTO_INFO=y shows the paths that are used. NCCL stripes only through its UCX "
        "plug-in, with NCCL_PLUGIN_P2P=ucx on RC. Software that does not stripe takes the base "
        "LIDs.",
    ]
