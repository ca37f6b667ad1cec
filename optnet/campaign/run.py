"""Run or resume a campaign: the one place where its parts are wired together."""

import json
import shlex
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from optnet.campaign.ending import ProgressCallback, search_to_the_end
from optnet.campaign.outdated import count_outdated, outdated_note
from optnet.campaign.read.objects import INPUTS, with_files
from optnet.campaign.read.plan import Plan, blaming_plugin, make_plan
from optnet.campaign.read.source import CampaignSource, name_objects, source_of
from optnet.campaign.run_folder.campaign import (
    CAMPAIGN,
    RESULT,
    RESULT_FILES,
    RUN_FILES,
    StoredCampaign,
    check_free,
    load_campaign,
    save_campaign,
)
from optnet.campaign.run_folder.record import RunRecord, best_genomes
from optnet.campaign.run_folder.result import CampaignResult, finished_result, save_baselines
from optnet.campaign.search import measuring
from optnet.campaign.search.loop import Search
from optnet.campaign.search.measuring import MeasuredDesign
from optnet.campaign.search.proofs import problem_bounds
from optnet.designs.archive import BEST, load_design
from optnet.designs.precompile import simulator_compiling
from optnet.helpers.errors import InputError, MachineFault
from optnet.helpers.parallel.cluster import connect
from optnet.helpers.parallel.pool import Resources, job_count
from optnet.searches.space import Genome
from optnet.store.file_list import Origin
from optnet.store.folders import Draft, OutputFolder


def run_campaign(
    campaign: Mapping[str, Any] | str | Path,
    out: str | Path | None = None,
    *,
    jobs: int | None = None,
    scheduler: Any = None,
    plain_tcp: bool = False,
) -> CampaignResult:
    """Run a campaign file, or its tables as a dictionary. Without `out` no files are kept.

    In a dictionary, a function or a class may stand where a name would, a graph or a Fabric for
    the fabric, and an array for traffic or a mapping.
    """
    with campaign_in(campaign, out) as (source, folder):
        plan = make_plan(source)
        with resources_for(jobs, scheduler, plain_tcp) as resources:
            result = run_plan(plan, folder, resources)
        return result.detached() if out is None else result


@contextmanager
def campaign_in(
    campaign: Mapping[str, Any] | str | Path, out: str | Path | None
) -> Iterator[tuple[CampaignSource, Path]]:
    """Yield a campaign's source, and the folder for its run, which is temporary if `out` is None.

    The graphs and arrays of a dictionary are saved as files in that folder.
    """
    with tempfile.TemporaryDirectory() if out is None else nullcontext(str(out)) as folder:
        yield source_of(with_files(campaign, Path(folder, INPUTS))), Path(folder)


def resume_campaign(
    folder: str | Path,
    *,
    evaluations: int | None = None,
    seconds: float | None = None,
    simulated_cycles: int | None = None,
    given: Iterable[Any] = (),
    jobs: int | None = None,
    scheduler: Any = None,
    plain_tcp: bool = False,
) -> CampaignResult:
    """Go on with a run, up to a new total if one is named.

    `given` are the functions and classes that the campaign held, in its order.
    """
    totals = {"evaluations": evaluations, "seconds": seconds, "simulated_cycles": simulated_cycles}
    budget = source_of(totals).tables
    with resources_for(jobs, scheduler, plain_tcp) as resources:
        return resume_folder(Path(folder), resources, budget=budget, given=name_objects(given))


@contextmanager
def resources_for(
    jobs: int | None, scheduler: Any = None, plain_tcp: bool = False
) -> Iterator[Resources]:
    """Yield the number of jobs to use, with a connection to the Dask scheduler if one is given."""
    with nullcontext() if scheduler is None else connect(scheduler, plain_tcp) as client:
        yield Resources(job_count(jobs), client)


def unwatched(text: str, share: float) -> None:
    """A ProgressCallback that shows nothing."""
    pass


def run_plan(
    plan: Plan,
    out: Path,
    resources: Resources,
    watch: ProgressCallback = unwatched,
    started: float | None = None,
) -> CampaignResult:
    """Start a new run of `plan` in the folder `out`, and take it to its result. The time budget
    counts from `started`, or else from now."""
    names = (*RUN_FILES, *plan.problem.output_files)
    check_free(out, names)
    with OutputFolder(out).claimed(free=names) as folder:
        save_campaign(plan, folder)
        return _run_to_the_end(plan, folder, resources, watch, started or time.time())


def resume_folder(
    out: Path,
    resources: Resources,
    watch: ProgressCallback = unwatched,
    budget: Mapping[str, float | None] | None = None,
    given: Mapping[str, Any] | None = None,
    meets_new_runs: bool = False,
) -> CampaignResult:
    """Take the run in `out` to its result, or just read that if the run is finished.

    `budget` holds new totals, by their keys in [search]. A finished run of an earlier release keeps
    its figures. But if it `meets_new_runs` in a study, it is measured again, so that they compare.
    """
    started = time.time()
    stored = load_campaign(out)
    extended = stored.with_budget(budget or {})
    changed = stored.changed_inputs()
    is_older = stored.outdated_scores is None
    stands = extended is stored and not (is_older and meets_new_runs)
    result = finished_result(out) if stands else None
    if result and (changed or not result.unmeasured):
        result.notes += [f"{path} has changed or gone since this run." for path in changed]
        return result
    if changed:
        raise InputError(
            f"{changed[0]}: changed or gone since the run in {out} began, so its scores would "
            "not compare. Put the file back, or start a new run."
        )
    plan = make_plan(extended.source(out, given or {}))
    folder = OutputFolder(out, inputs=plan.inputs)
    _adopt_outputs(plan, folder)
    names = [*RESULT_FILES, *plan.problem.output_files]
    if is_older or extended is not stored:
        names.append(CAMPAIGN)
    with folder.claimed(ours=names):
        if is_older:
            extended = extended._replace(outdated_scores=count_outdated(plan, out, resources))
        with folder.writing([RESULT]):  # Else a kill now would leave the run as finished.
            pass
        if extended is not stored:
            save_campaign(plan, folder, extended)
        outdated = extended.outdated_scores or 0
        return _run_to_the_end(plan, folder, resources, watch, started, outdated)


def _adopt_outputs(plan: Plan, folder: OutputFolder) -> None:
    """Let the folder count as optnet's those of the problem's files that its list lacks.

    They are written again from the stored design, and a file is adopted only if it comes out the
    same.
    """
    is_unlisted = any(folder.origin(name) is Origin.FOREIGN for name in plan.problem.output_files)
    if is_unlisted and (folder.path / BEST).is_file():
        plan.problem.prepare()
        with tempfile.TemporaryDirectory() as scratch:
            rewritten = Draft(Path(scratch), folder.path)
            plan.problem.write_outputs(load_design(folder.path), None, rewritten)
            folder.adopt(rewritten)


def check_continues(plan: Plan, folder: Path) -> None:
    """Raise an InputError unless `folder` is free, or holds a run of this same campaign."""
    if not (folder / CAMPAIGN).exists():
        return check_free(folder, (*RUN_FILES, *plan.problem.output_files))
    stored = load_campaign(folder)
    ignored: dict[str, Any] = {}  # keys that a migration pinned, and that the file cannot repeat
    for table, _, key in (dotted.partition(".") for dotted in stored.pinned):
        ignored[table] = {key, *ignored.get(table, ())} if key else True

    def differences(one: StoredCampaign) -> list[str]:
        """The settings in which `one` differs from the plan, as it resolves with today's
        defaults."""
        today = make_plan(one.source(folder, plan.source.given))
        return list(_differences(today.tables(ignored), plan.tables(ignored)))

    if stored.changed_inputs():
        raise InputError(f"{folder}: holds a run of another campaign. Choose another --out.")
    # The run may have been given a larger budget since it began.
    if differences(stored) and (found := differences(stored.as_begun())):
        raise InputError(
            f"{folder}: holds a run of another campaign, which had {' and '.join(found[:3])}. "
            "Ask for the same, or choose another --out."
        )


def _differences(stored: Any, asked: Any, *keys: str) -> Iterator[str]:
    """Yield, as text, each setting of the stored campaign that is not the one asked for. `keys` is
    the path to these tables."""
    if isinstance(stored, dict) and isinstance(asked, dict):
        for key in {**stored, **asked}:
            yield from _differences(stored.get(key), asked.get(key), *keys, key)
    elif stored != asked:
        name = ".".join(keys)
        yield f"no {name}" if stored is None else f"{name} = {json.dumps(stored):.80}"


def has_new_runs(folders: Iterable[Path]) -> bool:
    """Whether any of a study's runs was made by this release, or is yet to be finished by it."""
    return any(
        not finished_result(folder) or load_campaign(folder).outdated_scores is not None
        for folder in folders
    )


def run_or_resume(
    plan: Plan, folder: Path, resources: Resources, watch: ProgressCallback, meets_new_runs: bool
) -> CampaignResult:
    """Start `plan` in `folder`, or resume the run that is there. Call `check_continues` first."""
    if not (folder / CAMPAIGN).exists():
        return run_plan(plan, folder, resources, watch)
    return resume_folder(folder, resources, watch, None, plan.source.given, meets_new_runs)


def _run_to_the_end(
    plan: Plan,
    out: OutputFolder,
    resources: Resources,
    watch: ProgressCallback,
    started: float,
    outdated: int = 0,
) -> CampaignResult:
    """Measure the baselines, and take the run in a claimed folder from wherever it stands to its
    result.

    The journal's first `outdated` scores are an earlier release's, and are not used.
    """
    with out.writing() as draft:  # They come first, since a run that is killed can be exported too.
        plan.problem.save_export_settings(draft.path)
    watch("Routing the baselines", 0)
    try:
        with (
            blaming_plugin(plan.evaluation.problem_is_plugin),
            closing(plan.evaluator(resources)) as evaluator,
            simulator_compiling(resources.jobs > 1 and plan.simulates_only_at_the_end),
        ):
            plan.problem.prepare()
            bounds = problem_bounds(plan)
            baselines = measuring.measure_rivals(plan)
            seeds = list(_genomes_of_rivals(plan, baselines))
            if plan.settings.evaluator.baselines:
                baselines |= measuring.build_baselines(plan, evaluator)
            origin = plan.cabling_digest
            save_baselines(baselines, bounds, out, origin)
            notes = [outdated_note(outdated)] if outdated else []
            record = RunRecord(out, evaluator.scores, origin, plan.standings, outdated)
            with closing(record):
                search = Search(plan, bounds, evaluator, record, started, seeds)
                return search_to_the_end(search, record, baselines, watch, notes)
    except MachineFault as error:
        raise error.resumed_by(f"optnet resume {shlex.quote(str(out.path))}") from None


def _genomes_of_rivals(plan: Plan, rivals: Mapping[str, MeasuredDesign]) -> Iterator[Genome]:
    """Yield a genome for each usable rival, for the search to start from.

    Where the problem cannot encode a rival's design, but that is a run of the same problem, the
    run's own best genomes serve.
    """
    problem = plan.problem
    for name, rival in rivals.items():
        if not (rival.is_usable and problem.admits(rival.designs[0])):
            continue
        run = plan.source.folder / name
        if (genome := problem.genome_of(rival.designs[0])) is not None:
            yield genome
        elif rival.is_in_use and (run / CAMPAIGN).is_file():
            is_alike = load_campaign(run).tables["problem"]["kind"] == plan.settings.problem["kind"]
            with suppress(InputError):
                yield from map(problem.validated_genome, best_genomes(run) if is_alike else [])
