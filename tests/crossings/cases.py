"""Build a seeded set of cases in which every pair of features meets.

A case that is refused shows nothing of its other features. So a feature joins a case only if the
campaign is still accepted, and a pair that no campaign accepts gets a case of its own.
"""

import random
from functools import cache
from itertools import combinations, product
from pathlib import Path

from optnet import InputError, load_fabric
from optnet.campaign.read.plan import make_plan
from optnet.campaign.read.source import CampaignSource
from tests.crossings.features import (
    FABRICS,
    FEATURES,
    Feature,
    campaign_of,
    names_of,
    write_inputs,
)

MOST_ROUTINGS = 8  # in one case, as baselines
PAIRS = [(one, other) for one, other in combinations(FEATURES, 2) if one.kind != other.kind]


class CaseBuilder:
    def __init__(self, folder, seed):
        self._folder, self._rng = Path(folder), random.Random(seed)
        self.is_accepted = cache(self._is_accepted)
        for name, spec in FABRICS.items():
            (self._folder / name).mkdir()
            write_inputs(self._folder / name, load_fabric(spec))

    def covering(self):
        """The accepted cases, and a refused case for each pair that is in none of them."""
        accepted, refused, unmet = [], [], set(PAIRS)
        smallest = {}
        for pair in PAIRS:
            smallest[pair] = self._smallest_case_with(pair)
            if smallest[pair] is None:
                refused.append(self._refused_case_with(pair))
                unmet.remove(pair)
        # The pairs of a problem and an objective are the most that exclude each other.
        for pair in sorted(PAIRS, key=lambda pair: pair[0].kind != "problem"):
            if pair in unmet:
                accepted.append(self._grown(smallest[pair], unmet))
                unmet -= pairs_in(accepted[-1])
        return accepted, refused

    def sample(self, problem):
        """A case of this problem, with as many other features as it accepts."""
        return self._grown(self._smallest_case_with((problem,)), set(PAIRS))

    def _is_accepted(self, case):
        (fabric,) = names_of(case, "fabric")
        try:
            make_plan(CampaignSource(campaign_of(case), self._folder / fabric))
        except InputError:
            return False
        return True

    def _completions(self, features):
        """The cases that add a problem and a fabric, as far as those are missing."""
        kinds = [kind for kind in ("problem", "fabric") if not names_of(features, kind)]
        choices = [[one for one in FEATURES if one.kind == kind] for kind in kinds]
        return [(*features, *added) for added in product(*choices)]

    def _smallest_case_with(self, features):
        cases = self._completions(features)
        self._rng.shuffle(cases)
        for case in cases:
            if self._takes_each_alone(case) and self._takes(case):
                return case
        return None

    def _refused_case_with(self, pair):
        """It is refused for the pair, and not for what completes it, wherever that can be had."""
        cases = self._completions(pair)
        return max(cases, key=lambda case: (self._takes(_base_of(case)), self._count_taken(case)))

    def _takes(self, case):
        return self.is_accepted(tuple(sorted(case)))

    def _count_taken(self, case):
        base = _base_of(case)
        return sum(self._takes((*base, one)) for one in case if one not in base)

    def _takes_each_alone(self, case):
        """This is asked first, since its answers are shared by many pairs."""
        return self._count_taken(case) == len(case) - len(_base_of(case))

    def _grown(self, case, unmet):
        others = [one for one in FEATURES if one not in case]
        self._rng.shuffle(others)
        while others := [one for one in others if _has_room_for(case, one)]:
            gains = {one: len(pairs_in((*case, one)) & unmet) for one in others}
            best = max(others, key=gains.get)
            if gains[best] == len(pairs_in(case) & unmet):
                break
            others.remove(best)
            if self._takes((*case, best)):
                case = (*case, best)
        return tuple(sorted(case))


def pairs_in(case):
    return set(combinations(sorted(case, key=FEATURES.index), 2))


def _base_of(case):
    return tuple(one for one in case if one.kind in ("problem", "fabric"))


def _has_room_for(case, feature: Feature):
    return len(names_of(case, feature.kind)) < (MOST_ROUTINGS if feature.kind == "routing" else 1)
