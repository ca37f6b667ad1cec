"""`verify --mcfdbs` reads what `dump_fts -M` and `ibroute -M` print."""

from pathlib import Path

import numpy as np
import pytest

from optnet import load_fabric
from optnet.helpers.errors import InputError
from optnet.opensm.formats.dumps import read_multicast
from optnet.opensm.formats.mfts import parse_mfts
from tests.opensm.running import (
    discover,
    join_broadcast,
    loops,
    manager_lid,
    needs_opensm,
    running,
)
from tests.support import IRR32

PARTITIONS = "".join(f"p{key}={key:#x},ipoib : ALL=full;\n" for key in (0x7FFF, 1, 2))
FLAGS = (), ("-n",), ("-a",), ("-a", "-n"), ("-v",)
PAIR = load_fabric("mesh:2")
GUIDS = PAIR.switch_addresses["node_guid"].tolist()
TEXT = "".join(
    f"Multicast mlids [0xc000-0xc3ff] of switch Lid {lid} guid 0x{guid:016x} (a guid 0x1):\n"
    "     Ports: 0 1 2 3 \n"
    " MLid\n"
    "0xc000        x x   \n"
    "0xc021      x     x \n"
    "2 valid mlids dumped \n"
    for lid, guid in enumerate(GUIDS, 1)
)


def join_three_groups(subnet, live):
    join_broadcast(subnet, live)
    guids, manager = live.host_addresses["port_guid"], manager_lid(subnet)
    subnet.ask("join-partition", [manager, 1, guids[0], guids[-1]])
    subnet.ask("join-partition", [manager, 2, guids[1], guids[len(guids) // 2]])
    subnet.sweep()


def printed_tables(subnet, live):
    """Yield a file for each way in which the tools print the tables."""
    texts = [subnet.run("dump_fts", "-M", *flags) for flags in FLAGS]
    for flags in FLAGS[:3]:
        lids = map(str, live.switch_addresses["lid"])
        texts.append("".join(subnet.run("ibroute", "-M", *flags, lid) for lid in lids))
    texts.append(subnet.run("dump_fts") + subnet.run("dump_mfts"))
    for number, text in enumerate(texts):
        path = subnet.folder / f"printed-{number}.txt"
        path.write_text(text)
        yield path


def export_with_partitions(optnet, *command):
    Path("partitions.conf").write_text(PARTITIONS)
    Path("site.conf").write_text(f"partition_config_file {Path('partitions.conf').resolve()}\n")
    assert optnet(*command, "--site", "site.conf", "--out", "out").status == 0


@needs_opensm
@pytest.mark.slow
@pytest.mark.parametrize("hosts", [2, 14, 104, 250])
def test_switches_of_any_width_give_the_trees_that_opensm_has_set(optnet, hosts):
    spec = f"leafspine:leaves=3,spines=2,hosts={hosts}"
    export_with_partitions(optnet, "export", spec, "--routing", "ftree")
    with running(load_fabric(spec), "out") as subnet:
        live = discover(subnet)
        join_three_groups(subnet, live)
        trees = read_multicast(subnet.folder / "opensm.mcfdbs", live)
        assert len(trees) == 3 and live.channels.port[trees[0]].max() > hosts
        for path in printed_tables(subnet, live):
            assert np.array_equal(read_multicast(path, live), trees), path


@needs_opensm
@pytest.mark.slow
@pytest.mark.parametrize("has_loop", [False, True])
def test_the_verdict_is_that_from_opensms_dump_and_that_of_ibdmchk(optnet, has_loop):
    export_with_partitions(optnet, "route", IRR32, "--lanes", 1, "--time", 1)
    if has_loop:
        Path("out/hop-weights.conf").write_text("")
    with running(load_fabric(IRR32), "out") as subnet:
        live = discover(subnet)
        join_three_groups(subnet, live)
        assert loops(subnet) == has_loop
        folder = subnet.folder
        command = "verify", folder / "live.topo", "--lfts", folder / "opensm-lfts.dump", "--json"
        expected = optnet(*command, "--mcfdbs", folder / "opensm.mcfdbs").json
        assert expected["closed_by"] == ("multicast" if has_loop else None)
        assert "multicast" in expected["checked"]
        for path in printed_tables(subnet, live):
            assert optnet(*command, "--mcfdbs", path).json == expected, path


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        TEXT.replace(" \n", "\n"),
        TEXT.replace("\n", "\n\n    "),
        TEXT.replace("0xc000        x", "0xc000\t      x"),
        f"$ dump_fts -M\n{TEXT}$ \n",
    ],
)
def test_a_mark_belongs_to_the_port_of_its_column(text):
    assert parse_mfts(Path("m"), text) == {guid: {0xC000: [1, 2], 0xC021: [0, 3]} for guid in GUIDS}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (TEXT.replace("0xc000        x x", "0xc000 x x"), "line 4: .* with all its blanks"),
        (TEXT.replace("0xc000        x x", "0xc000       x x"), "line 4: cannot read"),
        (TEXT.replace("0xc021      x     x \n", "", 1), "line 5: this counts 2 groups"),
        (TEXT.rpartition("0xc021")[0], "line 7: this table breaks off"),
        (TEXT.replace("Multicast mlids", "Multicast\xa0mlids", 1), "line 6: .* the heading"),
        (TEXT[: len(TEXT) // 2], "no table for 1 switch"),
        (TEXT.replace("guid 0x0", "guid 0x7"), "nothing for the nodes"),
    ],
)
def test_tables_that_could_hide_a_loop_are_refused(tmp_path, text, words):
    (tmp_path / "m").write_text(text)
    with pytest.raises(InputError, match=words):
        read_multicast(tmp_path / "m", PAIR)


def test_rows_without_ports_are_no_groups(tmp_path):
    (tmp_path / "m").write_text(TEXT.replace(" x ", "   ").replace(" x ", "   "))
    assert read_multicast(tmp_path / "m", PAIR) == []
