"""`optnet route` hands out what a site's settings let it export, with that design's figures."""

from pathlib import Path

import numpy as np
import pytest

from optnet import load_design, load_fabric, route_with, run_campaign
from optnet.opensm.export.deployment import Deployment
from optnet.problems.exporting import exportable_replacement, is_exportable

TREE = "leafspine:leaves=4,spines=3,hosts=4,failed=1"
TORUS = "torus:5x5"
POLICY = "qos-ulps\ndefault : 0\nany, service-id 0x1234 : 2\nend-qos-ulps\n"
PARTITIONS = "Default=0x7fff,ipoib,sl=1 : ALL=full;\n"


@pytest.fixture(autouse=True)
def sites(optnet, unhurried, monkeypatch):
    """`qos.conf` gives a service its SL, and `plain.conf` only takes a lane for multicast."""
    monkeypatch.setattr("optnet.workflows.route.request.WORK_PER_SECOND", 4e6)
    Path("policy").write_text(POLICY)
    Path("partitions").write_text(PARTITIONS)
    partitions = f"partition_config_file {Path('partitions').resolve()}\n"
    Path("plain.conf").write_text(partitions)
    policy = f"qos_policy_file {Path('policy').resolve()}\n"
    Path("qos.conf").write_text(f"qos TRUE\n{policy}{partitions}")


def route(optnet, fabric, site, lanes, out="o"):
    flags = "--site", site, "--lanes", lanes, "--time", 2, "--jobs", 1
    outcome = optnet("route", fabric, "--out", out, "--json", *flags)
    assert outcome.status == 0 and outcome.json["exported"], outcome
    return outcome.json


@pytest.mark.parametrize(("fabric", "cause"), [(TREE, "site's QoS"), (TORUS, "policy, line 3")])
def test_lanes_that_the_site_rules_out_give_the_result_of_one(optnet, fabric, cause):
    one = route(optnet, fabric, "qos.conf", 1, "one")
    many = route(optnet, fabric, "qos.conf", 4, "many")
    assert many["lanes"] == many["port_lanes"] == 1
    assert many["best"]["objectives"] == one["best"]["objectives"]
    assert np.array_equal(load_design("many").tables.ports, load_design("one").tables.ports)
    said = " ".join(optnet("resume", "many").out.split())
    assert cause in said and "More lanes" not in said and "left out" not in said


def test_routes_are_spread_over_the_lanes_that_the_site_leaves_free(optnet):
    assert route(optnet, TREE, "plain.conf", 8)["lanes"] == 7


@pytest.mark.parametrize(
    ("keys", "objective"),
    [
        ({"fabric": TREE}, {"name": "slowdown", "traffic": "shift"}),
        ({"fabric": TORUS, "detours": True, "deployable": True}, {"name": "max-load"}),
    ],
)
def test_a_campaign_keeps_to_the_site_too(keys, objective):
    problem = {"kind": "lash-layers", "lanes": 4, "site": "qos.conf", "export": True, **keys}
    search = {"driver": "local", "evaluations": 3}
    tables = {"problem": problem | {"effort": 0.05}, "search": search, "objective": [objective]}
    assert run_campaign(tables, out="o", jobs=1).design.lanes == 1
    assert Path("o/opensm.conf").is_file()


def test_a_design_that_the_site_rules_out_is_replaced_with_the_cause():
    lash = route_with(load_fabric(TORUS), "lash")
    site = Deployment.of(4, None, "qos.conf")
    assert is_exportable(lash, Deployment(4)) and not is_exportable(lash, site)
    found = exportable_replacement(lash, True, {"lash": lash}, site, "Give more time.")
    assert is_exportable(found.design, site)
    assert "policy, line 3" in found.reason and "more time" not in found.reason


def test_a_baseline_that_cannot_be_exported_does_not_win(monkeypatch):
    """With one evaluation the search has only its start, `ftree`, which `dfsssp` beats here."""
    fabric = "leafspine:leaves=8,spines=4,hosts=6,failed=3"
    tables = {
        "problem": {"kind": "lash-layers", "fabric": fabric, "deployable": True},
        "search": {"driver": "local", "evaluations": 1},
        "objective": [{"name": "slowdown", "traffic": "shift"}],
    }
    dfsssp = route_with(load_fabric(fabric), "dfsssp").tables.ports

    def is_another(design, to=None):
        return not np.array_equal(design.tables.ports, dfsssp)

    assert not is_another(run_campaign(tables, jobs=1).design)
    monkeypatch.setattr("optnet.problems.lash_layers.problem.is_exportable", is_another)
    assert is_another(run_campaign(tables, jobs=1).design)
