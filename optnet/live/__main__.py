"""`python -m optnet.live FOLDER [search]`, which the plug-in starts with its socket as input."""

import logging
import os
import signal
import socket
import sys
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

from optnet.helpers.errors import InputError
from optnet.helpers.garbage import collect_seldom

MOST_LOG_BYTES = 2**20  # about 8,000 sweeps


class EngineLog(RotatingFileHandler):
    """The engine's log. When it is full it is renamed, and replaces the one before."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, maxBytes=MOST_LOG_BYTES, backupCount=1, errors="backslashreplace")

    def doRollover(self) -> None:
        """Crashes and the long search write to the standard streams, so those move along."""
        super().doRollover()
        assert self.stream is not None
        for stream in (sys.stdout, sys.stderr):
            os.dup2(self.stream.fileno(), stream.fileno())


def main(folder: Path, is_search: bool) -> int:
    """Serve OpenSM's sweeps, or else make one long search. Return the exit status."""
    os.closerange(3, os.sysconf("SC_OPEN_MAX"))  # These are OpenSM's, its port among them.
    collect_seldom()
    from optnet.live.layout import LOG
    from optnet.live.long_search import long_search
    from optnet.live.options import read_options
    from optnet.live.serving import Server

    log: logging.Handler = logging.StreamHandler()
    if not is_search:
        with suppress(OSError):  # A read-only folder must not stop the routing.
            log = EngineLog(folder / LOG)
    logging.basicConfig(format="%(asctime)s %(message)s", level=logging.INFO, handlers=[log])
    options = read_options(folder)
    if is_search:
        return long_search(folder, options)
    with suppress(ConnectionError):
        Server(folder, options, socket.socket(fileno=sys.stdin.fileno())).serve()
    os.killpg(os.getpid(), signal.SIGKILL)  # This also ends a search that is under way.
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main(Path(sys.argv[1]), sys.argv[2:] == ["search"]))
    except InputError as error:
        logging.error("%s", error)
        sys.exit(2)
