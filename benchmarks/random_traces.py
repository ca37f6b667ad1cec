"""Seeded random traces of mixed sizes, in which messages meet."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

PACKET_FLITS = 8


class Message(NamedTuple):
    source: int
    destination: int
    packets: float
    after: int | None = None  # the number of the message that it waits for
    time: float = 0  # in the times of a packet


Family = Callable[[np.random.Generator, int, float], list[Message]]


def _other(rng: np.random.Generator, hosts: int, host: int) -> int:
    return (host + int(rng.integers(1, hosts))) % hosts


def _between(rng: np.random.Generator, low: float, high: float) -> float:
    """Draw a size whose logarithm is uniform."""
    return float(low * (high / low) ** rng.random())


def _large_flows(rng: np.random.Generator, hosts: int, count: int, packets: float) -> list[Message]:
    sources = rng.choice(hosts, count, replace=False).tolist()
    sizes = rng.uniform(0.5, 1.5, count) * packets / count
    return [
        Message(one, _other(rng, hosts, one), size)
        for one, size in zip(sources, sizes, strict=True)
    ]


def all_sizes(rng: np.random.Generator, hosts: int, packets: float) -> list[Message]:
    """Sizes span all orders of magnitude, and half of the messages answer an earlier one."""
    count = int(_between(rng, 100, 3000))
    largest, messages = 10 * packets / count, []
    for number in range(count):
        after = int(rng.integers(number)) if number and rng.random() < 0.5 else None
        source = int(rng.integers(hosts)) if after is None else messages[after].destination
        size, time = _between(rng, 1, largest), rng.random() * packets / hosts
        messages.append(Message(source, _other(rng, hosts, source), size, after, time))
    return messages


def reports(rng: np.random.Generator, hosts: int, packets: float) -> list[Message]:
    """Beside a few large flows, all hosts send small or middling messages to one, in bursts."""
    flows = int(rng.integers(2, hosts // 2))
    messages, lasts = _large_flows(rng, hosts, flows, packets), packets / flows
    bursts, hot = int(_between(rng, 5, 200)), int(rng.integers(hosts))
    size = _between(rng, 1, max(2, lasts / bursts / hosts))
    for time in np.arange(bursts) * lasts / bursts:
        messages += [Message(one, hot, size, None, time) for one in range(hosts) if one != hot]
    return messages


def chains(rng: np.random.Generator, hosts: int, packets: float) -> list[Message]:
    """Small messages wait for each other, behind and among large flows."""
    messages = _large_flows(rng, hosts, hosts // 2, packets)
    idle = sorted(set(range(hosts)) - {one.source for one in messages})
    for _ in range(3):
        source, after = int(rng.choice(idle)), int(rng.integers(hosts // 2))
        after, size = (after if rng.random() < 0.5 else None), _between(rng, 1, 100)
        for _ in range(int(_between(rng, 10, 3000))):
            destination = int(rng.choice([one for one in idle if one != source]))
            messages.append(Message(source, destination, size, after))
            source, after = destination, len(messages) - 1
    return messages


def rounds(rng: np.random.Generator, hosts: int, packets: float) -> list[Message]:
    """In each round the hosts pair up at random, and each sends when it has received."""
    count = int(_between(rng, 2, 40))
    sizes = np.array([_between(rng, 1, 30) for _ in range(count)])
    messages: list[Message] = []
    received: dict[int, int] = {}
    for size in sizes * packets / hosts / sizes.sum():
        ring, before = rng.permutation(hosts).tolist(), dict(received)
        for source, destination in zip(ring, [*ring[1:], ring[0]], strict=True):
            received[destination] = len(messages)
            messages.append(Message(source, destination, size, before.get(source)))
    return messages


def incast(rng: np.random.Generator, hosts: int, packets: float) -> list[Message]:
    """Each host queues messages of unlike sizes, of which a third go to two hot hosts."""
    each, hot = int(_between(rng, 2, 30)), rng.choice(hosts, 2, replace=False).tolist()
    messages = []
    for source in list(range(hosts)) * each:
        is_hot = source not in hot and rng.random() < 1 / 3
        destination = hot[rng.integers(2)] if is_hot else _other(rng, hosts, source)
        size = _between(rng, 0.04, 4) * packets / hosts / each
        messages.append(Message(source, destination, size))
    return messages


FAMILIES: dict[str, Family] = {
    family.__name__: family for family in (all_sizes, reports, chains, rounds, incast)
}


def write_trace(path: Path, family: str, seed: int, hosts: int, packets: float) -> Path:
    """The trace has about so many packets."""
    lines = ["id,source,destination,flits,after,time"]
    for number, one in enumerate(FAMILIES[family](np.random.default_rng(seed), hosts, packets)):
        flits, time = round(one.packets * PACKET_FLITS), round(one.time * PACKET_FLITS)
        after = "" if one.after is None else one.after
        lines.append(f"{number},{one.source},{one.destination},{flits},{after},{time}")
    path.write_text("\n".join(lines))
    return path
