"""The report of a campaign or an analysis: one HTML page that needs nothing else."""

import shlex
from collections.abc import Callable, Collection, Iterable
from functools import partial
from pathlib import Path

from optnet.designs.archive import BEST
from optnet.designs.design import Design
from optnet.helpers.files.inputs import digest_of
from optnet.helpers.files.writing import write_csv
from optnet.helpers.quantities import number
from optnet.parameters.texts import filled_text
from optnet.problems.registry import title_of
from optnet.report.analysis import ANALYSIS, load_analysis
from optnet.report.exhibits import Exhibits
from optnet.report.gains import gains_and_losses, opening_sentence, sentences_on_member
from optnet.report.headline import headline_of
from optnet.report.html import DESIGN, PAGE, Page
from optnet.report.plots import PLOT_NAMES, ReportPlots
from optnet.report.reproduction import steps_of_run
from optnet.report.result_table import ResultTable, describe_status
from optnet.report.safety import PresentClaims
from optnet.report.stored_run import StoredRun
from optnet.report.what_if import OF_A_RUN
from optnet.store.file_list import Origin
from optnet.store.folders import OutputFolder

FILES = "report"
TABLE = f"{FILES}/designs.csv"
RUN_REPORT_FILES = (
    PAGE,
    TABLE,
    *(f"{FILES}/{name}.{kind}" for name in PLOT_NAMES for kind in ("svg", "csv")),
)
MOST_REASONS = 10
USUAL_FIGURES = 7
OPENSM_ENGINES = ("dfsssp", "ftree", "lash", "minhop", "updown")
Watch = Callable[[str, float], None]


def write_report(folder: Path, jobs: int, watch: Watch, attached: Collection[str] = ()) -> Path:
    """Write the page for the run or the analysis in `folder`, and return its path. `attached` names
    what goes in besides what it shows."""
    if (folder / ANALYSIS).is_file():
        _write_analysis_page(folder, attached)
    else:
        _write_run_page(folder, jobs, watch, attached)
    return folder / PAGE


def _write_analysis_page(folder: Path, attached: Collection[str]) -> None:
    """Write the page of an analysis from its stored tables, with those of its files that are
    unchanged."""
    analysis = load_analysis(folder / ANALYSIS)
    out = OutputFolder(folder, "report")
    page = Page(folder, analysis.steps, attached)
    left_out = [
        f"{name} has changed or gone since the analysis, so it is left out."
        for name in (*analysis.plots, *analysis.data)
        if not _unchanged_files(out, [name])
    ]
    with out.claimed(ours=[PAGE]), out.writing() as draft:
        page.write(
            "analysis.html",
            draft / PAGE,
            analysis=analysis._replace(warnings=(*analysis.warnings, *left_out)),
            folder=folder,
            figures=_unchanged_files(out, analysis.plots),
            files=_unchanged_files(
                out, [*analysis.data, *(analysis.details if DESIGN in attached else ())]
            ),
            details={
                name: digest_of(folder / name) for name in _unchanged_files(out, analysis.details)
            },
        )


def _write_run_page(folder: Path, jobs: int, watch: Watch, attached: Collection[str]) -> None:
    """Write the page of a run, and its figures and their data into the folder `report`."""
    run = StoredRun(folder)
    page = Page(folder, steps_of_run(run.campaign), attached)
    out = OutputFolder(folder, "report", [run.campaign.folder / one for one in run.campaign.inputs])
    problem = run.campaign.tables["problem"]
    claims = PresentClaims(folder, run.campaign, run.result, run.design, builds_large=True)
    run.rename_baselines(page.paths.of)
    what_if = load_analysis(folder / OF_A_RUN) if (folder / OF_A_RUN).is_file() else None
    exhibits = Exhibits(problem["kind"], run.design)
    names = [*RUN_REPORT_FILES, *(f"{FILES}/{name}" for name in exhibits.file_names)]
    plots = ReportPlots(run, jobs, DESIGN in attached, exhibits.pictures)
    with out.claimed(ours=names), plots, out.writing(names) as draft:
        claimed = None if claims.withdrawal_of_gains else run.result
        _write_table(run.table, draft / TABLE)
        listings = exhibits.write_listings(draft / FILES, DESIGN in attached)
        figures = []
        for figure in plots.drawn_into(draft / FILES):
            figures.append(figure)
            watch("Drawing the figures", min(1, len(figures) / USUAL_FIGURES))
        page.write(
            "page.html",
            draft / PAGE,
            run=run,
            files=draft / FILES,
            status=describe_status(run.result) if run.result else "",
            figures=figures,
            listings=listings,
            title=f"{title_of(problem['kind'])} for {_fabric_name(run)}",
            headline=headline_of(claimed) if claimed else [],
            claims=claims,
            summary=opening_sentence(claimed, run.campaign) if claimed else "",
            comparisons=gains_and_losses(claimed) if claimed else {},
            on_member=partial(sentences_on_member, claimed, run.campaign) if claimed else None,
            placement=_placement_lines(run.design, DESIGN in attached),
            what_if=what_if,
            losses=_unchanged_files(out, what_if.details) if what_if and DESIGN in attached else [],
            imitated=[name for name in run.table.baselines if name in OPENSM_ENGINES],
            number=number,
            in_run=lambda name: shlex.quote(f"{folder.resolve().name}/{name}"),
            reasons=run.reasons.most_common(MOST_REASONS),
            resume=shlex.join(["optnet", "resume", folder.resolve().name]),
            command=page.paths.command(run.campaign.command),
            design_digest=digest_of(folder / BEST),
        )


def _fabric_name(run: StoredRun) -> str:
    """The campaign's text for its fabric, with the best design's parameters filled in."""
    text = run.campaign.tables["problem"]["fabric"]
    if run.design and run.design.parameters:
        return filled_text(text, run.design.parameters)
    return text


def _placement_lines(design: Design | None, names_all: bool) -> list[str]:
    """A line for each rank that gives its host. There are none if the design places no ranks."""
    if design is None or design.placement is None:
        return []
    names = design.fabric.host_names
    hosts = (names[host] if names_all else f"host {host}" for host in design.placement)
    return [f"rank {rank}: {host}" for rank, host in enumerate(hosts)]


def _unchanged_files(out: OutputFolder, names: Iterable[str]) -> list[str]:
    """Those of `names` that are in the folder just as optnet wrote them."""
    return [name for name in names if out.origin(name) is Origin.OURS]


def _write_table(table: ResultTable, path: Path) -> None:
    """Write the table of designs as CSV, with a row for each design and figure."""
    rows = (
        (label, name, value, figures.intervals.get(name, ""))
        for label, figures in table.rows
        for name, value in figures.objectives.items()
    )
    write_csv(path, ("design", "objective", "value", "interval"), rows)
