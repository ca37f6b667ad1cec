"""Local search: iterated search, annealing and tabu search."""

import math
import zlib
from collections.abc import Sequence

import numpy as np

from optnet.searches.driver import Driver, Proposal, Scored, by_cost
from optnet.searches.moves import worsening
from optnet.searches.pareto import joined_front
from optnet.searches.space import Genome, Step

TABU_TENURE = 50
PATIENCE = 5  # rounds without a gain, after which iterated search kicks one move harder
HARDEST_KICK = 8


class LocalDriver(Driver):
    """Each round tries a batch of neighbours of one design, and may move to the best of them.

    For a Pareto front it keeps every design that is not dominated, and starts from any of them.
    """

    uses_improve = True

    def propose(self, step: Step, limit: int, rng: np.random.Generator) -> list[Proposal]:
        # An improving step is long, so few of them make a round, unless they are to race.
        usual = 8 if self.feedback or not self.improves else 4 if self.chooses_moves else 2
        count = min(limit, self.settings.batch or usual)
        if not self.state.kept:
            return self.known_starts(step) or self.random_starts(count, rng)
        return self.children(lambda many: [self._neighbour(rng) for _ in range(many)], count, rng)

    def learn(self, step: Step, scored: Sequence[Scored], rng: np.random.Generator) -> None:
        self.train_screen(scored)
        state, method = self.state, self.settings.method
        if self.settings.pareto and (front := joined_front(self._front, scored)):
            state.kept = front
            return
        recent = state.notes.setdefault("recent", [])
        allowed = [one for one in scored if method != "tabu" or _mark(one.genome) not in recent]
        if not allowed:
            return
        best = min(allowed, key=by_cost)
        current = state.kept[0] if state.kept else best
        state.notes["stale"] = 0 if best.cost < current.cost else state.notes.get("stale", 0) + 1
        if method == "annealing":
            temperature = self.settings.temperature * 0.01**step.progress
            moves = rng.random() < math.exp(-worsening(best.cost, current.cost) / temperature)
        else:
            moves = method == "tabu" or best.cost <= current.cost
        if moves:
            state.kept = [best]
        if method == "tabu":
            state.notes["recent"] = [*recent, _mark(best.genome)][-TABU_TENURE:]

    @property
    def _front(self) -> list[Scored]:
        return [one for one in self.state.kept if not one.cost[0]]

    def _neighbour(self, rng: np.random.Generator) -> Genome:
        kept = self.state.kept
        start = kept[rng.integers(len(kept)) if len(kept) > 1 else 0]
        genome = start.genome
        moves = max(self.settings.kick, not self.improves)
        if self.settings.method == "iterated" and moves and not self.chooses_moves:
            extra = min(self.state.notes.get("stale", 0) // PATIENCE, HARDEST_KICK)
            moves += int(rng.integers(extra + 1))
        for _ in range(moves):
            genome = self.moved(genome, start.genome, rng)
        return genome


def _mark(genome: Genome) -> int:
    return zlib.crc32(genome.tobytes())
