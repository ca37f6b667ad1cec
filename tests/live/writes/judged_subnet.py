"""A subnet on ibsim whose managers' writes are all recorded and judged."""

import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp

import psutil

from optnet.network.formats.ibnetdiscover import write_net_file
from tests.live.writes.judge import Judge
from tests.opensm.running import manager_lid
from tests.subnet import Subnet

RECORDER = Path(__file__).with_name("recorder.c")
ONLY_WHEN_ASKED = "sweep_on_trap FALSE\nsweep_interval 0\n"


class JudgedSubnet(Subnet):
    """Every OpenSM of `start_manager` is recorded. `judge.verdict()` says what they have done."""

    def __init__(self, net_file, folder):
        super().__init__(net_file, folder)
        self.record, self.manager = self.folder / "writes.record", None
        self.record.write_text("")
        self.judge = Judge(net_file, self.record)
        library = self.folder / "recorder.so"
        flags = "-shared", "-fPIC", "-Wall", "-Werror"
        subprocess.run(["cc", *flags, "-o", library, RECORDER], check=True)
        # LD_PRELOAD cannot hold a path with spaces, and clients run in this folder.
        self.preloaded = [f"./{library.name}"]
        self.environment["RECORD_OF_WRITES"] = str(self.record.resolve())

    def console(self, *commands):
        """The commands take effect between two sweeps, so their place among the writes is known."""
        if commands:
            with self.between_sweeps(), self.record.open("a") as record:
                super().console(*commands)
                record.write(f"{time.monotonic():.6f} console {';'.join(commands)}\n")
            self.judge.catch_up()

    @contextmanager
    def between_sweeps(self):
        """Hold the manager still, at a moment when it is not sweeping."""
        if self.manager not in self.processes:
            yield
            return
        manager = psutil.Process(self.manager.pid)

        def is_held():
            if self._is_sweeping():
                return False
            manager.suspend()
            self.wait_until(lambda: manager.status() == psutil.STATUS_STOPPED)
            if has_begun := self._is_sweeping():
                manager.resume()
            return not has_begun

        self.wait_until(is_held)
        try:
            yield
        finally:
            self.manager.send_signal(signal.SIGCONT)

    def _is_sweeping(self):
        self.judge.catch_up()
        return self.judge.is_sweeping

    def sweep(self):
        """One heavy sweep that begins from now on."""
        with self.between_sweeps():
            before = self.judge.sweeps
            self.manager.send_signal(signal.SIGHUP)
        self.wait_until(lambda: not self._is_sweeping() and self.judge.sweeps > before)

    def join_all(self):
        """Let the hosts that are up join the broadcast group, if they are not in it, and sweep."""
        self.judge.catch_up()
        members = set().union(*self.judge.members.values())
        if guids := [host.guid for host in self.judge.links.hosts if host not in members]:
            self.ask("join", [manager_lid(self), *guids])
            self.sweep()


@contextmanager
def judged(fabric, folder, *commands, options=()):
    """As `running`: OpenSM with the folder's settings, after these commands to ibsim."""
    folder = Path(folder).resolve()
    with (folder / "opensm.conf").open("a") as settings:
        settings.write(ONLY_WHEN_ASKED)
    write_net_file(fabric, folder.with_suffix(".net"))
    with JudgedSubnet(folder.with_suffix(".net"), mkdtemp(dir=folder.parent)) as subnet:
        subnet.console(*commands)
        subnet.environment["LD_LIBRARY_PATH"] = str(folder)
        subnet.start_manager("-F", folder / "opensm.conf", *options)
        yield subnet
