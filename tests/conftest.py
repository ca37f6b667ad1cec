import gc
import json
import os
import signal
import sys
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, settings

from optnet.cli.app import COLLECTION_THRESHOLD, main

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
gc.set_threshold(COLLECTION_THRESHOLD)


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
def optnet(capsys, monkeypatch, tmp_path):
    """Run the command line in this process, inside an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["optnet", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run
