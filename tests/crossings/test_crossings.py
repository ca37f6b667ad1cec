"""Every pair of features meets, and ends in a result that all agree on, or in one message.

Set OPTNET_CROSSINGS_SEED to try other mixtures.
"""

import os
from contextlib import contextmanager
from itertools import combinations, cycle, islice
from pathlib import Path

import pytest
import tomli_w

from optnet import load_fabric
from optnet.campaign.search.loop import Search
from tests.crossings.agreement import RUN, assert_all_agree, assert_interrupted_run_agrees
from tests.crossings.cases import PAIRS, CaseBuilder, pairs_in
from tests.crossings.features import (
    COMMAND_FLAGS,
    COMMANDS,
    FABRICS,
    FEATURES,
    FLOWS,
    campaign_of,
    described,
    fabric_of,
    write_inputs,
)
from tests.crossings.refusals import assert_is_accepted_refusal

SEED = int(os.environ.get("OPTNET_CROSSINGS_SEED", 1))
PARTS = 40  # The whole set is cut into so many tests, which can run side by side.
PROBLEMS = [feature for feature in FEATURES if feature.kind == "problem"]
ROUTE_FLAGS = [
    ("--paths", 2),
    ("--lanes", 3),
    ("--minimal",),
    ("--allocations", "jobs.csv"),
    ("--site", "site.conf"),
    ("--traffic", "flows.csv"),
    ("--from", "before"),
    ("--baseline", "before"),
    ("--drained", "drained.txt"),
]


@pytest.fixture(scope="module")
def covering(tmp_path_factory):
    return CaseBuilder(tmp_path_factory.mktemp("inputs"), SEED).covering()


@contextmanager
def named_on_failure(text):
    try:
        yield
    except Exception as error:
        error.add_note(text)
        raise


def start(optnet, case, folder, monkeypatch):
    folder.mkdir()
    monkeypatch.chdir(folder)
    write_inputs(folder, load_fabric(fabric_of(case)))
    Path("campaign.toml").write_text(tomli_w.dumps(campaign_of(case)))
    return optnet("run", "campaign.toml", "--out", RUN, "--seed", SEED)


def check_case(optnet, case, commands, folder, monkeypatch):
    flows = FLOWS if "traffic" in campaign_of(case)["problem"] else None
    with named_on_failure(f"In the case of {described(case)}"):
        ran = start(optnet, case, folder, monkeypatch)
        assert_all_agree(optnet, ran, flows)
        for command in commands if ran.status == 0 else []:
            with named_on_failure(f"In optnet {command.name}"):
                check_command(optnet, command.name)


def check_command(optnet, name):
    outcome = optnet(name, RUN, *COMMAND_FLAGS.get(name, []))
    if outcome.status != 0:
        assert_is_accepted_refusal(outcome)


def with_commands(cases):
    """Each case with the commands that meet one of its features for the first time."""
    met, planned = set(), []
    for case in cases:
        commands = [one for one in COMMANDS if any((one, feature) not in met for feature in case)]
        met |= {(command, feature) for command in commands for feature in case}
        planned.append((case, commands))
    return planned


@pytest.mark.parametrize("problem", PROBLEMS, ids=str)
def test_a_sample(optnet, tmp_path, monkeypatch, problem):
    case = CaseBuilder(tmp_path, f"{SEED} {problem}").sample(problem)
    command = COMMANDS[(SEED + PROBLEMS.index(problem)) % len(COMMANDS)]
    check_case(optnet, case, [command], tmp_path / "case", monkeypatch)


@pytest.fixture
def ctrl_c(monkeypatch):
    """Interrupt each campaign once it has searched, and before it measures its winner afresh."""
    search = Search.run

    def search_until_interrupted(*arguments):
        search(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(Search, "run", search_until_interrupted)


def test_a_sample_of_interrupted_routes(optnet, ctrl_c):
    ran = optnet("route", "torus:5x5", "--minimal", "--out", RUN, "--time", 1, "--seed", SEED)
    assert "Load it" in ran.out
    assert_interrupted_run_agrees(optnet, ran)


@pytest.mark.slow
@pytest.mark.parametrize("problem", PROBLEMS, ids=str)
def test_an_interrupted_run(optnet, tmp_path, monkeypatch, ctrl_c, problem):
    case = CaseBuilder(tmp_path, f"{SEED} {problem}").sample(problem)
    with named_on_failure(f"In the case of {described(case)}"):
        assert_interrupted_run_agrees(optnet, start(optnet, case, tmp_path / "case", monkeypatch))


@pytest.mark.slow
def test_every_pair_has_a_case_and_every_feature_a_result(covering):
    accepted, refused = covering
    assert set().union(*map(pairs_in, accepted + refused)) >= set(PAIRS)
    assert set().union(*accepted) == set(FEATURES)


@pytest.mark.slow
@pytest.mark.parametrize("part", range(PARTS))
def test_features_that_go_together(optnet, tmp_path, monkeypatch, covering, part):
    for number, (case, commands) in enumerate(with_commands(covering[0])[part::PARTS]):
        check_case(optnet, case, commands, tmp_path / str(number), monkeypatch)


@pytest.mark.slow
def test_features_that_do_not_go_together(optnet, tmp_path, monkeypatch, covering):
    for number, case in enumerate(covering[1]):
        assert_is_accepted_refusal(start(optnet, case, tmp_path / str(number), monkeypatch))
        assert not RUN.exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "fabric"),
    list(zip(combinations(ROUTE_FLAGS, 2), islice(cycle(FABRICS), SEED, None), strict=False)),
    ids=lambda one: one if isinstance(one, str) else one[0][0] + one[1][0],
)
def test_the_flags_of_route(optnet, tmp_path, flags, fabric):
    flags, spec = [*flags[0], *flags[1]], FABRICS[fabric]
    write_inputs(tmp_path, load_fabric(spec))
    if "before" in flags:
        assert optnet("route", spec, "--out", "before", "--time", 1).status == 0
    ran = optnet("route", spec, "--out", RUN, "--time", 1, "--seed", SEED, *flags)
    if ran.status == 2:
        assert_is_accepted_refusal(ran)
    else:
        assert_all_agree(optnet, ran, FLOWS if "--traffic" in flags else None)
