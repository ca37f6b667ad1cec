"""The judge of writes finds each fault that it is meant to, and agrees with ibsim and ibdmchk."""

import re
from pathlib import Path

import numpy as np
import pytest

from optnet import load_fabric
from tests.live.writes import judge as faults
from tests.live.writes.judge import Judge
from tests.live.writes.judged_subnet import judged
from tests.opensm.running import loops, needs_opensm, switch_id

HOST, FORWARD, BACK = 1, 2, 3  # the ports of each switch of the ring
SIZE = 4


class Ring:
    """A record written by hand. Switch n has the host with LID n + 1, and the LID n + 11.

    It starts with routes and a multicast tree along the line 0, 1, 2, 3, and all hosts joined.
    """

    def __init__(self):
        text = ""
        for n in range(SIZE):
            text += f'Switch 3 "S{n}" # "s{n}" base port 0 lid {n + 11} lmc 0\n[1] "H{n}"[1]\n'
            text += f'[2] "S{(n + 1) % SIZE}"[3]\n[3] "S{(n - 1) % SIZE}"[2]\n'
        for n in range(SIZE):
            text += f'Ca 1 "H{n}" # "h{n}"\n[1]({n + 1}) "S{n}"[1] # lid {n + 1} lmc 0\n'
        Path("ring.net").write_text(text)
        self.judge, self.tables = Judge("ring.net", "record"), np.full((SIZE, 64), 255, np.uint8)
        self.note("begin")
        for n in range(SIZE):
            self.set_top(n, 14)
            for other in range(SIZE):
                port = FORWARD if other > n else BACK
                self.route(n, other + 1, HOST if other == n else port)
                self.route(n, other + 11, 0 if other == n else port)
            self.mask(n, HOST, *[FORWARD] * (n < SIZE - 1), *[BACK] * (n > 0))
        self.activate()
        for n in range(SIZE):
            self.note("join", (bytes(24) + (n + 1).to_bytes(8) + bytes(4) + b"\xc0\0").hex())
        assert self.end_of_sweep().faults == []

    def note(self, kind, text=""):
        with Path("record").open("a") as record:
            record.write(f"0 {kind} {text}\n")

    def write(self, kind, route, modifier, data):
        self.note(kind, f"- 00{bytes(route).hex()} {modifier:08x} {data.ljust(64, bytes(1)).hex()}")

    def route(self, switch, lid, port):
        self.tables[switch, lid] = port
        self.write("unicast", [FORWARD] * switch, 0, self.tables[switch].tobytes())

    def mask(self, switch, *ports):
        self.write("multicast", [FORWARD] * switch, 0, sum(1 << n for n in ports).to_bytes(2))

    def set_top(self, switch, lid):
        self.write("switch", [FORWARD] * switch, 0, bytes(6) + lid.to_bytes(2))

    def activate(self):
        for state in (3, 4):
            for n in range(SIZE):
                info = bytes(16) + (n + 1).to_bytes(2) + bytes(14) + bytes([state])
                self.write("port", [FORWARD] * n + [HOST], 1, info)
                for port in (HOST, FORWARD, BACK):
                    self.write("port", [FORWARD] * n, port, info)

    def end_of_sweep(self):
        self.note("end")
        self.note("begin")
        return self.judge.verdict()


@pytest.fixture
def ring(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Ring()


def test_a_safe_change_passes(ring):
    assert ring.judge.carried_by("S0", BACK) == (0, 0)
    ring.route(0, 4, BACK)
    verdict = ring.end_of_sweep()
    assert verdict.faults == [] and (verdict.entries_changed, verdict.multicast_changes) == (1, 0)
    assert ring.judge.carried_by("S0", BACK) == (1, 0)
    assert ring.judge.carried_by("S0", FORWARD) == (3, 1)


def test_a_route_that_is_lost_for_one_write_is_found(ring):
    ring.route(1, 4, 255)
    ring.route(1, 4, FORWARD)
    assert ring.end_of_sweep().kinds == {faults.LOST_ROUTE}
    ring.set_top(2, 3)
    assert ring.end_of_sweep().kinds == {faults.LOST_ROUTE, faults.UNROUTED}


def test_the_order_of_two_writes_decides_whether_packets_circle(ring):
    ring.route(1, 4, BACK)
    ring.route(0, 4, BACK)
    assert {faults.FORWARDING_LOOP, faults.LOST_ROUTE} <= ring.end_of_sweep().kinds
    ring.route(1, 4, FORWARD)
    ring.route(0, 4, FORWARD)
    assert ring.end_of_sweep().faults == []


def test_a_route_onto_a_link_that_is_not_yet_active_is_lost(ring):
    ring.note("console", 'Unlink "S0"[3];ReLink "S0"[3]')
    ring.route(0, 4, BACK)
    ring.activate()
    verdict = ring.end_of_sweep()
    assert verdict.kinds == {faults.LOST_ROUTE} and verdict.routes_unplugged == 0


def test_a_pulled_cable_is_counted_and_must_be_mended(ring):
    ring.note("console", 'Unlink "S1"[2]')
    verdict = ring.end_of_sweep()
    assert verdict.kinds == {faults.UNROUTED, faults.MULTICAST_MISSES}
    assert verdict.routes_unplugged == verdict.multicast_unplugged == 8


@pytest.mark.parametrize("first_lid", [1, 11])
def test_a_credit_loop_is_found(ring, first_lid):
    for lid in (first_lid, first_lid + 1):
        ring.route(3, lid, FORWARD)
    ring.route(2, first_lid, FORWARD)
    ring.route(2, first_lid, BACK)
    kinds = ring.end_of_sweep().kinds
    assert kinds - {faults.CREDIT_LOOP} == {faults.CREDIT_LOOP_OF_SWITCHES}
    assert (faults.CREDIT_LOOP in kinds) == (first_lid == 1)


def test_a_credit_loop_that_needs_multicast_is_found(ring):
    """The tree moves to the line 2, 3, 0, 1, whose turns are those that unicast leaves out."""
    ring.mask(1, HOST, BACK)
    ring.mask(2, HOST, FORWARD)
    ring.mask(3, HOST, FORWARD, BACK)
    ring.mask(0, HOST, FORWARD, BACK)
    verdict = ring.end_of_sweep()
    assert verdict.kinds == {faults.CREDIT_LOOP, faults.CREDIT_LOOP_OF_SWITCHES}
    assert (verdict.multicast_changes, verdict.multicast_cut_writes) == (4, 3)


def test_multicast_circles_though_the_port_that_it_comes_by_is_not_in_the_mask(ring):
    ring.mask(3, HOST, FORWARD, BACK)
    ring.mask(3, HOST, BACK)
    assert faults.MULTICAST_CIRCLES in ring.end_of_sweep().kinds


def test_a_member_must_get_exactly_one_copy(ring):
    ring.mask(2, FORWARD, BACK)
    (fault,) = ring.end_of_sweep().faults
    assert fault.kind == faults.MULTICAST_MISSES and "h2 gets 0" in fault.detail
    ring.mask(3, HOST)
    ring.mask(2, HOST, FORWARD)
    ring.mask(1, HOST, FORWARD)
    ring.mask(0, HOST, FORWARD, BACK)
    (fault,) = ring.end_of_sweep().faults
    assert fault.kind == faults.MULTICAST_MISSES and "h3 gets 2 from h0" in fault.detail


def stock_settings(folder, engine):
    folder.mkdir()
    (folder / "opensm.conf").write_text(f"routing_engine {engine}\n")
    return folder


@needs_opensm
@pytest.mark.parametrize("engine", ["minhop", "nue"])
@pytest.mark.slow
def test_the_replay_ends_with_ibsims_tables_and_ibdmchks_verdict(tmp_path, engine):
    fabric = load_fabric("torus:5x4")
    with judged(fabric, stock_settings(tmp_path / engine, engine)) as subnet:
        subnet.join_all()
        subnet.console(f"Unlink {switch_id(fabric, 7)}")
        subnet.sweep()
        subnet.judge.verdict()
        subnet.sweep()
        kinds, hardware = subnet.judge.verdict().kinds, subnet.judge.hardware
        assert (faults.CREDIT_LOOP_OF_SWITCHES in kinds) == loops(subnet)
        assert engine != "minhop" or faults.CREDIT_LOOP in kinds
        tables = subnet.run("dump_fts", "-n").split("Unicast")[1:]
    assert len(tables) == 19
    for table in tables:
        switch = hardware.switches["S-" + re.search(r"guid 0x(\w+)", table)[1]]
        entries = {int(a, 16): int(b) for a, b in re.findall(r"^0x(\w+) (\d+)", table, re.M)}
        replayed = hardware.unicast[switch, : hardware.tops[switch] + 1].tolist()
        assert entries == {lid: port for lid, port in enumerate(replayed) if port != 255}


@needs_opensm
@pytest.mark.slow
def test_opensms_ftree_is_seen_to_route_over_a_spine_before_its_links_are_active(tmp_path):
    fabric = load_fabric("fattree:k=4,n=2")
    with judged(fabric, stock_settings(tmp_path / "ftree", "ftree")) as subnet:
        subnet.join_all()
        subnet.console(f"Unlink {switch_id(fabric, 7)}")
        subnet.sweep()
        verdict = subnet.judge.verdict()
        assert verdict.faults == [] and verdict.routes_unplugged == 4 * 3
        subnet.console(f"ReLink {switch_id(fabric, 7)}")
        subnet.sweep()
        assert subnet.judge.verdict().kinds == {faults.LOST_ROUTE}
