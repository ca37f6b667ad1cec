"""The file of drained parts, as administrators write it."""

from dataclasses import replace

import pytest

from optnet import InputError, load_fabric
from optnet.network.drains import drain, read_drained

NAMES = ("leaf", "leaf b", "MF0;ib-sw3:MQM8700/U1", "spine 2", "rack #4", "core", "core 3", "top/7")


@pytest.fixture
def found(tmp_path):
    """What the lines of a text name, in a tree with awkward names and two leaves."""
    fabric = load_fabric("leafspine:leaves=2,spines=6,hosts=2")
    addresses = fabric.switch_addresses.copy()
    addresses["node_guid"] = [0x0002C90300A1B2C0 + switch for switch in range(8)]
    addresses["port_guid"][3] = 0x77
    fabric = replace(fabric, switch_names=NAMES, switch_addresses=addresses)

    def read(text):
        (tmp_path / "drained").write_bytes(text.encode())
        return drain(fabric, read_drained(tmp_path / "drained")).parts

    return read


@pytest.mark.parametrize(
    ("line", "switch", "port"),
    [
        ("MF0;ib-sw3:MQM8700/U1", 2, None),
        ("MF0;ib-sw3:MQM8700/U1 2", 2, 2),
        ("spine 2", 3, None),
        ("SPINE 2  # until Monday", 3, None),
        ("spine 2 1", 3, 1),
        ("spine 2\t01", 3, 1),
        ("spine 2, 1", 3, 1),
        ("spine 2,1", 3, 1),
        ("spine 2:1", 3, 1),
        ("spine 2[1]", 3, 1),
        ("spine 2 port 1", 3, 1),
        ("spine 2 port 1 -> leaf port 4", 3, 1),
        ("port 1 of spine 2", 3, 1),
        ('"spine 2" 1 # flaky', 3, 1),
        ("'spine 2'", 3, None),
        ('"rack #4"', 4, None),
        ('"core" 2', 5, 2),
        ('"core 3"', 6, None),
        ("top/7", 7, None),
        ("top/7/2", 7, 2),
        ("0x0002c90300a1b2c3", 3, None),
        ("0X2C90300A1B2C3 2", 3, 2),
        ("0002c90300a1b2c3:2", 3, 2),
        ("0002:c903:00a1:b2c3", 3, None),
        ("0x77", 3, None),
        (str(0x0002C90300A1B2C3), 3, None),
        ('"S-0002c90300a1b2c3"[2]', 3, 2),
        ("S-0002c90300a1b2c3[2]", 3, 2),
        ('0x0002c90300a1b2c3 "an old name"', 3, None),
        ("switchguid=0x2c90300a1b2c3(2c90300a1b2c3)", 3, None),
        ('Switch\t36 "S-0002c90300a1b2c3"\t\t# "spine 2" base port 0 lid 4 lmc 0', 3, None),
        ('Switch\t: 0x0002c90300a1b2c3 ports 36 "spine 2" base port 0 lid 4 lmc 0', 3, None),
        ("Switch: 0x0002c90300a1b2c3 spine 2:", 3, None),
    ],
)
def test_a_line_names_its_part(found, line, switch, port):
    (part,) = found(f"\ufeff# maintenance\r\n\r\n  {line} \r\n")
    assert (part.switch, part.port, part.is_drained) == (switch, port, True)
    assert part.part.place.endswith("drained, line 3")


@pytest.mark.parametrize("text", ["", "\n \n", "# nothing today"])
def test_a_file_may_be_empty(found, text):
    assert found(text) == ()


@pytest.mark.parametrize(
    "line",
    ['"spine 2', '""', "0x77 1 2", "0x77 1-2", "0x77 prot 1", '"core" 0', "0x77 255", "x" * 2000],
)
def test_a_line_that_cannot_be_read_is_named(found, line):
    with pytest.raises(InputError, match=r"drained, line 2: .*\. (Write|Give) "):
        found(f"core\n{line}\n")


def test_a_line_with_two_meanings_is_refused(found):
    (part,) = found("core 3")
    assert "line 1: 'core 3' is the name of a switch, and also port 3 of core" in part.refusal


def test_a_host_is_not_taken_for_a_switch_that_was_pulled(found):
    (part,) = found("H0_1")
    assert "'H0_1' is a host" in part.refusal and not part.is_absent
