"""How collective operations become messages between ranks."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from optnet.compiled import Array

Step = tuple[Array, Array]  # the senders and receivers of the messages of one step


def in_steps(steps: list[Step], count: int) -> tuple[Array, Array, Array]:
    """The senders, the receivers, and rows of a message and one that it waits for.

    A rank sends its messages of one step when it has received those of its last step.
    """
    received: list[list[int]] = [[] for _ in range(count)]
    waits, message = [], 0
    for senders, receivers in steps:
        waits += [
            (message + n, m) for n, rank in enumerate(senders.tolist()) for m in received[rank]
        ]
        for rank in senders.tolist():
            received[rank] = []
        for rank in receivers.tolist():
            received[rank].append(message)
            message += 1
    source, destination = np.concatenate([np.empty((2, 0), int), *steps], axis=1)
    return source, destination, np.array(waits, int).reshape(-1, 2)


def ring(count: int, laps: int = 1) -> list[Step]:
    ranks = np.arange(count)
    return [(ranks, (ranks + 1) % count)] * (laps * (count - 1))


def all_at_once(count: int) -> list[Step]:
    """Each rank begins with the nearest above it."""
    senders = np.tile(np.arange(count), count - 1)
    return [(senders, (senders + np.arange(1, count).repeat(count)) % count)]


def recursive_doubling(count: int) -> list[Step]:
    """Ranks past the largest power of two hand their data in first, and get the result last."""
    bits = count.bit_length() - 1
    core, extra = np.arange(2**bits), np.arange(2**bits, count)
    exchanges = [(core, core ^ (1 << bit)) for bit in range(bits)]
    return [(extra, extra - len(core)), *exchanges, (extra - len(core), extra)]


def _spans(count: int) -> list[int]:
    return [2**bit for bit in range((count - 1).bit_length())]


def _binomial_tree(count: int) -> list[Step]:
    """A step for each depth, so that all of a rank's sends wait for its one receive."""
    children = [np.arange(span, min(2 * span, count)) for span in _spans(count)]
    ranks = np.arange(1, count)
    parents = np.concatenate([[], *(one - one[0] for one in children)]).astype(int)
    depth = np.bitwise_count(ranks)
    return [(parents[depth == n], ranks[depth == n]) for n in range(1, len(children) + 1)]


def _from_the_root(count: int) -> list[Step]:
    return [(np.zeros(count - 1, int), np.arange(1, count))]


def _dissemination(count: int) -> list[Step]:
    return [(np.arange(count), (np.arange(count) + span) % count) for span in _spans(count)]


def _backwards(steps: Callable[[int], list[Step]]) -> Callable[[int], list[Step]]:
    return lambda count: [(receivers, senders) for senders, receivers in steps(count)[::-1]]


class Algorithm(NamedTuple):
    steps: Callable[[int], list[Step]]
    messages: Callable[[int], int]  # on so many ranks
    splits: bool  # whether a message holds one rank's share of the data, and not all of it

    @lru_cache(maxsize=16)  # noqa: B019 - the algorithms live for good
    def on(self, count: int) -> tuple[Array, Array, Array]:
        return in_steps(self.steps(count), count)


ALGORITHMS = {
    "all-reduce": Algorithm(lambda n: ring(n, laps=2), lambda n: 2 * n * (n - 1), True),
    "all-gather": Algorithm(ring, lambda n: n * (n - 1), False),
    "reduce-scatter": Algorithm(ring, lambda n: n * (n - 1), True),
    "all-to-all": Algorithm(all_at_once, lambda n: n * (n - 1), True),
    "broadcast": Algorithm(_binomial_tree, lambda n: n - 1, False),
    "reduce": Algorithm(_backwards(_binomial_tree), lambda n: n - 1, False),
    "scatter": Algorithm(_from_the_root, lambda n: n - 1, True),
    "gather": Algorithm(_backwards(_from_the_root), lambda n: n - 1, False),
    "barrier": Algorithm(_dissemination, lambda n: n * len(_spans(n)), False),
}
