"""The commands of docs/plugin.md, run as they stand there, on a simulated subnet."""

import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from optnet import load_fabric
from tests.live.managers import STANDBY, engines_used, hosts_are_routed, simulated
from tests.opensm.running import discover, loaded_ports, needs_opensm, settle, switch_id
from tests.subnet import SHIM
from tests.support import CASES, ROOT, require_programs

pytestmark = needs_opensm
DEBIANS_UNIT = "[Service]\nExecStart=/usr/sbin/opensm --guid %I --log_file /var/log/opensm.%I.log\n"
# ibsim never times a packet out, so no manager may ask another that is just being restarted.
SITE = (
    "routing_engine ftree\nsweep_on_trap FALSE\nsweep_interval 0\nsminfo_polling_timeout 3600000\n"
)


def blocks_by_section():
    """The page's blocks of commands, under the heading of each section that has any."""
    parts = re.split(r"(?m)^## (.*)\n", (ROOT / "docs/plugin.md").read_text())
    found = {
        heading: re.findall(r"(?ms)^```bash\n(.*?)^```", text)
        for heading, text in zip(parts[1::2], parts[2::2], strict=True)
    }
    return {heading: blocks for heading, blocks in found.items() if blocks}


class Machine:
    """A host of the subnet whose /etc and /var lie in a folder, with a stand-in for systemd."""

    def __init__(self, name, subnet, fabric, host, settings):
        self.root, self.subnet = Path(name).resolve(), subnet
        self.place = {"SIM_HOST": f"H-{fabric.host_addresses['node_guid'][host]:016x}"}
        self.unit = f"opensm@0x{fabric.host_addresses['port_guid'][host]:016x}"
        self.folder, self.opensm = self.root / "var/lib/optnet", None
        self.first_words = "SUBNET UP" if name == "master" else STANDBY
        for folder in ("etc/opensm", "var/lib/prometheus/node-exporter"):
            (self.root / folder).mkdir(parents=True)
        self.site = self.root / "etc/opensm/opensm.conf"
        self.site.write_text(f"{SITE}{settings}\n")
        self._unit_text = DEBIANS_UNIT
        self._restart()

    def run(self, block):
        """Run a block in one shell, and return what it prints."""
        script = re.sub(r"(?<= )/(etc|var)/", rf"{self.root}/\1/", block)
        script = script.replace("master:/", f"{self.root.with_name('master')}/")
        optnet = (
            "import pathlib, optnet.opensm.site as site, optnet.cli.app as app; "
            f"site.USUAL_FOLDER = pathlib.Path({str(self.site.parent)!r}); app.main()"
        )
        stand_ins = (
            f'optnet() {{ {shlex.join([sys.executable, "-c", optnet])} "$@"; }}\n'
            f'ibstat() {{ LD_PRELOAD={SHIM} command ibstat "$@"; }}\n'
            'systemctl() { echo "systemctl $*"; read -r; }\n'
            'sleep() { [ $SECONDS -lt 120 ] || exit 1; command sleep "$@"; }\n'
        )
        printed = []
        with subprocess.Popen(
            ["bash", "-ec", stand_ins + script],
            env=self.subnet.environment | self.place | {"PYTHONPATH": str(ROOT)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as shell:
            for line in shell.stdout:
                printed.append(line)
                if line.startswith("systemctl "):
                    self._systemctl(*line.split()[1:])
                    print(file=shell.stdin, flush=True)
        assert shell.returncode == 0, block + "".join(printed[-20:])
        return "".join(printed)

    def _systemctl(self, verb, *units):
        if verb == "daemon-reload":
            drop_ins = (self.root / f"etc/systemd/system/{self.unit}.service.d").glob("*.conf")
            self._unit_text = DEBIANS_UNIT + "".join(map(Path.read_text, drop_ins))
        else:
            assert (verb, *units) == ("restart", self.unit)
            self._restart()

    def _restart(self):
        """Start OpenSM as the unit says, but with the subnet's log and this machine's /etc."""
        subnet = self.subnet
        if self.opensm:
            subnet.stop_manager(self.opensm)
        text = self._unit_text.replace("%I", self.unit.partition("@")[2])

        def words_of(key):
            return [shlex.split(value) for value in re.findall(rf"(?m)^{key}=(.*)", text)]

        for command in words_of("ExecStartPre"):
            subprocess.run(command, check=True)
        *command, flag, _ = words_of("ExecStart")[-1]
        assert command[0] == "/usr/sbin/opensm" and flag == "--log_file"
        variables = dict(one.split("=", 1) for (one,) in words_of("Environment"))
        usual, subnet.environment = subnet.environment, subnet.environment | self.place | variables
        settings = [] if "-F" in command else ["-F", self.site]
        subnet.start_manager(*settings, *command[1:], words=self.first_words)
        self.opensm, subnet.environment = subnet.manager, usual


def hosts_routed_through(subnet, name):
    """The number of hosts to which some leaf forwards by the switch of this name."""
    fabric = discover(subnet)
    leaves = np.unique(fabric.host_switch)
    taken = fabric.channels.at[leaves, loaded_ports(subnet, fabric)[: fabric.host_count, leaves]]
    leads_there = (taken >= 0) & (fabric.channels.target[taken] == fabric.switch_names.index(name))
    return leads_there.any(axis=1).sum()


@pytest.fixture
def fabric(tmp_path, monkeypatch):
    require_programs("scp", "ibstat")
    monkeypatch.chdir(tmp_path)
    return load_fabric(CASES / "clusters/perfect.topo")


@pytest.mark.slow
def test_moving_draining_a_standby_monitoring_and_going_back(fabric):
    sections = blocks_by_section()
    with simulated(fabric) as subnet:
        master = Machine("master", subnet, fabric, 0, "sm_priority 9")
        under_ftree = loaded_ports(subnet, live := discover(subnet))[: live.host_count]

        install, restart = sections.pop("Moving a running subnet to the plug-in")
        assert "it routes with ftree" in master.run(install)
        assert engines_used(subnet) == ["ftree"]
        assert "All is well" in master.run(restart)
        assert engines_used(subnet)[-1] == "optnet" and hosts_are_routed(subnet)

        cost, drain, undrain = sections.pop("Draining a switch")
        assert "spine3" in master.run(cost) and hosts_routed_through(subnet, "spine3")
        master.run(drain)
        assert not hosts_routed_through(subnet, "spine3")
        for command in ("Unlink", "ReLink"):
            subnet.console(f"{command} {switch_id(fabric, fabric.switch_names.index('spine3'))}")
            subnet.sweep()
            settle(subnet, master.folder)
            assert hosts_are_routed(subnet)
        assert not hosts_routed_through(subnet, "spine3")

        standby = Machine("standby", subnet, fabric, 63, "sm_priority 1")
        set_up, copy = sections.pop("Keeping a standby current")
        assert "This manager stands by" in standby.run(set_up)
        standby.run(copy)
        subnet.manager = master.opensm
        master.run(undrain)
        settle(subnet, master.folder)
        assert hosts_routed_through(subnet, "spine3")
        standby.run(copy)
        assert (standby.folder / "state/routings.npz").is_file()
        assert not (standby.root / "etc/opensm/drained").read_text()

        (scrape,) = sections.pop("Monitoring")
        for machine, is_master in ((master, 1), (standby, 0)):
            machine.run(scrape)
            (gauges,) = (machine.root / "var/lib/prometheus/node-exporter").iterdir()
            assert f"optnet_is_master {is_master}" in gauges.read_text().splitlines()

        (back,) = sections.pop("Going back")
        standby.run(back)
        master.run(back)
        assert engines_used(subnet)[-1] == "ftree"
        assert np.array_equal(loaded_ports(subnet, live)[: live.host_count], under_ftree)
    assert not sections


@pytest.mark.slow
def test_a_standby_that_was_kept_current_takes_over_with_the_drain(fabric):
    sections = blocks_by_section()
    with simulated(fabric) as subnet:
        master = Machine("master", subnet, fabric, 0, "sm_priority 9")
        for block in sections["Moving a running subnet to the plug-in"]:
            master.run(block)
        impatient = "sminfo_polling_timeout 500\npolling_retry_number 3"
        standby = Machine("standby", subnet, fabric, 63, impatient)
        set_up, copy = sections["Keeping a standby current"]
        standby.run(set_up)
        for block in sections["Draining a switch"][:2]:
            master.run(block)
        settle(subnet, master.folder)
        standby.run(copy)
        before = loaded_ports(subnet, live := discover(subnet))

        standby.opensm.send_signal(signal.SIGSTOP)  # so that no poll is under way
        subnet.run("sminfo")
        subnet.stop_manager(master.opensm)
        standby.opensm.send_signal(signal.SIGCONT)
        said = standby.run("until optnet plugin --status /var/lib/optnet; do sleep 1; done")
        assert "This manager is the master" in said and "spine3 is drained, and safe" in said
        assert np.array_equal(loaded_ports(subnet, live), before)
