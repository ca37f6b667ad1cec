"""One rule sets the LMC, from the site's settings, the fabric's dump and the paths."""

from dataclasses import replace
from pathlib import Path

import pytest

from optnet import load_design, load_fabric
from optnet.network.formats.ibnetdiscover import write_net_file
from optnet.opensm.addresses import with_lids_for
from optnet.opensm.lmc import lmc_for
from optnet.opensm.site import Site, read_site
from tests.opensm.running import discover, is_fully_routed, needs_opensm, running

TREE = load_fabric("fattree:k=3,n=2,failed=1")
WARNING = "gives the ports new LIDs and so breaks open connections"


def write_inputs(site_lmc, dump_lmc):
    write_net_file(with_lids_for(TREE, 1 << dump_lmc), Path("f.topo"))
    lmc_line = "" if site_lmc is None else f"lmc {site_lmc}\n"
    Path("site.conf").write_text(f"sm_priority 7\n{lmc_line}")


def write_campaign(keys=""):
    Path("c.toml").write_text(
        '[problem]\nkind = "lash-layers"\nfabric = "f.topo"\nsite = "site.conf"\nexport = true\n'
        f"lanes = 1\ndetours = true\neffort = 0.01\n{keys}"
        '[search]\nevaluations = 2\n[[objective]]\nname = "slowdown"\n'
    )


def route(optnet, *flags, out="o"):
    return optnet("route", "f.topo", "--time", 1, "--jobs", 1, "--out", out, *flags)


def exported_lmc(folder="o"):
    return read_site(Path(folder, "opensm.conf")).lmc


@pytest.mark.parametrize(("site_lmc", "dump_lmc"), [(2, 0), (0, 2), (1, 2)])
@pytest.mark.parametrize(
    "command",
    [
        ("route", "f.topo", "--site", "site.conf"),
        ("route", "f.topo", "--site", "site.conf", "--paths", 2),
        ("route", "f.topo", "--site", "site.conf", "--goal", "max-load", "--minimal"),
        ("export", "f.topo", "--site", "site.conf", "--routing", "updown"),
        ("run", "c.toml"),
    ],
)
def test_a_site_and_a_dump_that_disagree_are_refused_before_any_work(
    optnet, command, site_lmc, dump_lmc
):
    write_inputs(site_lmc, dump_lmc)
    write_campaign()
    words = "site.conf, line 2", f"lmc is {site_lmc}", f"have {dump_lmc}", "--paths 4"
    assert optnet(*command, "--out", "o").refused(*words)
    assert not Path("o").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("site_lmc", "dump_lmc", "paths", "lmc", "is_raised"),
    [
        (0, 0, None, 0, False),
        (2, 2, None, 2, False),
        (None, 2, None, 2, False),
        (2, 2, 1, 2, False),
        (0, 0, 4, 2, True),
        (2, 0, 4, 2, True),
        (1, 0, 4, 2, True),
        (0, 2, 4, 2, False),
    ],
)
def test_the_highest_counts_and_a_rise_is_said(optnet, site_lmc, dump_lmc, paths, lmc, is_raised):
    write_inputs(site_lmc, dump_lmc)
    write_campaign(f"paths = {paths}\n" if paths else "")
    outcomes = {
        "o": route(optnet, "--site", "site.conf", *(("--paths", paths) if paths else ())),
        "again": optnet("export", "o", "--out", "again"),
        "run": optnet("run", "c.toml", "--out", "run"),
    }
    for folder, outcome in outcomes.items():
        assert outcome.status == 0 and exported_lmc(folder) == lmc
        assert (WARNING in outcome.out) == is_raised
        assert (", lmc" in outcome.out or "except lmc" in outcome.out) == (
            site_lmc not in (None, lmc)
        )


@pytest.mark.slow
@needs_opensm
def test_a_repair_follows_a_rise_that_has_been_loaded(optnet):
    write_inputs(0, 0)
    assert route(optnet, "--site", "site.conf", "--paths", 4).status == 0
    with running(TREE, "o") as subnet:
        live = discover(subnet)
        assert (live.host_addresses["lmc"] == 2).all() and is_fully_routed(subnet, live)
    flags = "--from", "o", "--time", 1, "--out", "p"
    repair = optnet("route", subnet.folder / "live.topo", *flags)
    assert repair.status == 0 and exported_lmc("p") == 2 and WARNING not in repair.out


@pytest.mark.slow
def test_a_baseline_is_no_reason_for_new_lids(optnet):
    write_inputs(None, 0)
    route(optnet, "--paths", 4, out="four")
    outcome = route(optnet, "--baseline", "four/lfts.dump")
    assert exported_lmc() == 0 and "For as many, give --paths 4" in outcome.out + outcome.err

    # This dump was made under an LMC of 2, by a tool that does not show it.
    in_use = with_lids_for(TREE, 4)
    hosts = in_use.host_addresses.copy()
    hosts["lmc"] = 0
    write_net_file(replace(in_use, host_addresses=hosts), Path("f.topo"))
    route(optnet, "--baseline", "four/lfts.dump", out="p")
    assert exported_lmc("p") == 2 and load_design("p").tables.paths == 4


def test_without_a_dump_the_site_tells_what_the_subnet_has(optnet):
    write_inputs(2, 0)
    site = read_site(Path("site.conf"))
    assert [lmc_for(site, paths) for paths in (1, 4, 8)] == [(2, False), (2, False), (3, True)]
    assert [lmc_for(Site(), paths) for paths in (1, 2)] == [(0, False), (1, True)]


def test_an_lmc_that_opensm_would_ignore_is_refused(optnet):
    write_inputs(8, 0)
    assert route(optnet, "--site", "site.conf").refused("line 2", "up to 7")
