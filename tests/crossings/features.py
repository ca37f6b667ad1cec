"""The features that must meet, and the campaign that a set of them makes.

Problems, drivers, objectives, routings and commands come from their registries, so a new one joins
the crossings by itself.
"""

from pathlib import Path
from typing import NamedTuple

import typer.main

from optnet.cli.app import app
from optnet.evaluators.plugins import OBJECTIVE_REGISTRY
from optnet.helpers.user_code.registry import Plugins
from optnet.problems.registry import PROBLEMS, find_problem
from optnet.routing.registry import ROUTINGS
from optnet.searches.registry import DRIVERS


class Feature(NamedTuple):
    kind: str
    name: str

    def __str__(self):
        return self.name if self.kind == self.name else f"{self.kind}={self.name}"


FABRICS = {
    "torus": "torus:4x3,failed=1,seed=2",
    "dragonfly": "dragonfly:a=2,h=1,p=2",
    "twin-torus": "ndt:3x3",
    "tree": "leafspine:leaves=4,spines=3,hosts=3,failed=1,seed=1",
    "rails": "leafspine:leaves=4,spines=2,hosts=3,rails=2",
    "lengths": str(Path(__file__).with_name("with_lengths.csv")),
}
# Each of these is either asked for or not.
OPTIONS = "paths", "lanes", "failures", "jobs", "site", "front", "traffic", "constraint"
# The flags that a command needs beside the run folder
COMMAND_FLAGS = {
    "route": ["--out", "routed", "--time", 1],
    "place": ["--out", "placed", "--traffic", "flows.csv", "--time", 1],
    "allocate": ["--count", 10],
    "simulate": ["--load", 0.05, "--warmup", 100, "--cycles", 200],
    "reconfigure": ["--fail-links", 1, "--method", "static", "--load", 0.05],
    "convert": ["converted.net"],
}
FLOWS = [(0, 5, 3), (1, 4, 1), (2, 3, 2), (3, 0, 1), (4, 2, 4), (5, 1, 1)]  # from, to and weight
SITE_SETTING = "sm_priority 7"
# The keys that a problem cannot do without
PROBLEM_KEYS = {
    "rank-placement": {"traffic": "flows.csv"},
    "parameters": {"parameters": {"buffer": [32, 64, 128]}},
    "added-cables": {"ports": 12},
}


def _commands_on_a_fabric():
    commands = typer.main.get_command(app).commands
    return [name for name, one in commands.items() if one.params[0].name == "fabric"]


FEATURES = [
    *(Feature("problem", name) for name in PROBLEMS.built_in),
    *(Feature("fabric", name) for name in FABRICS),
    *(Feature("driver", name) for name in DRIVERS.built_in),
    *(Feature("objective", name) for name in OBJECTIVE_REGISTRY.built_in),
    *(Feature("routing", name) for name in ROUTINGS.built_in),
    *(Feature(name, name) for name in OPTIONS),
]
# Every result goes through `export` and `verify`, so those two need no cases of their own.
COMMANDS = [
    Feature("command", name) for name in _commands_on_a_fabric() if name not in ("export", "verify")
]


def names_of(case, kind):
    return [feature.name for feature in case if feature.kind == kind]


def described(case):
    return " ".join(map(str, case))


def write_inputs(folder, fabric):
    """The files that the campaigns name."""
    flows = ["source,destination,weight", *(",".join(map(str, flow)) for flow in FLOWS)]
    Path(folder, "flows.csv").write_text("\n".join(flows) + "\n")
    jobs = [f"{host % 2},{fabric.host_names[host]}" for host in range(6)]
    Path(folder, "jobs.csv").write_text("\n".join(["job,host", *jobs]) + "\n")
    Path(folder, "site.conf").write_text(SITE_SETTING + "\n")
    Path(folder, "drained.txt").write_text(_drained_parts(fabric))


def _drained_parts(fabric):
    """A switch without hosts, or else a cable."""
    names, (switch, port) = fabric.switch_names, fabric.links[0, :2]
    if len(fabric.edge_switches) < fabric.switch_count:
        return f'"{names[-1]}"\n'
    return f'"{names[switch]}" {port}\n'


def fabric_of(case):
    (name,) = names_of(case, "fabric")
    return FABRICS[name]


def campaign_of(case):
    """The tables of the campaign that has all these features."""
    options = {feature.name for feature in case if feature.kind in OPTIONS}
    (kind,) = names_of(case, "problem")
    problem = find_problem(Plugins(), kind)
    campaign = {
        "problem": _problem_table(case, kind, problem.Options.model_fields, options),
        "search": {"evaluations": 4, "solver_time": 0.05, "population": 4},
        "objective": _objective_tables(case, problem.default_objectives[0], options),
        "simulation": {"warmup": 100, "cycles": 300},
        "evaluator": {"fresh_seeds": 2, "against": names_of(case, "routing")},
    }
    for driver in names_of(case, "driver"):
        campaign["search"]["driver"] = driver
    if "front" in options:
        campaign["search"]["pareto"] = True
    if "constraint" in options:
        campaign["constraint"] = [{"name": "lanes", "at_most": 8}]
    if kind == "parameters":
        campaign["simulation"]["buffer_flits"] = "{buffer}"
    return campaign


def _problem_table(case, kind, keys, options):
    table = {"kind": kind, "fabric": fabric_of(case)} | PROBLEM_KEYS.get(kind, {})
    asked = {"paths": 2, "lanes": 3, "site": "site.conf", "traffic": "flows.csv"}
    table |= {key: value for key, value in asked.items() if key in options}
    where_known = {"effort": 0.01, "export": True}
    if "paths" in options:
        where_known["detours"] = True
    for routing in names_of(case, "routing")[:1]:
        where_known["routing"] = routing
    return table | {key: value for key, value in where_known.items() if key in keys}


def _objective_tables(case, default, options):
    if "jobs" in options:
        default = "slowdown"
    (name,) = names_of(case, "objective") or [default]
    first = {"name": name}
    if "jobs" in options:
        first |= {"allocations": "jobs.csv", "label": f"job {name}"}
    if name in ("completion-time", "step-time"):
        first["traffic"] = "all-reduce:flits=16"
    if "failures" in options:
        first["failures"] = 2
    if "front" not in options:
        return [first]
    return [first, {"name": "latency" if name == "lanes" else "lanes"}]
