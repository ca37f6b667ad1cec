"""A simulated InfiniBand subnet on local sockets, for the real OpenSM and its tools."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import uuid
from pathlib import Path

SEARCH_PATH = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", "/sbin"])
PROGRAMS = ("ibsim", "opensm", "saquery", "ibnetdiscover", "dump_fts", "ibdmchk", "cc")
SHIM = next(iter(sorted(Path("/usr").glob("lib*/*/umad2sim/libumad2sim.so"))), None)
SA_CLIENT = Path(__file__).with_name("sa_client.py")
INSTALLED = (
    SHIM is not None
    and all(shutil.which(name, path=SEARCH_PATH) for name in PROGRAMS)
    and Path("/usr/include/infiniband/opensm").is_dir()
)


class Subnet:
    def __init__(self, net_file, folder, ibsim="ibsim"):
        self.folder, self.processes = Path(folder), []
        self.folder.mkdir(parents=True, exist_ok=True)
        self.log, self.preloaded = self.folder / "opensm.log", []
        self.environment = os.environ | {
            "PATH": SEARCH_PATH,
            "IBSIM_SOCKNAME": f"optnet-{uuid.uuid4().hex[:12]}",
            "OSM_CACHE_DIR": str(self.folder),
            "OSM_TMP_DIR": str(self.folder),
        }
        self.simulator = [ibsim, "-s", "-N", "16384", "-S", "2048", "-P", "140000", net_file]

    def __enter__(self):
        self._start(["stdbuf", "-oL", *self.simulator], self.environment, "ibsim", subprocess.PIPE)
        name = self.environment["IBSIM_SOCKNAME"]
        self.wait_until(lambda: f"{name}:ctl" in Path("/proc/net/unix").read_text())
        return self

    def __exit__(self, *_):
        for process in reversed(self.processes):
            process.kill()
            process.communicate()

    def run(self, *command, timeout=60):
        """Run a client of the subnet, and return what it prints."""
        done = subprocess.run(
            command,
            env=self._client(),
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        return done.stdout

    def route_once(self, *options, timeout=600):
        """Run OpenSM for one sweep, with its dumps, and return its log."""
        self.run("opensm", "-o", "-e", "-D", "0x43", "-f", self.log, *options, timeout=timeout)
        return self.log.read_text(errors="replace")

    def start_manager(self, *options, words="SUBNET UP"):
        """Leave OpenSM running, so that it answers queries."""
        before = len(self.said(words))
        command = ["opensm", "-d", "2", "-D", "0x43", "-f", self.log, *options]
        self._start(command, self._client(self.preloaded), console=subprocess.PIPE)
        self.manager = self.processes[-1]
        self.wait_for(words, before + 1)

    def stop_manager(self, manager, how=signal.SIGTERM):
        self.processes.remove(manager)
        manager.send_signal(how)
        manager.communicate(timeout=60)

    def said(self, words):
        """The lines of OpenSM's log that hold the words."""
        text = self.log.read_text(errors="replace") if self.log.exists() else ""
        return [line for line in text.splitlines() if words in line]

    def wait_for(self, words, times=1):
        self.wait_until(lambda: len(self.said(words)) >= times)

    def console(self, *commands):
        """Such as `Unlink "name"[port]`. It returns when ibsim has carried them out."""
        mark, printed = f"#{uuid.uuid4().hex}", self.folder / "ibsim.out"
        self.processes[0].stdin.write("\n".join([*commands, mark, ""]).encode())
        self.processes[0].stdin.flush()
        self.wait_until(lambda: mark in printed.read_text(errors="replace"))

    def sweep(self):
        """One heavy sweep, up to its dumps."""
        before = len(self.said("SUBNET UP"))
        self.manager.send_signal(signal.SIGHUP)
        self.wait_for("SUBNET UP", before + 1)

    def ask(self, question, numbers):
        """See tests/sa_client.py."""
        return json.loads(self.run(sys.executable, "-I", SA_CLIENT, question, *map(str, numbers)))

    def service_level(self, source_lid, destination_lid):
        answer = self.run("saquery", "-p", "--src-to-dst", f"{source_lid}:{destination_lid}")
        return int(re.search(r"\bsl\.+(0x[0-9a-fA-F]+)", answer)[1], 16)

    def _client(self, preloaded=()):
        return self.environment | {"LD_PRELOAD": " ".join([*preloaded, str(SHIM)])}

    def _start(self, command, environment, name="opensm", console=subprocess.DEVNULL):
        with (self.folder / f"{name}.out").open("w") as output:
            streams = {"stdin": console, "stdout": output, "stderr": output}
            self.processes.append(
                subprocess.Popen(command, env=environment, cwd=self.folder, **streams)
            )

    def wait_until(self, ready, seconds=90):
        deadline = time.monotonic() + seconds
        while not ready():
            if time.monotonic() > deadline or self.processes[-1].poll() is not None:
                self.__exit__()
                raise RuntimeError(
                    f"{self.processes[-1].args[0]} does not go on: see {self.folder}"
                )
            time.sleep(0.005)


def has_credit_loop(arguments, folder):
    """ibdmchk crashes after every completed check, so its words count and its status does not."""
    command = ["stdbuf", "-oL", "ibdmchk", *map(str, arguments)]
    done = subprocess.run(
        command, env={"PATH": SEARCH_PATH}, cwd=folder, capture_output=True, text=True, timeout=300
    )
    clean, looped = "-I- no credit loops found", "-E- credit loops in routing"
    assert (clean in done.stdout) != (looped in done.stdout), done.stdout[-2000:]
    assert "missing paths" not in done.stdout, done.stdout[-2000:]
    return looped in done.stdout
