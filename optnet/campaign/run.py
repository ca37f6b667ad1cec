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
    """With the folder for its run, which keeps the graphs and arrays of a dictionary."""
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
    with nullcontext() if scheduler is None else connect(scheduler, plain_tcp) as client:
        yield Resources(job_count(jobs), client)


def unwatched(text: str, share: float) -> None:
    pass


def run_plan(
    plan: Plan,
    out: Path,
    resources: Resources,
    watch: ProgressCallback = unwatched,
    started: float | None = None,
) -> CampaignResult:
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
    """`budget` holds new totals, by their keys in [search].

    A finished run of an earlier release keeps its figures, unless it `meets_new_runs`.
    """
    started, stored = time.time(), load_campaign(out)
    extended, changed = stored.with_budget(budget or {}), stored.changed_inputs()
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
        with folder.writing([RESULT]):  # first, or a kill now would leave the run finished
            pass
        if extended is not stored:
            save_campaign(plan, folder, extended)
        outdated = extended.outdated_scores or 0
        return _run_to_the_end(plan, folder, resources, watch, started, outdated)


def _adopt_outputs(plan: Plan, folder: OutputFolder) -> None:
    """If the folder's list lacks some of the problem's files, its design shows what they were."""
    is_unlisted = any(folder.origin(name) is Origin.FOREIGN for name in plan.problem.output_files)
    if is_unlisted and (folder.path / BEST).is_file():
        plan.problem.prepare()
        with tempfile.TemporaryDirectory() as scratch:
            twins = Draft(Path(scratch), folder.path)
            plan.problem.write_outputs(load_design(folder.path), None, twins)
            folder.adopt(twins)


def check_continues(plan: Plan, folder: Path) -> None:
    """That the folder is free, or holds a run of this campaign."""
    if not (folder / CAMPAIGN).exists():
        return check_free(folder, (*RUN_FILES, *plan.problem.output_files))
    stored, ignored = load_campaign(folder), dict[str, Any]()
    for table, _, key in (dotted.partition(".") for dotted in stored.pinned):
        ignored[table] = {key, *ignored.get(table, ())} if key else True

    def differences(one: StoredCampaign) -> list[str]:
        """As it resolves today, with any defaults that are newer."""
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
    """Yield each setting of the stored campaign that is not the one asked for."""
    if isinstance(stored, dict) and isinstance(asked, dict):
        for key in {**stored, **asked}:
            yield from _differences(stored.get(key), asked.get(key), *keys, key)
    elif stored != asked:
        name = ".".join(keys)
        yield f"no {name}" if stored is None else f"{name} = {json.dumps(stored):.80}"


def has_new_runs(folders: Iterable[Path]) -> bool:
    """Whether any of a study's runs is this release's, or is yet to be finished by it."""
    return any(
        not finished_result(folder) or load_campaign(folder).outdated_scores is not None
        for folder in folders
    )


def run_or_resume(
    plan: Plan, folder: Path, resources: Resources, watch: ProgressCallback, meets_new_runs: bool
) -> CampaignResult:
    """After `check_continues`."""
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
    """Take a claimed folder from wherever it stands to its result."""
    watch("Routing the baselines", 0)
    try:
        with (
            blaming_plugin(plan.evaluation.problem_is_plugin),
            closing(plan.evaluator(resources)) as evaluator,
            simulator_compiling(resources.jobs > 1 and plan.simulates_only_at_the_end),
        ):
            plan.problem.prepare()
            wanted, bounds = plan.settings.evaluator.baselines, problem_bounds(plan)
            baselines = measuring.measure_rivals(plan)
            seeds = list(_seeds(plan, baselines))
            baselines |= measuring.build_baselines(plan, evaluator) if wanted else {}
            origin = plan.problem.cabling_digest
            save_baselines(baselines, bounds, out, origin)
            notes = [outdated_note(outdated)] if outdated else []
            record = RunRecord(out, evaluator.scores, origin, plan.standings(), outdated)
            with closing(record):
                search = Search(plan, bounds, evaluator, record, started, seeds)
                return search_to_the_end(search, record, baselines, watch, notes)
    except MachineFault as error:
        raise error.resumed_by(f"optnet resume {shlex.quote(str(out.path))}") from None


def _seeds(plan: Plan, rivals: Mapping[str, MeasuredDesign]) -> Iterator[Genome]:
    """Where the problem cannot encode a design, a run of the same problem has its genomes."""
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
