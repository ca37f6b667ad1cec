"""Random events on ibsim under the plug-in. After each, ibdmchk judges what OpenSM has loaded."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import psutil

from benchmarks.clusters import slowdown
from benchmarks.common import optnet
from benchmarks.live_sweeps import random_events
from optnet import load_design, load_fabric, route_with
from optnet.live.options import ANSWER
from optnet.live.protocol import HEADER
from optnet.network.formats.ibnetdiscover import write_net_file
from optnet.routing.levels import is_cluster
from tests.opensm import running as live
from tests.subnet import Subnet

KINDS = {"hardware": 0.8, "sick": 0.1, "jobs": 0.05, "restart": 0.025, "failover": 0.025}
SANITIZERS = "-Werror -g -fsanitize=address,undefined -fno-sanitize-recover=all"


class Found(NamedTuple):
    events: Counter
    faults: list[str]
    pruned: int  # sweeps that were judged without multicast, and again after the next
    over_fresh: float  # the last tables' figure, over that of `optnet route`
    megabytes: list[tuple[int, float, float]]  # a manager's ID, its memory and its engine's


class Soak:
    def __init__(self, fabric, scratch, search_seconds, sanitized=True):
        self.fabric, self.scratch, self.folder = fabric, Path(scratch), Path(scratch, "plugin")
        self.seconds, self.sanitized = search_seconds, sanitized
        self.faults, self.sick, self.pruned = [], set(), 0

    def run(self, count, seed):
        self.rng = rng = np.random.default_rng(seed)
        kinds = rng.permutation(
            [k for k, share in KINDS.items() for _ in range(round(count * share))]
        )
        hardware, memory = random_events(self.fabric, count, seed), []
        write_net_file(self.fabric, self.scratch / "fabric.net")
        self._build("--allocations", self.scratch / "jobs.csv")
        with Subnet(self.scratch / "fabric.net", self.scratch / "subnet") as self.subnet:
            self._start_manager()
            for number, kind in enumerate(kinds):
                if kind == "hardware":
                    self.subnet.console(*next(hardware).commands)
                else:
                    getattr(self, f"_{kind}")()
                self.subnet.sweep()
                self._judge(f"event {number}, {kind}")
                manager = psutil.Process(self.subnet.manager.pid)
                sizes = (one.memory_info().rss / 2**20 for one in (manager, *manager.children()))
                memory.append((manager.pid, *sizes))
            over_fresh = self._settled_over_fresh()
        self.faults += [path.read_text()[:2000] for path in self.scratch.glob("sanitizer.*")]
        self.faults += ["a traceback"] * ("Traceback" in (self.folder / "engine.log").read_text())
        return Found(Counter(kinds.tolist()), self.faults, self.pruned, over_fresh, memory)

    def _build(self, *flags):
        with patch.dict(os.environ, CFLAGS=SANITIZERS * self.sanitized):
            times = "--search", self.seconds, "--settle", 1, "--time", 0.5, "--timeout", 30
            assert optnet("plugin", "--out", self.folder, *times, *flags).status == 0

    def _start_manager(self, words="SUBNET UP"):
        subnet, report = self.subnet, f"log_path={self.scratch / 'sanitizer'}"
        runtime = subprocess.check_output(["cc", "-print-file-name=libasan.so"], text=True).strip()
        subnet.preloaded = [runtime] * self.sanitized
        subnet.environment |= {"LD_LIBRARY_PATH": str(self.folder), "UBSAN_OPTIONS": report}
        # OpenSM itself frees little when it ends, and ibsim's stand-in for the port reads past
        # its own buffers, and answers before a write returns. No code of ours runs beneath those.
        others = self.scratch / "others"
        others.write_text("interceptor_via_lib:libumad2sim.so\ninterceptor_via_lib:libibumad.so\n")
        options = f"{report}:detect_leaks=0:quarantine_size_mb=8:suppressions={others}"
        subnet.environment["ASAN_OPTIONS"] = options
        quiet = (
            self.folder / "opensm.conf"
        ).read_text() + "sweep_on_trap FALSE\nsweep_interval 0\n"
        (self.scratch / "opensm.conf").write_text(quiet)
        subnet.start_manager("-F", self.scratch / "opensm.conf", words=words)
        live.join_broadcast(subnet, load_fabric(self.folder / "fabric.topo"))

    def _sick(self):
        is_mended = self.rng.random() * 3 < len(self.sick)
        host = min(self.sick) if is_mended else int(self.rng.integers(1, self.fabric.host_count))
        self.sick = self.sick - {host} if is_mended else self.sick | {host}
        self._set_errors([host], 0 if is_mended else 100)

    def _set_errors(self, hosts, rate):
        guids = self.fabric.host_addresses["node_guid"][list(hosts)]
        self.subnet.console(*(f'Error "H-{guid:016x}"[1] {rate} 21' for guid in guids))

    def _jobs(self):
        names = self.rng.permutation(live.discover(self.subnet).host_names)
        rows = "".join(f"{rank // 6},{name}\n" for rank, name in enumerate(names))
        (self.scratch / "new.csv").write_text("job,host\n" + rows)
        (self.scratch / "new.csv").replace(self.scratch / "jobs.csv")

    def _restart(self):
        self.subnet.stop_manager(self.subnet.manager)
        self._start_manager()

    def _failover(self):
        """The manager dies, and another starts from a copy of its folder."""
        live.settle(self.subnet, self.folder)
        self.subnet.stop_manager(self.subnet.manager, signal.SIGKILL)
        time.sleep(0.5)
        copy = self.folder.with_name("plugin" if self.folder.name == "standby" else "standby")
        shutil.rmtree(copy, ignore_errors=True)
        self.folder = Path(shutil.copytree(self.folder, copy))
        self._start_manager()

    def _judge(self, event):
        """A sweep of optnet's own may rewrite the dumps, so the manager is held between sweeps."""
        subnet, manager = self.subnet, psutil.Process(self.subnet.manager.pid)
        while True:
            manager.suspend()
            if self._is_between_sweeps():
                break
            manager.resume()
            time.sleep(0.02)
        is_outdated, is_pruned = self._fell_within_the_sweep(), self._has_pruned_multicast()
        if is_pruned:  # ibdmchk would stop at that, and look for no loop
            (subnet.folder / "opensm.mcfdbs").write_text("")
        try:
            if not is_outdated and live.loops(subnet):
                self.faults.append(f"{event}: a credit loop")
        except AssertionError as error:
            self.faults.append(f"{event}: {error}")
            shutil.copytree(subnet.folder, self.scratch / event)
        if (router := json.loads((self.folder / "sweep.json").read_text())["router"]) != "optnet":
            self.faults.append(f"{event}: routed by {router}")
        manager.resume()
        if is_outdated or is_pruned:
            self.pruned += is_pruned
            subnet.sweep()
            self._judge(event)

    def _is_between_sweeps(self):
        log = self.subnet.log.read_text(errors="replace")
        files = self.folder / "fabric.topo", self.subnet.folder / "opensm-subnet.lst"
        asked, dumped = (file.stat().st_mtime_ns for file in files)
        return asked <= dumped and "SUBNET UP" in log.rpartition("entries changed")[2]

    def _fell_within_the_sweep(self):
        """Then OpenSM ends it with other cables than it routed, and the next sweep counts."""
        routed = re.findall(r'^\[\d+\]\t"S-', (self.folder / "fabric.topo").read_text(), re.M)
        dump = (self.subnet.folder / "opensm-subnet.lst").read_text()
        return len(routed) != len(re.findall(r"^\{ SW.* \{ SW.*LOG=(?!DWN)", dump, re.M))

    def _has_pruned_multicast(self):
        """As in the step between two multicast trees."""
        *_, is_pruned, _, _ = HEADER.unpack_from((self.folder / ANSWER).read_bytes())
        return bool(is_pruned)

    def _settled_over_fresh(self):
        """With the job list given up, as a fresh `route` has none."""
        subnet = self.subnet
        self._set_errors(self.sick, 0)
        subnet.stop_manager(subnet.manager)
        self._build()
        log = self.folder / "engine.log"
        searches = log.read_text().count("long search found")
        self._start_manager()
        subnet.wait_until(lambda: log.read_text().count("long search found") > searches, 600)
        time.sleep(2)
        live.settle(subnet, self.folder)
        self._judge("the end")
        loaded = route_with(live.discover(subnet), str(subnet.folder / "opensm-lfts.dump"))
        fresh = self.scratch / "fresh"
        optnet("route", subnet.folder / "live.topo", "--out", fresh, "--time", self.seconds)
        measure = slowdown if is_cluster(loaded.fabric) else lambda design: design.peak_load()
        return measure(loaded) / measure(load_design(fresh))
