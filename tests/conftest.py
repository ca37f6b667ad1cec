import json
import os
import signal
import sys
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, settings

from optnet.cli.app import main
from optnet.helpers.garbage import collect_seldom

# The first example of a test may have to wait for the compiler.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A shell starts background jobs with Ctrl-C ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Most of the suite's time goes into starting processes. So they keep their bytecode, and a command
# starts one worker unless the test asks for more.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ |= {"LOKY_MAX_CPU_COUNT": "1", "OPENBLAS_NUM_THREADS": "1"}
collect_seldom()


def pytest_collection_modifyitems(items):
    """The tests that compile most go first, so that the other test workers find the code cached."""
    compiling = "test_route.py", "test_simulate.py", "test_adaptive.py", "test_adaptive_tuning.py"
    items.sort(
        key=lambda item: (item.path.name not in compiling, item.path.parent.name == "campaign")
    )


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def refused(self, *words):
        """Exit status 2, and one line that holds all the words."""
        assert self.status == 2, self
        (message,) = self.err.splitlines()
        for word in words:
            assert word in message
        return True


@pytest.fixture
def optnet(capsys, monkeypatch, tmp_path, tmp_path_factory):
    """Run the command line in this process, inside an empty folder."""
    monkeypatch.chdir(tmp_path)
    lists = tmp_path_factory.mktemp("cache")
    monkeypatch.setattr("optnet.store.named_files.user_cache_path", lambda _: lists)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["optnet", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def unhurried(monkeypatch):
    """`route` does all the work that its `--time` stands for, however slow the machine is."""
    from optnet.routing.search.layers import STEPS_FOR_FEWEST_LANES
    from optnet.workflows.route import run

    timed = run._campaign_for

    def without_deadline(*arguments):
        source = timed(*arguments)
        search = source.tables["search"]
        search["seconds"] = 10**6
        search["rounds"] = search["rounds"] or 1 + STEPS_FOR_FEWEST_LANES
        return source

    monkeypatch.setattr(run, "_campaign_for", without_deadline)


@pytest.fixture
def unguarded(monkeypatch):
    """Plug-ins run in this process, for tests in which a worker would add only its start."""
    monkeypatch.setattr("optnet.evaluators.tasks.EvaluationSetup.needs_guard", False)
