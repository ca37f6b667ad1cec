"""Open MPI's own programs, run with the arguments that optnet prints."""

import os
import re
import shlex
import subprocess
from pathlib import Path

AS_ANY_USER = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
# In place of ssh, this starts each node's daemon on this machine.
AGENT = '#!/bin/sh\nexport NODE=$1 TMPDIR=$PWD/$1\nshift\nmkdir -p $TMPDIR\nexec sh -c "$*"\n'


def printed_mpirun(output):
    """The command for this machine's version of Open MPI, without its program."""
    version = subprocess.check_output(["mpirun", "--version"], text=True)
    is_old = int(re.search(r"(\d+)\.", version)[1]) < 5
    commands = re.findall("(mpirun .*) PROGRAM", output)
    return shlex.split(commands[0 if is_old else -1])


def on_pretended_nodes(mpirun, script):
    """What all ranks print when they run a shell script, in which $NODE is the node's name."""
    (agent := Path("agent").absolute()).write_text(AGENT)
    agent.chmod(0o700)
    here = {
        "plm_rsh_agent": agent,
        "plm_rsh_no_tree_spawn": 1,
        "oob_tcp_if_include": "lo",
        "if_base_do_not_resolve": 1,
    }
    settings = {f"OMPI_MCA_{key}": str(value) for key, value in here.items()}
    return subprocess.check_output(
        [*mpirun, "sh", "-c", script],
        env=os.environ | settings | AS_ANY_USER,
        text=True,
        timeout=100,
    )
