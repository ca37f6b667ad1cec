"""One verdict on safety: that it is true, and that every command gives the same."""

import json
import re
import shutil
from html import unescape
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given
from hypothesis import strategies as st

from optnet import InputError, export_opensm, load_design, load_fabric, route_with, run_campaign
from optnet.designs.exporting import export_into
from optnet.opensm.check.verification import SubnetFiles, verify
from optnet.opensm.export.deployment import Deployment
from optnet.opensm.export.files import verdict_on_files
from tests.routing.repair.test_upload_plan import exported_state, mixture_can_deadlock
from tests.support import ROOT, fabrics, write_campaign

FIXED_SL = "with a fixed SL, as UCX has by default, it can deadlock"
BY_PARTITION = """port-groups
port-group
name: storage
partition: storage
end-port-group
end-port-groups
qos-levels
qos-level
name: DEFAULT
sl: 0
end-qos-level
qos-level
name: lustre
sl: 1
end-qos-level
end-qos-levels
qos-match-rules
qos-match-rule
destination: storage
qos-level-name: lustre
end-qos-match-rule
end-qos-match-rules
"""


@pytest.fixture(autouse=True)
def _no_figures(monkeypatch):
    monkeypatch.setattr("optnet.report.plots.MOST_SIMULATED_HOSTS", 0)


@given(fabrics(), st.sampled_from(["lash", "updown"]))
def test_an_export_is_called_safe_exactly_if_one_lane_would_do(fabric, routing):
    with TemporaryDirectory() as name:
        folder = Path(name)
        verdict, export = export_into(route_with(fabric, routing), folder, Deployment())
        state = exported_state(folder)
        assert (verdict.answer == "safe") != mixture_can_deadlock(fabric, state, state)
        files = SubnetFiles(
            policy=folder / "qos-policy.conf",
            mcfdbs=folder / "ibdmchk/multicast.fdbs",
            multicast_level=export.multicast_level,
            manager_level=export.manager_level,
        )
        for tables in ("lfts.dump", "guid-lfts.dump"):
            found = verify(fabric, folder / tables, files).verdict
            assert found == verdict.model_copy(update={"digest": ""})
        from_files = verdict_on_files(folder)
        assert (from_files.answer, from_files.conditions) == (verdict.answer, verdict.conditions)


def _without_folder(text):
    """A page is mailed, so it names files without the folder that they lie in."""
    return text.replace(f"{Path.cwd()}/", "")


def agreed_verdict(optnet, folder="o"):
    """The verdict of a run, once its JSON, its terminal and its page are seen to give the same."""
    verdict = optnet("resume", folder, "--json").json["verdict"]
    page = Path(optnet("report", folder, "--json").json["path"]).read_text()
    answer, box = re.search(r'(?s)id="answer" class="(\w+)">(.*?)</section>', page).groups()
    assert answer == verdict["answer"]
    for shown in (re.sub("<[^>]*>", " ", box), optnet("resume", folder).out):
        assert _without_folder(verdict["text"]) in _without_folder(
            " ".join(unescape(shown).split())
        )
    return verdict


def routed(optnet, fabric, *flags):
    """Route, and see that `export` and `verify` repeat the verdict that the run stores."""
    verdict = optnet("route", fabric, "--time", 1, "--out", "o", "--json", *flags).json["verdict"]
    assert agreed_verdict(optnet) == verdict
    assert optnet("export", "o", "--out", "again", "--json").json["verdict"] == verdict
    for tables in ("o/lfts.dump", "o/guid-lfts.dump"):
        found = optnet(
            "verify", fabric, "--lfts", tables, "--policy", "o/qos-policy.conf", "--json"
        )
        assert found.status == 0
        assert all(found.json["verdict"][key] == verdict[key] for key in ("answer", "conditions"))
    return verdict


def test_tables_on_several_paths_are_safe(optnet):
    assert routed(optnet, "torus:4x4,hosts=2,failed=2", "--paths", 4)["answer"] == "safe"


def test_tables_are_safe_beside_a_policy_whose_groups_cannot_be_told(optnet):
    Path("opensm.conf").write_text("qos TRUE\n")
    Path("qos-policy.conf").write_text(BY_PARTITION)
    assert routed(optnet, "torus:3x3", "--site", "opensm.conf")["answer"] == "safe"
    optnet("export", "torus:5x5", "--routing", "lash", "--out", "lash")
    doubtful = optnet(
        "verify", "torus:5x5", "--lfts", "lash/lfts.dump", "--policy", "qos-policy.conf"
    )
    assert doubtful.refused("line 2", "cannot tell")


def test_tables_that_deadlock_under_a_fixed_sl_get_no_green_box(optnet):
    verdict = routed(optnet, "torus:5x2", "--minimal")
    assert verdict["answer"] == "conditional" and FIXED_SL in verdict["text"]
    assert verdict["conditions"] == ["separate-lanes", "hosts-ask-for-sl"]
    on_sl_0 = optnet("verify", "torus:5x2", "--lfts", "o/lfts.dump", "--json")
    assert on_sl_0.status == 1 and on_sl_0.json["verdict"]["answer"] == "unsafe"


def test_so_does_a_design_without_an_export(optnet):
    write_campaign(Path("c.toml"), "torus:5x2", evaluations=2)
    stored = optnet("run", "c.toml", "--out", "o", "--json").json["verdict"]
    assert agreed_verdict(optnet) == stored
    assert (stored["answer"], stored["covers"], stored["digest"]) == ("conditional", ["hosts"], "")
    assert FIXED_SL in stored["text"]


def test_a_page_reads_no_tables_while_their_digest_holds(optnet, monkeypatch):
    optnet("route", "torus:3x3", "--time", 1, "--out", "o")
    monkeypatch.setattr("optnet.opensm.formats.lfts.parse_lfts", None)
    assert agreed_verdict(optnet)["answer"] == "safe"


@pytest.mark.parametrize("name", ["guid-lfts.dump", "hop-weights.conf", "opensm.conf", "f.net"])
def test_a_changed_file_withdraws_the_verdict_everywhere(optnet, name):
    optnet("convert", "torus:3x3", "f.net")
    optnet("route", "f.net", "--time", 1, "--out", "o")
    with Path(name if name == "f.net" else f"o/{name}").open("a") as file:
        file.write("\n")
    verdict = agreed_verdict(optnet)
    assert verdict["answer"] == "withdrawn" and f"{name} has changed" in verdict["text"]
    assert "Load it" not in optnet("resume", "o").out


def test_another_export_in_the_runs_folder_gets_its_own_verdict(optnet):
    optnet("route", "torus:5x2", "--time", 1, "--out", "o")
    assert agreed_verdict(optnet)["answer"] == "safe"
    said = optnet("export", "torus:5x2", "--routing", "lash", "--out", "o", "--replace", "--json")
    verdict = agreed_verdict(optnet)
    assert verdict["answer"] == "conditional"
    assert all(verdict[key] == said.json["verdict"][key] for key in ("conditions", "digest"))


def test_a_refused_export_has_a_verdict_too(optnet):
    refusal = optnet("export", "torus:5x5", "--routing", "minhop", "--out", "o", "--json")
    assert refusal.status == 1 and refusal.json["verdict"]["answer"] == "unsafe"


def test_more_lanes_are_offered_as_a_remedy_only_where_they_help(optnet):
    flags = "--routing", "lash", "--out", "o"
    refusal = optnet("export", "torus:5x5", *flags, "--lanes", 3)
    lanes = re.search(r"again with --lanes (\d+)", refusal.out)[1]
    assert optnet("export", "torus:5x5", *flags, "--lanes", lanes).status == 0
    refusal = optnet("export", "dragonfly:a=8,h=4,p=4", "--routing", "dla", "--out", "p")
    assert "--manager" in refusal.out and "--lanes" not in refusal.out


def test_replies_and_lanes_by_port_are_conditions(optnet):
    flags = "dragonfly:a=4,h=2,p=2", "--json", "--routing"
    d3r = optnet("export", *flags, "d3r", "--one-way", "--out", "a").json["verdict"]
    assert d3r["conditions"] == ["separate-lanes", "hosts-ask-for-sl", "one-way"]
    assert (
        "lanes-by-port"
        in optnet("export", *flags, "dla", "--out", "b").json["verdict"]["conditions"]
    )


@pytest.mark.parametrize(
    ("stored", "answer", "words"),
    [
        ("format-4/repair-at-a-site", "conditional", FIXED_SL),
        ("format-1/route", "unsafe", "Multicast and the manager's traffic were not checked"),
        ("format-1/lash-layers", "conditional", "routes between hosts"),
        ("format-3/race", "unsafe", "SL of their request can deadlock"),
    ],
)
def test_an_old_run_gets_a_true_verdict(optnet, stored, answer, words):
    shutil.copytree(ROOT / "tests/data" / stored, ".", dirs_exist_ok=True)
    verdict = agreed_verdict(optnet, "run")
    assert verdict["answer"] == answer and words in verdict["text"]


def test_the_files_of_a_run_that_stored_only_sentences_are_checked(optnet):
    """An export of format 3 is migrated to one of format 4 without conditions or a digest."""
    shutil.copytree(ROOT / "tests/data/format-4/repair-at-a-site", ".", dirs_exist_ok=True)
    stored = json.loads(Path("before/result.json").read_text())
    del stored["facts"][0]["conditions"], stored["facts"][0]["digest"]
    Path("before/result.json").write_text(json.dumps(stored))
    verdict = agreed_verdict(optnet, "before")
    assert verdict["answer"] == "conditional" and FIXED_SL in verdict["text"]
    assert verdict["covers"] == ["hosts", "switches", "multicast"]
    assert "Load it" in optnet("resume", "before").out


def test_a_large_twin_torus_is_not_built_for_a_verdict(optnet):
    for size, answer in (("3x3x3", "conditional"), ("16x16x16", "unknown")):
        problem = {"kind": "ndt-ports", "fabric": f"ndt:{size}"}
        result = run_campaign({"problem": problem, "search": {"evaluations": 2}}, jobs=1)
        assert result.to_json()["verdict"]["answer"] == answer


@pytest.mark.slow
@pytest.mark.parametrize(("size", "answer"), [("9x9x9", "conditional"), ("32x32x32", "unknown")])
def test_the_report_checks_a_large_twin_torus_if_it_can_be_built(optnet, size, answer):
    problem = {"kind": "ndt-ports", "fabric": f"ndt:{size}"}
    run_campaign({"problem": problem, "search": {"evaluations": 2}}, "o", jobs=1)
    assert ("optnet report checks them" in optnet("resume", "o").out) == (answer != "unknown")
    assert optnet("report", "o").status == 0
    assert f'id="answer" class="{answer}"' in Path("o/report.html").read_text()


@pytest.fixture
def lost_cable(optnet):
    """The run `o`, and the run `again` on o's fabric, whose file has since lost a cable."""
    optnet("convert", "torus:3x3", "f.topo")
    for fabric, out in (("f.topo", "o"), ("o", "again")):
        assert optnet("route", fabric, "--out", out, "--time", 1).status == 0
    optnet("convert", "torus:3x3,failed=1", "f.topo", "--replace")


@pytest.mark.parametrize("run", ["o", "again", "o/baselines/0"])
def test_every_command_says_that_the_fabric_of_a_run_has_changed(optnet, lost_cable, run):
    verified = optnet("verify", run, "--lfts", "o/lfts.dump", "--json")
    warning = verified.json["verdict"]["text"]
    assert "f.topo has changed" in warning
    exported = optnet("export", run, "--out", "a", "--json")
    for outcome in (verified, exported):
        verdict = outcome.json["verdict"]
        assert (outcome.status, verdict["answer"]) == (1, "withdrawn")
        assert warning in verdict["text"]
    with pytest.raises(InputError, match="has changed"):
        export_opensm(load_design(run), "a")
    assert not Path("a").exists()
    assert warning in optnet("convert", run, "old.net").err
    assert warning in optnet("allocate", run, "--count", 2).err
    routed_again = optnet("route", run, "--out", "b", "--time", 1).out
    assert "f.topo has changed" in routed_again and "Load it" not in routed_again
    if run == "o":
        assert optnet("resume", run, "--json").json["verdict"]["text"] == warning


def test_the_remedies_for_a_changed_fabric_work(optnet, lost_cable):
    warning = optnet("resume", "o", "--json").json["verdict"]["text"]
    export, repair = re.search(r"optnet (export .*), and .* optnet (.*)\.$", warning).groups()
    assert optnet(*export.split(), "--out", "a").refused("another fabric")
    assert "Load it" in optnet(*repair.split(), "--out", "b", "--time", 1).out
    optnet("convert", "torus:3x3", "f.topo", "--replace")
    Path("f.topo").write_text("# saved again\n" + Path("f.topo").read_text())
    assert "Load it" in optnet(*export.split(), "--out", "a").out


def test_an_old_verdict_is_that_of_todays_export(optnet):
    shutil.copytree(ROOT / "tests/data/format-4/repair-at-a-site", ".", dirs_exist_ok=True)
    stored = optnet("resume", "run", "--json").json["verdict"]
    assert optnet("export", "run", "--out", "again", "--json").json["verdict"] == stored
    assert "Neither OpenSM nor the plug-in follows that plan" in optnet("resume", "run").out


def test_verify_says_that_a_file_without_guids_has_other_lids(optnet):
    fabric = load_fabric("torus:3x3")
    optnet("export", "torus:3x3", "--routing", "updown", "--out", "o")
    top = fabric.host_count + fabric.switch_count + 1
    reversed_lids = re.sub(
        r"(?m)^0x(\w{4}) :",
        lambda entry: f"0x{top - int(entry[1], 16):04X} :",
        Path("o/ibdmchk/unicast.fdbs").read_text(),
    )
    Path("other.fdbs").write_text(reversed_lids)
    found = optnet("verify", "torus:3x3", "--lfts", "other.fdbs", "--json")
    assert found.status == 1 and not found.json["broken_routes"]
    assert "other LIDs than the fabric's dump for 9 of 9 hosts" in found.json["verdict"]["text"]
    assert optnet("simulate", "torus:3x3", "--routing", "other.fdbs").refused("other LIDs")
