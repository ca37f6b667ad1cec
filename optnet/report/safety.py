"""What may still be said of a stored run, now that its files may have moved or changed.

The verdict that the run stored stands for as long as the digest of its files does.
"""

import shlex
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np

from optnet.campaign.run_folder.campaign import StoredCampaign
from optnet.campaign.run_folder.result import CampaignResult
from optnet.designs.archive import BEST
from optnet.designs.design import Design
from optnet.designs.exporting import verdict_on_design
from optnet.helpers.errors import InputError
from optnet.helpers.outputs import sentences
from optnet.opensm.addresses import with_lids_for
from optnet.opensm.check.verdict import Safety, Verdict
from optnet.opensm.export.files import (
    FOR_OPENSM,
    TABLES,
    digest_of_export,
    folders_named_in,
    policy_and_partitions_named_in,
    verdict_on_files,
)
from optnet.opensm.export.outputs import Export
from optnet.opensm.export.settings import CONFIGURATION, PARTITIONS, POLICY, TABLES_BY_GUID
from optnet.opensm.formats.lfts import read_lfts
from optnet.routing.paths import on_paths
from optnet.routing.repair.drained_routes import on_whole_fabric
from optnet.routing.trees import senders_by_entry
from optnet.store.file_list import Origin
from optnet.store.folders import OutputFolder
from optnet.store.run_inputs import warning_of_changed_fabric

_CHANGES = {
    Origin.ABSENT: "is missing",
    Origin.CHANGED: "has changed since optnet wrote it",
    Origin.FOREIGN: "may have changed since optnet wrote it",
}


class PresentClaims:
    """The verdict, instructions and gains that a run's folder bears out as it is now.

    The terminal, the JSON and the page all take theirs from here. For a run that has no result
    yet, `design` is the best one so far. With `builds_large` a twin torus that the run left
    unchecked is built and checked now, which takes seconds.
    """

    def __init__(
        self,
        folder: Path,
        campaign: StoredCampaign,
        result: CampaignResult | None,
        design: Design | None,
        builds_large: bool = False,
    ) -> None:
        self._builds_large = builds_large
        self._folder = folder
        self._out = OutputFolder(folder)
        self._campaign = campaign
        self._result = result
        self._design = design
        self._export = result.fact(Export) if result else None
        self._stored = result.fact(Verdict) if result else None

    @cached_property
    def verdict(self) -> Verdict:
        """The verdict on the files for OpenSM if the run has any, and else on its design."""
        if self._design is None or (self._result and not self._result.best):
            return Verdict(answer=Safety.UNSAFE, reason="There is no design to use.")
        verdict = self._verdict_on_export() if self._export else self._verdict_on(self._design)
        if verdict.allows_loading and (reason := self._changed_surroundings(verdict)):
            return Verdict(answer=Safety.WITHDRAWN, reason=reason)
        return verdict

    @cached_property
    def instructions(self) -> list[str]:
        """The sentences of the run's outputs, but for the verdict.

        Those on loading its export are left out unless the files are still the run's, and safe.
        """
        if self._result is None:
            return []
        outputs = [one for one in self._result.facts if one is not self._stored]
        if self._export is None or self._result.is_in_use:
            return sentences(outputs, self._folder, self._result.is_in_use)
        others = sentences((one for one in outputs if one is not self._export), self._folder)
        if not self.verdict.allows_loading:
            return others
        if self._is_exported_anew:
            return ["The files were exported anew since this run: see what that printed.", *others]
        lines = sentences(outputs, self._folder)
        if folders_named_in(self._folder):
            moved = f"First correct {CONFIGURATION}: it names files in another folder than its own."
            lines.insert(0, moved)
        if gone := [path for path in self._changed_named_files if not path.exists()]:
            return [f"{CONFIGURATION} names {gone[0]}, which is gone. {self._anew()}", *others]
        return lines

    @cached_property
    def withdrawal_of_gains(self) -> str:
        """Why no gain is claimed any more, or "" if the figures stand.

        An input that is only gone changes nothing.
        """
        if self._is_design_replaced:
            return f"{BEST} is no longer the design that was measured."
        if self._export and not self._has_its_own_files:
            if name := self._file_with_other_routes():
                return f"{name} no longer holds the routes that were measured."
            has_lanes = self._stored is not None and (self._stored.lanes or 1) > 1
            if has_lanes and self._changed_file:
                return "The files no longer set up the lanes that were measured."
        if self._changed_inputs:
            return f"{self._changed_inputs[0]} has changed since the figures were measured."
        return ""

    def _verdict_on(self, design: Design) -> Verdict:
        """The verdict of a run without an export: the stored one, if that is about this design."""
        routing = self._campaign.tables["problem"].get("routing")
        if self._result and isinstance(routing, str) and routing in self._result.given_loops:
            reason = "Do not use this design's routing: can deadlock."
            return Verdict(answer=Safety.UNSAFE, reason=reason)
        stored = self._stored
        if stored and stored.answer is not Safety.UNKNOWN and not self._is_design_replaced:
            return stored
        return verdict_on_design(design, self._builds_large)

    def _verdict_on_export(self) -> Verdict:
        """The stored verdict while its files are unchanged.

        Files that optnet wrote and that it does not cover, as after a later export, are checked.
        """
        again = shlex.join(["optnet", "export", str(self._folder), "--out", "ANOTHER"])
        remedy = f"Check them with optnet verify, or write them anew: {again}"
        stored = self._stored
        if stored and not stored.allows_loading and not self._out.has_written(TABLES):
            return stored.model_copy(update={"reason": f"{stored.reason} {remedy}"})
        if self._changed_file:
            doubt = f"{self._changed_file}, so nothing here covers them"
        elif self._names_other_files():
            doubt = f"{CONFIGURATION} names other files than them"
        elif stored and self._has_its_own_files:
            return stored
        else:
            return verdict_on_files(self._folder)
        reason = f"Do not load these files: {doubt}. {remedy}"
        return Verdict(answer=Safety.WITHDRAWN, reason=reason)

    def _changed_surroundings(self, verdict: Verdict) -> str:
        """Say what has changed outside the folder that a verdict rests on, or return ""."""
        if warning := warning_of_changed_fabric(self._folder):
            return warning
        settings = self._design.export_settings if self._design else None
        relies_on_site = self._has_its_own_files and verdict.answer is Safety.CONDITIONAL
        if not (settings and relies_on_site):
            return ""
        # An export of an earlier release has no copies of the site's files, and only names them.
        if changed := [*settings.changed_site_files(), *self._changed_named_files]:
            change = "has changed" if changed[0].exists() else "is gone"
            return (
                f"Do not load these files: they were fitted to the site's SLs, and {changed[0]} "
                f"{change}. {self._anew()}"
            )
        return ""

    def _anew(self) -> str:
        """The advice to export again, for the site as it is now if that is still there."""
        command = ["optnet", "export", str(self._folder)]
        settings = self._design.export_settings if self._design else None
        if settings and settings.site_files and all(map(Path.is_file, settings.site_files)):
            command += ["--site", str(next(iter(settings.site_files)))]
        return f"Write the files anew: {shlex.join(command)} --out ANOTHER"

    @cached_property
    def _changed_named_files(self) -> list[Path]:
        """The site's files that opensm.conf names, and that have changed or gone since the run."""
        named = policy_and_partitions_named_in(self._folder)
        return [path for path in self._campaign.changed_inputs() if path in named]

    @cached_property
    def _changed_inputs(self) -> list[Path]:
        """The run's inputs that are still there, and have changed."""
        return [path for path in self._campaign.changed_inputs() if path.exists()]

    @cached_property
    def _is_design_replaced(self) -> bool:
        """Whether the folder's best.npz is no longer the file that the run wrote."""
        return self._out.origin(BEST) in (Origin.CHANGED, Origin.FOREIGN)

    @cached_property
    def _digest(self) -> str:
        """The digest of the files for OpenSM, as they are now."""
        return digest_of_export(self._folder)

    @property
    def _has_its_own_files(self) -> bool:
        """Whether the files for OpenSM are those that the stored verdict is about."""
        if not (self._stored and self._stored.digest):
            return False
        return self._stored.digest == self._digest

    @property
    def _is_exported_anew(self) -> bool:
        """Whether files that are safe have taken the place of those that the run wrote."""
        return self._stored is not None and not self._has_its_own_files

    @cached_property
    def _changed_file(self) -> str:
        """Say which file for OpenSM is not as optnet wrote it, or return "" if all are."""
        if self._export is None or self._has_its_own_files:
            return ""
        for name in FOR_OPENSM if self._export.is_static else (TABLES, POLICY):
            is_needed = name != PARTITIONS or self._out.listed([name])
            if is_needed and (origin := self._out.origin(name)) is not Origin.OURS:
                return f"{name} {_CHANGES[origin]}"
        return ""

    def _names_other_files(self) -> bool:
        """Whether opensm.conf would load files from another folder, which differ from these."""
        named = filter(Path.is_dir, folders_named_in(self._folder))
        return any(digest_of_export(other) != self._digest for other in named)

    def _file_with_other_routes(self) -> str:
        """The name of a file of tables whose routes between hosts are not the design's, or ""."""
        for name in (TABLES_BY_GUID, TABLES):
            if (self._folder / name).exists() and not self._holds_the_design(self._folder / name):
                return name
        return ""

    def _holds_the_design(self, path: Path) -> bool:
        """Whether a file of tables agrees with the design in every entry that hosts use."""
        assert self._design is not None
        with suppress(InputError):
            routing = on_whole_fabric(self._design.tables)
            fabric = with_lids_for(routing.fabric, routing.paths)
            tables = np.stack(read_lfts(path, fabric).ports)[:, : fabric.host_count]
            ours = on_paths(routing.path_ports, len(tables))
            return bool((tables == ours)[senders_by_entry(fabric, ours) > 0].all())
        return False
