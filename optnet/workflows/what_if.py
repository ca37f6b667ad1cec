"""`optnet what-if`: what losing each cable or switch would cost, and which cables would help."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csgraph

from optnet.campaign.read.plan import Plan, make_plan
from optnet.campaign.read.source import CampaignSource
from optnet.designs.design import Design
from optnet.errors import InputError, located
from optnet.network.fabric import Fabric
from optnet.network.traffic.workload import Workload
from optnet.parallel.pool import Pool, Resources
from optnet.problems.added_cables import AddedCables
from optnet.routing import congestion
from optnet.routing.by_table import TableRouting
from optnet.routing.levels import is_cluster
from optnet.routing.rerouting import repaired_on

SAMPLED_FLOWS = 300_000  # of the all-to-all
MOST_WORK = 10**11  # table entries, over all failures
MOST_TRIED = 2000  # sets of cables; more than that are searched
FLAGS = {
    "problem.fabric": "FABRIC",
    "problem.cables": "--add",
    "problem.ports": "--ports",
    "problem.among": "--among",
}


class Loss(NamedTuple):
    name: str
    hosts_cut_off: int
    max_load: float
    slowdown: float
    fits_lanes: bool  # whether the repaired routes are safe on their old lanes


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
    design: Design, jobs: int, watch: Callable[[str, float], None]
) -> dict[str, list[Loss]]:
    """Under `now`, the figures with nothing lost. Then links and switches, the worst first."""
    with located("--routing"):
        tables = design.tables
    if gap := tables.incompleteness():
        raise InputError(
            f"--routing: {gap}. If the tables are older than the cabling, repair them first with "
            "optnet route --from."
        )
    fabric, losses = design.fabric, []
    calls: list[tuple[Any, ...]] = [
        (None, None),
        *((link, None) for link in range(len(fabric.links))),
    ]
    calls += [(None, switch) for switch in range(fabric.switch_count)]
    pool = Pool((tables, Workload(all_to_all(fabric))), Resources(jobs))
    for loss in pool.map(_loss, calls, threads=True):
        assert isinstance(loss, Loss)
        losses.append(loss)
        watch("Failing each cable and switch", len(losses) / len(calls))

    def ranked(some: list[Loss]) -> list[Loss]:
        return sorted(some, key=lambda loss: loss[1:4], reverse=True)

    first_switch = 1 + len(fabric.links)
    return {
        "now": losses[:1],
        "links": ranked(losses[1:first_switch]),
        "switches": ranked(losses[first_switch:]),
    }


def _loss(shared: tuple[TableRouting, Workload], link: int | None, switch: int | None) -> Loss:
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
    repaired = repaired_on(design, remains, part == hosts.argmax())
    # A workload keeps the phases of one set of hosts, and other threads are using those.
    is_whole = repaired.fabric.host_count == fabric.host_count
    phases = (
        shift.phases_on(fabric) if is_whole else Workload(shift.name).phases_on(repaired.fabric)
    )
    return Loss(
        name,
        cut_off,
        repaired.max_load(),
        congestion.slowdown(repaired, phases),
        not repaired.cycle,
    )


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
