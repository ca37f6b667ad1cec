"""The drivers `random` and `exhaustive`, which are the controls that others are compared with."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice

import numpy as np

from optnet.searches.campaign_driver import CampaignDriver
from optnet.searches.driver import Proposal
from optnet.searches.space import Ability, Genome, Step

BATCH = 32


class RandomDriver(CampaignDriver):
    """Proposes independent random designs.

    A `fair` one also has the starts and the `improve` of other drivers.
    """

    needs = (Ability.SAMPLING,)

    @property
    def uses_improve(self) -> bool:  # type: ignore[override]
        return self.settings.fair

    def propose(self, step: Step, limit: int, rng: np.random.Generator) -> list[Proposal]:
        if not self.settings.fair:
            return self.random_starts(min(limit, self.settings.batch or BATCH), rng)
        count = min(limit, self.settings.batch or self.settings.population)
        known = self.known_starts(step)
        return known + self.random_starts(count - len(known), rng)


class ExhaustiveDriver(CampaignDriver):
    """Proposes every design of the space in turn."""

    needs = (Ability.LISTING,)
    _ahead: Sequence[Genome] = ()

    @cached_property
    def _remaining_genomes(self) -> Iterator[Genome]:
        """The space's genomes, without those that were proposed before the run was resumed."""
        return islice(self.space.every_genome(), self.state.notes.get("proposed", 0), None)

    def propose(self, step: Step, limit: int, rng: np.random.Generator) -> list[Proposal]:
        count = min(limit, self.settings.batch or BATCH)
        # Reading one ahead shows the end of the space even when it is the end of the budget too.
        genomes = [*self._ahead, *islice(self._remaining_genomes, count + 1 - len(self._ahead))]
        self._ahead = genomes[count:]
        self.state.exhausted = len(genomes) <= count
        self.state.notes["proposed"] = self.state.notes.get("proposed", 0) + len(genomes[:count])
        return [Proposal(genome) for genome in genomes[:count]]
