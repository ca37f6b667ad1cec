"""The campaign of `what-if --add`, which finds the cables that would help most."""

from typing import Any

from optnet.campaign.read.plan import Plan, make_plan
from optnet.campaign.read.source import CampaignSource
from optnet.network.fabric import Fabric
from optnet.problems.added_cables import AddedCables
from optnet.routing.levels import is_cluster
from optnet.workflows.what_if.losses import all_to_all

MOST_TRIED = 2000  # sets of cables; more than that are searched
FLAGS = {
    "problem.fabric": "FABRIC",
    "problem.cables": "--add",
    "problem.ports": "--ports",
    "problem.among": "--among",
}


def cable_plan(
    problem: dict[str, Any], fabric: Fabric, seconds: float, seed: int, command: str
) -> Plan:
    """Plan the search for cables to add. It tries every set of cables if they are few.

    On a cluster the slowdown counts first, since the max load misleads there.
    """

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
