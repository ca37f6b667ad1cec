"""`optnet what-if`: what losing each cable or switch would cost, and which cables would help."""

import math
from collections.abc import Callable, Iterator, Mapping
from statistics import median
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csgraph

from optnet.campaign.read.plan import Plan, make_plan
from optnet.campaign.read.source import CampaignSource
from optnet.designs.design import Design
from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError, located
from optnet.helpers.parallel.pool import Pool, Resources
from optnet.network.fabric import Fabric
from optnet.problems.added_cables import AddedCables
from optnet.problems.lash_layers.collectives.annealer import Annealer, Costs, Term
from optnet.problems.lash_layers.collectives.costs import USUAL_WEIGHTS
from optnet.problems.lash_layers.collectives.space import SafeTables
from optnet.routing import congestion
from optnet.routing.by_table import TableRouting
from optnet.routing.engines.ftree import one_lane_routes
from optnet.routing.levels import is_cluster
from optnet.routing.repair.repairer import repair
from optnet.routing.search.slowdown_bounds import slowdown_bound
from optnet.traffic.phases import Phases, notes_on_sample
from optnet.traffic.workload import Workload
from optnet.workflows.route.request import LEAST_GAIN

SAMPLED_FLOWS = 300_000  # of the all-to-all
MOST_WORK = 10**11  # table entries, over all failures
MOST_TRIED = 2000  # sets of cables; more than that are searched
SEARCH_WORK = 25_000  # of the annealer, for each route from a leaf to a host
TOTAL_WORK = 2e10
FEWEST_SEARCHES = 12  # with room for fewer, there are none
SPINES_SHARE = 0.25  # of the searches
BATCH = 4
FLAGS = {
    "problem.fabric": "FABRIC",
    "problem.cables": "--add",
    "problem.ports": "--ports",
    "problem.among": "--among",
}


Part = tuple[int | None, int | None]  # a link, or a switch


class Loss(NamedTuple):
    name: str
    hosts_cut_off: int
    max_load: float
    slowdown: float
    fits_lanes: bool  # whether the repaired routes are safe on their old lanes
    is_searched: bool = False  # else its figures are an estimate


def all_to_all(fabric: Fabric) -> str:
    return f"shift:rails=no,phases={_counted_phases(fabric)}"


def notes_on_slowdown(fabric: Fabric) -> list[str]:
    return notes_on_sample("The slowdown", _counted_phases(fabric), int(fabric.computes.sum()))


def _counted_phases(fabric: Fabric) -> int:
    return math.ceil(SAMPLED_FLOWS / fabric.host_count)


def check_size(fabric: Fabric) -> None:
    failures = len(fabric.links) + fabric.switch_count
    if failures * fabric.host_count * fabric.switch_count > MOST_WORK:
        raise InputError(
            f"{fabric}: past the limit of {MOST_WORK:.0e} for failures x hosts x switches. "
            "Use a part of the fabric."
        )


def ranked_losses(
    design: Design, top: int, jobs: int, watch: Callable[[str, float], None]
) -> dict[str, list[Loss]]:
    """Under `now`, the figures with nothing lost. Then links and switches, the worst first.

    Every loss is mended, which overstates it. A search repairs the worst, and what that wins back
    corrects the others, until it has repaired all of the `top`.
    """
    with located("--routing"):
        tables = design.tables
    if gap := tables.incompleteness():
        raise InputError(
            f"--routing: {gap}. If the tables are older than the cabling, repair them first with "
            "optnet route --from."
        )
    fabric, shift = design.fabric, Workload(all_to_all(design.fabric))
    now = [_loss((tables, shift), None, None, 0)[0]]
    searches = int(
        TOTAL_WORK / SEARCH_WORK / tables.paths / fabric.host_count / len(fabric.edge_switches)
    )
    if searches < FEWEST_SEARCHES or tables.on_one_lane().cycle:
        searches = 0
    whole = now[0]
    if searches:  # so that no loss is credited with what a search would gain anyway
        tables = _searched(tables, tables.path_ports, shift.phases_on(fabric), 2 * SEARCH_WORK)
        whole = _loss((tables, shift), None, None, 0)[0]._replace(name="nothing, but searched")
        gains = whole.max_load / (now[0].max_load or 1), whole.slowdown / now[0].slowdown
        now += [whole] * (min(gains) < 1 - LEAST_GAIN)
    pool, on_cluster = Pool((tables, shift), Resources(jobs)), is_cluster(fabric)

    def measured(parts: list[Part], work: int, doing: str) -> Iterator[tuple[Part, Any]]:
        needs_bound = searches > 0 and not work  # only to correct a mended loss
        found = pool.map(_loss, [(*part, work, needs_bound) for part in parts], threads=True)
        for done, pair in enumerate(zip(parts, found, strict=True)):
            watch(doing, done / len(parts))
            yield pair

    def harm(loss: Loss) -> tuple[float, ...]:
        figures = loss.max_load, loss.slowdown
        return loss.hosts_cut_off, *(figures[::-1] if on_cluster else figures), loss.is_searched

    def ranked(parts: list[Part], searches: int) -> list[Loss]:
        mended = dict(measured(parts, 0, "Failing each cable and switch"))
        searched: dict[Part, Loss] = {}
        while True:
            losses = _corrected(mended, searched, whole) | searched
            worst = sorted(parts, key=lambda part: harm(losses[part]), reverse=True)
            kept_whole = [part for part in worst if not losses[part].hosts_cut_off]
            if len(searched) >= searches or searched.keys() >= set(kept_whole[:top]):
                return [losses[part] for part in worst]
            batch = [part for part in kept_whole if part not in searched][:BATCH]
            found = measured(batch, SEARCH_WORK, "Repairing the worst")
            searched |= {part: loss for part, (loss, _) in found}

    for_spines = math.ceil(searches * SPINES_SHARE)
    return {
        "now": now,
        "links": ranked([(link, None) for link in range(len(fabric.links))], searches - for_spines),
        "switches": ranked([(None, switch) for switch in range(fabric.switch_count)], for_spines),
    }


def _corrected(
    mended: Mapping[Part, tuple[Loss, float]], searched: Mapping[Part, Loss], whole: Loss
) -> dict[Part, Loss]:
    """Each mended loss comes with a bound on its slowdown. It keeps the share of its excess
    that is usually left after a search."""

    def floor(part: Part, figure: str) -> float:
        return max(getattr(whole, figure), mended[part][1] * (figure == "slowdown"))

    def excess(part: Part, loss: Loss, figure: str) -> float:
        return max(0, getattr(loss, figure) - floor(part, figure))

    losses = {part: loss for part, (loss, _) in mended.items()}
    for figure in ("max_load", "slowdown"):
        shares = [
            min(1, excess(part, loss, figure) / before)
            for part, loss in searched.items()
            if (before := excess(part, losses[part], figure))
        ]
        won_back = 1 - median(shares or [1])
        for part, loss in losses.items():
            if won_back and not loss.hosts_cut_off:
                value = getattr(loss, figure) - won_back * excess(part, loss, figure)
                losses[part] = loss._replace(**{figure: round(value, 3 * (figure == "slowdown"))})
    return losses


def _loss(
    shared: tuple[TableRouting, Workload],
    link: int | None,
    switch: int | None,
    work: int,
    needs_bound: bool = False,
) -> tuple[Loss, float]:
    """With a lower bound on its slowdown, which is 1 unless it is needed."""
    design, shift = shared
    fabric, name = design.fabric, "nothing"
    if link is not None:
        name = fabric.describe_channel(fabric.channels.at[tuple(fabric.links[link, :2])])
        remains = fabric.without_links(np.array([link]))
    else:
        name = name if switch is None else fabric.switch_names[switch]
        remains = fabric.without_links(np.flatnonzero((fabric.links[:, ::2] == switch).any(axis=1)))
    _, part = csgraph.connected_components(remains.adjacency, directed=False)
    alive = fabric.computes & (fabric.host_switch != switch)
    hosts = np.bincount(part[fabric.host_switch[alive]], minlength=1)
    cut_off = int(fabric.computes.sum() - hosts.max())
    if hosts.max() < 2:
        return Loss(name, cut_off, 0, 1, True), 1
    repaired = repair(design, remains.part(kept := part == hosts.argmax()))
    # A workload keeps the phases of one set of hosts, and other threads are using those.
    is_whole = repaired.fabric.host_count == fabric.host_count
    phases = (
        shift.phases_on(fabric) if is_whole else Workload(shift.name).phases_on(repaired.fabric)
    )
    if work:
        in_use = design.path_ports[:, kept[fabric.host_switch]][..., kept]
        repaired = _searched(repaired, in_use, phases, work)
    figures = repaired.max_load(), congestion.slowdown(repaired, phases)
    bound = slowdown_bound(repaired.fabric, phases, repaired.paths) if needs_bound else 1
    return Loss(name, cut_off, *figures, not repaired.cycle, bool(work)), bound


def _searched(mended: TableRouting, in_use: Array, shift: Phases, work: int) -> TableRouting:
    """On one lane, for what `route` would lower, with a price on each entry that changes."""
    fabric, rng = mended.fabric, np.random.default_rng(0)
    if len(fabric.edge_switches) < 2:
        return mended
    space = SafeTables(fabric, one_lane_routes(fabric)).around(in_use)
    bandwidth, load, change = (USUAL_WEIGHTS[key] for key in ("bandwidth", "max-load", "changes"))
    terms = [Term(shift, 1)] * is_cluster(fabric)
    costs = Costs(terms, bandwidth, load if terms else 1, change, in_use)
    annealer = Annealer(
        fabric, space.fitted(mended.path_ports), space.start.permitted, costs, True, rng
    )
    annealer.run(work * mended.paths * fabric.host_count * len(fabric.edge_switches), math.inf)
    return TableRouting(fabric, space.tidied(annealer.ports(), space.start.ports))


def cable_plan(
    problem: dict[str, Any], fabric: Fabric, seconds: float, seed: int, command: str
) -> Plan:
    """It tries every set of cables if they are few. On a cluster the max load misleads."""

    def plan_for(search: dict[str, Any]) -> Plan:
        shift = {"name": "slowdown", "label": "slowdown", "traffic": all_to_all(fabric)}
        goals = [{"name": "max-load"}, shift]
        tables = {
            "seed": seed,
            "problem": {"kind": "added-cables", **problem},
            "search": {"seconds": seconds, **search},
            "objective": [*(goals[::-1] if is_cluster(fabric) else goals), {"name": "stretch"}],
        }
        return make_plan(
            CampaignSource(tables, command=command, flags=FLAGS | {"search.seconds": "--time"})
        )

    plan = plan_for({"driver": "exhaustive"})
    assert isinstance(plan.problem, AddedCables)
    return plan if plan.problem.design_count <= MOST_TRIED else plan_for({"driver": "genetic"})
