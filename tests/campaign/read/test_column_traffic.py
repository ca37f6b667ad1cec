"""A column has its own traffic or the campaign's default, whatever else the campaign measures."""

import json
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from optnet import InputError, load_fabric, route_with, run_campaign
from optnet.campaign.read.plan import make_plan
from optnet.campaign.read.source import source_of
from tests.support import CASES, walked_loads

CASE = CASES / "campaigns/column-traffic.toml"
PROBLEM = {"kind": "lash-layers", "fabric": "torus:4x4", "effort": 0.01}
PATTERNS = ["uniform", "tornado", "transpose"]


def told(design, settings):
    return len(settings.traffic)


@st.composite
def goal_tables(draw):
    name = draw(st.sampled_from(["max-load", "hop-bytes", "latency", "slowdown", "lanes", told]))
    names = ["shift", "all-to-all"] if name == "slowdown" else PATTERNS
    table = {"name": name, "traffic": draw(st.lists(st.sampled_from(names), max_size=2))}
    return table | draw(st.sampled_from([{}, {"mapping": "random:seed=4"}]))


def columns_of(tables):
    plan = make_plan(source_of(tables))
    return {
        goal.label: ([(one.name, one.mapping) for one in goal.workloads], plan.traffic[goal.label])
        for goal in plan.reported
    }


@settings(max_examples=60, deadline=None)
@given(
    goals=st.lists(
        st.tuples(st.sampled_from(["objective", "constraint", "figure"]), goal_tables()),
        min_size=1,
        max_size=4,
    ),
    default=st.fixed_dictionaries(
        {}, optional={"traffic": st.sampled_from(PATTERNS), "mapping": st.just("random:seed=2")}
    ),
    heading=st.sampled_from(["problem", "simulation"]),
)
def test_a_columns_traffic_does_not_depend_on_the_other_columns(goals, default, heading):
    base = {"problem": PROBLEM, "simulation": {}}
    base[heading] = base[heading] | default
    together = dict(base)
    expected = {"max-load": columns_of(base)["max-load"]}
    for number, (role, table) in enumerate(goals):
        table = table | {"label": f"column {number}"}
        expected[table["label"]] = columns_of(base | {"objective": [table]})[table["label"]]
        limit = {"at_most": 1e9} if role == "constraint" else {}
        together[role] = [*together.get(role, []), table | limit]
    found = columns_of(together)
    assert {label: found[label] for label in expected} == expected
    as_stored = make_plan(source_of(together))
    assert (
        make_plan(replace(as_stored.source, tables=as_stored.tables())).traffic == as_stored.traffic
    )


def test_an_idle_constraint_does_not_change_a_baselines_load():
    tables = tomllib.loads(CASE.read_text())
    tables["simulation"] = {"warmup": 100, "cycles": 300}
    limited = run_campaign(tables, jobs=1)
    free = run_campaign(tables | {"constraint": []}, jobs=1)
    all_pairs = walked_loads(route_with(load_fabric("torus:4x4"), "lash")).max()
    assert free.baselines["lash"].objectives["max-load"] == all_pairs
    assert limited.baselines["lash"].objectives["max-load"] == all_pairs
    assert free.measured_under == {"mean latency": "tornado", "max-load": "all pairs"}


def test_the_headings_name_the_traffic(optnet):
    Path("campaign.toml").write_text(
        'problem = { kind = "lash-layers", fabric = "torus:4x4", effort = 0.01 }\n'
        "search = { evaluations = 1 }\n"
        'objective = [{ name = "hop-bytes", traffic = "tornado", mapping = "random:seed=2" }]\n'
    )
    headings = ["(tornado, mapping random:seed=2)", "(all pairs)"]
    printed = optnet("run", "campaign.toml", "--out", "run").out
    labels, traffic = printed[printed.index("design ") :].splitlines()[:2]
    for label, heading in zip(["mean hop-bytes", "max-load"], headings, strict=True):
        assert labels.index(label) + len(label) == traffic.index(heading) + len(heading)
    stored = json.loads(Path("run/campaign.json").read_text())["goals"]
    assert stored["mean hop-bytes"]["mapping"] == "random:seed=2"
    page = Path(optnet("report", "run", "--json").json["path"]).read_text()
    assert all(f"{heading}</small></th>" in page for heading in headings)


@pytest.mark.parametrize(
    ("figure", "heading", "reason"),
    [
        ({"name": "slowdown"}, "shift, ranks by leaves", "write shift:ranks=mapping"),
        ({"name": "slowdown", "traffic": "shift:ranks=mapping"}, "shift:ranks=mapping, {}", None),
        ({"name": "slowdown", "allocations": "jobs.csv"}, "shift in the jobs of jobs.csv", "job"),
        ({"name": "hop-bytes", "traffic": "ranks.csv"}, "ranks.csv, {}", None),
        ({"name": "hop-bytes", "traffic": "hosts.csv"}, "hosts.csv", "same traffic without it"),
        ({"name": "hop-bytes"}, "all pairs", "all pairs of hosts"),
        ({"name": "stretch"}, None, "takes no traffic"),
    ],
)
def test_a_mapping_either_counts_or_is_said_not_to(optnet, figure, heading, reason):
    hosts = load_fabric(PROBLEM["fabric"]).host_names
    Path("jobs.csv").write_text("job,host\n" + "".join(f"a,{host}\n" for host in hosts[:8]))
    Path("ranks.csv").write_text("source,destination,weight\n0,1,1\n1,2,3\n2,3,9\n")
    Path("hosts.csv").write_text(f"source,destination,weight\n{hosts[0]},{hosts[1]},1\n")
    mapping = "random:seed=2"
    figures = [figure | {"label": "plain"}, figure | {"label": "mapped", "mapping": mapping}]
    campaign = {"problem": PROBLEM, "search": {"evaluations": 1}, "figure": figures}
    result = run_campaign(campaign, jobs=1)
    counts = result.best.objectives["plain"] != result.best.objectives["mapped"]
    notes = [note for note in result.notes if f"{mapping} does not count for mapped" in note]
    if reason is None:
        assert counts and not notes
    else:
        assert not counts and reason in notes[0]
    if heading:
        assert result.measured_under["mapped"] == heading.format(f"mapping {mapping}")


def test_simulate_says_if_its_mapping_does_not_count(optnet):
    command = "simulate", "torus:3x3", "--routing", "dor", "--mapping", "random", "--traffic"
    assert "--mapping does not count" in optnet(*command, "shift").err
    assert "--mapping does not count" not in optnet(*command, "shift:ranks=mapping").err


def test_a_heading_says_for_which_of_its_traffics_a_mapping_counts():
    goal = {"name": "hop-bytes", "traffic": ["tornado", "ring"], "mapping": "random", "label": "x"}
    plan = make_plan(source_of({"problem": PROBLEM, "objective": [goal]}))
    heading = "tornado and ring, mapping random for tornado, ranks by leaves for ring"
    assert plan.traffic["x"].heading == heading


def test_a_trace_as_the_default_is_not_passed_over():
    tables = {"problem": PROBLEM | {"traffic": "all-to-all"}, "objective": [{"name": "latency"}]}
    with pytest.raises(InputError, match=r'problem.traffic: latency .* traffic = "uniform"'):
        make_plan(source_of(tables))


@pytest.mark.parametrize(
    ("key", "texts"), [("traffic", PATTERNS), ("mapping", ["linear", "random"])]
)
def test_two_defaults_are_refused(key, texts):
    tables = {"problem": PROBLEM | {key: texts[1]}, "simulation": {key: texts[0]}}
    with pytest.raises(InputError, match=rf"simulation.{key}: \[problem\] names another {key}"):
        make_plan(source_of(tables))
