"""Learn which kinds of move pay, by matching each one's chance to its recent gains."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from optnet.searches.space import Cost

MEMORY = 0.95  # of a kind's gains and tries, from one round to the next
LEAST_CHANCE = 0.03


class Move(NamedTuple):
    improves: bool  # with the problem's compiled search
    extra: int  # random changes, beyond the driver's own


MOVES = (Move(True, 0), Move(False, 0), Move(False, 2), Move(False, 8))


class MoveChances:
    def __init__(self, notes: dict[str, list[float]]) -> None:
        """`notes` are plain JSON, and are changed in place. Every kind begins with one gain."""
        self._gains = notes.setdefault("gains", [1.0] * len(MOVES))
        self._tries = notes.setdefault("tries", [1.0] * len(MOVES))

    def draw(self, count: int, rng: np.random.Generator) -> list[Move]:
        rates = (np.divide(self._gains, self._tries) + 1e-9) ** 2
        chances = LEAST_CHANCE + (1 - LEAST_CHANCE * len(MOVES)) * rates / rates.sum()
        return [MOVES[kind] for kind in rng.choice(len(MOVES), count, p=chances)]

    def learn(self, moves: Sequence[Move], gains: Sequence[float]) -> None:
        """A gain counts as a share of the round's largest."""
        self._gains[:] = [MEMORY * one for one in self._gains]
        self._tries[:] = [MEMORY * one for one in self._tries]
        for move, gain in zip(moves, gains, strict=False):
            self._gains[MOVES.index(move)] += gain and gain / max(gains)
            self._tries[MOVES.index(move)] += 1


def worsening(new: Cost, old: Cost) -> float:
    """The relative loss in the first cost that differs, or 0 for a gain."""
    for after, before in zip(new, old, strict=True):
        if after != before:
            loss = (after - before) / max(abs(after), abs(before))
            return max(0.0, loss) if np.isfinite(loss) else float(after > before)
    return 0.0
