"""`optnet what-if`: what losing each cable or switch would cost, and which cables would help."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csgraph

from optnet.campaign.read.plan import Plan, make_plan
from optnet.campaign.read.source import CampaignSource
from optnet.compiling.kernels import Array
from optnet.designs.design import Design
from optnet.errors import InputError, located
from optnet.network.fabric import Fabric
from optnet.network.traffic.phases import Phases
from optnet.network.traffic.workload import Workload
from optnet.parallel.pool import Pool, Resources
from optnet.problems.added_cables import AddedCables
from optnet.problems.collectives.annealer import Annealer, Costs, Term
from optnet.problems.collectives.costs import USUAL_WEIGHTS
from optnet.problems.collectives.space import SafeTables
from optnet.routing import congestion
from optnet.routing.by_table import TableRouting
from optnet.routing.ftree import one_lane_routes
from optnet.routing.levels import is_cluster
from optnet.routing.rerouting import repaired_on
from optnet.workflows.route.request import LEAST_GAIN

SAMPLED_FLOWS = 300_000  # of the all-to-all
MOST_WORK = 10**11  # table entries, over all failures
MOST_TRIED = 2000  # sets of cables; more than that are searched
# The annealer's work for each route from a leaf to a host: in a first repair, and in a closer one
SEARCH_WORK = 4000, 60_000
SETTING_UP_WORK = 3000
TOTAL_WORK = 9e9, 6e9  # of each kind
CLOSER_LOOKS = 2  # for each row that is shown
BATCH = 8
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
    is_searched: bool = False  # else its broken routes were only mended, which may overstate it


def all_to_all(fabric: Fabric) -> str:
    return f"shift:rails=no,phases={math.ceil(SAMPLED_FLOWS / fabric.host_count)}"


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

    Every loss is mended. A search then repairs the worst, until it has repaired all of the `top`.
    """
    with located("--routing"):
        tables = design.tables
    if gap := tables.incompleteness():
        raise InputError(
            f"--routing: {gap}. If the tables are older than the cabling, repair them first with "
            "optnet route --from."
        )
    fabric, shift = design.fabric, Workload(all_to_all(design.fabric))
    now = [_loss((tables, shift), None, None, 0)]
    routes = tables.paths * fabric.host_count * len(fabric.homes)
    searches = not tables.on_one_lane().cycle and SEARCH_WORK[1] * routes < TOTAL_WORK[1]
    if searches:  # so that no loss is credited with what a search would gain anyway
        tables = _searched(tables, tables.path_ports, shift.phases_on(fabric), SEARCH_WORK[1])
        tuned = _loss((tables, shift), None, None, 0)._replace(name="nothing, but searched")
        gains = tuned.max_load / (now[0].max_load or 1), tuned.slowdown / now[0].slowdown
        now += [tuned] * (min(gains) < 1 - LEAST_GAIN)
    links: list[Part] = [(link, None) for link in range(len(fabric.links))]
    switches: list[Part] = [(None, switch) for switch in range(fabric.switch_count)]
    pool, losses = Pool((tables, shift), Resources(jobs)), dict[Part, Loss]()

    def measure(parts: list[Part], work: int, doing: str) -> None:
        found = pool.map(_loss, [(*part, work) for part in parts], threads=True)
        for done, (part, loss) in enumerate(zip(parts, found, strict=True)):
            assert isinstance(loss, Loss)
            losses[part] = loss
            watch(doing, done / len(parts))

    def harm(part: Part) -> tuple[float, ...]:
        figures = losses[part].max_load, losses[part].slowdown
        return losses[part].hosts_cut_off, *(figures[::-1] if on_cluster else figures)

    on_cluster = is_cluster(fabric)
    measure(links + switches, 0, "Failing each cable and switch")
    spines = [part for part in switches if not losses[part].hosts_cut_off]
    for work, total, shown in zip(SEARCH_WORK, TOTAL_WORK, (CLOSER_LOOKS * top, top), strict=True):
        left, done = searches * int(total / (work + SETTING_UP_WORK) / routes), set[Part]()
        for parts in (links, spines):
            while left > 0 and not done.issuperset(
                (worst := sorted(parts, key=harm)[::-1])[:shown]
            ):
                batch = [part for part in worst if part not in done][: min(BATCH, left)]
                measure(batch, work, "Repairing the worst")
                left, done = left - len(batch), done.union(batch)
    return {
        "now": now,
        "links": [losses[part] for part in sorted(links, key=harm, reverse=True)],
        "switches": [losses[part] for part in sorted(switches, key=harm, reverse=True)],
    }


def _loss(
    shared: tuple[TableRouting, Workload], link: int | None, switch: int | None, work: int
) -> Loss:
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
        return Loss(name, cut_off, 0, 1, True)
    repaired = repaired_on(design, remains, kept := part == hosts.argmax())
    # A workload keeps the phases of one set of hosts, and other threads are using those.
    is_whole = repaired.fabric.host_count == fabric.host_count
    phases = (
        shift.phases_on(fabric) if is_whole else Workload(shift.name).phases_on(repaired.fabric)
    )
    if work:
        in_use = design.path_ports[:, kept[fabric.host_switch]][..., kept]
        repaired = _searched(repaired, in_use, phases, work)
    figures = repaired.max_load(), congestion.slowdown(repaired, phases)
    return Loss(name, cut_off, *figures, not repaired.cycle, bool(work))


def _searched(mended: TableRouting, in_use: Array, shift: Phases, work: int) -> TableRouting:
    """On one lane, for what `route` would lower, with a price on each entry that changes."""
    fabric, rng = mended.fabric, np.random.default_rng(0)
    if len(fabric.homes) < 2:
        return mended
    space = SafeTables(fabric, one_lane_routes(fabric)).around(in_use)
    bandwidth, load, change = (USUAL_WEIGHTS[key] for key in ("bandwidth", "max-load", "changes"))
    terms = [Term(shift, 1)] * is_cluster(fabric)
    costs = Costs(terms, bandwidth, load if terms else 1, change, in_use)
    annealer = Annealer(
        fabric, space.fitted(mended.path_ports), space.start.permitted, costs, True, rng
    )
    annealer.run(work * mended.paths * fabric.host_count * len(fabric.homes), math.inf)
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
