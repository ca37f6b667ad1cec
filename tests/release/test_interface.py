"""The interface of commit d037748, which may grow but never shrink. Never regenerate the data."""

import json
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest

import optnet as api
from tests.release import surface
from tests.support import ROOT

ATTRIBUTES = {
    "fabric": "switch_count host_count switch_names host_names links host_switch host_port "
    "distances channels.source channels.port channels.target channels.reverse",
    "design": "fabric routing.ports lanes cycle channel_loads",
    "point": "offered accepted latency accepted_interval latency_interval hops accepted_by_source "
    "lane_use steady deadlock waiting_cycle completion_time cycles seconds misrouted escape_hops "
    "longest_path timeline.cycle timeline.accepted timeline.latency timeline.misrouted",
    "result": "status design best.objectives best.intervals baselines bounds front.members "
    "front.hypervolume evaluations failed interrupted notes folder",
}


UPGRADES = {  # the steps in CHANGELOG.md, by the start of the command
    "route": "--minimal",
    "simulate torus": "--switch fifo --cycles 6000",
    "simulate dragonfly": "--switch fogsim --cycles 6000 --global-link-delay 100",
}
# What CHANGELOG.md lists as gone, or as having another default
CHANGED = ("same_router", "input_speedup", "--same-router", "--input-speedup")
CHANGED += ("global_link_delay", "--global-link-delay", "--link-delay", "--dragonfly")


def released(name):
    return json.loads((ROOT / f"tests/data/release-1/{name}.json").read_text())


def test_no_name_is_gone():
    today = surface.names()
    assert all(set(names) <= set(today[owner]) for owner, names in released("names").items())


def test_every_call_still_binds():
    today = surface.signatures()
    for name, old in released("signatures").items():
        by_place = [one for one in old if one[1] != "KEYWORD_ONLY"]
        assert today[name][: len(by_place)] == by_place, name
        assert all(one in today[name] or one[0] in CHANGED for one in old), name
        assert all(one in old or one[2] is not None for one in today[name]), name


def test_every_flag_is_still_taken():
    today = surface.flags()
    for command, flags in released("flags").items():
        for flag in flags.keys() - CHANGED:
            new, old = today[command][flag], flags[flag]
            assert new == old | {"required": new["required"] and old["required"]}, (command, flag)
        assert not any(today[command][new]["required"] for new in today[command].keys() - flags)


def holds(new, old):
    """Objects may gain keys, and lists of names members. None stands for any value."""
    if isinstance(old, dict):
        return all(holds(new[key], value) for key, value in old.items())
    if isinstance(old, list) and all(isinstance(one, str) for one in old):
        return set(old) <= set(new)
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return old is None or new == pytest.approx(old)


@pytest.mark.slow
def test_every_command_gives_its_old_answer(optnet):
    Path("c.toml").write_text(
        '[problem]\nkind = "ndt-ports"\nfabric = "ndt:3x4x5"\n[search]\nevaluations = 4\n'
        "fair = false\n"  # the released control of `compare` lacked its rivals' starts
    )
    for command, old in released("answers").items():
        added = next((flags for start, flags in UPGRADES.items() if command.startswith(start)), "")
        upgraded = command.replace("ofar", "ofar:congestion=none")
        new = optnet(*upgraded.split(), *added.split(), "--json").json
        for point in old.get("points", ()):
            del point["latency_interval"]  # it was too narrow
            if "dragonfly" not in command:
                del point["method"]["global_link_delay"]  # there is no such link
            point["routing"] = point["routing"].replace("ofar", "ofar:congestion=none")
        assert [key for key in old if not holds(new[key], old[key])] == [], command


def test_a_program_on_the_documented_attributes(tmp_path):
    class Options(api.ProblemOptions):
        traffic: float = 1  # a key of the user's own, whatever it means elsewhere

    class Engines(api.Problem):
        can_improve = True

        def __init__(self, options, context):
            super().__init__(options, context)
            self.names = ["lash", "updown", "provisional"]

        def sample(self, rng):
            return rng.integers(3, size=int(self.options.traffic))

        def mutate(self, genome, rng):
            return (genome + 1) % 3

        def cross(self, mother, father, rng):
            return mother.copy()

        def starts(self):
            return [np.array([0])]

        def improve(self, genome, rng, step):
            return genome

        def decode(self, genome):
            routed = api.route_with(self.fabric, self.names[genome[0]])
            return api.Design(self.fabric, routed.routing)

    class Everything(api.Driver):
        def propose(self, step, limit, rng):
            self.state.notes["asked"] = self.settings.params["count"]
            genomes = [np.array([n]) for n in range(self.settings.params["count"])]
            return [api.Proposal(genome, improve=True) for genome in genomes if not step.round]

        def learn(self, step, scored, rng):
            heard.extend((int(one.genome[0]), one.cost) for one in scored)

    Engines.Options, heard = Options, []
    tables = {
        "problem": {"kind": Engines, "fabric": "torus:5", "traffic": 1.0},
        "search": {"driver": Everything, "params": {"count": 2}, "pareto": True},
        "objective": [{"name": "lanes"}, {"name": "max-load"}],
    }
    result = api.run_campaign(tables, tmp_path, jobs=1)
    assert heard == [(0, (0, 2, 3, 0)), (1, (0, 1, 4, 0))]
    design = api.load_design(tmp_path)
    (point,) = api.simulate(design, [0.1], api.SimulationSettings(cycles=500), seed=0, jobs=-1)
    objects = {"fabric": design.fabric, "design": design, "point": point, "result": result}
    for owner, names in ATTRIBUTES.items():
        attrgetter(*names.split())(objects[owner])
    assert isinstance(result, api.CampaignResult) and issubclass(api.InputError, ValueError)
    assert design.cycle == [] and [hop.lane for hop in design.route(0, 1)] == [0]
    whole_floats = design.routing.ports.astype(float), np.zeros((5, 5))
    assert api.Design.from_tables(design.fabric, *whole_floats).peak_load() == 4
    assert all(isinstance(api.route_with(api.load_fabric("dragonfly:a=3,h=1"), name), api.Design)
               for name in ("froots", "ofar", "dla"))  # fmt: skip
