"""What a new run keeps of the run that it repairs, or takes its routing or its fabric from."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from optnet.designs.archive import BEST, load_design
from optnet.designs.export_settings import ExportSettings, load_export_settings
from optnet.designs.loading import load_fabric, run_folder_named
from optnet.designs.plugin_facts import PluginFacts, load_plugin_facts
from optnet.designs.routings import Source, parsed
from optnet.helpers.errors import InputError
from optnet.helpers.quantities import counted
from optnet.network.fabric import Fabric
from optnet.opensm.site import read_site
from optnet.routing.by_table import TableRouting
from optnet.traffic.compute_nodes import ComputeNodes, note_on_assumed


@dataclass(frozen=True)
class EarlierRun:
    """A run whose site, managers and compute nodes a new one keeps, unless it is given others.

    `EarlierRun()` stands for no run, and keeps nothing.
    """

    folder: Path | None = None
    settings: ExportSettings | None = None
    is_repaired: bool = False

    @staticmethod
    def among(
        folder: Path, fabric: str, routing: str | None = None, previous: str | None = None
    ) -> "EarlierRun":
        """Find the run that these texts name, as paths from `folder`.

        Of several, one that has settings for its export counts. The run to repair comes first, and
        that of the routing next.
        """
        routing_files = None
        with suppress(InputError):  # A faulty routing is refused where it is built.
            if routing and (asked := parsed(routing, folder)).source is Source.FILES:
                routing_files = asked.text
        runs = []
        for text, is_repaired in ((previous, True), (routing_files, False), (fabric, False)):
            run = run_folder_named(text, folder)
            if run and (run / BEST).is_file():
                runs.append(EarlierRun(run, load_export_settings(run), is_repaired))
        return max(runs, key=lambda run: run.settings is not None, default=EarlierRun())

    @cached_property
    def plugin(self) -> PluginFacts | None:
        """What the plug-in knows, if this run is its state/current."""
        return load_plugin_facts(self.folder)

    def root_guid_file(self, site: Path | None) -> Path | None:
        """The file of roots that holds for a new run: the plug-in's, or that of another `site`."""
        if self.plugin and (site is None or self._is_its_site(site)):
            return Path(self.plugin.root_guid_file) if self.plugin.root_guid_file else None
        return read_site(site).root_guid_file if site else None

    def export_keys(
        self, site: str | None, managers: Sequence[str], replace_adaptive: bool
    ) -> dict[str, Any]:
        """Return the given settings of an export by their names, with this run's for any unset.

        It is refused if this run's site is needed, and has changed.
        """
        if kept := self.settings:
            if not site and kept.site_files:
                site = str(kept.site())
            managers = managers or kept.managers
            replace_adaptive = replace_adaptive or kept.replace_adaptive
        return {"site": site, "managers": managers, "replace_adaptive": replace_adaptive}

    def paths_to_keep(self) -> int:
        """The paths to each host that a fresh routing should have, so that the LIDs stay."""
        if self.folder is None or self.is_repaired:  # A repair reads those with its tables.
            return 1
        routing = load_design(self.folder).routing
        return routing.paths if type(routing) is TableRouting else 1

    def load_fabric(
        self,
        source: Any,
        folder: Path = Path(),
        *,
        compute_nodes: str | None = None,
        site: str | None = None,
    ) -> Fabric:
        """Load a new run's fabric. Unless others are named, the same hosts compute as before."""
        is_plugins_fabric = self.plugin and run_folder_named(source, folder)
        if (
            site
            and (is_plugins_fabric or not self.is_repaired)
            and self._is_its_site(folder / site)
        ):
            site = None  # This run has heeded that site's lists, or was told otherwise.
        fabric = load_fabric(source, folder, compute_nodes=compute_nodes, site=site)
        if self.folder is None or compute_nodes is not None or run_folder_named(source, folder):
            return fabric
        if site and read_site(folder / site).compute_nodes != ComputeNodes():
            return fabric
        return self._with_same_compute_nodes(fabric)

    def _is_its_site(self, path: Path) -> bool:
        """Whether `path` is the opensm.conf that this run was given, or its copy, and unchanged."""
        with suppress(InputError):
            own = self.settings.site() if self.settings else None
            return own is not None and own.resolve() == path.resolve()
        return False

    def _with_same_compute_nodes(self, fabric: Fabric) -> Fabric:
        """Let a host that this run had compute only if it did then. A new one stays as it is."""
        hosts = zip(_identities_of_hosts(fabric), fabric.computes, strict=True)
        computes = np.array([self._computes.get(host, usual) for host, usual in hosts], bool)
        if np.array_equal(computes, fabric.computes) or not computes.any():
            return fabric
        assumed = note_on_assumed(fabric)
        notes = [note for note in fabric.notes if note != assumed]
        notes.append(f"{counted(computes.sum(), 'adapter')} compute, going by {self.folder}.")
        return replace(fabric, computes=computes, notes=tuple(notes))

    @cached_property
    def _computes(self) -> dict[tuple[int, str], bool]:
        """Whether each host of this run's fabric computes, by its GUID and name."""
        assert self.folder is not None
        fabric = load_design(self.folder).fabric
        return dict(zip(_identities_of_hosts(fabric), fabric.computes.tolist(), strict=True))


def _identities_of_hosts(fabric: Fabric) -> list[tuple[int, str]]:
    """The port GUID and the name of each host."""
    return list(zip(fabric.host_addresses["port_guid"].tolist(), fabric.host_names, strict=True))
