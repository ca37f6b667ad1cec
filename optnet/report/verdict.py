"""What a report leads with: whether the result is safe, and what it gains and loses."""

from typing import NamedTuple

from optnet.campaign.search.measuring import Figures
from optnet.errors import InputError
from optnet.evaluators.builtin import OBJECTIVES
from optnet.infiniband.export import LOAD_IT, TABLES
from optnet.infiniband.settings import CONFIGURATION, POLICY, TABLES_BY_GUID
from optnet.infiniband.subnet_check import SubnetFiles
from optnet.infiniband.verification import verify
from optnet.quantities import counted, number
from optnet.report.stored_run import StoredRun
from optnet.report.units import measures_of

SAME = 1e-9  # relative


class Safety(NamedTuple):
    is_safe: bool | None  # None if it could not be checked
    text: str


def safety_of(run: StoredRun) -> Safety:
    """Of the files for OpenSM as they are now, if there are any; else of the stored design."""
    design, folder = run.design, run.folder
    if design is None or (run.result and not run.result.best):
        return Safety(False, "There is no design to use.")
    try:
        lanes = counted(design.lanes, "lane")
    except InputError:
        return Safety(None, "The network is too large to build, so its routes were not checked.")
    if fault := design.fault():
        return Safety(False, f"Do not use this design: {fault}.")
    advice = run.result.outputs if run.result else []
    if not any(line.startswith(LOAD_IT) for line in advice):
        scope = " That covers the routes with their lanes, and not the forwarding tables alone."
        said = f"The design's routes are complete and cannot deadlock, on {lanes}."
        return Safety(True, said + scope * (design.lanes > 1))
    files, mend = SubnetFiles(folder / POLICY), "Write them again with optnet export."
    for name in (CONFIGURATION, POLICY, TABLES, TABLES_BY_GUID):
        if not (folder / name).is_file():
            return Safety(False, f"Do not load these files: {name} is missing. {mend}")
    for name in (TABLES_BY_GUID, TABLES):
        try:
            found = verify(design.fabric, folder / name, files)
        except InputError as error:
            return Safety(False, f"Do not load these files: {error}")
        faults = ["it has a credit loop"] * bool(found.cycle) + found.faults
        if found.unrouted_pairs:
            faults.append(f"it leaves {counted(found.unrouted_pairs, 'pair')} unrouted")
        if faults:
            return Safety(False, f"Do not load {name}: {faults[0].rstrip('.')}. {mend}")
    if _is_fabric_changed(run):
        return Safety(
            None,
            "These tables are safe on the fabric as it was. If its cabling has changed, do not "
            "load them: check them with optnet verify, or repair them with optnet route --from.",
        )
    return Safety(
        True,
        f"The tables and the policy in the folder were checked for this page. Routes between hosts "
        f"are complete and cannot deadlock, on {counted(found.lanes, 'lane')}.",
    )


def _is_fabric_changed(run: StoredRun) -> bool:
    name = run.campaign.tables["problem"]["fabric"]
    files = name, name.partition(":")[2]  # after the name of its format
    return any((run.campaign.folder / file).resolve() in run.changed_inputs for file in files)


def comparisons(run: StoredRun) -> dict[str, dict[str, list[str]]]:
    """[baseline][better, level or worse] -> figures. Intervals that overlap count as level."""
    if not (run.result and run.result.best):
        return {}
    return {
        name: _compared(run, run.result.best, theirs)
        for name, theirs in run.result.baselines.items()
        if theirs.objectives
    }


def _compared(run: StoredRun, ours: Figures, theirs: Figures) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {"better": [], "level": [], "worse": []}
    measures = measures_of(run.campaign.tables)
    for label, value in ours.objectives.items():
        if label not in theirs.objectives:
            continue
        row, other = measures.get(label, {}), theirs.objectives[label]
        usual = OBJECTIVES[row["name"]].direction if row.get("name") in OBJECTIVES else "min"
        direction = run.campaign.directions.get(label) or row.get("direction") or usual
        noise = sum(one.intervals.get(label, 0) for one in (ours, theirs)) + SAME * abs(value)
        gain = value - other if direction == "max" else other - value
        outcome = "better" if gain > noise else "worse" if gain < -noise else "level"
        both = (number(one.objectives[label], one.intervals.get(label)) for one in (ours, theirs))
        found[outcome].append(f"{label} {' against '.join(both)}")
    return {outcome: figures for outcome, figures in found.items() if figures}
