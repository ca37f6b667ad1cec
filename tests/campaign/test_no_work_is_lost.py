"""Work that was asked for or done is not lost, and is not open to strangers."""

from pathlib import Path

import dask
import pytest
from distributed import Client, LocalCluster, Security

from optnet import run_campaign
from optnet.campaign import run
from tests.support import journal, write_campaign

TWIN = "ndt:3x4x5", ["internal-crossings"], 'kind = "ndt-ports"'
FLAKY = """
from pathlib import Path

def cost(design, seed):
    if Path("searched").exists() and not Path("failed").exists():
        Path("failed").touch()
        raise OSError("the licence server is away")
    return design.routing.crossings_under(None) + seed % 3
"""


def test_values_that_were_added_to_a_sweep_are_resumed(optnet, monkeypatch):
    optnet(
        "run", write_campaign("c.toml", *TWIN, "[sweep]\nseed = [1]", evaluations=2), "--out", "o"
    )
    write_campaign("c.toml", *TWIN, "[sweep]\nseed = [1, 2, 3]", evaluations=2)

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(run, "run_plan", interrupt)
        assert optnet("run", "c.toml", "--out", "o").status == 130
    assert (
        "sweep.json has changed" in Path(optnet("report", "o", "--json").json["path"]).read_text()
    )
    assert [one["values"]["seed"] for one in optnet("resume", "o", "--json").json["runs"]] == [
        1,
        2,
        3,
    ]


def test_a_sweep_that_is_refused_leaves_the_stored_one(optnet):
    optnet(
        "run", write_campaign("c.toml", *TWIN, "[sweep]\nseed = [1]", evaluations=2), "--out", "o"
    )
    other = write_campaign("d.toml", *TWIN, "[sweep]\nseed = [2, 1]", evaluations=1, kick=3)
    assert optnet("run", other, "--out", "o").refused("another campaign")
    assert len(optnet("resume", "o", "--json").json["runs"]) == 1


@pytest.mark.parametrize("rest", ["", "[[constraint]]\nname = 'mine.py:cost'\nat_most = 1e9"])
@pytest.mark.parametrize("pareto", [False, True])
@pytest.mark.usefixtures("unguarded")
def test_a_failure_on_fresh_seeds_is_measured_again(optnet, monkeypatch, rest, pareto):
    from optnet.campaign.search.settling import Settling

    def run_and_mark(settling, run=Settling.run):
        notes = run(settling)
        Path("searched").touch()
        return notes

    monkeypatch.setattr(Settling, "run", run_and_mark)
    Path("mine.py").write_text(FLAKY)
    goals = ["mine.py:cost", "lanes"]
    campaign = write_campaign("c.toml", TWIN[0], goals, TWIN[2], rest, evaluations=3, pareto=pareto)
    first = optnet("run", campaign, "--out", "o", "--jobs", 1)
    assert first.status == 0 and "every evaluation failed" not in first.out.lower()
    assert "licence server" in first.out and "optnet resume" in first.out
    before, again = journal("o"), optnet("resume", "o", "--json").json
    assert "mine.py:cost" in again["best"]["intervals"] and not again["unmeasured"]
    assert again["status"] == "feasible" and journal("o") == before


def test_plain_tcp_to_another_machine_has_to_be_asked_for(optnet, monkeypatch):
    reached = []

    def unreachable(address, **_):
        reached.append(address)
        raise OSError

    monkeypatch.setattr("distributed.Client", unreachable)
    command = "run", write_campaign("c.toml", *TWIN), "--scheduler"
    assert optnet(*command, "tcp://node1.invalid:8786").refused("not encrypted", "--plain-tcp")
    assert (
        optnet(*command, "node1.invalid:8786").refused("tls://", "needs TLS keys") and not reached
    )
    assert optnet(*command, "tcp://node1.invalid:8786", "--plain-tcp").refused("no Dask scheduler")
    assert reached == ["tcp://node1.invalid:8786"]


@pytest.mark.slow
def test_a_cluster_with_tls_gives_the_local_result_and_refuses_strangers(optnet, monkeypatch):
    monkeypatch.setattr("optnet.helpers.parallel.cluster.CONNECT_SECONDS", 2)
    campaign = write_campaign("c.toml", TWIN[0], ["lanes"], TWIN[2], evaluations=8)
    local = optnet("run", campaign, "--out", "local", "--json").json
    quiet = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    keys = Security.temporary()
    with LocalCluster(n_workers=2, threads_per_worker=1, security=keys, **quiet) as cluster:
        address = cluster.scheduler_address
        assert address.startswith("tls://")
        assert (
            run_campaign(campaign, "object", scheduler=cluster).best.objectives
            == local["best"]["objectives"]
        )
        assert optnet("run", campaign, "--scheduler", address).refused("needs TLS keys")
        for own, out in ((Security.temporary(), None), (keys, "far")):
            Path("ca.pem").write_text(keys.tls_ca_file)
            Path("client.pem").write_text(own.tls_client_key + own.tls_client_cert)
            files = {"ca-file": "ca.pem", "client.cert": "client.pem"}
            with dask.config.set(
                {f"distributed.comm.tls.{key}": name for key, name in files.items()}
            ):
                outcome = optnet("run", campaign, "--scheduler", address, "--out", out or "no")
            assert outcome.status == (0 if out else 2)
        with pytest.raises(OSError):
            Client(address.replace("tls", "tcp"), timeout=1)
    assert journal("far") == journal("object") == journal("local") and not Path("no").exists()
