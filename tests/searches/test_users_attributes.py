"""A user's attribute or option collides with nothing that the manual does not name."""

import numpy as np
import pytest
from pydantic import create_model

import optnet
from optnet.problems.campaign_problem import (
    CampaignProblem,
    PlacesRanks,
    RefinesWinner,
    ReplacesUnusable,
)
from optnet.problems.registry import PROBLEMS, built_in_kind
from optnet.problems.user_problem import UserProblem
from optnet.searches.campaign_driver import CampaignDriver
from optnet.searches.driver import DriverState
from tests.support import journal

pytestmark = pytest.mark.usefixtures("unguarded")

OF_A_PROBLEM = {"Options", "options", "fabric", "can_improve", "sample", "mutate", "cross"}
OF_A_PROBLEM |= {"decode", "starts", "baselines", "improve", "every_genome"}
OF_A_DRIVER = {"space", "settings", "seed", "state", "propose", "learn"}


class RingWays(optnet.Problem):
    def sample(self, rng):
        return rng.integers(2, size=self.fabric.host_count)

    def mutate(self, genome, rng):
        return genome ^ (np.arange(len(genome)) == rng.integers(len(genome)))

    def cross(self, mother, father, rng):
        return np.where(rng.random(len(mother)) < 0.5, mother, father)

    def decode(self, genome):
        ports = optnet.route_with(self.fabric, "updown").routing.ports.copy()
        hosts = np.arange(len(genome))
        ports[hosts, (hosts + 2) % 4] = 2 + genome
        return optnet.Design.from_tables(self.fabric, ports)


class Climber(optnet.Driver):
    def propose(self, step, limit, rng):
        if not self.state.kept:
            return [optnet.Proposal(self.space.sample(rng))]
        return [optnet.Proposal(self.space.mutate(self.state.kept[0].genome, rng))]


class Untouchable:
    """A value that fails whoever uses it in any way."""

    def _refuse(self, *arguments):
        raise AssertionError("optnet used an attribute of the user's")

    __bool__ = __call__ = __iter__ = __eq__ = __float__ = __getitem__ = _refuse


def members(*classes):
    return {name for one in classes for name in dir(one) if not name.startswith(("__", "_abc"))}


def problem_names():
    instance_attributes = {"bounds", "wrapped", "noted_failures", "_problem", "_setup", "_vary"}
    names = members(CampaignProblem, UserProblem, PlacesRanks, RefinesWinner, ReplacesUnusable)
    names |= instance_attributes | {"refining_share", "tolerates_loop", "notes", "cabling_digest"}
    return (names | {"demand", "typical", "default_objectives", "outputs"}) - OF_A_PROBLEM


def run(folder, problem=RingWays, driver=Climber, **options):
    tables = {
        "problem": {"kind": problem, "fabric": "torus:4", **options},
        "search": {"driver": driver, "evaluations": 12},
    }
    result = optnet.run_campaign(tables, folder, jobs=1)
    assert result.failed == 0
    return result.status, result.best.objectives, result.bounds, result.notes, journal(folder)


def test_the_public_classes_have_only_what_the_manual_names():
    assert members(optnet.Problem) <= OF_A_PROBLEM
    assert members(optnet.Driver) | vars(Climber(None, None, 1)).keys() == OF_A_DRIVER


@pytest.mark.parametrize("driver", [Climber, "local", "genetic"])
def test_a_problem_may_have_attributes_of_any_other_name(tmp_path, driver):
    crowded = type("Crowded", (RingWays,), dict.fromkeys(problem_names(), Untouchable()))
    plain = run(tmp_path / "plain", driver=driver)
    assert run(tmp_path / "crowded", crowded, driver) == plain
    assert plain[1] == {"max-load": 2}


def test_a_problem_may_have_the_options_of_any_built_in_problem(tmp_path):
    names = {
        name for kind in PROBLEMS.built_in for name in built_in_kind(kind).Options.model_fields
    }
    names = (names | {"places_ranks"}) - optnet.ProblemOptions.model_fields.keys()
    fields = dict.fromkeys(names, (str, ""))
    options = create_model("Options", __base__=optnet.ProblemOptions, **fields)
    crowded = type("Crowded", (RingWays,), {"Options": options})
    values = dict.fromkeys(names, "mine")
    assert run(tmp_path / "crowded", crowded, **values) == run(tmp_path / "plain")


def test_a_driver_may_have_attributes_of_any_other_name(tmp_path):
    names = members(CampaignDriver) | {"improves", "outcomes", "seeds", "children", "_wrapped"}
    mine = dict.fromkeys(names - OF_A_DRIVER, Untouchable())
    proofs = vars(DriverState()).keys() - {"kept", "notes"}

    class Crowded(Climber):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            vars(self).update(mine)
            vars(self.state).update(dict.fromkeys(proofs, Untouchable()))

        def learn(self, step, scored, rng):
            super().learn(step, scored, rng)
            assert all(getattr(self, name) is value for name, value in mine.items())

    assert run(tmp_path / "crowded", driver=Crowded) == run(tmp_path / "plain")


def test_a_driver_reaches_what_its_own_problem_set_up(tmp_path):
    seen = []

    class Mine(RingWays):
        def __init__(self, options, context):
            super().__init__(options, context)
            vars(self).update({name: (name, self.fabric.host_count) for name in problem_names()})

    class Curious(Climber):
        def propose(self, step, limit, rng):
            seen.extend(getattr(self.space, name) == (name, 4) for name in problem_names())
            return super().propose(step, limit, rng)

    assert run(tmp_path / "mine", Mine, Curious) == run(tmp_path / "plain")
    assert seen and all(seen)


def test_a_driver_gets_its_memory_back_when_the_run_is_resumed(tmp_path):
    rounds = []

    class Counting(Climber):
        def learn(self, step, scored, rng):
            super().learn(step, scored, rng)
            self.state.notes = {"rounds": self.state.notes.get("rounds", 0) + 1}
            rounds.append((step.round + 1, self.state.notes["rounds"], len(self.state.kept)))

    search = {"driver": Counting, "evaluations": 3}
    optnet.run_campaign(
        {"problem": {"kind": RingWays, "fabric": "torus:4"}, "search": search}, tmp_path
    )
    before = len(rounds)
    optnet.resume_campaign(tmp_path, evaluations=5, given=[RingWays, Counting])
    assert len(rounds) > before and all(done == counted for done, counted, _ in rounds)
    assert rounds[before][2] == 1


def test_a_driver_that_cannot_be_built_gets_one_message(tmp_path):
    class Broken(Climber):
        def __init__(self, *arguments):
            raise KeyError("planted")

    with pytest.raises(optnet.InputError, match=r"the driver fails.*planted"):
        run(tmp_path, driver=Broken)
