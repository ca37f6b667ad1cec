"""Drivers to compare the others with."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice

import numpy as np

from optnet.searches.driver import Driver, Proposal
from optnet.searches.space import Genome, Step


class RandomDriver(Driver):
    """Independent random designs, never improved."""

    def propose(self, step: Step, limit: int, rng: np.random.Generator) -> list[Proposal]:
        return self.random_starts(min(limit, self.settings.batch or 32), rng)


class ExhaustiveDriver(Driver):
    """Every design in turn."""

    @cached_property
    def _genomes(self) -> Iterator[Genome]:
        return islice(self.space.every_genome(), self.state.notes.get("proposed", 0), None)

    def propose(self, step: Step, limit: int, rng: np.random.Generator) -> list[Proposal]:
        count = min(limit, self.settings.batch or 32)
        genomes = list(islice(self._genomes, count))
        self.state.notes["proposed"] = self.state.notes.get("proposed", 0) + len(genomes)
        self.state.exhausted = len(genomes) < count
        return [Proposal(genome) for genome in genomes]
