"""The drivers on a toy space, which shows that they need nothing of networks."""

import copy
import math
import random
from itertools import product

import numpy as np
import pytest
from ortools.sat.python import cp_model

from optnet.helpers.user_code.registry import Plugins
from optnet.searches.driver import Scored
from optnet.searches.registry import DRIVERS, find_driver
from optnet.searches.settings import SearchSettings
from optnet.searches.space import Model, Space, Step

SEARCHES = [{"driver": name} for name in DRIVERS.built_in if name != "bayesian"] + [
    {"method": "annealing"},
    {"method": "tabu"},
]


class Bits(Space):
    """The cost is the number of ones, not counting the last two bits."""

    def __init__(self, length):
        self.length = length

    def sample(self, rng):
        return rng.integers(2, size=self.length)

    def mutate(self, genome, rng):
        return genome ^ (np.arange(self.length) == random.randrange(self.length))

    def cross(self, mother, father, rng):
        return np.where(rng.random(self.length) < 0.5, mother, father)

    def every_genome(self):
        return map(np.array, product((1, 0), repeat=self.length))

    def model(self, rng):
        cp = cp_model.CpModel()
        bits = [cp.new_bool_var("") for _ in range(self.length)]
        cp.minimize(sum(bits[:-2]) + 5)
        return Model(cp, bits, lambda solver: np.array([solver.value(bit) for bit in bits]), "ones")


def make(search, length, state=None):
    settings = SearchSettings(**search)
    return find_driver(Plugins(), settings.driver)(Bits(length), settings, 7, state)


def drive(driver, rounds):
    seen = []
    for number in rounds:
        step = Step(number, number / 60, math.inf)
        genomes = [proposal.genome for proposal in driver.ask(step, 100)]
        driver.tell(step, [Scored(genome, (float(genome[:-2].sum()),)) for genome in genomes])
        seen += [genome.tolist() for genome in genomes]
    return seen


@pytest.mark.parametrize("search", SEARCHES)
def test_only_the_controls_miss_the_optimum(search):
    best = min(sum(genome[:-2]) for genome in drive(make(search, 30), range(60)))
    assert (best == 0) != (search.get("driver") in ("random", "exhaustive"))


@pytest.mark.parametrize("search", SEARCHES)
def test_a_driver_goes_on_from_its_saved_state(search):
    outside, first = random.getstate(), make(search, 12)
    seen = drive(first, range(2))
    seen += drive(make(search, 12, copy.deepcopy(first.state)), range(2, 6))
    assert seen == drive(make(search, 12), range(6)) and random.getstate() == outside


def test_exhaustive_ends_with_the_space():
    driver = make({"driver": "exhaustive"}, 6)
    assert len(drive(driver, range(9))) == 64 and driver.state.exhausted


def test_cpsat_proposes_every_optimum_once():
    driver = make({"driver": "cpsat"}, 5)
    assert sorted(drive(driver, range(9))) == [[0, 0, 0, a, b] for a in (0, 1) for b in (0, 1)]
    assert driver.state.bounds == {"ones": 5}
