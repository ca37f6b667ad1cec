import pytest

from optnet import SimulationSettings, load_fabric, route_with
from optnet.network.naming import find_link
from optnet.workflows.reconfigure.costs import ManagerCosts
from optnet.workflows.reconfigure.experiment import Experiment
from optnet.workflows.reconfigure.failure import failure_of
from tests.support import IRR32

CRAMPED = SimulationSettings(warmup=400, cycles=400, buffer_flits=16, link_delay=2)
HASTY = ManagerCosts(detection_cycles=300, step_cycles=0.05, block_cycles=40)


@pytest.mark.parametrize(
    ("spec", "routing", "method"),
    [
        ("fattree:k=4,n=2", "ftree", "misrouting"),
        ("torus:4x4", "dor", "intermediate"),
        ("torus:4x4", "dor", "static"),
        ("torus:4x4", "updown", "provisional"),
        ("torus:4x4", "dor", "overlapping"),
    ],
)
def test_failures_one_after_another_under_saturation(spec, routing, method):
    design = route_with(load_fabric(spec), routing).tables
    for seed in range(30):
        failure = failure_of(design.fabric, 3, None, seed, interval=(0, 70, 500, 3000)[seed % 4])
        outcome = Experiment(design, failure, "updown", CRAMPED, HASTY, seed).run(method, 0.7)
        assert not outcome.waiting_cycle and not outcome.unreachable_pairs
        assert outcome.injected == outcome.delivered + outcome.dropped
        after = outcome.history.cycle > failure.cycle + outcome.cycles_to_valid_routes + 350
        assert not outcome.history.dropped[after].any()
        assert outcome.history.delivered[-1] > 0


@pytest.mark.parametrize(
    ("spec", "method"), [("fattree:k=4,n=3", "misrouting"), ("torus:4x4x4", "intermediate")]
)
@pytest.mark.parametrize("links", [1, 3])
def test_a_local_method_drops_less_than_half_of_static(optnet, spec, method, links):
    flags = (
        "--fail-links",
        links,
        "--cycles",
        500,
        "--method",
        method,
        "--method",
        "static",
        "--json",
    )
    local, static = optnet("reconfigure", spec, *flags).json["methods"].values()
    assert 0 < local["dropped"] < static["dropped"] / 2
    assert local["stopped_cycles"] == local["unreachable_pairs"] == 0


def test_a_dead_switch_is_got_round(optnet):
    for spec, method, switch in (
        ("torus:4x4", "intermediate", "S5"),
        ("fattree:k=3,n=2", "misrouting", "s4"),
    ):
        flags = "--method", method, "--fail-switch", switch, "--traffic", "uniform", "--json"
        assert optnet("reconfigure", spec, *flags).json["unreachable_pairs"] == 0


def test_too_many_faults_get_the_pairs_that_are_lost(optnet):
    links = (
        "--fail-link",
        "S0:4",
        "--fail-link",
        "S0[5]@500",
        "--fail-link",
        "S1 port 6 -> S5 port 2@900",
    )
    outcome = optnet("reconfigure", "fattree:k=3,n=2", "--method", "misrouting", *links)
    assert (
        outcome.status == 1 and "cannot reach" in outcome.out and "from S2 to H0_0" in outcome.out
    )


def test_a_link_is_named_as_dumps_name_it():
    fabric = load_fabric(IRR32)
    for row, (a, port_a, b, port_b) in enumerate(fabric.links.tolist()):
        guid = fabric.switch_addresses["node_guid"][b]
        names = (
            f'"S-{guid:016x}"[{port_b}]',
            f"{guid:#x}:{port_b}",
            f" {fabric.switch_names[a].upper()}/{port_a:03}",
        )
        described = fabric.describe_channel(fabric.channels.at[a, port_a])
        assert {find_link(fabric, name) for name in (*names, described)} == {row}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("torus:4x4 --method misrouting", ["needs a fat tree", "one level"]),
        ("fattree:k=2,n=2 --method intermediate", ["torus: or mesh:"]),
        ("torus:4x4 --method intermediate --routing updown", ["--routing dor"]),
        ("torus:4x4 --fail-link S1:1", ["--fail-link", "leads to no switch", "2, 3, 4, 5"]),
        ("torus:4x4 --fail-link S77:2", ["no switch is named 'S77'"]),
        ("torus:4x4 --fail-link S1", ["like S0:3"]),
        ("torus:4x4 --fail-link S0:2 --fail-link S1:2", ["twice"]),
        ("torus:4x4 --fail-link S0:2 --fail-links 2", ["only one"]),
        ("mesh:3 --fail-link S0:2", ["would split"]),
    ],
)
def test_bad_requests(optnet, arguments, words):
    assert optnet("reconfigure", *arguments.split()).refused(*words)
