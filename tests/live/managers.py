"""Start several OpenSMs on one simulated subnet, and ask for their status."""

import re
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp

from optnet import route_with
from optnet.network.formats.ibnetdiscover import write_net_file
from tests.opensm.running import discover
from tests.subnet import Subnet

STANDBY = "Entering STANDBY"


@contextmanager
def simulated(fabric):
    """ibsim with the fabric, and no manager yet."""
    folder = Path(mkdtemp(dir=".")).resolve()
    write_net_file(fabric, folder / "fabric.net")
    with Subnet(folder / "fabric.net", folder) as subnet:
        yield subnet


def start_on(subnet, fabric, host, settings, *options, words="SUBNET UP"):
    """Start OpenSM on a host, with the library beside its settings. Return its process."""
    settings = Path(settings).resolve()
    usual = subnet.environment
    subnet.environment = usual | {
        "SIM_HOST": f"H-{fabric.host_addresses['node_guid'][host]:016x}",
        "LD_LIBRARY_PATH": str(settings.parent),
    }
    subnet.start_manager("-F", settings, *options, words=words)
    subnet.environment = usual
    return subnet.manager


def engines_used(subnet):
    """The routing engine of each sweep so far, as OpenSM's log names it."""
    return re.findall(r"(\S+) tables configured on all switches", subnet.log.read_text())


def hosts_are_routed(subnet):
    """Whether each host reaches each other one. ftree and updn give roots no way to each other."""
    tables = subnet.folder / "opensm-lfts.dump"
    return route_with(discover(subnet), str(tables)).fault() is None


def master_guid(subnet):
    """The port GUID of the master, as sminfo finds it."""
    return int(re.search(r"sm guid (\w+).*SMINFO_MASTER", subnet.run("sminfo"))[1], 16)


def attention(optnet, folder, *flags):
    """All that `--status` finds amiss, as one text. Its exit status must agree."""
    outcome = optnet("plugin", "--status", folder, "--json", *flags)
    assert outcome.status == (1 if outcome.json["attention"] else 0), outcome
    return "\n".join(outcome.json["attention"])
