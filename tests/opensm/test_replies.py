"""Replies that travel on the SL of their request share the lanes with multicast too."""

import networkx as nx
import numpy as np

from optnet.campaign.read.plan import make_plan
from optnet.campaign.read.source import CampaignSource
from optnet.helpers.errors import UnsafeError
from optnet.opensm.check.credit_loops import SubnetTraffic
from optnet.opensm.check.verdict import judge
from optnet.opensm.export.deployment import Deployment, fitted_subnet
from tests.support import waits_of


def test_multicast_is_given_a_lane_on_which_replies_close_no_loop_with_it():
    campaign = {"problem": {"kind": "froots-layers", "fabric": "dragonfly:a=2,h=1,p=2"}}
    problem = make_plan(CampaignSource(campaign)).problem
    problem.prepare()
    with_two_levels = 0
    for seed in range(60):
        tables = problem.decode(problem.sample(np.random.default_rng(seed))).tables
        try:
            subnet = fitted_subnet(tables, Deployment(managers=(tables.fabric.host_names[0],)))
        except UnsafeError:
            continue
        with_two_levels += not tables.lane_rule.is_symmetric
        assert judge(SubnetTraffic.of_subnet(subnet), one_way=False).verdict.allows_loading
        assert nx.is_directed_acyclic_graph(waits_of(subnet))
    assert with_two_levels
