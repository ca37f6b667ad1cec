"""One manager lives through many events, and what it holds is sampled after each.

It runs without sanitizers, whose quarantine would hide growth or fake it.
"""

from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil

from optnet.live.layout import FOUND
from tests.live.soak.events import FABRIC_KINDS, draw_events
from tests.live.soak.playing import lay_out, play
from tests.live.soak.sites import PluginSite

# Job lists are rare here, since each waits for a long search.
KINDS = {kind: 4 * times for kind, times in FABRIC_KINDS.items()} | {"jobs": 1}

# What the last quarter of a life may hold beyond the second. The first is for warming up. In 1,000
# events, that finds a leak of 0.5 kB an event in OpenSM, and of 4 kB in the engine.
ALLOWED_GROWTH = {
    "OpenSM, kB": 256,
    "engine, kB": 2048,
    "OpenSM's open files": 0,
    "engine's open files": 0,
    "OpenSM's threads": 0,
    "engine's threads": 0,
    "files in the folder": 0,
    "folder without logs, kB": 16,
}


class Life(NamedTuple):
    samples: list[dict[str, float]]
    faults: list[str]

    def quarters(self, name):
        """The median of each quarter of the life."""
        values, size = [sample[name] for sample in self.samples], len(self.samples) / 4
        return [median(values[round(n * size) : round((n + 1) * size)]) for n in range(4)]

    def growth(self):
        """Name all that has grown."""
        found = []
        for name, allowed in ALLOWED_GROWTH.items():
            _, second, _, last = self.quarters(name)
            if last - second > allowed:
                found.append(f"{name} grew from {second:g} to {last:g}")
        return found


def live_through(fabric, scratch, count, seed, lmc=0, search_seconds=1):
    net_file, layout = lay_out(fabric, scratch)
    site = PluginSite(net_file, Path(scratch, "optnet"), lmc, search_seconds)
    samples, faults, engines = [], [], set()
    with site.subnet:
        for number, outcome in enumerate(play(site, draw_events(layout, count, seed, KINDS))):
            faults += [f"event {number}, {outcome.event.name}: {one}" for one in outcome.faults]
            engines.add(site.engine().pid)
            samples.append(_sample(site))
    if len(engines) > 1:
        faults.append(f"the engine was started {len(engines)} times")
    return Life(samples, faults + site.complaints())


def _sample(site):
    sample = {}
    manager = psutil.Process(site.subnet.manager.pid)
    for name, process in (("OpenSM", manager), ("engine", site.engine())):
        memory = process.memory_info()  # The kernel drops and loads shared pages as it likes.
        sample[f"{name}, kB"] = (memory.rss - memory.shared) // 1024
        sample[f"{name}'s open files"] = process.num_fds()
        sample[f"{name}'s threads"] = process.num_threads()
    sizes, logs = [], []
    # This is first written when a long search pays, which may be late. Then it is overwritten.
    found = site.folder / FOUND
    for path in set(site.folder.rglob("*")) - {found, found / "best.npz"}:
        with suppress(FileNotFoundError):  # A draft may be renamed meanwhile.
            (logs if path.name.startswith("engine.log") else sizes).append(path.stat().st_size)
    sample["files in the folder"] = len(sizes)
    sample["folder without logs, kB"] = sum(sizes) // 1024
    sample["logs, kB"] = sum(logs) // 1024
    return sample
