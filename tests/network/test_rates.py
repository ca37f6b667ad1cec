from pathlib import Path

import numpy as np
import pytest

from optnet import load_fabric, route_with
from tests.support import walked_loads
from tests.trees import write_tree

SLOW = {(0, 0): "4xEDR", (1, 1): "1xHDR"}


@pytest.mark.parametrize("copy", ["copy.net", "copy.graphml"])
def test_speeds_are_read_and_survive_convert(optnet, copy):
    fabric = write_tree("f.topo", 3, 2, 2, SLOW)
    assert sorted(fabric.channel_rates) == [0.25] * 2 + [0.5] * 2 + [1] * 8
    assert optnet("convert", "f.topo", copy).status == 0
    assert np.array_equal(load_fabric(copy).channel_rates, fabric.channel_rates)


def test_a_speed_that_cannot_be_read_is_refused_with_its_line(optnet):
    write_tree("f.topo", 3, 2, 2, SLOW)
    text = Path("f.topo").read_text()
    Path("f.topo").write_text(text.replace("4xEDR", "4xZDR"))
    line = text[: text.index("4xEDR")].count("\n") + 1
    assert optnet("route", "f.topo", "--out", "o").refused(f"line {line}", "4xZDR")


def test_a_slow_link_counts_for_more_and_gets_less(optnet):
    fabric = write_tree("f.topo", 2, 2, 6, {(0, 0): "4xEDR"})
    design = route_with(fabric, "minhop")
    assert design.peak_load() == (walked_loads(design) / fabric.channel_rates).max() == 36
    # 36 pairs leave a leaf on links of rates 1 and 1/2, in bundles of 6.
    result = optnet("route", "f.topo", "--out", "o", "--goal", "max-load", "--json").json
    assert (result["max_load"], result["status"]) == (24, "optimal")
    assert optnet("verify", "f.topo", "--lfts", "o/lfts.dump", "--json").json["max_load"] == 24


@pytest.mark.parametrize(("speed", "rate"), [("4xHDR", 1), ("4xEDR", 0.5), ("1xHDR", 0.25)])
def test_a_long_message_takes_as_long_as_its_slowest_link_needs(optnet, speed, rate):
    write_tree("f.topo", 2, 1, 3, {(0, 0): speed})
    Path("t.csv").write_text("source,destination,flits\n0,5,8000\n")
    run = optnet("simulate", "f.topo", "--routing", "ftree", "--traffic", "t.csv", "--json")
    # The handshake crosses the fabric twice, and the last packet once more.
    assert 0 < run.json["points"][0]["completion_time"] - 8000 / rate < 3 * 50


@pytest.mark.parametrize("speed", ["4xEDR", "4xZDR"])
def test_a_prefix_makes_all_links_equally_fast(optnet, speed):
    fabric = write_tree("f.topo", 3, 2, 2, SLOW)
    Path("f.topo").write_text(Path("f.topo").read_text().replace("4xEDR", speed))
    equal = load_fabric("equal-rates:f.topo")
    assert equal.cabling_digest == fabric.cabling_digest
    assert (equal.channel_rates == 1).all() and (equal.host_rates == 1).all()
