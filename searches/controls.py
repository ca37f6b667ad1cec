"""Drivers to compare the others with."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice

import numpy as np

from optnet.searches.driver import Driver, Proposal
from optnet.searches.space import Ability, Genome, Step


class RandomDriver(Driver):
    """Independent random designs. A `fair` one has the starts and `improve` of other drivers."""

    needs = (Ability.SAMPLING,)

    @property
    def uses_improve(self) -> bool:  # type: ignore[override]
        return self.settings.fair

    def propose(self, step: Step, limit: int, rng: np.random.Generator) -> list[Proposal]:
        fair = self.settings.fair
        count = min(limit, self.settings.batch or (self.settings.population if fair else 32))
        known = self.known_starts(step) if fair else []
        return known + self.random_starts(count - len(known), rng)


class ExhaustiveDriver(Driver):
    """Every design in turn."""

    needs = (Ability.LISTING,)
    _ahead: Sequence[Genome] = ()

    @cached_property
    def _genomes(self) -> Iterator[Genome]:
        return islice(self.space.every_genome(), self.state.notes.get("proposed", 0), None)

    def propose(self, step: Step, limit: int, rng: np.random.Generator) -> list[Proposal]:
        count = min(limit, self.settings.batch or 32)
        # Reading one ahead shows the end of the space even when it is the end of the budget too.
        genomes = [*self._ahead, *islice(self._genomes, count + 1 - len(self._ahead))]
        self._ahead = genomes[count:]
        self.state.exhausted = len(genomes) <= count
        self.state.notes["proposed"] = self.state.notes.get("proposed", 0) + len(genomes[:count])
        return [Proposal(genome) for genome in genomes[:count]]
