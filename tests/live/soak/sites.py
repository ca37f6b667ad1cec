"""A site that meets events with OpenSM's ftree, and one that meets them with the plug-in."""

import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path
from unittest.mock import patch

import psutil

from benchmarks.common import optnet
from optnet.live.status import read_status
from tests.live.soak.events import MANAGER_KINDS, Layout, Situation
from tests.live.writes.judged_subnet import ONLY_WHEN_ASKED, JudgedSubnet

SANITIZERS = "-Werror -g -fsanitize=address,undefined -fno-sanitize-recover=all"
SETTLE_SECONDS = 3  # Events follow each other faster, so only a quiet spell gets a long search.
NOTICE_SECONDS = 1  # for the engine to see that the job list has changed


class FtreeSite:
    """It drains a top switch by its roots. ftree can drain nothing else, so that is unplugged."""

    def __init__(self, net_file, scratch, lmc=0):
        self.scratch, self.subnet = Path(scratch), JudgedSubnet(net_file, Path(scratch, "subnet"))
        self.layout, self.now = Layout(self.subnet.judge.hardware), Situation()
        self.roots, self.settings = self.scratch / "roots", self.scratch / "site.conf"
        self._unplugged = set()
        self._write_roots(())
        engine = "ftree" if self.layout.is_tree else "updn"
        own = f"routing_engine {engine}\nroot_guid_file {self.roots}\nlmc {lmc}\n"
        self.settings.write_text(own + ONLY_WHEN_ASKED)

    def start(self):
        self.subnet.start_manager("-F", self.settings)
        self.subnet.join_all()

    def meet(self, event):
        """Let the event happen, and return when the manager has done all that it does at once."""
        subnet, before, self.now = self.subnet, self.now, event.after
        commands = self._plug(self._out_of_the_fabric())
        commands += [f"Error {part} 100 21" for part in self.now.sick if part not in before.sick]
        commands += [f"Error {part} 0" for part in before.sick if part not in self.now.sick]
        if event.kind == "reboot":
            (cable,) = self.layout.cables_of([event.part])
            commands += [f"Unlink {cable}", f"ReLink {cable}"]
        subnet.console(*commands)
        self.write_files()
        if event.kind in MANAGER_KINDS:
            self._change_manager(event.kind)
        elif event.kind == "quiet":
            self._stay_quiet()
        else:
            subnet.sweep()
        subnet.join_all()

    def false_status(self):
        """All that the manager's status says wrongly of the situation. ftree has no status."""
        return []

    def _out_of_the_fabric(self):
        drained = [part for part in self.now.drained if part not in self.layout.roots]
        return [*self.now.unplugged, *drained]

    def _plug(self, parts):
        """Return the commands after which exactly the cables of these parts are out."""
        before, self._unplugged = self._unplugged, self.layout.cables_of(parts)
        commands = [f"Unlink {cable}" for cable in sorted(self._unplugged - before)]
        return commands + [f"ReLink {cable}" for cable in sorted(before - self._unplugged)]

    def write_files(self):
        """Write the files that tell the manager of the situation."""
        self._write_roots(self.now.drained)

    def _write_roots(self, drained):
        roots = [root for root in self.layout.roots if root not in drained]
        _put(self.roots, [f"0x{root.node[2:]}" for root in roots])

    def _change_manager(self, _):
        self.subnet.stop_manager(self.subnet.manager)
        self.subnet.start_manager("-F", self.settings)

    def _stay_quiet(self):
        """ftree does nothing between sweeps."""


class PluginSite(FtreeSite):
    """It starts under ftree, from which the plug-in takes over."""

    def __init__(self, net_file, scratch, lmc=0, search_seconds=1, is_sanitized=False):
        super().__init__(net_file, scratch, lmc)
        self.jobs, self.drained = self.scratch / "jobs.csv", self.scratch / "drained"
        self._search_seconds, self._is_sanitized = search_seconds, is_sanitized
        self.write_files()
        self.folder, self._managers = self.scratch / "plugin-0", 0
        self._build()
        self._unused = shutil.copytree(self.folder, self.scratch / "unused")
        self._stale, self._unseen, self._unseen_roots = self._unused, (), ()
        if is_sanitized:
            self._watch_with_sanitizers()

    def start(self):
        self._take_over_from_ftree()
        self.subnet.join_all()
        self.settle()

    def meet(self, event):
        super().meet(event)
        if event.kind == "jobs":  # A sweep waits for what the engine does about the list at once.
            time.sleep(NOTICE_SECONDS)
            self.subnet.sweep()
        self.settle()

    def meet_without_engine(self, event):
        """Kill the engine, so that the library meets the event. Then let the engine start again."""
        program, last_sweep = self.folder / "engine", self.folder / "sweep.json"
        program.chmod(0o600)
        self.engine().kill()
        super().meet(event)
        program.chmod(0o700)
        self.subnet.wait_until(lambda: json.loads(last_sweep.read_text())["router"] == "optnet")
        self.settle()

    def settle(self):
        """Wait until the plug-in has no step left. Its long search is not waited for."""
        judge, facts = self.subnet.judge, self.folder / "state/routing.json"

        def is_settled():
            judge.catch_up()
            sweeps, asked = judge.sweeps, self.folder / "fabric.topo"
            if judge.is_sweeping or not facts.exists():
                return False
            is_fresh = facts.stat().st_mtime_ns >= asked.stat().st_mtime_ns
            is_over = is_fresh and not json.loads(facts.read_text())["is_under_way"]
            judge.catch_up()
            return is_over and not judge.is_sweeping and judge.sweeps == sweeps

        self.subnet.wait_until(is_settled)

    def false_status(self):
        """Each drain is over by now. Sick adapters need attention, and so does a drained part
        or a root that this folder has never seen, since it cannot be told from a misspelt one.
        """
        status = self._status_between_sweeps()
        wrong = [words for words in status["attention"] if "as sick" not in words]
        still_out = [p for p in self._unseen if self.layout.cables_of([p]) <= self._unplugged]
        self._unseen = [part for part in still_out if part in self.now.drained]
        for doubt in [words for words in wrong if "Check the name" in words][: len(self._unseen)]:
            wrong.remove(doubt)
        self._unseen_roots = [root for root in self._unseen_roots if root in self.now.unplugged]
        for root in self._unseen_roots:
            wrong = [words for words in wrong if not _doubts_root(words, root)]
        judge = self.subnet.judge
        sick = [port for port in judge.hardware.sick if judge.hardware.is_plugged(port)]
        if len(status["sick_ports"]) != len(sick):
            wrong.append(f"{status['sick_ports']} are sick, and not {len(sick)} ports")
        drains = [one for one in status["drains"] if one["state"] not in ("drained", "absent")]
        for doubted in [one for one in drains if one["state"] == "refused"][: len(self._unseen)]:
            drains.remove(doubted)
        return wrong + [str(one) for one in drains]

    def _status_between_sweeps(self):
        """The long search may start a sweep at any time, in which a drain is rightly unknown."""
        judge = self.subnet.judge
        while True:
            self.settle()
            sweeps, status = judge.sweeps, read_status(self.folder)
            judge.catch_up()
            if judge.sweeps == sweeps and not judge.is_sweeping:
                return status

    def engine(self):
        (engine,) = psutil.Process(self.subnet.manager.pid).children()
        return engine

    def complaints(self):
        """What the sanitizers have reported, and the tracebacks of all the engines."""
        found = [path.read_text()[:2000] for path in self.scratch.glob("sanitizer.*")]
        logs = sorted(self.scratch.glob("plugin-*/engine.log"))
        return found + [f"a traceback in {log}" for log in logs if "Traceback" in log.read_text()]

    def _build(self):
        flags = ["--site", self.settings, "--drained", self.drained]
        if self._search_seconds:
            flags += ["--allocations", self.jobs]
        flags += ["--search", self._search_seconds, "--settle", SETTLE_SECONDS, "--timeout", 30]
        with patch.dict(os.environ, CFLAGS=SANITIZERS if self._is_sanitized else "-Werror"):
            built = optnet("plugin", "--out", self.folder, *flags)
        assert built.status == 0, built

    def _watch_with_sanitizers(self):
        subnet, report = self.subnet, f"log_path={self.scratch / 'sanitizer'}"
        runtime = subprocess.check_output(["cc", "-print-file-name=libasan.so"], text=True)
        subnet.preloaded.insert(0, runtime.strip())
        # OpenSM itself frees little when it ends, and ibsim's stand-in for the port reads past
        # its own buffers, and answers before a write returns. No code of ours runs beneath those.
        others = self.scratch / "others"
        others.write_text("interceptor_via_lib:libumad2sim.so\ninterceptor_via_lib:libibumad.so\n")
        options = f"{report}:detect_leaks=0:quarantine_size_mb=8:suppressions={others}"
        subnet.environment |= {"ASAN_OPTIONS": options, "UBSAN_OPTIONS": report}

    def _out_of_the_fabric(self):
        return self.now.unplugged

    def write_files(self):
        now = self.now
        self._write_roots(now.drained_as_roots)
        listed = [part for part in now.drained if part not in now.drained_as_roots]
        _put(self.drained, [f"0x{part.node[2:]} {part.port or ''}" for part in listed])
        rows = [f"{number},{guid:#x}" for number, job in enumerate(now.jobs) for guid in job]
        _put(self.jobs, ["job,host", *rows] if rows else [])

    def _change_manager(self, kind):
        """A standby runs on the other machine. A stale copy dates from the last change."""
        subnet, stale = self.subnet, self._stale
        engine, has_died = self.engine(), kind in ("failover", "stale standby")
        with subnet.between_sweeps():
            subnet.manager.send_signal(signal.SIGKILL if has_died else signal.SIGTERM)
        subnet.stop_manager(subnet.manager, signal.SIGCONT)
        subnet.wait_until(lambda: _has_ended(engine))
        self._stale = shutil.copytree(self.folder, self.scratch / f"copy-{self._managers}")
        if has_died:
            subnet.run("sminfo")  # Only now does ibsim notice that the manager is gone.
            if not subnet.environment.pop("SIM_HOST", None):
                subnet.environment["SIM_HOST"] = self.layout.standby.port.node
        if kind in ("takeover", "stale standby"):
            self._unseen = self.now.drained
            self._unseen_roots = [root for root in self.layout.roots if root in self.now.unplugged]
        if kind == "takeover":
            self._take_over_from_ftree()
        else:
            self._start_from({"failover": self._stale, "stale standby": stale}.get(kind))

    def _take_over_from_ftree(self):
        """What ftree writes is not held against the plug-in, which starts with no state."""
        self._write_roots(self.now.drained)
        FtreeSite.start(self)
        self.subnet.stop_manager(self.subnet.manager)
        self.subnet.judge.verdict()
        self.write_files()
        self._start_from(self._unused)

    def _start_from(self, copy):
        """Start OpenSM with a new folder that is made from this copy, or else with the same one."""
        self._managers += 1
        if copy:
            self.folder = shutil.copytree(copy, self.scratch / f"plugin-{self._managers}")
            (self.folder / "engine.log").unlink(missing_ok=True)
        self.subnet.environment["LD_LIBRARY_PATH"] = str(self.folder)
        self.subnet.start_manager("-F", self.folder / "opensm.conf")

    def _stay_quiet(self):
        """Wait until a long search would have begun, and has ended."""
        time.sleep(SETTLE_SECONDS + 1)
        self.subnet.wait_until(lambda: not self.engine().children(), 90 + 3 * self._search_seconds)
        self.subnet.sweep()


def _doubts_root(words, root):
    return "which no switch of this fabric has had" in words and root.node[2:] in words


def _put(path, lines):
    """Replace a file in one step, if its text changes."""
    text = "".join(f"{line}\n" for line in lines)
    if not path.exists() or path.read_text() != text:
        path.with_suffix(".new").write_text(text)
        path.with_suffix(".new").replace(path)


def _has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
