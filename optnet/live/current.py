"""Keep state/current up to date: the run folder that stands for the subnet as it now is."""

from pathlib import Path

import numpy as np

from optnet.designs.archive import BEST, save_design
from optnet.designs.design import Design
from optnet.designs.export_settings import ExportSettings
from optnet.designs.plugin_facts import PluginFacts
from optnet.live.installation import read_installation
from optnet.live.layout import CURRENT
from optnet.live.options import EngineOptions
from optnet.live.status import DrainFacts
from optnet.network.drains import Drain
from optnet.routing.repair.subnet import host_tables
from optnet.routing.subnet.routing import SubnetRouting
from optnet.store.fabrics import fabric_record


class CurrentRun:
    """Writes state/current after each sweep that has changed anything in it.

    The engine's own state keeps hosts that are only off, and drained parts that were pulled. This
    folder has the fabric of the last sweep.
    """

    def __init__(self, folder: Path, options: EngineOptions) -> None:
        self._folder, self._options = folder / CURRENT, options
        # OpenSM runs with the site that it was started with, even if the folder is made anew.
        installation = read_installation(folder)
        originals = installation.originals if installation else {}
        site_files = {Path(path): digest for path, digest in originals.items() if digest}
        self._settings = ExportSettings(self._folder, None, (), False, site_files)
        self._subnet: SubnetRouting | None = None
        self._facts: PluginFacts | None = None
        self._stamp: tuple[int, int] | None = None

    def store(
        self, subnet: SubnetRouting, drained: Drain, drains: list[DrainFacts], root_guid_file: str
    ) -> None:
        """Store the routing that a sweep goes to. It is an InputError if that cannot be written.

        `drains` has the state of each of the drained parts.
        """
        options = self._options
        listed = [
            found
            for found, facts in zip(drained.parts, drains, strict=True)
            if facts.state != "refused" and found.part.place != str(Path(root_guid_file))
        ]
        facts = PluginFacts(
            drained=tuple(found.part for found in listed if not found.is_absent),
            pulled=tuple(found.part for found in listed if found.is_absent),
            root_guid_file=str(Path(root_guid_file).absolute()) if root_guid_file else None,
            routing=options.routing,
            lanes=options.lanes,
            one_way=options.one_way,
            repair_effort=options.repair_effort,
            software=options.software,
        )
        # Another manager may share the folder, or somebody may have removed it.
        is_ours = self._stamp is not None and self._stamp == self._stamp_now()
        if not is_ours:
            self._subnet = self._facts = None
        if self._subnet is None or not _is_same(self._subnet, subnet):
            save_design(Design.of(host_tables(subnet)), self._folder)
        if facts != self._facts:
            self._settings.save(self._folder)
            facts.save(self._folder)
        self._subnet, self._facts, self._stamp = subnet, facts, self._stamp_now()

    def _stamp_now(self) -> tuple[int, int] | None:
        """The inode and the time of the stored tables, or None if there are none."""
        try:
            status = (self._folder / BEST).stat()
        except OSError:
            return None
        return status.st_ino, status.st_mtime_ns


def _is_same(old: SubnetRouting, new: SubnetRouting) -> bool:
    """Whether two routings have the same tables and SLs, on fabrics that are alike in all."""
    before, after = fabric_record(old.fabric), fabric_record(new.fabric)
    if before.facts != after.facts or before.arrays.keys() != after.arrays.keys():
        return False
    pairs = [(array, after.arrays[key]) for key, array in before.arrays.items()]
    pairs += [(old.ports, new.ports), *zip(old.lane_rule, new.lane_rule, strict=True)]
    return all(np.array_equal(one, other) for one, other in pairs)
