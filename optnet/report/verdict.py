"""What a report leads with: whether the result is safe, and whether its figures still hold."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from optnet.designs.archive import BEST
from optnet.helpers.errors import InputError
from optnet.helpers.quantities import counted
from optnet.opensm.addresses import with_lids_for
from optnet.opensm.advice import Export
from optnet.opensm.export import TABLES
from optnet.opensm.lfts_reading import read_lfts
from optnet.opensm.settings import POLICY, TABLES_BY_GUID
from optnet.opensm.subnet_check import SubnetFiles
from optnet.opensm.verification import verify
from optnet.report.advice import advice_for, doubt_about_export, is_design_replaced
from optnet.report.stored_run import StoredRun
from optnet.routing.paths import on_paths
from optnet.routing.trees import senders_by_entry


class Safety(NamedTuple):
    is_safe: bool | None  # None if it could not be checked
    text: str


class Verdict:
    """Each claim covers the files as they are now, or is withdrawn."""

    def __init__(self, run: StoredRun) -> None:
        self._run, self._folder = run, run.folder
        self._export = run.result.fact(Export) if run.result else None
        self._doubt = doubt_about_export(run.result) if run.result else ""

    @cached_property
    def safety(self) -> Safety:
        """Of the files for OpenSM, if there are any; else of the stored design."""
        run, design = self._run, self._run.design
        if design is None or (run.result and not run.result.best):
            return Safety(False, "There is no design to use.")
        try:
            lanes = counted(design.lanes, "lane")
        except InputError:
            return Safety(
                None, "The network is too large to build, so its routes were not checked."
            )
        if fault := design.fault() or (run.places_on_a_loop and "can deadlock"):
            return Safety(False, f"Do not use this design's routing: {fault}.")
        if self._doubt:
            return Safety(False, self._doubt)
        if self._is_fabric_changed:
            return Safety(
                None,
                "These routes are safe on the fabric as it was. If its cabling has changed, do not "
                "load them: check them with optnet verify, or repair them with route --from.",
            )
        if self._export and self._export.is_static:
            return self._safety_of_files(self._export)
        scope = " That covers the routes with their lanes, and not the forwarding tables alone."
        said = f"The design's routes between hosts are complete and cannot deadlock, on {lanes}."
        return Safety(True, said + scope * (design.lanes > 1))

    def _safety_of_files(self, export: Export) -> Safety:
        assert self._run.design is not None
        fabric, files = self._run.design.fabric, SubnetFiles(self._folder / POLICY)
        one_way = bool(export.conditions and export.conditions.is_one_way)
        for name in (TABLES_BY_GUID, TABLES):
            try:
                found = verify(fabric, self._folder / name, files, one_way=one_way)
            except InputError as error:
                return Safety(False, f"Do not load these files: {error}")
            faults = ["it has a credit loop"] * bool(found.cycle) + found.faults
            if found.unrouted_pairs:
                faults.append(f"it leaves {counted(found.unrouted_pairs, 'pair')} unrouted")
            if faults:
                return Safety(False, f"Do not load {name}: {faults[0].rstrip('.')}.")
        return Safety(
            True,
            "The tables and the policy in the folder were checked for this page. Routes between "
            f"hosts are complete and cannot deadlock, on {counted(found.lanes, 'lane')}.",
        )

    @cached_property
    def advice(self) -> list[str]:
        result = self._run.result
        is_open = self.safety.is_safe is None and not self._run.changed_inputs
        if result and (self.safety.is_safe or is_open) and not self.withdrawal:
            return advice_for(result)
        return []

    @cached_property
    def withdrawal(self) -> str:
        """Why no gain is claimed, if none is. An input that is only gone changes nothing."""
        if is_design_replaced(self._folder):
            return f"{BEST} is no longer the design that was measured."
        if self._export and (name := self._other_tables()):
            return f"{name} no longer holds the routes that were measured."
        conditions = self._export and self._export.conditions
        if self._doubt and conditions and conditions.lanes > 1:
            return "The files no longer set up the lanes that were measured."
        changed = (path for path in self._run.changed_inputs if path.exists())
        return next(
            (f"{path} has changed since the figures were measured." for path in changed), ""
        )

    def _other_tables(self) -> str:
        design = self._run.design
        for path in filter(Path.exists, (self._folder / TABLES_BY_GUID, self._folder / TABLES)):
            with suppress(InputError):
                assert design is not None
                fabric = with_lids_for(design.fabric, design.tables.paths)
                tables = np.stack(read_lfts(path, fabric).ports)[:, : fabric.host_count]
                ours = on_paths(design.tables.path_ports, len(tables))
                if (tables == ours)[senders_by_entry(fabric, ours) > 0].all():
                    continue
            return path.name
        return ""

    @property
    def _is_fabric_changed(self) -> bool:
        campaign = self._run.campaign
        name = campaign.tables["problem"]["fabric"]
        files = name, name.partition(":")[2]  # after the name of its format
        return any((campaign.folder / file).resolve() in self._run.changed_inputs for file in files)
