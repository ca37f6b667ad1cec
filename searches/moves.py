"""Learn which kinds of move pay, by matching each one's chance to its recent gains."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from optnet.searches.space import Cost

MEMORY = 0.95  # the share of a kind's gains and tries that lasts into the next round
LEAST_CHANCE = 0.03


class MoveKind(NamedTuple):
    """What is done to a child before it is scored."""

    improves: bool  # with the problem's compiled search
    extra_mutations: int  # beyond the driver's own


MOVES = (MoveKind(True, 0), MoveKind(False, 0), MoveKind(False, 2), MoveKind(False, 8))


class MoveChances:
    """The chance of each kind of move, which follows its recent gains for each try."""

    def __init__(self, notes: dict[str, list[float]]) -> None:
        """`notes` are plain JSON, and are changed in place. Every kind begins with one gain."""
        self._gains = notes.setdefault("gains", [1.0] * len(MOVES))
        self._tries = notes.setdefault("tries", [1.0] * len(MOVES))

    def draw(self, count: int, rng: np.random.Generator) -> list[MoveKind]:
        """Draw a kind of move for each of `count` children. Every kind keeps a small chance."""
        rates = (np.divide(self._gains, self._tries) + 1e-9) ** 2
        chances = LEAST_CHANCE + (1 - LEAST_CHANCE * len(MOVES)) * rates / rates.sum()
        return [MOVES[kind] for kind in rng.choice(len(MOVES), count, p=chances)]

    def learn(self, moves: Sequence[MoveKind], gains: Sequence[float]) -> None:
        """Credit each move with its gain, as a share of the round's largest, and fade the old
        ones."""
        self._gains[:] = [MEMORY * one for one in self._gains]
        self._tries[:] = [MEMORY * one for one in self._tries]
        for move, gain in zip(moves, gains, strict=False):
            if gain:
                self._gains[MOVES.index(move)] += gain / max(gains)
            self._tries[MOVES.index(move)] += 1


def relative_loss(new: Cost, old: Cost) -> float:
    """How much worse `new` is than `old` in the first part that differs, as a share.

    It is 0 if `new` is no worse.
    """
    for after, before in zip(new, old, strict=True):
        if after != before:
            loss = (after - before) / max(abs(after), abs(before))
            if np.isfinite(loss):
                return max(0.0, loss)
            return 1.0 if after > before else 0.0
    return 0.0
