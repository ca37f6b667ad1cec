import csv
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from optnet import SimulationSettings
from tests.support import IRR32, ROOT, write_campaign

TORUS = ("simulate", "torus:4x4", "--routing", "dor")


def test_a_sweep_is_the_same_on_two_jobs(optnet):
    one, two = (
        optnet(*TORUS, "--load", "0.2,1", "--jobs", jobs, "--json").json["points"]
        for jobs in (1, 2)
    )
    assert [point | {"seconds": 0} for point in one] == [point | {"seconds": 0} for point in two]
    assert [(p["offered"], p["steady"], p["cycles"]) for p in one] == [
        (0.2, True, 9000),
        (1, False, 9000),
    ]


def test_files_keep_names_as_text(optnet):
    Path("$f^$").write_text("=1+1 b\nb [red]c\n")
    files = ("--csv", "p.csv", "--links-csv", "l.csv", "--sources-csv", "s.csv", "--plot", "p.svg")
    assert optnet("simulate", "$f^$", "--routing", "lash", "--load", "0.1,0.2", *files).status == 0
    points, links, sources = (
        list(csv.DictReader(Path(f"{n}.csv").read_text().splitlines())) for n in "pls"
    )
    assert [row["offered"] for row in points] == ["0.1", "0.2"] and len(links) == 8
    assert (links[0]["switch"], sources[2]["name"]) == ("'=1+1", "[red]c_h0")
    assert "$f^$" in Path("p.svg").read_text()


def test_deadlock_is_a_negative_answer(optnet):
    outcome = optnet(
        "simulate", "torus:8", "--routing", "minhop", "--traffic", "tornado", "--load", 1
    )
    assert (
        outcome.status == 1
        and "DEADLOCK" in outcome.out
        and "S7 port 3 -> S0 port 3, lane 0" in outcome.out
    )


def test_a_trace_has_a_completion_time(optnet):
    assert "Completion time" in optnet(*TORUS, "--traffic", "all-reduce").out


def test_mixed_speeds_are_mentioned(optnet):
    outcome = optnet(
        "simulate", ROOT / "tests/data/untidy.topo", "--routing", "updown", "--load", 0.1
    )
    assert "each counts by its rate" in outcome.err


def test_a_run_folder_is_a_routing_for_its_own_fabric(optnet):
    optnet("run", write_campaign("c.toml", IRR32), "--out", "o")
    (point,) = optnet("simulate", IRR32, "--routing", "o", "--load", 0.1, "--json").json["points"]
    assert len(point["lane_use"]) == 2
    assert optnet("simulate", "torus:4x8", "--routing", "o").refused("another fabric")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--load", "40%"], ["--load", "0.1,0.25"]),
        (["--load", "0.1:1:0"], ["0.1:0.9:0.05"]),
        (["--load", "0:1:1e-9"], ["1000 steps"]),
        (["--routing", "d3r,dla"], ["one at a time"]),
        (["--load", "2"], ["at most 1"]),
        (["--load", "0,5"], ["above 0"]),
        (["--packet-flits", 0], ["--packet-flits"]),
        (["--buffer-flits", 4], ["cannot hold a packet"]),
        (["--traffic", "unifrom"], ["Did you mean 'uniform'"]),
        (["--traffic", "adv+1"], ["is no dragonfly"]),
        (["--traffic", "halo", "--load", 0.1], ["Leave out the load"]),
        (["--routing", "dro"], ["--routing", "Did you mean 'dor'"]),
        (["--plot", "p.jpeg"], [".png"]),
    ],
)
def test_bad_flags(optnet, flags, words):
    assert optnet(*TORUS, *flags).refused(*words)


def test_the_help_states_the_real_defaults(optnet):
    text = " ".join(optnet("simulate", "--help").out.partition("Options:")[2].split())
    for name, field in SimulationSettings.model_fields.items():
        described = text.partition(f" --{name.replace('_', '-')} ")[2].partition("]")[0]
        assert described and (
            field.default is None
            or isinstance(field.default, bool)
            or re.search(rf"default: {field.default}(,|$)", described)
        )


def test_list(optnet):
    names = optnet("list", "--json").json
    assert "lash-layers" in names["problems"] and "adv+N" in names["traffic"]


def test_seeds_are_pooled_with_students_interval(optnet):
    flags = *TORUS, "--load", "0.3:0.6:0.3", "--load", 0.7, "--cycles", 6000, "--json"
    runs = [optnet(*flags, "--seed", seed).json["points"] for seed in (4, 5, 6)]
    pooled = optnet(*flags, "--seed", 4, "--seeds", 3).json["points"]
    assert [point["offered"] for point in pooled] == [0.3, 0.6, 0.7]
    for point, *singles in zip(pooled, *runs, strict=True):
        for figure in ("accepted", "latency"):
            values = [one[figure] for one in singles]
            low, high = stats.ttest_1samp(values, 0).confidence_interval()
            assert point[figure] == pytest.approx((low + high) / 2, rel=1e-3)
            assert point[f"{figure}_interval"] == pytest.approx((high - low) / 2)
        assert point["lane_use"] == pytest.approx(np.mean([one["lane_use"] for one in singles], 0))
        assert (point["method"]["seed"], point["method"]["seeds"]) == (4, 3)


def test_tables_and_adaptive_routings_meet_as_equals(optnet):
    both = "simulate", "dragonfly:a=4,h=2", "--routing", "min", "--routing", "ofar", "--load", 0.1
    assert len(optnet(*both, "--buffer-flits", 32, "--json").json["notes"]) == 1
    result = optnet(*both, "--json").json
    table, adaptive = (point["method"] for point in result["points"])
    assert not result["notes"] and (table["lanes"], adaptive["lanes"]) == (2, 4)
    for key, value in table.items():
        assert (
            adaptive[key] == (value / 2 if value and "buffer" in key else value) or key == "lanes"
        )


def test_a_run_folders_own_settings_are_recalled(optnet):
    campaign = write_campaign("c.toml", "torus:4", rest="[simulation]\nlink_delay = 3")
    optnet("run", campaign, "--out", "o")
    command = "simulate", "torus:4", "--routing", "o", "--load", 0.1
    assert "link_delay 3" in optnet(*command).err
    assert "Note" not in optnet(*command, "--link-delay", 3).err


def test_a_folder_as_a_file_is_refused_before_simulating(optnet):
    assert optnet(*TORUS, "--csv", ".").refused("this is a folder")


def test_a_run_is_not_simulated_under_other_traffic_unawares(optnet):
    rest = '[simulation]\ntraffic = "tornado"'
    optnet("run", write_campaign("c.toml", "torus:4", rest=rest, evaluations=1), "--out", "o")
    quick = "simulate", "o", "--load", 0.1, "--cycles", 100
    assert "traffic tornado" in optnet(*quick).err
    assert "tornado" not in optnet(*quick, "--traffic", "uniform").err
