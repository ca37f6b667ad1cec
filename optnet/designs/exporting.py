"""Put a design's export into a folder, and give the verdict on a design that has no export."""

import shlex
from collections.abc import Collection, Sequence
from pathlib import Path

from optnet.designs.design import Design
from optnet.helpers.errors import InputError, UnsafeError
from optnet.opensm.check.credit_loops import SubnetTraffic
from optnet.opensm.check.verdict import Safety, SafetyCondition, Verdict, judge
from optnet.opensm.export.deployment import Deployment, fitted_subnet
from optnet.opensm.export.files import EXPORTED_FILES, WrittenExport, write_export
from optnet.opensm.lmc import check_lmc
from optnet.routing.by_table import TableRouting
from optnet.routing.engines.twin import TwinRouting
from optnet.store.folders import Draft, OutputFolder
from optnet.store.run_inputs import warning_of_changed_fabric

# A twin torus is searched without building its tables, which takes seconds for larger ones.
MOST_TWIN_NODES_CHECKED = 512


def export_opensm(
    design: Design,
    folder: str | Path,
    *,
    one_way: bool = False,
    site: str | Path | None = None,
    managers: Sequence[str] | None = None,
    lanes: int | None = None,
    replace_adaptive: bool = False,
) -> list[str]:
    """Write the files for OpenSM into `folder`, and return instructions for the administrator.

    A design that is incomplete or can deadlock is refused, and nothing is written. So is a folder
    in which one of the files' names is taken, other than by an earlier export that is unchanged.
    The keywords are the flags of `optnet export`. The design of a run keeps those that the run was
    given, unless they are given here. It is refused if the file of that run's fabric has changed.
    """
    if withdrawal := withdrawal_for_fabric_of(design.run_folder):
        raise UnsafeError(withdrawal.reason)
    if isinstance(managers, str):
        managers = [managers]
    deployment, _ = deployment_for(
        design, lanes, managers, site, one_way=one_way, replace_adaptive=replace_adaptive
    )
    return export_into(design, Path(folder), deployment).lines(Path(folder))


def withdrawal_for_fabric_of(run: Path | None) -> Verdict | None:
    """The verdict on any routes for a run's fabric, if its file has changed since. Else None."""
    warning = warning_of_changed_fabric(run) if run else ""
    return Verdict(answer=Safety.WITHDRAWN, reason=warning) if warning else None


def deployment_for(
    design: Design,
    lanes: int | None,
    managers: Sequence[str] | None,
    site: str | Path | None,
    *,
    one_way: bool,
    replace_adaptive: bool,
) -> tuple[Deployment, list[str]]:
    """Combine the flags of an export with those that the design's run was given.

    A flag that is given now wins. Also return a note on what was kept from the run, if anything.
    """
    kept = []
    if of_run := design.export_settings:
        if site is None and (site := of_run.site()):
            kept += ["--site", str(site)]
        if not managers:
            managers = of_run.managers
            kept += [word for name in managers for word in ("--manager", name)]
        # A design that has since been spread over more lanes is no longer bound by the run's.
        if lanes is None and of_run.lanes and design.lanes <= of_run.lanes:
            lanes = of_run.lanes
            kept += ["--lanes", str(lanes)]
        if of_run.replace_adaptive and not replace_adaptive:
            replace_adaptive = True
            kept.append("--replace-adaptive")
    deployment = Deployment.of(lanes, managers, site, one_way, replace_adaptive)
    if not replace_adaptive:
        deployment.site.check_not_adaptive()
    return deployment, [f"Kept from the run: {shlex.join(kept)}"] if kept else []


def export_into(
    design: Design, path: Path, to: Deployment, replace: bool = True, inputs: Collection[Path] = ()
) -> WrittenExport:
    """Export a design into the folder `path`, beside whatever else is there.

    `replace` lets an earlier export that is unchanged be replaced. None of `inputs` ever is.
    """
    folder = OutputFolder(path, "export", inputs)
    free = () if replace else EXPORTED_FILES
    if not folder.is_in_use:  # A name that is taken is refused before the work is done.
        folder.check_free(free, ", or give --replace")
    check_lmc(to.site, design.fabric, design.tables.paths)
    fitted_subnet(design.tables, to)  # An unsafe design is refused before the folder is made.
    with (
        folder.claimed(free=free, ours=EXPORTED_FILES, remedy=", or give --replace"),
        folder.writing(EXPORTED_FILES) as draft,
    ):
        return drafted_export(design, draft, to)


def drafted_export(design: Design, draft: Draft, to: Deployment) -> WrittenExport:
    """Export a design into a draft, whose files will then all join their folder in one step."""
    draft.is_one_step = True
    return write_export(design.tables, draft.path, draft.destination, to)


def verdict_on_design(design: Design, builds_large: bool = False) -> Verdict:
    """The verdict on a design without files for OpenSM, which covers its routes between hosts.

    A large twin torus is built for that only with `builds_large`.
    """
    routing = design.routing
    if isinstance(routing, TwinRouting) and routing.layout.node_count > MOST_TWIN_NODES_CHECKED:
        try:
            _ = routing.fabric  # This is quick. It is the tables that take the time.
        except InputError:
            reason = "The network is too large to build, so its routes were not checked."
            return Verdict(answer=Safety.UNKNOWN, reason=reason)
        if not builds_large:
            reason = (
                "The network is large, so its routes have not been checked yet. optnet report "
                "checks them, and so does a simulation or an export."
            )
            return Verdict(answer=Safety.UNKNOWN, reason=reason)
    if fault := design.fault():
        return Verdict(answer=Safety.UNSAFE, reason=f"Do not use this design's routing: {fault}.")
    lanes = design.lanes
    if lanes == 1:
        return Verdict(answer=Safety.SAFE, lanes=1, covers=("hosts",))
    if isinstance(routing, TableRouting) and not routing.lane_rule.hop_lanes.any():
        return judge(SubnetTraffic.between_hosts(routing), one_way=True).verdict
    # Such a routing chooses its lanes hop by hop, and was checked on those alone.
    conditions = (SafetyCondition.SEPARATE_LANES,)
    return Verdict(answer=Safety.CONDITIONAL, conditions=conditions, lanes=lanes, covers=("hosts",))
