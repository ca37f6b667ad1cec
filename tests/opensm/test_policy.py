"""A policy is read as the real OpenSM reads it."""

from pathlib import Path

import numpy as np
import pytest

from optnet import load_design, load_fabric
from optnet.opensm.formats.policy import read_policy
from tests.opensm.running import discover, needs_opensm, running, served_levels

RING = load_fabric("torus:4")
A, B, C, D = (f"{guid:#x}" for guid in RING.host_addresses["port_guid"])
GOOD = f"""port-groups
port-group
name: Near
port-guid: {A}, {B}
end-port-group
port-group
name: far
port-guid: {C}-{D}
end-port-group
end-port-groups
qos-levels
qos-level
name: DEFAULT
sl: 1
end-qos-level
qos-level
name: fast
sl: 2
end-qos-level
end-qos-levels
qos-match-rules
qos-match-rule
source: Near
destination: far
qos-level-name: fast
end-qos-match-rule
end-qos-match-rules
"""
FAULTS = {
    "CRLF": (GOOD.replace("\n", "\r\n"), "CRLF"),
    "BOM": ("\ufeff" + GOOD, "byte order mark"),
    "comma after GUIDs": (GOOD.replace(f"{B}\n", f"{B},\n"), "line 4"),
    "comma after names": (GOOD.replace("source: Near", "source: Near,"), "comma"),
    "last comment": (GOOD + "# the end", "without a newline"),
    "4k": (GOOD.replace("sl: 2", "sl: 2\nmtu-limit: 4k"), "mtu-limit"),
    "misspelt ULP": (GOOD + "qos-ulps\nipoibb : 3\nend-qos-ulps\n", "qos-ulps"),
    "two on a line": (GOOD.replace("DEFAULT\nsl", "DEFAULT sl"), "new line"),
    "unknown group": (GOOD.replace("source: Near", "source: Nearer"), "'Nearer'"),
    "no default": (GOOD.replace("DEFAULT", "usual"), "DEFAULT"),
}
ODDITIES = {
    "plain": GOOD,
    "letter case": GOOD.replace("source: Near", "source: NEAR").replace("DEFAULT", "default"),
    "level twice": GOOD.replace(
        "end-qos-levels", "qos-level\nname: Fast\nsl: 5\nend-qos-level\nend-qos-levels"
    ),
    "group twice": GOOD.replace(
        "end-port-groups", "port-group\nname: far\nnode-type: ALL\nend-port-group\nend-port-groups"
    ),
    "comments": GOOD.replace("sl: 2", "\tsl : 0x2  # fast\n") + "# the end\n",
    "node types": GOOD.replace(f"port-guid: {C}-{D}", "node-type: Switch"),
    "ULPs": GOOD + f"qos-ulps\ndefault : 3\nany, target-port-guid {A} : 4\nend-qos-ulps\n",
}


@pytest.fixture
def opensm(tmp_path):
    """From a policy to the errors that OpenSM logs, and the SLs that it then serves."""
    (folder := tmp_path / "settings").mkdir()

    def load(text):
        (folder / "opensm.conf").write_text(f"qos TRUE\nqos_policy_file {folder / 'policy'}\n")
        (folder / "policy").write_bytes(text.encode())
        with running(RING, folder) as subnet:  # anew, since a fault lingers in its parser
            return subnet.said("ERR AC"), served_levels(subnet, discover(subnet))

    return load


@needs_opensm
@pytest.mark.parametrize("name", FAULTS)
def test_verify_refuses_what_opensm_drops(optnet, opensm, name):
    text, words = FAULTS[name]
    errors, levels = opensm(text)
    assert errors and not levels.any()
    optnet("export", "torus:4", "--routing", "updown", "--out", "o")
    Path("policy").write_bytes(text.encode())
    outcome = optnet("verify", "torus:4", "--lfts", "o/lfts.dump", "--policy", "policy")
    assert outcome.refused("policy", words, "OpenSM would drop")


@needs_opensm
@pytest.mark.parametrize("name", ODDITIES)
def test_every_pair_gets_the_level_that_opensm_serves(opensm, tmp_path, name):
    errors, served = opensm(ODDITIES[name])
    (tmp_path / "policy").write_text(ODDITIES[name])
    end_class, levels, *_ = read_policy(tmp_path / "policy").levels_on(RING)
    assert (
        not errors and served.all() and np.array_equal(levels[np.ix_(end_class, end_class)], served)
    )


@pytest.mark.slow
def test_many_hosts_on_a_switch_need_no_large_policy(optnet, tmp_path):
    result = optnet(
        "route", "torus:8x8,hosts=24", "--minimal", "--out", "o", "--time", 6, "--json"
    ).json
    policy, design = tmp_path / "o/qos-policy.conf", load_design("o")
    assert result["lanes"] > 1 and policy.stat().st_size < 1_000_000
    assert result["max_load"] < 1.11 * result["bounds"]["max-load"]
    end_class, levels, *_ = read_policy(policy).levels_on(design.fabric)
    hosts = end_class[: design.fabric.host_count]
    assert np.array_equal(levels[np.ix_(hosts, hosts)], design.routing.lane_rule.pair_levels())
