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
from optnet.infiniband.net_file import write_net_file
from optnet.routing.levels import is_cluster
from tests.infiniband import running as live
from tests.subnet import Subnet

KINDS = {"hardware": 0.8, "sick": 0.1, "jobs": 0.05, "restart": 0.025, "failover": 0.025}
SANITIZERS = "-Werror -g -fsanitize=address,undefined -fno-sanitize-recover=all"


class Found(NamedTuple):
    events: Counter
    faults: list[str]
    over_fresh: float  # the last tables' figure, over that of `optnet route`
    megabytes: list[tuple[int, float, float]]  # a manager's ID, its memory and its engine's


class Soak:
    def __init__(self, fabric, scratch, search_seconds, sanitized=True):
        self.fabric, self.scratch, self.folder = fabric, Path(scratch), Path(scratch, "plugin")
        self.seconds, self.sanitized = search_seconds, sanitized
        self.faults, self.sick = [], set()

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
        return Found(Counter(kinds.tolist()), self.faults, over_fresh, memory)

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

    def _judge(self, event, may_repeat=True):
        """A sweep of optnet's own may rewrite the dumps, so the manager is held between sweeps."""
        subnet, manager = self.subnet, psutil.Process(self.subnet.manager.pid)
        while True:
            manager.suspend()
            if (
                "SUBNET UP"
                in subnet.log.read_text(errors="replace").rpartition("entries changed")[2]
            ):
                break
            manager.resume()
            time.sleep(0.02)
        if may_repeat and self._fell_within_the_sweep():
            manager.resume()
            subnet.sweep()
            return self._judge(event, may_repeat=False)
        try:
            if live.loops(subnet):
                self.faults.append(f"{event}: a credit loop")
        except AssertionError as error:
            self.faults.append(f"{event}: {error}")
            shutil.copytree(subnet.folder, self.scratch / event)
            shutil.copy(self.folder / "fabric.topo", self.scratch / event)
        if (router := json.loads((self.folder / "sweep.json").read_text())["router"]) != "optnet":
            self.faults.append(f"{event}: routed by {router}")
        manager.resume()

    def _fell_within_the_sweep(self):
        """Then OpenSM ends it with other cables than it routed, and the next sweep counts."""
        routed = len(re.findall(r"^\[", (self.folder / "fabric.topo").read_text(), re.M))
        return routed != (self.subnet.folder / "opensm-subnet.lst").read_text().count("\n")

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
