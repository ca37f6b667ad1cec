"""Sweeps without OpenSM: switches that hold what the engine last gave them."""

from optnet.live.protocol import Sweep
from optnet.live.running import RunningTables


class Switches:
    def __init__(self, subnet=None):
        self.subnet = subnet

    def sweep(self, engine, fabric, manager=0, **facts):
        running = RunningTables.after(self.subnet, fabric) if self.subnet else None
        outcome = engine.route(Sweep(fabric, manager, running=running, **facts))
        self.subnet = outcome.subnet
        return outcome

    def sweeps(self, engine, fabric, manager=0, improves=False, **facts):
        """The outcome of a sweep, and of those that the engine asks for after it."""
        outcomes = [self.sweep(engine, fabric, manager, **facts)]
        while (engine.change and engine.change.later) or (improves and engine.improve()):
            outcomes.append(self.sweep(engine, fabric, manager, is_own=True, **facts))
            assert len(outcomes) < 1000
        return outcomes
