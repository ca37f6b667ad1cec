"""Route small fabrics beforehand, so that no sweep waits for the compiler."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from optnet.designs.loading import load_fabric
from optnet.live import protocol
from optnet.live.engine import Engine
from optnet.live.options import EngineOptions
from optnet.live.running import RunningTables
from optnet.routing.engines.lash import lash
from optnet.routing.engines.updown import breadth_first, updown
from optnet.routing.repair.repairer import repair
from optnet.routing.repair.subnet import subnets_around
from optnet.routing.repair.transitions import steps_towards

TREE, TORUS, DRAGONFLY = "fattree:k=3,n=2", "torus:5x4", "dragonfly:a=3,h=1"


def load_repairs() -> None:
    """Load the compiled code that repairs and staged changes need, by running small ones."""
    _route_and_repair(TREE, "updown")  # These routes are poor enough to be tuned.
    _route_and_repair(TORUS, "lash")
    torus = load_fabric(TORUS)
    old, new = (
        next(subnets_around(updown(torus, breadth_first(torus, root)), 1)) for root in (0, 12)
    )
    for lanes in (1, 2):  # The search that refits routes takes other turns as it fails or succeeds.
        repair(lash(torus), torus.without_links(np.array([0])), effort=0.02, lanes=lanes)
    list(steps_towards(old, new))


def compile_everything(routing: str | None) -> None:
    """Compile all that a sweep may need: repairs, searches afresh, and the named routing."""
    load_repairs()
    for spec in (TREE, TORUS):
        _route_and_repair(spec, None)
    if routing:
        _route_and_repair(DRAGONFLY, routing)


def _route_and_repair(spec: str, routing: str | None) -> None:
    """Take an engine through three sweeps: one link is dead, then none, and then another."""
    whole = load_fabric(spec)
    running = None
    with _without_logging(), tempfile.TemporaryDirectory() as name:
        for step, links in enumerate([whole.links[1:], whole.links, whole.links[:-1]]):
            options = EngineOptions(
                lanes=4, routing=None if step else routing, seconds=0.1, one_way=True
            )
            engine, fabric = Engine(Path(name), options), whole.with_links(np.array(links))
            held = RunningTables.after(running, fabric) if running else None
            running = engine.route(protocol.Sweep(fabric, 0, running=held)).subnet
            protocol.answer(running, "")
            engine.improve()


@contextmanager
def _without_logging() -> Iterator[None]:
    """Keep what is said of a small fabric out of engine.log, which is about the real one."""
    logging.disable()
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
