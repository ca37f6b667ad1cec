"""The tests that a routing of one's own should pass."""

import inspect
import time
from pathlib import Path

import numpy as np

from optnet.campaign.read.plan import has_parameters, make_plan
from optnet.campaign.read.source import source_of
from optnet.designs.loading import load_fabric
from optnet.designs.routings import Source, design_for, own_function, parsed
from optnet.evaluators.contract import ContractReport
from optnet.evaluators.registry import OBJECTIVE_REGISTRY
from optnet.helpers.errors import place_of
from optnet.helpers.parallel.time_limit import TimeUp, time_limit
from optnet.helpers.user_code.registry import Plugins
from optnet.network.fabric import Fabric
from optnet.routing.base import DEADLOCK, RoutingAbility
from optnet.routing.own.tabulating import HopError
from optnet.routing.registry import ROUTINGS

ROUTING_TESTS: tuple[str, ...] = ("hops-exist", "fast", "repeatable", "arrives", "deadlock-free")
USUAL_FABRIC = "mesh:4x4"
USUAL_SECONDS = 60  # for all its calls together


def is_routing(name: str) -> bool:
    """Whether `name` is a routing and not an objective.

    A user's function is told by its arguments: an objective takes a design first, and a hop
    function a fabric and four numbers.
    """
    asked = parsed(name)
    if OBJECTIVE_REGISTRY.is_built_in(name):
        return False
    if asked.source is not Source.CODE:
        return True
    if ":" not in asked.text:
        return asked.text in ROUTINGS.names()
    parameters = list(inspect.signature(own_function(asked.text, Plugins())).parameters)
    return len(parameters) >= 5 and "design" not in parameters and "seed" not in parameters


def fabric_to_check_on(fabric: str | None, campaign: Path | None) -> Fabric:
    """Load the fabric that `--fabric` names, or else the campaign's, or else a small mesh."""
    if campaign and not fabric:
        source = source_of(campaign)
        if has_parameters(source):
            return make_plan(source).problem.fabric
        return load_fabric(str(source.table("problem").get("fabric")), source.folder)
    return load_fabric(fabric or USUAL_FABRIC)


def check_routing(name: str, fabric: Fabric, most_seconds: float | None) -> ContractReport:
    """Build a routing twice, and report which of `ROUTING_TESTS` it passes."""
    report = ContractReport()
    limit = most_seconds or USUAL_SECONDS
    started = time.perf_counter()
    try:
        with time_limit(limit):
            design = design_for(fabric, name)
            report.figures["seconds"] = time.perf_counter() - started
        with time_limit(limit):
            again = design_for(fabric, name)
    except HopError as error:
        report.holds("hops-exist", str(error))
        return report
    except TimeUp as error:
        remedy = "Make it faster, or allow more with --max-seconds."
        report.holds("fast", f"it was still running after {limit:g} s{place_of(error)}. {remedy}")
        return report
    report.passed += ["hops-exist", "fast"]
    first, second = (one.routing.stored() for one in (design, again))
    is_alike = all(
        np.array_equal(first[key], second.get(key, ())) for key in first.keys() - {"fabric"}
    )
    remedy = "Return all the candidates, and leave the choice to the simulator."
    report.holds("repeatable", "" if is_alike else f"it gave other hops when asked again. {remedy}")
    routing = design.routing
    report.holds("arrives", routing.incompleteness() or "")
    report.holds("deadlock-free", f"it {routing.described(DEADLOCK)}" if routing.cycle else "")
    report.figures["lanes"] = routing.lanes
    if routing.can(RoutingAbility.LOADS) and "arrives" in report.passed:
        report.figures |= {"max_load": routing.max_load(), "stretch": routing.stretch()}
    return report
