"""Compile the plug-in against the headers of the OpenSM that is installed."""

import hashlib
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from optnet.helpers.errors import InputError

SOURCES = Path(__file__).with_name("plugin")
HEADERS = Path("/usr/include/infiniband")
_FLAGS = ("-std=gnu11", "-O2", "-shared", "-fPIC", "-fvisibility=hidden", "-Wall", "-Wextra")
_INSTALL = (
    "Install gcc, libc6-dev, libopensm-dev and libibumad-dev "
    "(on Red Hat: gcc, opensm-devel and rdma-core-devel)"
)


def digest_of_sources() -> str:
    """Return a digest of the library's sources, which differs from release to release."""
    texts = (path.read_bytes() for path in sorted(SOURCES.glob("*.[ch]")))
    return hashlib.sha256(b"".join(texts)).hexdigest()


def compile_library(headers: Path, timeout: float) -> bytes:
    """Compile the plug-in, and return the bytes of the library. It obeys CC and CFLAGS.

    `timeout` is built into the library, as the seconds that a sweep waits for the engine.
    """
    compiler = shlex.split(os.environ.get("CC", "")) or ["cc"]
    if not shutil.which(compiler[0]):
        raise InputError(f"there is no C compiler '{compiler[0]}'. {_INSTALL}.")
    for header in (headers / "opensm/osm_opensm.h", headers / "umad.h"):
        if not (header.is_file() or (HEADERS / header.name).is_file()):
            raise InputError(f"{header} is missing. {_INSTALL}, or give --headers.")
    with tempfile.TemporaryDirectory() as name:
        library = Path(name, "library")
        done = subprocess.run(
            [
                *compiler,
                *_FLAGS,
                *shlex.split(os.environ.get("CFLAGS", "")),
                *("-isystem", str(headers), "-o", str(library)),
                f"-DTIMEOUT_SECONDS={timeout}",
                *map(str, sorted(SOURCES.glob("*.c"))),
                *("-ldl", "-pthread"),
            ],
            capture_output=True,
            text=True,
            errors="replace",
        )
        if done.returncode:
            lines = done.stderr.splitlines() or [f"{compiler[0]} ended with {done.returncode}"]
            cause = next((line for line in lines if "error" in line), lines[-1])
            raise InputError(
                f"the plug-in does not compile: {cause}. It needs OpenSM 3.3.23 or later. "
                f"{_INSTALL}."
            )
        return library.read_bytes()
