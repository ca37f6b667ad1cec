"""Local search: iterated search, annealing and tabu search."""

import math
import zlib
from collections.abc import Sequence

import numpy as np

from optnet.searches.campaign_driver import CampaignDriver
from optnet.searches.driver import Proposal, Scored, by_cost
from optnet.searches.moves import relative_loss
from optnet.searches.pareto import joined_front
from optnet.searches.space import Genome, Step

TABU_TENURE = 50  # designs to which tabu search may not return
PATIENCE = 5  # rounds without a gain, after which iterated search kicks one move harder
HARDEST_KICK = 8  # moves that may be added in that way


class LocalDriver(CampaignDriver):
    """Each round tries a batch of neighbours of one design, and may move to the best of them.

    For a Pareto front it keeps every design that is not dominated, and starts from any of them.
    """

    uses_improve = True

    def propose(self, step: Step, limit: int, rng: np.random.Generator) -> list[Proposal]:
        count = min(limit, self.settings.batch or self._usual_batch)
        if not self.state.kept:
            return self.known_starts(step) or self.random_starts(count, rng)
        return self.propose_children(
            lambda many: [self._draw_neighbour(rng) for _ in range(many)], count, rng
        )

    def learn(self, step: Step, scored: Sequence[Scored], rng: np.random.Generator) -> None:
        self.train_screen(scored)
        state, method = self.state, self.settings.method
        if self.settings.pareto and (front := joined_front(self._kept_within_limits, scored)):
            state.kept = front
            return
        recent = state.notes.setdefault("recent", [])
        allowed = [one for one in scored if method != "tabu" or _checksum(one.genome) not in recent]
        if not allowed:
            return
        best = min(allowed, key=by_cost)
        current = state.kept[0] if state.kept else best
        state.notes["stale"] = 0 if best.cost < current.cost else state.notes.get("stale", 0) + 1
        if method == "annealing":
            temperature = self.settings.temperature * 0.01**step.progress
            accepts = rng.random() < math.exp(-relative_loss(best.cost, current.cost) / temperature)
        else:
            accepts = method == "tabu" or best.cost <= current.cost
        if accepts:
            state.kept = [best]
        if method == "tabu":
            state.notes["recent"] = [*recent, _checksum(best.genome)][-TABU_TENURE:]

    @property
    def _usual_batch(self) -> int:
        """The proposals of a round. Improving is slow, so it gets few, unless they are to race."""
        if self.feedback or not self.improves:
            return 8
        return 4 if self.chooses_moves else 2

    @property
    def _kept_within_limits(self) -> list[Scored]:
        """Those of the kept designs that are within the limits, which are the front so far."""
        return [one for one in self.state.kept if not one.cost[0]]

    def _draw_neighbour(self, rng: np.random.Generator) -> Genome:
        """Move a few times from a kept design. Iterated search moves further while it is stuck."""
        kept = self.state.kept
        start = kept[rng.integers(len(kept)) if len(kept) > 1 else 0]
        genome = start.genome
        moves = self.settings.kick
        if not self.improves:
            moves = max(moves, 1)
        if self.settings.method == "iterated" and moves and not self.chooses_moves:
            extra = min(self.state.notes.get("stale", 0) // PATIENCE, HARDEST_KICK)
            moves += int(rng.integers(extra + 1))
        for _ in range(moves):
            genome = self.neighbour_of(genome, start.genome, rng)
        return genome


def _checksum(genome: Genome) -> int:
    """A short number by which the tabu list knows a genome."""
    return zlib.crc32(genome.tobytes())
