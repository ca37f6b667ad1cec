"""The drop-in for Debian's opensm@.service, by its text and by systemd's own check."""

import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from optnet.live.unit import drop_in
from tests.support import require_programs

DEBIANS = Path("/lib/systemd/system")
INSTANCE = "opensm@0x0002c90300000001.service"


def values(text, key):
    return [line.partition("=")[2] for line in text.splitlines() if line.startswith(f"{key}=")]


def may_start(text):
    """Run the unit's tests as systemd would."""
    commands = (one.replace("%%", "%").replace("$$", "$") for one in values(text, "ExecStartPre"))
    return all(subprocess.run(shlex.split(one)).returncode == 0 for one in commands)


@pytest.mark.parametrize("name", ["optnet", 'a "100%" $HOME'])
def test_it_does_not_start_without_its_settings_and_keeps_trying(tmp_path, name):
    folder = tmp_path / name
    text = drop_in(folder)
    assert not may_start(text)
    folder.mkdir()
    assert not may_start(text)
    (folder / "opensm.conf").touch()
    assert not may_start(text)
    (folder / "opensm.conf").write_text("routing_engine optnet,ftree\n")
    assert may_start(text)
    assert values(text, "Restart") == ["on-failure"]
    assert values(text, "StartLimitIntervalSec") == ["0"]


def complaints(units, text):
    """What systemd says of a boot with this drop-in, and with /srv/optnet on NFS."""
    (units / f"{INSTANCE}.d").mkdir(parents=True)
    (units / f"{INSTANCE}.d/optnet.conf").write_text(text)
    for name in ("opensm.service", "opensm@.service"):
        shutil.copy(DEBIANS / name, units)
    (units / "srv-optnet.mount").write_text(
        "[Mount]\nWhat=server:/optnet\nWhere=/srv/optnet\nType=nfs\n"
    )
    wanted = f"{INSTANCE} opensm.service srv-optnet.mount remote-fs-pre.target network.target"
    (units / "booted.target").write_text(f"[Unit]\nWants={wanted}\n")
    command = ["systemd-analyze", "verify", "--man=no", units / "booted.target", units / INSTANCE]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.stdout + done.stderr


def test_a_folder_on_a_network_file_system_closes_no_ordering_cycle(tmp_path):
    require_programs("systemd-analyze", "opensm")
    if not (DEBIANS / "opensm@.service").is_file():
        pytest.skip("needs Debian's units for OpenSM")
    text = drop_in(Path("/srv/optnet"))
    assert complaints(tmp_path / "ours", text) == ""
    waiting = f"{text}[Unit]\nRequiresMountsFor=/srv/optnet\n"
    assert "ordering cycle" in complaints(tmp_path / "waiting", waiting)
