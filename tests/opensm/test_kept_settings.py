"""An export of a run keeps the site, managers and lanes that the run was given."""

import json
import shlex
import shutil
from pathlib import Path

import pytest

from optnet import InputError, export_opensm, load_design, load_fabric, run_campaign
from optnet.opensm.export import settings as export_settings
from optnet.opensm.export.files import digest_of_export
from optnet.opensm.site import setting_of
from tests.opensm.running import needs_opensm
from tests.support import ROOT

SITE = "sm_priority 7\nsm_key 0x5ec2e7\nrouting_engine ar_updn\n"
PARTITIONS = "Default=0x7fff,ipoib,sl=5 : ALL=full;\n"
FLAGS = "--site", "etc/opensm.conf", "--manager", "H0_0", "--replace-adaptive"


@pytest.fixture
def run(optnet):
    """A run on several lanes, whose export depends on each of its settings."""
    Path("etc").mkdir()
    Path("etc/opensm.conf").write_text(SITE)
    Path("etc/opensm.conf").chmod(0o600)
    Path("etc/partitions.conf").write_text(PARTITIONS)
    result = optnet("route", "torus:5x2", "--minimal", "--time", 1, "--out", "o", "--json", *FLAGS)
    assert result.json["verdict"]["answer"] == "conditional"
    return result.json["verdict"]["digest"]


def test_the_command_and_the_function_write_the_runs_own_files(optnet, run):
    said = optnet("export", "o", "--out", "a")
    assert "Kept from the run: --site" in said.err and "--manager H0_0" in said.err
    optnet("export", "torus:5x2", "--routing", "o", "--out", "b")
    export_opensm(load_design("o"), "c")
    assert {digest_of_export(Path(name)) for name in "abc"} == {run}
    assert "sm_priority 7" in Path("c/opensm.conf").read_text()


def test_a_flag_that_is_given_wins(optnet, run):
    Path("other").mkdir()
    Path("other/opensm.conf").write_text("sm_priority 3\n")
    optnet("export", "o", "--site", "other/opensm.conf", "--out", "a")
    export_opensm(load_design("o"), "b", site="other/opensm.conf")
    for name in "ab":
        settings = Path(name, "opensm.conf").read_text()
        assert "sm_priority 3" in settings and "sm_key" not in settings


def test_a_moved_run_needs_no_site_file(optnet, run):
    Path("far").mkdir()
    Path("o").rename("far/o")
    shutil.rmtree("etc")
    assert optnet("export", "far/o", "--out", "a").status == 0
    assert digest_of_export(Path("a")) == run


def test_the_sites_keys_stay_as_private_as_they_were(optnet, run):
    optnet("export", "o", "--out", "a")
    files = [path for folder in "oa" for path in Path(folder).rglob("*") if path.is_file()]
    with_key = [path for path in files if b"5ec2e7" in path.read_bytes()]
    assert len(with_key) == 3 and all(path.stat().st_mode & 0o077 == 0 for path in with_key)


@pytest.mark.parametrize("name", ["opensm.conf", "partitions.conf"])
def test_if_the_site_has_changed_the_user_says_which_counts(optnet, run, name):
    with Path("etc", name).open("a") as file:
        file.write("# changed\n")
    refusal = optnet("export", "o", "--out", "a")
    assert refusal.refused(f"{name} has changed", "as it is now") and not Path("a").exists()
    with pytest.raises(InputError, match="has changed"):
        export_opensm(load_design("o"), "a")
    as_it_was = shlex.split(refusal.err.rpartition(" or ")[2])[:2]
    optnet("export", "o", "--out", "a", *as_it_was)
    assert digest_of_export(Path("a")) == run

    verdict = optnet("resume", "o", "--json").json["verdict"]
    assert verdict["answer"] == "withdrawn"
    assert optnet(*shlex.split(verdict["text"].rpartition(": ")[2])[1:]).status == 0


def routed_at_a_site_that_names_its_files(optnet, *flags):
    """Route into `o`. The site's files have their usual names, and are named by full paths."""
    etc = Path("etc").resolve()
    etc.mkdir()
    (etc / "qos-policy.conf").write_text("qos-ulps\ndefault : 0\nend-qos-ulps\n")
    (etc / "partitions.conf").write_text(PARTITIONS)
    (etc / "opensm.conf").write_text(
        f"qos TRUE\nqos_policy_file {etc}/qos-policy.conf\n"
        f"partition_config_file {etc}/partitions.conf\n"
    )
    flags = "--site", "etc/opensm.conf", "--time", 1, "--out", "o", "--json", *flags
    return optnet("route", "torus:5x2", *flags).json["verdict"]["answer"]


def file_named(folder, key):
    lines = Path(folder, "opensm.conf").read_text().splitlines()
    return Path(dict(map(setting_of, lines))[key])


@pytest.mark.parametrize(("flags", "answer"), [(["--minimal"], "conditional"), ([], "safe")])
def test_an_export_loads_the_sites_files_as_they_were_checked(optnet, flags, answer):
    assert routed_at_a_site_that_names_its_files(optnet, *flags) == answer
    # Tables that are safe on any SL leave the site free to edit its partitions.
    holder = "etc" if answer == "safe" else "o"
    assert file_named("o", "partition_config_file") == Path(holder, "partitions.conf").resolve()

    Path("etc/partitions.conf").write_text(PARTITIONS.replace("sl=5", "sl=1"))
    assert optnet("export", "o", "--site", "o/given-site/opensm.conf", "--out", "a").status == 0
    assert file_named("a", "partition_config_file").read_text() == PARTITIONS

    shutil.rmtree("etc")
    assert optnet("export", "o", "--out", "b").status == 0
    assert file_named("b", "partition_config_file").read_text() == PARTITIONS
    assert "default : 0" in file_named("b", "qos_policy_file").read_text()
    assert ("Load it" in optnet("resume", "o").out) == (answer == "conditional")


@needs_opensm
@pytest.mark.slow
def test_the_plugin_gets_copies_of_a_site_that_is_gone(optnet):
    routed_at_a_site_that_names_its_files(optnet)
    shutil.rmtree("etc")
    assert optnet("plugin", "--routing", "o", "--out", "live").status == 0
    assert file_named("live", "partition_config_file").read_text() == PARTITIONS
    assert "default : 0" in file_named("live", "qos_policy_file").read_text()


@pytest.mark.parametrize("is_gone", [False, True])
def test_an_export_that_only_names_the_partitions_is_withdrawn_with_them(
    optnet, monkeypatch, is_gone
):
    """An earlier release wrote such exports."""
    write = export_settings.static_settings
    monkeypatch.setattr(export_settings, "static_settings", lambda *given: write(*given[:3], False))
    assert routed_at_a_site_that_names_its_files(optnet, "--minimal") == "conditional"
    Path("etc/partitions.conf").write_text(PARTITIONS.replace("sl=5", "sl=1"))
    if is_gone:
        Path("etc/partitions.conf").unlink()
    verdict = optnet("resume", "o", "--json").json["verdict"]
    assert verdict["answer"] == "withdrawn" and "partitions.conf" in verdict["text"]


def test_the_remedy_for_changed_files_writes_the_same_files(optnet, run):
    Path("o/lfts.dump").write_text("")
    remedy = optnet("resume", "o", "--json").json["verdict"]["text"].rpartition(": ")[2]
    optnet(*shlex.split(remedy)[1:])
    assert digest_of_export(Path("ANOTHER")) == run


TREE = "leafspine:leaves=4,spines=2,hosts=3"
HALO = "--traffic", "halo", "--time", 1


@pytest.fixture
def tree_run(optnet):
    """A run on two paths, whose compute nodes are not those that its site lists."""
    fabric = load_fabric(TREE)
    Path("io.guids").write_text(f"{fabric.host_addresses['port_guid'][0]:#018x}\n")
    Path("site.conf").write_text("sm_priority 7\nio_guid_file io.guids\n")
    nodes = ",".join(fabric.host_names[:8])
    flags = "--site", "site.conf", "--compute-nodes", nodes, "--paths", 2, "--time", 1
    assert optnet("route", TREE, "--out", "o", *flags).status == 0


@pytest.mark.parametrize(
    "command",
    [
        ("route", "o", "--time", 1),
        ("place", "o", *HALO),
        ("place", TREE, "--routing", "o", *HALO),
        ("run", "tables.toml"),
    ],
)
def test_a_run_on_a_run_keeps_its_site_compute_nodes_and_lids(optnet, tree_run, command):
    Path("tables.toml").write_text(
        '[problem]\nkind = "lash-layers"\nfabric = "o"\neffort = 0.01\n'
        '[search]\nevaluations = 2\n[[objective]]\nname = "max-load"\n'
    )
    assert optnet(*command, "--out", "p").status == 0
    assert load_design("p").fabric.computes.tolist() == [True] * 8 + [False] * 4
    shutil.rmtree("o")
    Path("site.conf").unlink()
    assert optnet("export", "p", "--out", "a").status == 0
    for settings in Path().glob("[ap]/opensm.conf"):
        assert {"sm_priority 7", "lmc 1"} <= set(settings.read_text().splitlines())


def test_another_routing_for_the_fabric_of_a_run_keeps_its_site(optnet, tree_run):
    assert optnet("export", "o", "--routing", "updown", "--out", "a").status == 0
    assert "sm_priority 7" in Path("a/opensm.conf").read_text()


def test_a_repair_keeps_the_compute_nodes(optnet):
    nodes = ",".join(load_fabric(TREE).host_names[:8])
    optnet("route", TREE, "--compute-nodes", nodes, "--time", 1, "--out", "o")
    optnet("route", f"{TREE},failed=1", "--from", "o", "--time", 1, "--out", "p")
    assert load_design("p").fabric.computes.tolist() == [True] * 8 + [False] * 4


def test_a_run_that_never_came_to_its_end_keeps_them(optnet, monkeypatch):
    def kill(*_):
        raise SystemExit(137)

    Path("site.conf").write_text("sm_priority 7\n")
    monkeypatch.setattr("optnet.campaign.ending._write_designs", kill)
    problem = {"kind": "lash-layers", "fabric": "torus:3x3", "site": "site.conf"}
    with pytest.raises(SystemExit):
        run_campaign({"problem": problem, "search": {"evaluations": 2}}, "o", jobs=1)
    assert optnet("export", "o", "--out", "a").status == 0
    assert "sm_priority 7" in Path("a/opensm.conf").read_text()


def test_a_repair_keeps_them_too(optnet, run):
    assert optnet("route", "torus:5x2,failed=1", "--from", "o", "--out", "p").status == 0
    assert "sm_priority 7" in Path("p/opensm.conf").read_text()
    assert json.loads(Path("p/export-settings.json").read_text())["managers"] == ["H0_0"]


@needs_opensm
@pytest.mark.slow
def test_the_plugin_keeps_the_site_of_a_run_and_repeats_its_verdict(optnet):
    Path("opensm.conf").write_text("sm_priority 7\n")
    flags = "--site", "opensm.conf", "--time", 1, "--out", "o", "--json"
    verdict = optnet("route", "torus:3x3", *flags).json["verdict"]
    built = optnet("plugin", "--routing", "o", "--out", "live", "--json").json
    assert built["verdict"] == verdict | {"digest": ""}
    assert "sm_priority 7" in Path("live/opensm.conf").read_text()


def test_a_campaign_without_an_export_keeps_them_and_so_does_its_front(optnet):
    Path("opensm.conf").write_text("sm_priority 7\n")
    tables = {
        "problem": {"kind": "lash-layers", "fabric": "torus:3x3", "site": "opensm.conf"},
        "search": {"driver": "genetic", "evaluations": 4, "pareto": True},
        "objective": [{"name": "lanes"}, {"name": "max-load"}],
    }
    export_opensm(run_campaign(tables, "o", jobs=1).design, "a")
    export_opensm(run_campaign(tables, jobs=1).design, "b")
    optnet("export", "o/front/0", "--out", "c")
    assert all("sm_priority 7" in Path(name, "opensm.conf").read_text() for name in "abc")


def test_an_old_run_keeps_them_while_its_site_file_is_there(optnet):
    shutil.copytree(ROOT / "tests/data/format-4/repair-at-a-site", ".", dirs_exist_ok=True)
    optnet("export", "run", "--out", "a")
    assert digest_of_export(Path("a")) == digest_of_export(Path("run"))
    shutil.rmtree("site")
    assert optnet("export", "run", "--out", "b").refused("opensm.conf is gone", "--site")
