"""Put an objective through the contract tests, on designs of a campaign's problem."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from optnet.campaign.read.plan import Plan, make_plan
from optnet.campaign.read.source import CampaignSource, source_of
from optnet.campaign.read.traffic import is_told_the_traffic
from optnet.campaign.search.measuring import build_baselines
from optnet.designs.design import Design
from optnet.evaluators.contract import ContractReport, check_contract, check_known_answers
from optnet.evaluators.evaluator import Evaluator, genome_key
from optnet.evaluators.known_answers import KnownAnswer
from optnet.evaluators.registry import KNOWN_ANSWERS, with_known_answers
from optnet.evaluators.scoring import Score
from optnet.helpers.errors import InputError
from optnet.helpers.parallel.pool import Resources
from optnet.helpers.user_code.registry import plain_name
from optnet.parameters.texts import names_in
from optnet.routing.base import RoutingAbility

DESIGNS = 10
PROXY_DESIGNS = 24
MOST_HOSTS_KNOWN = 128  # of the designs with known answers that a user's code gets
HANG_FACTOR = 10  # times the limit on a call, after which it is given up
_FABRIC = "irregular:switches=24,links=42,seed=1"
_SAMPLES: dict[str, dict[str, Any]] = {
    "": {"problem": {"kind": "lash-layers", "fabric": _FABRIC}},
    "internal-crossings": {"problem": {"kind": "ndt-ports", "fabric": "ndt:3x4x5"}},
}
_SAMPLES["completion-time"] = _SAMPLES[""] | {"simulation": {"traffic": "all-to-all"}}
_SAMPLES["step-time"] = _SAMPLES["completion-time"]


def check_objective(
    objective: str | Callable[..., float],
    campaign: Mapping[str, Any] | str | Path | None = None,
    params: Mapping[str, Any] | None = None,
    most_seconds: float | None = None,
    proxy: bool = False,
    jobs: int = 1,
    measures: str | None = None,
) -> ContractReport:
    """Try an objective on designs of the campaign's problem, and report which tests it passes.

    The limit on a call is by default the campaign's timeout, or a second. `measures` names the
    built-in objective whose known answers it must give. With `proxy`, it is also correlated with
    simulated throughput.
    """
    if measures is not None:
        with_known_answers(measures)
    source = source_of(
        campaign or _SAMPLES.get(measures or plain_name(str(objective)), _SAMPLES[""])
    )
    limit = most_seconds or source.table("evaluator").get("timeout") or 1.0
    plan = make_plan(_asking_for(source, objective, params or {}, limit, proxy))
    answers = _answers_for(plan, measures)
    plan.problem.prepare()
    untimed = replace(plan, evaluation=replace(plan.evaluation, timeout=None))
    with closing(untimed.evaluator(Resources(jobs))) as patient:
        designs = _sample(plan, patient, PROXY_DESIGNS if proxy else DESIGNS)
        with closing(plan.evaluator(Resources(jobs))) as evaluator:
            conditions = plan.evaluation.conditions
            report = check_contract(plan.goals[0], designs, evaluator, conditions, limit)
        report.has_known_answers = bool(answers)
        if answers and "finite" in report.passed:
            check_known_answers(plan.goals[0], answers, conditions, plan.evaluation.timeout, report)
        if proxy and "varies" in report.passed:
            report.figures |= _agreement(plan, patient, designs, report.values)
    return report


def _answers_for(plan: Plan, measures: str | None) -> list[KnownAnswer]:
    """Return the known answers that the plan's objective is to be held to, if any.

    A user's code gets only the small designs that have tables, under traffic that it is told of.
    """
    objective, table = plan.goals[0].objective, plan.settings.objective[0]
    measures = measures or table.measures
    if not objective.is_plugin:
        return list(KNOWN_ANSWERS.get(measures or objective.name, ()))
    if measures is None:
        return []
    if table.command and "design" not in names_in(table.command):
        raise InputError(
            f"the program cannot be held to the known answers of {measures}, since it is given no "
            "design. Add {design} to its command."
        )
    # A function that cannot learn the traffic is taken to mean uniform traffic.
    is_told = is_told_the_traffic(objective)
    designs = ((answer, answer.design()) for answer in KNOWN_ANSWERS[measures])
    answers = [
        answer
        for answer, design in designs
        if design.fabric.host_count <= MOST_HOSTS_KNOWN
        and design.routing.can(RoutingAbility.TABLES)
        and (is_told or answer.traffic == "uniform")
    ]
    if not answers:
        raise InputError(
            f"the function cannot be held to the known answers of {measures}, since it is not told "
            "the traffic. Give it an argument `settings`."
        )
    return answers


def _asking_for(
    source: CampaignSource, objective: Any, params: Mapping[str, Any], limit: Any, proxy: bool
) -> CampaignSource:
    """Return the campaign with this objective alone, set up as it is there if it is listed.

    With `proxy`, simulated throughput is a second objective.
    """
    listed = (source.tables.get(heading) for heading in ("figure", "constraint", "objective"))
    rows = [
        row for some in listed if isinstance(some, list) for row in some if isinstance(row, dict)
    ]
    own = source_of({"objective": [{"name": objective}]})
    table = named = own.tables["objective"][0]
    file, _, function = table["name"].rpartition(":")
    if file.endswith(".py") and Path(file).is_file():  # The path starts at the working folder.
        table["name"] = f"{Path(file).resolve()}:{function}"
    for row in rows:
        row = {key: value for key, value in row.items() if key not in ("at_most", "at_least")}
        is_its_file = (source.folder / str(row.get("name"))).resolve() == Path(named["name"])
        if row.get("name") == objective or is_its_file:
            table = row | named
        elif objective in (row.get("label"), row.get("field")):
            table = row
    table["params"] = {**table.get("params", {}), **params}
    throughput = [{"name": "throughput", "label": "simulated throughput"}] if proxy else []
    timeout = HANG_FACTOR * limit if isinstance(limit, int | float) else limit
    changed: dict[str, Any] = {
        "search": {},
        "constraint": [],
        "figure": [],
        "finalists": None,
        "evaluator": {"timeout": timeout},
    }
    tables = {**source.tables, **changed, "objective": [table, *throughput]}
    return replace(source, tables=tables, given={**source.given, **own.given})


def _sample(plan: Plan, evaluator: Evaluator, count: int) -> list[Design]:
    """Return designs to try: the baselines, the search's start, and then distinct random ones.

    Designs that can deadlock are left out.
    """
    designs = [one.designs[0] for one in build_baselines(plan, evaluator).values() if one.designs]
    rng = np.random.default_rng(plan.settings.seed)
    seen = set()
    randoms = (plan.problem.sample(rng) for _ in range(10 * count))
    for genome in chain(plan.problem.starts()[:1], randoms):
        if len(designs) < count and genome_key(genome) not in seen:
            seen.add(genome_key(genome))
            design = evaluator.decode(genome)
            if not (isinstance(design, Score) or design.fault()):
                designs.append(design)
        if len(designs) >= count:
            break
    if len(designs) < 2:
        raise InputError("this problem has fewer than two designs to try. Use a larger fabric.")
    return designs


def _agreement(
    plan: Plan, evaluator: Evaluator, designs: list[Design], values: list[float]
) -> dict[str, float]:
    """Correlate the objective's `values` with the designs' simulated throughput.

    Spearman's coefficient is signed so that 1 means that the objective ranks as throughput does.
    """
    from scipy import stats  # slow to import

    proxy, truth = plan.goals
    scores = evaluator.measure([(design, [truth], plan.settings.seed) for design in designs])
    costs = [truth.cost(one.values.get(truth.label, np.nan)) for one in scores]
    with warnings.catch_warnings(action="ignore"):  # Constant throughput gives NaN.
        found = stats.spearmanr([proxy.cost(value) for value in values], costs, nan_policy="omit")
    return {"rank_correlation": float(found.statistic), "p_value": float(found.pvalue)}
